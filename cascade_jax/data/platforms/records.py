"""Reading exports whose records are nested, through a platform's own small function.

A platform declares the keys that it needs as a `Record`, and turns each record into rows. The same
function serves JSON and tables, whose columns name nested keys with dots.
"""

import collections
import contextlib
import dataclasses
import functools
import itertools
import operator
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax.data.platforms.interface import Export
from cascade_jax.data.tabular import arrow, ids, json_records, sources, tables
from cascade_jax.data.tabular.inputs import Part, Workbook
from cascade_jax.data.tabular.sources import Chunk, Column, Where
from cascade_jax.errors import UserError

Value = str | int | float | None  # An id, a time or a count. From a table all come as text.
_BATCH_ROWS = 2**14
_DEEPEST = 4  # Keys that lead to a table's column.


class Record(msgspec.Struct, gc=False):
    """Keys to decode, each of which may be absent."""


class Post(Record):
    """A row of the event table.

    Attributes:
        cascade: None if only the chain of posts can tell.
        parent_post: None for a root, and only for that.
        time: A date-time, or Unix time in any one unit.
        attributes: Of a root, by name. Each is text, a number or a boolean.
        copied: True if it was only found inside another post, and not collected itself.
    """

    cascade: Value
    post: Value
    parent_post: Value
    user: Value
    time: Value
    followers: Value = None
    attributes: dict[str, Any] | None = None
    copied: bool = False


type Rows = Iterator[Record | str]  # Text says what a record was that is skipped.


def flag(value: object) -> bool | None:
    """A boolean as JSON or a table has it."""
    return None if value is None else str(value).lower() in ("true", "t", "1")


def has_any(values: object) -> bool:
    """Whether a list, as JSON or a table has it, holds anything."""
    return bool(values) and values != "[]"


@dataclasses.dataclass(frozen=True)
class Reader:
    """A `Platform.read` that decodes each record as a `kind`, and joins the `rows` of all."""

    kind: type[Record]
    rows: Callable[[Any], Rows]

    def __call__(self, parts: Sequence[Part]) -> Export:
        skipped: collections.Counter[str] = collections.Counter()
        label, read, count = tables.label_of(parts), [], 0
        for chunk in (*self.chunks(x) for x in parts):
            sources.check_num_rows(count := count + sources.num_rows(chunk.columns), label)
            read += [chunk.columns] * bool(chunk.columns)
            skipped.update(chunk.skipped)
        return export(sources.stacked(read), label, skipped)

    def chunks(self, part: Part) -> Iterator[Chunk]:
        """The fields of rows, and their attributes with a dot in front."""
        for sheet in part.sheets if isinstance(part, Workbook) else [part]:
            for records, locator in _batches(sheet, self.kind):
                skipped: collections.Counter[str] = collections.Counter()
                found, places = _rows_of(records, self.rows, skipped)
                yield Chunk(_columns(found, locator(places)) if found else {}, skipped=skipped)


def export(columns: dict[str, Column], label: str, skipped: Mapping[str, int]) -> Export:
    """From the columns of a `Reader`'s chunks."""
    for column in columns.values():
        sources.check_size(column, label)
    attributes = {x[1:]: columns.pop(x).values for x in list(columns) if x.startswith(".")}
    return Export(tables.Table(columns, label), skipped, attributes)


def _rows_of(
    records: list[Any], rows: Callable[[Any], Rows], skipped: collections.Counter[str]
) -> tuple[list[Any], np.ndarray]:
    """The rows of records, and which record each is from [rows]. Counts the rest as `skipped`."""
    found: list[Any] = []
    ends = []
    for record in records:
        found += ["nulls"] if record is None else rows(record)
        ends.append(len(found))
    places = np.repeat(np.arange(len(records)), np.diff(np.array(ends, np.int64), prepend=0))
    if str not in set(map(type, found)):
        return found, places
    is_row = [type(x) is not str for x in found]
    skipped.update(x for x in found if type(x) is str)
    return list(itertools.compress(found, is_row)), places[is_row]


def _columns(rows: list[Any], where: Where) -> dict[str, Column]:
    values = {x: list(map(operator.attrgetter(x), rows)) for x in rows[0].__struct_fields__}
    attributes = values.pop("attributes")
    columns = {name: arrow.from_python(x) for name, x in values.items()}
    stated, is_stated = list(filter(None, attributes)), np.array(attributes, bool)
    index = pa.array(np.cumsum(is_stated) - 1, mask=~is_stated)
    for name in stated[0] if stated else ():
        columns[f".{name}"] = arrow.from_python([x[name] for x in stated]).take(index)
    return {name: Column(name, x, where) for name, x in columns.items()}


def _batches(part: Part, kind: type) -> Iterator[tuple[list[Any], Callable[[np.ndarray], Where]]]:
    """Records, with what gives the `Column.where` of rows from their records' positions [rows]."""
    paths = dict(_paths(kind))
    wanted = tables.Wanted({name: [name] for name in paths}, (), prose=paths)
    sheet = tables.sheets(part, wanted)[0]
    if file := sheet.json:
        for records, lines in json_records.batches(file, kind):
            yield records, lambda places, lines=lines: json_records.locator(file, lines[places])  # type: ignore[misc]
    elif found := wanted.find(sheet.header):
        for columns in sheet.chunks(found):
            where = next(iter(columns.values())).where
            for records, rows in _from_table({paths[k]: x for k, x in columns.items()}, kind):
                yield records, functools.partial(_among, where, rows)


def _among(where: Where, rows: np.ndarray, places: np.ndarray) -> Where:
    return lambda row: where(rows[places[row]])


def _paths(kind: type, above: json_records.Path = ()) -> Iterator[tuple[str, json_records.Path]]:
    """The columns that a table may have for a `Record`'s fields, and the keys that lead to each."""
    for field, inner in _fields(kind):
        keys = (*above, field.encode_name)
        yield ".".join(keys), keys
        if inner and len(keys) < _DEEPEST:
            yield from _paths(inner, keys)


@functools.cache
def _fields(kind: type) -> list[tuple[msgspec.structs.FieldInfo, type | None]]:
    """Each field of a `Record`, with the `Record` that it may hold."""
    is_record = Record.__subclasses__().__contains__
    fields = msgspec.structs.fields(kind)
    return [(x, next(filter(is_record, typing.get_args(x.type)), None)) for x in fields]


def _from_table(
    columns: Mapping[json_records.Path, Column], kind: type
) -> Iterator[tuple[list[Any], np.ndarray]]:
    texts = {keys: dataclasses.replace(x, values=_as_text(x)) for keys, x in columns.items()}
    filled = np.logical_or.reduce([x.filled for x in texts.values()])
    for start in range(0, len(filled), _BATCH_ROWS):
        batch = {keys: x.part(start, _BATCH_ROWS) for keys, x in texts.items()}
        rows = start + np.flatnonzero(filled[start : start + _BATCH_ROWS])
        yield list(filter(None, _records(batch, kind))), rows


def _as_text(column: Column) -> arrow.Values:
    """Lists stay as they are. An id that has lost digits is refused later, if it is used."""
    values = column.values
    if arrow.is_text(values):  # pandas saves 12 as 12.0 in a column with blanks.
        is_float = np.asarray(pc.ends_with(values, ".0").fill_null(False)) | ~column.filled
        whole = r"^(\d{1,15})\.0$"
        return pc.replace_substring_regex(values, whole, r"\1") if is_float.all() else values
    with contextlib.suppress(UserError):
        return values if values.type.num_fields else ids.as_text(column)
    return arrow.from_python([x and str(x) for x in values.to_pylist()])


def _values(column: Column, kind: Any) -> list[Any]:
    """[rows] as a field's type. Nested values may be there as JSON."""
    values = column.without(~column.filled).values.to_pylist()
    with contextlib.suppress(msgspec.ValidationError):
        return msgspec.convert(values, types.GenericAlias(list, kind))
    decoder = msgspec.json.Decoder(kind)
    for row, value in enumerate(values):
        try:
            values[row] = value and decoder.decode(value)
        except msgspec.DecodeError, TypeError:
            raise column.error(
                row,
                "is not as the platform has it. Give its JSON, or a column for each nested key.",
            ) from None
    return values


def _records(columns: Mapping[json_records.Path, Column], kind: type) -> list[Any]:
    """[rows] a `kind` for each, or None where all its columns are empty."""
    fields: list[Iterable[Any]] = []
    for field, inner in _fields(kind):
        key = field.encode_name
        below = {keys[1:]: x for keys, x in columns.items() if keys[0] == key and keys[1:]}
        if below and inner:
            fields.append(_records(below, inner))
        elif (column := columns.get((key,))) is None:
            fields.append(itertools.repeat(None))
        else:
            fields.append(_values(column, field.type))
    filled = np.logical_or.reduce([x.filled for x in columns.values()]).tolist()
    every = map(kind, *fields, strict=False)
    return [x if stated else None for x, stated in zip(every, filled, strict=True)]
