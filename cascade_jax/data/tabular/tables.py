"""Tables as people save them: CSV with any separator, JSON Lines, Parquet and DataFrames."""

import collections
import contextlib
import dataclasses
import io
import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
from etils import epath
lazy import pandas as pd
lazy from pyarrow import json as arrow_json
lazy from pyarrow import parquet

from cascade_jax.data.tabular import arrow, dates, separated, sources
from cascade_jax.data.tabular.sources import Column, quote
from cascade_jax.errors import UserError

_PERIOD = "pandas.period"
_CALLED = {"parent": "parent's user"}

logger = logging.getLogger("cascade_jax")


class MissingColumn(UserError):
    """No header names the required columns, so the file may be no table at all."""

    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column  # By our name.


@dataclasses.dataclass(frozen=True)
class Wanted:
    """The columns to read.

    Attributes:
        names: Our name for each, to the names it may have in the table, best first.
        required: Our names of those that must be there.
        advice: By our name, more to say when that column is missing.
        date_order: As in `Column`.
    """

    names: Mapping[str, Sequence[str]]
    required: Sequence[str]
    advice: Mapping[str, str] = dataclasses.field(default_factory=dict)
    date_order: str | None = None

    @classmethod
    def renaming(
        cls,
        usual: Mapping[str, Sequence[str]],
        renamed: Mapping[str, str],
        required: Sequence[str],
        advice: Mapping[str, str],
        *,
        strictly: bool,
    ) -> Wanted:
        """Columns under their `usual` names, or those that the user gave.

        A column that was given another role does not keep the role of its own name. Unless
        `strictly`, the usual name serves where the user's is absent.
        """
        taken = set(map(_plain, renamed.values()))
        names = {ours: [x for x in xs if _plain(x) not in taken] for ours, xs in usual.items()}
        for ours in renamed.keys() & names.keys():
            names[ours] = [renamed[ours], *([] if strictly else names[ours])]
        for ours in required:
            if not names[ours]:
                raise MissingColumn(
                    f"The column {ours!r} has another role in --columns (data.columns in a "
                    f"config), so add {ours}=NAME there.",
                    ours,
                )
        names = {ours: theirs for ours, theirs in names.items() if theirs}
        return cls(names, required, advice, renamed.get(dates.DATE_ORDER, ""))

    def find(self, header: Sequence[str]) -> dict[str, int]:
        """Positions in the header by our name. Letter case and spacing do not matter."""
        exact = {name for theirs in self.names.values() for name in theirs}
        plain = [None if name in exact else _plain(name) for name in header]
        found = {}
        for ours, theirs in self.names.items():
            positions = [header.index(name) for name in theirs if name in header]
            positions += [plain.index(_plain(name)) for name in theirs if _plain(name) in plain]
            if positions:
                found[ours] = positions[0]
        return found

    def locate(self, header: Sequence[str], source: object) -> dict[str, int]:
        """Like `find`, but refuses a header that lacks a required column or repeats one."""
        found = self.find(header)
        for ours in self.required:
            if ours not in found:
                present = ", ".join(quote(name) for name in header[:20]) or "none"
                raise MissingColumn(
                    f"{source} has no column {self.names[ours][0]!r}. Its columns are: {present}. "
                    f"Name the right one with --columns {ours}=NAME (data.columns in a config)."
                    + (f" {self.advice[ours]}" if ours in self.advice else ""),
                    ours,
                )
        counts = collections.Counter(header)
        for position in found.values():
            if counts[header[position]] > 1:
                raise UserError(f"{source} has two columns {header[position]!r}. Rename one.")
        return found


@dataclasses.dataclass(frozen=True)
class Table:
    """The wanted columns that were found, by our names.

    Attributes:
        label: What to call the table at the start of a message.
        header: The names of all its columns.
        comma_locale: Whether it is separated by semicolons, as where 1.234 is above a thousand.
        other_columns: Reads those that were not wanted and whose name passes a test, under that
            name. Each takes another pass over the file, and one that cannot be read is skipped.
    """

    columns: dict[str, Column]
    label: str
    header: Sequence[str]
    comma_locale: bool = False
    other_columns: Callable[[Callable[[str], object]], Iterable[Column]] = lambda test: ()

    def require_rows(self, noun: str = "rows") -> None:
        if not any(len(column.values) for column in self.columns.values()):
            raise UserError(f"{self.label} has a header but no {noun}.")

    def report_unused(self, wanted: Wanted) -> None:
        """Names the columns, such as `user_id`, that may have been meant as ones that it lacks."""
        used = set(wanted.find(self.header).values())
        spare = {_plain(name): name for i, name in enumerate(self.header) if i not in used}
        for ours in (name for name in wanted.names if name not in self.columns):
            like = rf"{_plain(ours).removesuffix('s')}s?(id|name|userid|count|time|date)"
            if name := next((spare[x] for x in spare if re.fullmatch(like, x)), None):
                posts = f" If it holds posts, add post=NAME,parent_post={name}."
                logger.warning(
                    f"The column {quote(name)} is not used. If it is the {_CALLED.get(ours, ours)}"
                    f", add {ours}={name} to --columns (data.columns in a config)."
                    + posts
                    * (ours == "parent")
                )


def _plain(name: str) -> str:
    return re.sub(r"[^\w%]+|_", "", name).casefold() or name


def read_table(
    source: epath.Path | pd.DataFrame,
    wanted: Wanted,
    label: str = "The table",
    *,
    keep_empty_rows: bool = False,
) -> Table:
    """Reads a file whose kind is told by its content, or a DataFrame, which `label` names."""
    if not isinstance(source, epath.Path):
        table = _read_frame(source, wanted, label)
    elif (head := sources.read_bytes(source, head=True)).startswith(b"PAR1"):
        table = _read_parquet(source, wanted)
    elif head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UserError(f"{source} is a workbook or an archive. Save the table as CSV.")
    elif re.match(rb"\s*\[\s*\{", head):
        raise UserError(f"{source} is one JSON array. Save it as JSON Lines, an object a line.")
    elif re.match(rb'\s*(.*\n)?\s*\{\s*"', head[:4096].strip()):
        table = _read_json_lines(source, sources.decode(head, source), wanted)
    else:
        table = _read_separated(source, sources.decode(head, source), wanted)
    for column in table.columns.values():
        sources.check_size(column, table.label)
    order = wanted.date_order
    columns = {k: dataclasses.replace(x, date_order=order) for k, x in table.columns.items()}
    filled = np.logical_or.reduce([arrow.is_filled(x.values) for x in columns.values()])
    if not (keep_empty_rows or filled.all()):
        rows = np.flatnonzero(filled)
        columns = {name: x.take(rows) for name, x in columns.items()}
    header = table.header

    def other_columns(test: Callable[[str], object]) -> Iterator[Column]:
        used = set(wanted.find(header).values())
        for name in (x for i, x in enumerate(header) if i not in used and test(x)):
            more = dataclasses.replace(wanted, names={**wanted.names, "other": [name]})
            with contextlib.suppress(UserError, KeyError):
                other = read_table(source, more, label, keep_empty_rows=True).columns["other"]
                yield dataclasses.replace(other.take(np.flatnonzero(filled)), name=name)

    return dataclasses.replace(table, columns=columns, other_columns=other_columns)


def _read_separated(path: epath.Path, head: str, wanted: Wanted) -> Table:
    if not head.strip():
        raise UserError(f"{path} is empty.")
    layout = separated.find_layout(head, wanted.find, wanted.required)
    columns = separated.read_columns(path, layout, wanted.locate(layout.header, path))
    return Table(columns, str(path), layout.header, comma_locale=layout.separator == ";")


def _read_frame(frame: pd.DataFrame, wanted: Wanted, label: str) -> Table:
    if frame.ndim == 1:  # As from groupby(...).sum().
        frame = frame.to_frame()
    if frame.columns.nlevels > 1:  # As from pivot.
        frame = frame.set_axis([" ".join(str(x) for x in xs) for xs in frame.columns], axis=1)
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    header, columns = [str(x) for x in frame.columns], {}
    for name, position in wanted.locate(header, label).items():
        columns[name] = Column(name, _to_arrow(frame.iloc[:, position]), lambda r: f"Row {r + 1}")
    return Table(columns, label, header)


def _to_arrow(series: pd.Series) -> pa.Array | pa.ChunkedArray:
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    with contextlib.suppress(pa.ArrowException, OverflowError):  # Mixed types.
        values = _decoded(pa.array(series, from_pandas=True))
        # Of objects, Arrow gives all the precision and zone of the first, and keeps UUIDs as bytes.
        dated = pa.types.is_date(values.type) or pa.types.is_timestamp(values.type)
        if series.dtype != object or not (dated or isinstance(values.type, pa.BaseExtensionType)):
            return values
    return pa.array(series.astype(object).map(str, na_action="ignore"), from_pandas=True)


def _decoded(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Undoes the encodings that few of Arrow's functions take. A period is its first moment."""
    if pa.types.is_dictionary(values.type):
        values = arrow.whole(values).dictionary_decode()
    if getattr(values.type, "extension_name", "") == _PERIOD:
        return pa.array(values.to_pandas().dt.to_timestamp(), from_pandas=True)
    return values.cast(pa.large_string()) if pa.types.is_string_view(values.type) else values


def _read_parquet(path: epath.Path, wanted: Wanted) -> Table:
    try:
        data = pa.BufferReader(sources.read_bytes(path))
        if _PERIOD.encode() in _extensions(parquet.read_schema(data)):
            pa.array(pd.PeriodIndex([], freq="D"))  # Teaches Arrow that these are no integers.
        file = parquet.ParquetFile(data)
        sources.check_num_rows(file.metadata.num_rows, path)
        header = file.schema_arrow.names
        found = wanted.locate(header, path)
        table = file.read([header[position] for position in set(found.values())])
    except (OSError, pa.ArrowInvalid) as error:
        raise UserError(f"{path} is a damaged Parquet file ({quote(str(error))}).") from None
    columns = {
        name: Column(name, _decoded(table[header[i]]), lambda row: f"{path}, row {row + 1}")
        for name, i in found.items()
    }
    return Table(columns, str(path), header)


def _extensions(schema: pa.Schema) -> list[bytes | None]:
    """The types that Arrow does not know, and so reads as their storage."""
    return [(field.metadata or {}).get(b"ARROW:extension:name") for field in schema]


def _read_json_lines(path: epath.Path, head: str, wanted: Wanted) -> Table:
    def where(row: int) -> str:
        return sources.read_lines(path).where(row)

    data = sources.read_text(path)
    lines = [line for line in io.StringIO(head, newline=None) if line.strip()]
    sample = list(_objects(lines[:-1] or lines, where, as_text=False))
    keys = list(dict.fromkeys(key for record in sample for key in record))
    # An optional key may be left out of all the first lines.
    names = [name for theirs in wanted.names.values() for name in theirs if name not in keys]
    keys += [x for x in names if re.search(re.escape(f'"{x}"'.encode()) + rb"\s*:", data)]
    found = {name: keys[position] for name, position in wanted.locate(keys, path).items()}

    kinds = {frozenset([int]): pa.int64(), frozenset([float]): pa.float64()}
    kinds[frozenset([int, float])] = pa.float64()
    seen = {key: {type(x[key]) for x in sample if x.get(key) is not None} for key in found.values()}
    schema = pa.schema({key: kinds.get(frozenset(seen[key]), pa.string()) for key in seen})
    options = arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
    try:
        table = arrow_json.read_json(pa.BufferReader(data), parse_options=options)
        table.validate(full=True)
    except pa.ArrowInvalid:  # A key's type varies, or a line is bad: slower, but it can say which.
        texts: dict[str, list[str | None]] = {key: [] for key in seen}
        lines = sources.read_lines(path).values.to_pylist()
        for row, record in enumerate(_objects(lines, where, as_text=True)):
            for key, values in texts.items():
                if isinstance(record.get(key), dict | list):
                    raise UserError(
                        f"{where(row)}: {key!r} holds further values. Give one plain value a key."
                    ) from None
                values.append(None if record.get(key) is None else str(record[key]))
        table = pa.table({key: pa.array(values, pa.string()) for key, values in texts.items()})
    columns = {name: Column(name, table[key], where) for name, key in found.items()}
    stated = {name: x for name, x in columns.items() if _is_stated(name, x, sample, found)}
    if absent := [name for name in wanted.required if name not in stated]:
        wanted.locate([key for key in keys if key != found[absent[0]]], path)
    return Table(stated, str(path), keys)


def _is_stated(name: str, column: Column, sample: list[dict], found: Mapping[str, str]) -> bool:
    """False for a key that turned out to occur only inside other values."""
    return column.values.null_count < len(column.values) or any(found[name] in x for x in sample)


def _objects(lines: Iterable[str], where: Callable[[int], str], *, as_text: bool) -> Iterator[dict]:
    decoder = json.JSONDecoder(parse_int=str, parse_float=str) if as_text else json.JSONDecoder()
    for row, line in enumerate(lines):
        try:
            record = decoder.decode(line)
        except ValueError, RecursionError:
            record = None
        if not isinstance(record, dict):
            raise UserError(
                f"{where(row)}: {quote(line.strip())} is not a JSON object on one line."
            )
        yield record
