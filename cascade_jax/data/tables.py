"""Tables as people save them: CSV with any separator, JSON Lines, Parquet and DataFrames."""

import csv
import dataclasses
import io
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from etils import epath

from cascade_jax.data import arrow, sources
from cascade_jax.data.sources import Column, quote
from cascade_jax.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

_SEPARATORS = ",\t;| "
_MAX_TITLE_LINES = 50
_END_MARK = "\x1aend"  # Appended as a last row; a quote that is never closed swallows it.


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
    """

    names: Mapping[str, Sequence[str]]
    required: Sequence[str]
    advice: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def find(self, header: Sequence[str]) -> dict[str, int]:
        """Positions in the header by our name. Letter case and spacing do not matter."""
        plain = [_plain(name) for name in header]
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
        for position in found.values():
            if header.count(header[position]) > 1:
                raise UserError(f"{source} has two columns {header[position]!r}. Rename one.")
        return found


@dataclasses.dataclass(frozen=True)
class Table:
    """The wanted columns that were found, by our names, without empty rows."""

    columns: dict[str, Column]
    comma_locale: bool = False  # Separated by semicolons, as where 1.234 is above a thousand.


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold() or name


def read_table(source: "epath.Path | pd.DataFrame", wanted: Wanted) -> Table:
    """Reads a DataFrame, or a file whose kind is told by its content."""
    if not isinstance(source, epath.Path):
        table = _read_frame(source, wanted)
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
    filled = np.logical_or.reduce([arrow.is_filled(x.values) for x in table.columns.values()])
    sources.check_num_rows(len(filled), source if isinstance(source, epath.Path) else "The table")
    if filled.all():
        return table
    rows = np.flatnonzero(filled)
    return Table({name: x.take(rows) for name, x in table.columns.items()}, table.comma_locale)


def _read_frame(frame: "pd.DataFrame", wanted: Wanted) -> Table:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = {}
    for name, position in wanted.locate([str(x) for x in frame.columns], "The table").items():
        series = frame.iloc[:, position]
        try:
            values = pa.array(series, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # Mixed types.
            values = pa.array(series.astype(object).map(str, na_action="ignore"), from_pandas=True)
        columns[name] = Column(name, _decoded(values), lambda row: f"Row {row + 1}")
    return Table(columns)


def _decoded(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Undoes the encodings that few of Arrow's functions take."""
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    return values.cast(pa.large_string()) if pa.types.is_string_view(values.type) else values


def _read_parquet(path: epath.Path, wanted: Wanted) -> Table:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(sources.read_bytes(path)))
        sources.check_num_rows(file.metadata.num_rows, path)
        header = file.schema_arrow.names
        found = wanted.locate(header, path)
        table = file.read([header[position] for position in set(found.values())])
    except (OSError, pa.ArrowInvalid) as error:
        raise UserError(f"{path} is a damaged Parquet file ({quote(str(error))}).") from None
    return Table(
        {
            name: Column(name, _decoded(table[header[i]]), lambda r: f"{path}, row {r + 1}")
            for name, i in found.items()
        }
    )


def _read_json_lines(path: epath.Path, head: str, wanted: Wanted) -> Table:
    from pyarrow import json as arrow_json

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
        for record in _objects(sources.read_lines(path).values.to_pylist(), where, as_text=True):
            for key, values in texts.items():
                values.append(None if record.get(key) is None else str(record[key]))
        table = pa.table({key: pa.array(values, pa.string()) for key, values in texts.items()})
    columns = {name: Column(name, table[key], where) for name, key in found.items()}
    return Table({name: x for name, x in columns.items() if _is_stated(name, x, sample, found)})


def _is_stated(name: str, column: Column, sample: list[dict], found: Mapping[str, str]) -> bool:
    """False for a key that turned out to occur only inside other values."""
    return column.values.null_count < len(column.values) or any(found[name] in x for x in sample)


def _objects(lines: Iterable[str], where: Callable[[int], str], *, as_text: bool) -> Iterator[dict]:
    decoder = json.JSONDecoder(parse_int=str, parse_float=str) if as_text else json.JSONDecoder()
    for row, line in enumerate(lines):
        try:
            record = decoder.decode(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise UserError(
                f"{where(row)}: {quote(line.strip())} is not a JSON object on one line."
            )
        yield record


@dataclasses.dataclass(frozen=True)
class _Layout:
    separator: str
    header: list[str]
    num_lines: int  # Up to and including the header's.
    num_bytes: int


def _find_layout(head: str, wanted: Wanted) -> _Layout:
    """Finds the first line that names the required columns, else the likeliest header."""
    lines = list(itertools.islice(io.StringIO(head, newline=""), _MAX_TITLE_LINES))
    best, best_score = _Layout(",", [], 0, 0), (False, False, 0, 0)
    for (index, line), separator in itertools.product(enumerate(lines), _SEPARATORS):
        header = [name.strip() for name in _split(line, separator)]
        found = wanted.find(header)
        below = next((_split(x, separator) for x in lines[index + 1 :] if x.strip()), header)
        complete = set(wanted.required) <= set(found)
        if separator == " " and not (complete and len(below) == len(header)):
            continue  # Prose has spaces too.
        score = (complete, len(below) == len(header) > 1, len(found), len(header))
        if score > best_score:
            num_bytes = len("".join(lines[: index + 1]).encode())
            best, best_score = _Layout(separator, header, index + 1, num_bytes), score
            if complete and len(below) > len(header) and not any(below[len(header) :]):
                header += below[len(header) :]  # Every row ends in a separator.
    return best


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator), [])


def _records(path: epath.Path, layout: _Layout) -> Iterator[tuple[int, list[str]]]:
    """Yields the rows below the header with their line numbers. Slow, so only for messages."""
    text = io.TextIOWrapper(io.BytesIO(sources.read_bytes(path)), "utf-8", newline="")
    lines = itertools.islice(text, layout.num_lines, None)
    reader, line = csv.reader(lines, delimiter=layout.separator), layout.num_lines + 1
    try:
        for fields in reader:
            if len(fields) == len(layout.header) or "".join(fields).strip():
                yield line, fields
            line = layout.num_lines + reader.line_num + 1
    except csv.Error:  # A field that runs on and on.
        yield line, []


def _malformed(path: epath.Path, layout: _Layout) -> UserError:
    line, fields = layout.num_lines, layout.header
    for line, fields in _records(path, layout):
        if len(fields) != len(layout.header):
            if not fields or any("\n" in field for field in fields):
                break
            return UserError(
                f"{path}, line {line}: {quote(layout.separator.join(fields))} has {len(fields)} "
                f"fields where the header has {len(layout.header)}. Mend or remove the line; "
                f"a value that contains {layout.separator!r} needs quotes."
            )
    return UserError(f'{path}, line {line}: a quote (") is opened and never closed.')


def _read_separated(path: epath.Path, head: str, wanted: Wanted) -> Table:
    from pyarrow import csv as arrow_csv

    if not head.strip():
        raise UserError(f"{path} is empty.")
    layout = _find_layout(head, wanted)
    found = wanted.locate(layout.header, path)
    last_row = _END_MARK + layout.separator * len(layout.header)  # A field too many, so invalid.
    data = sources.read_text(path, suffix=f"\n{last_row}\n")
    ended: list[bool] = []

    def judge(row: arrow_csv.InvalidRow) -> str:
        if row.text == last_row:
            ended.append(True)
            return "skip"
        return "error" if row.text.strip(f' \t"{layout.separator}') else "skip"

    types = {str(position): pa.string() for position in found.values()}
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)[layout.num_bytes :]),
            arrow_csv.ReadOptions(
                column_names=[str(i) for i in range(len(layout.header))],
                block_size=2**22,
                use_threads=False,  # Its threads can outlive an error and call `judge` at exit.
            ),
            arrow_csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=judge
            ),
            arrow_csv.ConvertOptions(column_types=types, include_columns=list(types)),
        )
    except pa.ArrowInvalid:
        ended.clear()
    if not ended:
        raise _malformed(path, layout)
    quoted = data.find(b'"', layout.num_bytes) >= 0
    del data

    def where(row: int) -> str:
        record = next(itertools.islice(_records(path, layout), row, None), None)
        return f"{path}, line {record[0]}" if record else f"{path}, row {row + 1}"

    columns = {
        name: Column(name, pc.utf8_trim_whitespace(table[str(position)]), where)
        for name, position in found.items()
    }
    for column in columns.values() if quoted else ():
        broken = arrow.to_numpy(pc.match_substring(column.values, "\n"))
        column.require(~broken, 'runs over several lines. Look for a stray quote (").')
    return Table(columns, comma_locale=layout.separator == ";")
