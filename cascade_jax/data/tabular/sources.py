"""A file's bytes and lines within the size limits, and columns that know their lines."""

import codecs
import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from etils import epath

from cascade_jax.data.messages import quote
from cascade_jax.data.tabular import arrow
from cascade_jax.errors import UserError

MAX_BYTES = 4 * 2**30  # Of one file, unpacked.
MAX_ROWS = 100_000_000
MAX_COLUMN_BYTES = 2**31 - 2  # Of one column's text: what Arrow's strings can hold.
HEAD_BYTES = 2**20
EMPTY = "is empty. Fill it in or remove the row."
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


@dataclasses.dataclass(frozen=True)
class Column:
    """Values [rows] that can say where each came from, as in `events.csv, line 4`.

    Attributes:
        date_order: The order that the user named for dates like `01/02/2024`. Empty if they named
            none, and None if they have no way to.
    """

    name: str
    values: arrow.Values
    where: Callable[[int], str]
    date_order: str | None = None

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


def check_num_rows(num_rows: int, source: object) -> None:
    if num_rows > MAX_ROWS:
        raise UserError(
            f"{source} has {num_rows:,} rows; the limit is {MAX_ROWS:,}. Divide it into parts."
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


def first_existing(paths: Iterable[epath.Path]) -> epath.Path | None:
    """The first of the paths that exists as it is or with `.gz` added."""
    spellings = (path.with_name(path.name + suffix) for path in paths for suffix in ("", ".gz"))
    return next((x for x in spellings if x.exists()), None)


def read_bytes(path: epath.Path, *, head: bool = False) -> bytearray:
    """Reads a file or only its head, unpacked as its suffix says, without a byte-order mark."""
    data = bytearray()
    try:
        with path.open("rb") as file:
            if not file.seekable():  # It is read more than once.
                raise UserError(f"{path} is a pipe. Save it as a file.")
            # Not `path.stat()`, which fails if the file's owner has no name, as in a container.
            file.seek(0, os.SEEK_END)
            too_large = file.tell() > MAX_BYTES
            file.seek(0)
            stream = pa.input_stream(file, compression=_CODECS.get(path.suffix.lower()))
            while not (too_large or (head and data)) and (block := stream.read(HEAD_BYTES)):
                data += block
                too_large = len(data) > MAX_BYTES
    except FileNotFoundError:
        raise UserError(f"There is no file {path}.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from None
    if too_large:
        raise UserError(
            f"{path} holds more than the limit of {MAX_BYTES / 2**30:g} GiB. "
            "Leave out unused columns, or divide it into parts."
        )
    if data.startswith(codecs.BOM_UTF8):
        del data[: len(codecs.BOM_UTF8)]
    return data


def check_utf8(data: bytearray, path: epath.Path) -> None:
    """Refuses bytes that are not UTF-8, but for a character that is cut off at the end."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    for first in range(0, len(data), HEAD_BYTES):  # As one str it may be 4 times as large.
        try:
            decoder.decode(data[first : first + HEAD_BYTES])
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, first) + error.object.count(b"\n", 0, error.start) + 1
            raise UserError(
                f"{path}, line {line} is not UTF-8 text. Save the file with UTF-8 encoding. If it "
                f"is compressed, its name must end in one of {', '.join(_CODECS)}."
            ) from None


def read_text(path: epath.Path) -> bytearray:
    """Reads a file that must be UTF-8, leaving it encoded and adding a line feed."""
    data = read_bytes(path)
    data += b"\n"
    check_utf8(data, path)
    return data


def read_lines(path: epath.Path) -> Column:
    """Reads the lines that are not blank, without the blanks around them."""
    data = read_text(path)
    line_end = "\n" if data.find(b"\n", 0, -1) >= 0 else "\r"
    lines = pa.array([data], pa.large_string())
    del data
    lines = pc.split_pattern(lines, line_end).flatten()
    column = Column("line", pc.ascii_trim_whitespace(lines), lambda row: f"{path}, line {row + 1}")
    return column.filter(column.filled)
