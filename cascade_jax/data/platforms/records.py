"""Reading exports whose records are nested, through a platform's own small function.

A platform declares the keys that it needs as a `Record`, and turns each record into rows. The same
function serves JSON and tables, whose columns name nested keys with dots.
"""

import collections
import contextlib
import operator
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from cascade_jax.data.platforms.interface import Export
from cascade_jax.data.tabular import arrow, ids, json_records, sources, tables
from cascade_jax.data.tabular.inputs import Part
from cascade_jax.data.tabular.sources import Column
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


def read[R: Record](parts: Sequence[Part], kind: type[R], rows: Callable[[R], Rows]) -> Export:
    """Decodes each record of the parts as a `kind`, and joins the `rows` that they give."""
    skipped: collections.Counter[str] = collections.Counter()
    label, read, count = tables.label_of(parts), [], 0
    for part in parts:
        numbers: list[np.ndarray] = []
        batches, where = _open(part, kind, numbers)
        chunks = []
        for records, lines in batches:
            found, places = [], []
            for record, line in zip(records, lines.tolist(), strict=True):
                for row in ["nulls"] if record is None else rows(record):
                    if type(row) is str:
                        skipped[row] += 1
                    else:
                        found.append(row)
                        places.append(line)
            sources.check_num_rows(count := count + len(found), label)
            numbers.append(np.array(places, np.int64))
            chunks += [_columns(found)] if found else []
        if chunks:
            read.append({x: Column(x, y.values, where) for x, y in sources.stacked(chunks).items()})
    columns = sources.stacked(read)
    for column in columns.values():
        sources.check_size(column, label)
    attributes = {x[1:]: columns.pop(x).values for x in list(columns) if x.startswith(".")}
    return Export(tables.Table(columns, label), skipped, attributes)


def _columns(rows: list[Any]) -> dict[str, Column]:
    """The fields of rows, and their attributes with a dot in front."""
    values = {x: list(map(operator.attrgetter(x), rows)) for x in rows[0].__struct_fields__}
    attributes = values.pop("attributes")
    for name in next(filter(None, attributes), ()):
        values[f".{name}"] = [x and x[name] for x in attributes]
    return {name: Column(name, arrow.from_python(x), str) for name, x in values.items()}


def _open(
    part: Part, kind: type, numbers: list[np.ndarray]
) -> tuple[Iterable[tuple[list[Any], np.ndarray]], Callable[[int], str]]:
    """Batches of records with their places, and a `Column.where` for the places `numbers`."""
    paths = dict(_paths(kind))
    wanted = tables.Wanted({name: [name] for name in paths}, (), prose=paths)
    sheets = tables.sheets(part, wanted)
    if sheets and (file := sheets[0].json):
        return json_records.batches(file, kind), json_records.locator(file, numbers)
    if not ((sheet := tables.choose(sheets, wanted)) and (found := wanted.find(sheet.header))):
        return (), str
    columns = sheet.read(found)
    where = next(iter(columns.values())).where
    batches = _from_table({paths[name]: x for name, x in columns.items()}, kind)
    return batches, lambda row: where(np.concatenate(numbers)[row])


def _paths(kind: type, above: json_records.Path = ()) -> Iterator[tuple[str, json_records.Path]]:
    """The columns that a table may have for a `Record`'s fields, and the keys that lead to each."""
    for field in msgspec.structs.fields(kind):
        keys = (*above, field.encode_name)
        yield ".".join(keys), keys
        for inner in typing.get_args(field.type):
            if isinstance(inner, type) and issubclass(inner, Record) and len(keys) < _DEEPEST:
                yield from _paths(inner, keys)


def _from_table(
    columns: Mapping[json_records.Path, Column], kind: Any
) -> Iterator[tuple[list[Any], np.ndarray]]:
    values = {keys: _as_text(x) for keys, x in columns.items()}
    first = next(iter(columns.values()))
    for start in range(0, len(first), _BATCH_ROWS):
        objects = _objects({keys: x[start : start + _BATCH_ROWS] for keys, x in values.items()})
        rows = np.array([start + i for i, x in enumerate(objects) if x], np.int64)
        records = []
        for row in rows.tolist():
            try:
                records.append(msgspec.convert(objects[row - start], kind))
            except msgspec.ValidationError as error:
                raise UserError(
                    f"{first.where(row)} is not as the platform has it ({error})."
                ) from None
        yield records, rows


def _as_text(column: Column) -> arrow.Values:
    """Lists stay as they are. An id that has lost digits is refused later, if it is used."""
    if arrow.is_text(column.values) or column.values.type.num_fields:
        return column.values
    with contextlib.suppress(UserError):
        return ids.as_text(column)
    return arrow.from_python([x and str(x) for x in column.values.to_pylist()])


def _objects(columns: Mapping[json_records.Path, arrow.Values]) -> list[dict[str, Any]]:
    """Rows as nested objects, without their empty values."""
    values = {}
    for key in dict.fromkeys(keys[0] for keys in columns):
        inner = {keys[1:]: x for keys, x in columns.items() if keys[0] == key and keys[1:]}
        values[key] = _objects(inner) if inner else columns[key,].to_pylist()
    return [{key: x for key, x in zip(values, row) if x} for row in zip(*values.values())]  # noqa: B905
