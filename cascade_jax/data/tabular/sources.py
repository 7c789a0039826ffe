"""A file's bytes and lines, within the size limits."""

import codecs
import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from etils import epath

from cascade_jax.data.tabular import arrow
from cascade_jax.errors import UserError

MAX_BYTES = 4 * 2**30  # Of one file, unpacked.
MAX_ROWS = 100_000_000
MAX_COLUMN_BYTES = 2**31 - 2  # Of one column's text: what Arrow's strings can hold.
HEAD_BYTES = 2**20
EMPTY = "is empty. Fill it in or remove the row."
_BLOCK_BYTES = 2**24
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


@dataclasses.dataclass(frozen=True)
class Column:
    """Values [rows] that can say where each came from, as in `events.csv, line 4`.

    Attributes:
        date_order: The user's word on dates like `01/02/2024`; None where they can give none.
    """

    name: str
    values: pa.Array | pa.ChunkedArray
    where: Callable[[int], str]
    date_order: str | None = None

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
        values = arrow.take(self.values, rows)
        return dataclasses.replace(self, values=values, where=lambda row: where(rows[row]))

    def without(self, blank: np.ndarray) -> Column:
        """Empties the values where `blank` [rows] is True."""
        if not blank.any():
            return self
        return dataclasses.replace(self, values=arrow.without(self.values, blank))

    def distinct(self, text: pa.Array | pa.ChunkedArray) -> tuple[Column, pa.Array, np.ndarray]:
        """Selects the first row for each value of `text` [rows], which has no nulls.

        Returns:
            Those rows and their texts, both [distinct], and each row's index into them [rows].
        """
        encoded = arrow.whole(text).dictionary_encode()
        code = arrow.to_numpy(encoded.indices)
        first = np.flatnonzero(np.diff(np.maximum.accumulate(code), prepend=-1))
        return self.take(first), encoded.dictionary, code


def _shortened(text: str) -> str:
    return text if len(text) <= 60 else text[:57] + "..."


def quote(text: str) -> str:
    """Quotes a value for a message, cut to a readable length."""
    return repr(_shortened(text))


def printable(text: str) -> str:
    """Cuts an id to a readable length, and spells out its control characters."""
    return "".join(x if x.isprintable() else repr(x)[1:-1] for x in _shortened(text))


def check_num_rows(num_rows: int, source: object) -> None:
    if num_rows > MAX_ROWS:
        raise UserError(
            f"{source} has {num_rows:,} rows; the limit is {MAX_ROWS:,}. Divide it into parts."
        )


def check_size(column: Column, source: object) -> None:
    """Refuses a column of too many rows or too much text."""
    check_num_rows(len(column.values), source)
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
            while not too_large and (block := stream.read(HEAD_BYTES if head else _BLOCK_BYTES)):
                data += block
                too_large = len(data) > MAX_BYTES
                if head:
                    break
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


def read_head(path: epath.Path) -> str:
    """Enough of a file to tell its format. Whether it is valid text is for its reader to say."""
    return read_bytes(path, head=True).decode(errors="replace")


def decode(data: bytes | bytearray, path: epath.Path) -> str:
    """Decodes UTF-8, allowing for a character that is cut off at the end."""
    try:
        return codecs.utf_8_decode(data)[0]
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{path}, line {line} is not UTF-8 text. Save the file with UTF-8 encoding. If it is "
            f"compressed, its name must end in one of {', '.join(_CODECS)}."
        ) from None


def _as_one_string(data: bytearray) -> pa.Array:
    offsets = pa.py_buffer(np.array([0, len(data)], np.int64))
    return pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, pa.py_buffer(data)])


def read_text(path: epath.Path, suffix: str = "") -> bytearray:
    """Reads a file that must be UTF-8, leaving it encoded and adding `suffix`."""
    data = read_bytes(path)
    data += suffix.encode()
    try:
        _as_one_string(data).validate(full=True)
    except pa.ArrowInvalid:
        decode(data + b"\n", path)
    return data


def read_lines(path: epath.Path) -> Column:
    """Reads the lines that are not blank, without the blanks around them."""
    data = read_text(path)
    line_end = "\n" if b"\n" in data else "\r"
    lines = pc.ascii_trim_whitespace(pc.split_pattern(_as_one_string(data), line_end).flatten())
    column = Column("line", lines, lambda row: f"{path}, line {row + 1}")
    return column.take(np.flatnonzero(arrow.is_filled(lines)))
