"""A file's bytes and lines, within the size limits."""

import codecs
import dataclasses
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from etils import epath

from cascade_jax.data import arrow
from cascade_jax.errors import UserError

MAX_BYTES = 4 * 2**30  # Of one file, unpacked.
MAX_ROWS = 100_000_000
_HEAD_BYTES = 2**18
_BLOCK_BYTES = 2**24


@dataclasses.dataclass(frozen=True)
class Column:
    """Values [rows] that can say where each came from, as in `events.csv, line 4`."""

    name: str
    values: pa.Array | pa.ChunkedArray
    where: Callable[[int], str]

    def error(self, row: int, problem: str) -> UserError:
        """An error that reads `<where>: the <name> <value> <problem>`."""
        value = self.values[int(row)].as_py()
        subject = self.name if value in (None, "") else f"{self.name} {quote(str(value))}"
        return UserError(f"{self.where(int(row))}: the {subject} {problem}")

    def require(self, good: np.ndarray, problem: str) -> None:
        """Raises that error for the first row where `good` [rows] is False."""
        if not good.all():
            raise self.error(int(good.argmin()), problem)

    def take(self, rows: np.ndarray) -> "Column":
        """Selects rows [rows], which still know their places."""
        where = self.where  # So that the values left behind can be freed.
        return Column(self.name, arrow.take(self.values, rows), lambda row: where(rows[row]))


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
            f"{source} has {num_rows:,} rows; the limit is {MAX_ROWS:,}. Divide it by cascade."
        )


def read_bytes(path: epath.Path, *, head: bool = False) -> bytearray:
    """Reads a file or only its head, gunzipped if need be and without a byte-order mark."""
    data = bytearray()
    try:
        too_large = path.stat().length > MAX_BYTES
        with path.open("rb") as file:
            compression = "gzip" if file.read(2) == b"\x1f\x8b" else None
            file.seek(0)
            stream = pa.input_stream(file, compression=compression)
            while not too_large and (block := stream.read(_HEAD_BYTES if head else _BLOCK_BYTES)):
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
            "Leave out unused columns, or divide it by cascade."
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
            f"{path}, line {line} is not UTF-8 text. Save the file with UTF-8 encoding."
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
