"""Columns that know the file and line of each value, and the limits on their size."""

import bisect
import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax.data.messages import quote
from cascade_jax.data.tabular import arrow, streams
from cascade_jax.errors import UserError

MAX_ROWS = 100_000_000
MAX_COLUMN_BYTES = 2**31 - 2  # Of one column's text: what Arrow's strings can hold.
EMPTY = "is empty. Fill it in or remove the row."


type Where = Callable[[int], str]


@dataclasses.dataclass(frozen=True)
class Column:
    """Values [rows] that can say where each came from, as in `events.csv, line 4`.

    Attributes:
        date_order: The order that the user named for dates like `01/02/2024`. Empty if they named
            none, and None if they have no way to.
        utc_offset: What they said a zone's name such as `CST` means.
    """

    name: str
    values: arrow.Values
    where: Where
    date_order: str | None = None
    utc_offset: str = ""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def filled(self) -> np.ndarray:
        """[rows] False where the value is empty."""
        return arrow.is_filled(self.values)

    def matches(self, pattern: str) -> np.ndarray:
        """[rows] True where the regular expression matches the whole value."""
        return arrow.matches(self.values, pattern)

    def error(self, row: int, problem: str) -> UserError:
        """An error that reads `<where>: the <name> <value> <problem>`."""
        value = self.values[int(row)].as_py()
        subject = self.name if value in (None, "") else f"{self.name} {quote(str(value))}"
        return UserError(f"{self.where(int(row))}: the {subject} {problem}")

    def require(self, good: np.ndarray, problem: str) -> None:
        """Raises that error for the first row where `good` [rows] is False."""
        if not good.all():
            raise self.error(int(good.argmin()), problem)

    def take(self, rows: np.ndarray) -> Column:
        """Selects rows [rows], which still know their places."""
        where = self.where  # So that the values left behind can be freed.
        values = self.values.take(rows)
        return dataclasses.replace(self, values=values, where=lambda row: where(rows[row]))

    def part(self, start: int, count: int) -> Column:
        """Selects a run of rows, without a copy."""
        values, where = self.values[start : start + count], self.where
        return dataclasses.replace(self, values=values, where=lambda row: where(start + row))

    def filter(self, kept: np.ndarray) -> Column:
        """Selects the rows where `kept` [rows] is True."""
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def without(self, blank: np.ndarray) -> Column:
        """Empties the values where `blank` [rows] is True."""
        if not blank.any():
            return self
        return dataclasses.replace(self, values=pc.if_else(blank, None, self.values))

    def distinct(self, text: arrow.Values) -> tuple[Column, pa.Array, np.ndarray]:
        """Selects the first row for each value of `text` [rows], which has no nulls.

        Returns:
            Those rows and their texts, both [distinct], and each row's index into them [rows].
        """
        encoded = pa.chunked_array(text).dictionary_encode().combine_chunks()
        code = np.asarray(encoded.indices)
        first = np.flatnonzero(np.diff(np.maximum.accumulate(code), prepend=-1))
        return self.take(first), encoded.dictionary, code


class Chunk(NamedTuple):
    """Some rows of a file.

    Attributes:
        unused: The names of its other columns.
        comma_locale: As in `tables.Table`.
        skipped: How many records were no row, by what they were.
    """

    columns: dict[str, Column]
    unused: Sequence[str] = ()
    comma_locale: bool = False
    skipped: Mapping[str, int] = {}


def stacked(parts: Sequence[dict[str, Column]]) -> dict[str, Column]:
    """Tables end to end. A column is empty in those that lack it."""
    if len(parts) == 1:
        return dict(parts[0])
    firsts = [next(iter(part.values())) for part in parts]
    edges, wheres = [0, *itertools.accumulate(map(len, firsts))], [x.where for x in firsts]

    def where(row: int) -> str:
        part = bisect.bisect_right(edges, row) - 1
        return wheres[part](row - edges[part])

    def whole(name: str) -> arrow.Values:
        pairs = zip(parts, firsts, strict=True)
        return arrow.stacked([x[name].values if name in x else pa.nulls(len(y)) for x, y in pairs])

    return {name: Column(name, whole(name), where) for name in {**part for part in parts}}


def num_rows(columns: dict[str, Column]) -> int:
    return max(map(len, columns.values()), default=0)


def check_num_rows(count: int, source: object) -> None:
    if count > MAX_ROWS:
        raise UserError(
            f"{source} has {count:,} rows or more to hold at once; the limit is {MAX_ROWS:,}. "
            "Only events with a cascade column are read a partition at a time. Give less of it."
        )


def check_size(column: Column, source: object) -> None:
    """Refuses a column of too many rows or too much text."""
    check_num_rows(len(column), source)
    text = column.values
    if arrow.is_text(text) and (pc.sum(pc.binary_length(text)).as_py() or 0) > MAX_COLUMN_BYTES:
        raise UserError(
            f"{source} has more text as its {column.name} than the limit of 2 GiB. Shorten the "
            "values, or divide it into parts."
        )


@contextlib.contextmanager
def within_memory() -> Iterator[None]:
    """Turns running out of memory while reading into a message."""
    try:
        yield
    except MemoryError:
        raise UserError(
            "There is not enough memory to read this input. Allow about 300 MB for each million "
            "rows, or divide it into parts."
        ) from None


def read_lines(path: streams.File) -> Column:
    """Reads the lines that are not blank, without the blanks around them."""
    data = bytearray()
    for block in streams.text_blocks(path):
        data += block
    data += b"\n"
    line_end = "\n" if data.find(b"\n", 0, -1) >= 0 else "\r"
    lines = pa.array([data], pa.large_string())
    del data
    lines = pc.split_pattern(lines, line_end).flatten()
    column = Column("line", pc.ascii_trim_whitespace(lines), lambda row: f"{path}, line {row + 1}")
    return column.filter(column.filled)
