"""Tables as people save them: CSV with any separator, JSON Lines, Parquet and DataFrames."""

import collections
import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
from etils import epath
lazy import pandas as pd
lazy from pyarrow import parquet

from cascade_jax.data.messages import IN_COLUMNS, logger, quote
from cascade_jax.data.tabular import arrow, dates, json_lines, separated, sources
from cascade_jax.data.tabular.sources import Column
from cascade_jax.errors import UserError

type Source = epath.Path | pd.DataFrame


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
                    f"The column {ours!r} has another role in {IN_COLUMNS}, "
                    f"so add {ours}=NAME there.",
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
        filled: [rows of the source] False for rows in which every wanted column is empty.
    """

    columns: dict[str, Column]
    label: str
    header: Sequence[str]
    comma_locale: bool
    source: Source
    wanted: Wanted
    filled: np.ndarray

    def require_rows(self, noun: str = "rows") -> None:
        if not any(map(len, self.columns.values())):
            raise UserError(f"{self.label} has a header but no {noun}.")

    def other_columns(self, test: Callable[[str], object]) -> Iterator[Column]:
        """Reads the columns that were not wanted and whose name passes a test, under that name.

        Each takes another pass over the file, and one that cannot be read is skipped.
        """
        for name in filter(test, self._unused()):
            more = dataclasses.replace(self.wanted, names={**self.wanted.names, "other": [name]})
            with contextlib.suppress(UserError, KeyError):
                table = read_table(self.source, more, self.label, keep_empty_rows=True)
                yield dataclasses.replace(table.columns["other"].filter(self.filled), name=name)

    def _unused(self) -> list[str]:
        used = set(self.wanted.find(self.header).values())
        return [name for i, name in enumerate(self.header) if i not in used]

    def report_unused(self) -> None:
        """Names the columns, such as `user_id`, that may have been meant as ones that it lacks."""
        spare = {_plain(name): name for name in self._unused()}
        for ours in (name for name in self.wanted.names if name not in self.columns):
            like = rf"{_plain(ours).removesuffix('s')}s?(id|name|userid|count|time|date)"
            if name := next((spare[x] for x in spare if re.fullmatch(like, x)), None):
                advice = f"add {ours}={name} to {IN_COLUMNS}."
                if ours == "parent":
                    ours = "parent's user"
                    advice += f" If it holds posts, add post=NAME,parent_post={name}."
                logger.warning(
                    f"The column {quote(name)} is not used. If it is the {ours}, {advice}"
                )


@functools.lru_cache(4096)  # The search for the header asks again and again.
def _plain(name: str) -> str:
    return re.sub(r"[^\w%]+|_", "", name).casefold() or name


def read_table(
    source: Source, wanted: Wanted, label: str = "The table", *, keep_empty_rows: bool = False
) -> Table:
    """Reads a file whose kind is told by its content, or a DataFrame, which `label` names."""
    comma_locale, label = False, str(source) if isinstance(source, epath.Path) else label
    if not isinstance(source, epath.Path):
        header, columns = _read_frame(source, wanted, label)
    elif (head := sources.read_bytes(source, head=True)).startswith(b"PAR1"):
        header, columns = _read_parquet(source, wanted)
    elif head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UserError(f"{source} is a workbook or an archive. Save the table as CSV.")
    elif re.match(rb"\s*\[\s*\{", head):
        raise UserError(f"{source} is one JSON array. Save it as JSON Lines, an object a line.")
    else:
        sources.check_utf8(head, source)
        if not (text := head.decode(errors="ignore")).strip():
            raise UserError(f"{source} is empty.")
        if re.match(rb'\s*(.*\n)?\s*\{\s*"', head[:4096].strip()):
            header, columns = json_lines.read_columns(source, text, wanted.names, wanted.locate)
        else:
            layout = separated.find_layout(text, wanted.find, wanted.required)
            header, comma_locale = layout.header, layout.separator == ";"
            columns = separated.read_columns(source, layout, wanted.locate(header, source))
    filled = np.logical_or.reduce([x.filled for x in columns.values()])
    for name, column in columns.items():
        sources.check_size(column, label)
        column = column if keep_empty_rows else column.filter(filled)
        columns[name] = dataclasses.replace(column, date_order=wanted.date_order)
    return Table(columns, label, header, comma_locale, source, wanted, filled)


def _read_frame(
    frame: pd.DataFrame, wanted: Wanted, label: str
) -> tuple[list[str], dict[str, Column]]:
    if frame.ndim == 1:  # As from groupby(...).sum().
        frame = frame.to_frame()
    if frame.columns.nlevels > 1:  # As from pivot.
        frame = frame.set_axis([" ".join(str(x) for x in xs) for xs in frame.columns], axis=1)
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    header = [str(x) for x in frame.columns]
    return header, {
        name: Column(name, _to_arrow(frame.iloc[:, i]), lambda row: f"Row {row + 1}")
        for name, i in wanted.locate(header, label).items()
    }


def _to_arrow(series: pd.Series) -> arrow.Values:
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    with contextlib.suppress(pa.ArrowException, OverflowError):  # Mixed types.
        values = _decoded(pa.array(series, from_pandas=True))
        # Of objects, Arrow gives all the precision and zone of the first, and keeps UUIDs as bytes.
        dated = pa.types.is_date(values.type) or pa.types.is_timestamp(values.type)
        if series.dtype != object or not (dated or isinstance(values.type, pa.BaseExtensionType)):
            return values
    return pa.array(series.astype(object).map(str, na_action="ignore"), from_pandas=True)


def _decoded(values: arrow.Values) -> arrow.Values:
    """Undoes the encodings that few of Arrow's functions take. A period is its first moment."""
    if pa.types.is_dictionary(values.type):
        values = pa.chunked_array(values).combine_chunks().dictionary_decode()
    if getattr(values.type, "extension_name", "") == "pandas.period":
        return pa.array(values.to_pandas().dt.to_timestamp(), from_pandas=True)
    return values.cast(pa.large_string()) if pa.types.is_string_view(values.type) else values


def _read_parquet(path: epath.Path, wanted: Wanted) -> tuple[list[str], dict[str, Column]]:
    pa.array(pd.PeriodIndex([], freq="D"))  # Registers the type, or periods are read as integers.
    try:
        file = parquet.ParquetFile(pa.BufferReader(sources.read_bytes(path)))
        sources.check_num_rows(file.metadata.num_rows, path)
        header = file.schema_arrow.names
        found = wanted.locate(header, path)
        table = file.read([header[position] for position in set(found.values())])
    except (OSError, pa.ArrowInvalid) as error:
        raise UserError(f"{path} is a damaged Parquet file ({quote(str(error))}).") from None
    return header, {
        name: Column(name, _decoded(table[header[i]]), lambda row: f"{path}, row {row + 1}")
        for name, i in found.items()
    }
