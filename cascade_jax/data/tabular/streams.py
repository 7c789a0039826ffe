"""A file's bytes and text, unpacked and decoded a block at a time, within the size limits."""

import array
import codecs
import contextlib
import dataclasses
import functools
import io
import itertools
import lzma
import math
import os
import pathlib
import re
import zlib
from collections.abc import Buffer, Callable, Iterator
from compression import bz2, gzip, zstd
from typing import IO, Any
lazy import zipfile

import pyarrow as pa
from etils import epath
lazy import charset_normalizer

from cascade_jax import _files
from cascade_jax.errors import UserError

MAX_BYTES = 4 * 2**30  # Of what is read whole, unpacked: a line, a document or a workbook.
ANY_SIZE = 2**40  # For what is read a little at a time.
HEAD_BYTES = 2**20
UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    # Reddit's dumps are packed with a window of 2 GiB.
    ".zst": functools.partial(zstd.open, options={zstd.DecompressionParameter.window_log_max: 31}),
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)
_HIGH = bytes(range(128, 256))
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # Of several that fit, the first is meant.


@dataclasses.dataclass(frozen=True)
class Inner:
    """A file within a file: a member of a zip archive, or a workbook's sheet as CSV."""

    label: str
    name: str
    open: Callable[[str], contextlib.AbstractContextManager[IO[bytes]]]

    def __str__(self) -> str:
        return self.label


type File = epath.Path | Inner


@contextlib.contextmanager
def opened(path: File, limit: int | None = None) -> Iterator[IO[bytes]]:
    """A file, unpacked as its suffix says. Whatever goes wrong in reading it becomes a message."""
    unpack = UNPACKERS.get(pathlib.PurePath(path.name).suffix.lower(), contextlib.nullcontext)
    try:
        with path.open("rb") as file:
            if not file.seekable():  # It is read more than once.
                raise UserError(f"{path} is a pipe. Save it as a file.")
            if not isinstance(path, Inner):
                # Not `path.stat()`, which fails if the file's owner has no name, as in a container.
                file.seek(0, os.SEEK_END)
                check_bytes(file.tell(), path, limit)
                file.seek(0)
            with unpack(file) as stream:
                yield stream
    except FileNotFoundError:
        raise UserError(f"There is no file {path}.") from None
    except (*_DAMAGE, zipfile.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"Cannot read {path}: {reason}.") from None


def size(path: epath.Path) -> int:
    """In bytes, as it is stored; 0 if it cannot be read, which reading it will explain."""
    with contextlib.suppress(OSError):
        if not _files.is_local(path):
            return path.stat().length
        return os.path.getsize(path)
    return 0


def packing(path: epath.Path) -> float:
    """How many bytes each of the first in a file unpacks to."""
    if unpack := UNPACKERS.get(path.suffix.lower()):
        with contextlib.suppress(*_DAMAGE), path.open("rb") as file, unpack(file) as stream:
            return len(stream.read(16 * HEAD_BYTES)) / max(file.tell(), 1)
    return 1.0


def check_bytes(count: int, source: object, limit: int | None = None) -> None:
    """Refuses more than `limit` bytes, by default `MAX_BYTES`."""
    if count > (limit := limit or MAX_BYTES):
        raise UserError(
            f"{source} holds more than the limit of {limit / 2**30:g} GiB. "
            "Leave out unused columns, or divide it into parts."
        )


def blocks(path: File, limit: int | None = None) -> Iterator[bytes]:
    """The unpacked bytes, `HEAD_BYTES` at a time."""
    count = 0
    with opened(path, limit) as stream:
        while block := stream.read(HEAD_BYTES):
            check_bytes(count := count + len(block), path, limit)
            yield block


def text_blocks(
    path: File, limit: int | None = None, *, may_be_cut: bool = False
) -> Iterator[bytes]:
    """The text as UTF-8, without a byte-order mark. A character may span two blocks.

    The last character must be whole, unless the file `may_be_cut`.
    """
    encoding, decoder = "", None
    for index, block in enumerate(itertools.chain(blocks(path, limit), [b""])):
        if not encoding and block.isascii():  # The same in any encoding.
            yield block
            continue
        encoding = encoding or _encoding_of(block)
        decoder = decoder or codecs.getincrementaldecoder(encoding)()
        try:
            text = decoder.decode(
                _unchecked(block) if encoding == "utf_8" else block, final=not (block or may_be_cut)
            )
        except UnicodeDecodeError as error:
            before = sum(x.count(b"\n") for x in itertools.islice(blocks(path, limit), index))
            line = before + error.object.count(b"\n", 0, error.start) + 1
            raise UserError(
                f"{path}, line {line} is not text in one of UTF-8, UTF-16 and Windows-1252. Save "
                "the file as UTF-8. If it is compressed, its name must end in one of "
                f"{', '.join(UNPACKERS)}."
            ) from None
        block = block if encoding == "utf_8" else text.encode()
        yield block if index else block.removeprefix(codecs.BOM_UTF8)


def _unchecked(block: bytes) -> bytes:
    """Only the ends of a block whose middle is UTF-8. Arrow checks that far faster than Python."""
    head, tail = re.match(rb"[\x80-\xff]*.?", block, re.DOTALL), len(block.rstrip(_HIGH))
    if head and head.end() < tail:
        with contextlib.suppress(pa.ArrowInvalid):
            ends = pa.py_buffer(array.array("i", [head.end(), tail]))
            pa.StringArray.from_buffers(1, ends, pa.py_buffer(block)).validate(full=True)
            return head[0] + block[tail:]
    return block


def _encoding_of(block: bytes) -> str:
    """Asks which encodings fit, and not how natural the text looks, since ids look like nothing."""
    whole = next((x for x in range(len(block), 0, -2) if block[x - 1] < 0x80), 0)
    fitting = charset_normalizer.from_bytes(
        block[:whole],  # It may end within a character.
        threshold=math.inf,
        cp_isolation=_ENCODINGS[:2] if b"\0" in block else _ENCODINGS,
        preemptive_behaviour=False,
    )
    return min((x.encoding for x in fitting), key=_ENCODINGS.index, default="utf_8")


def as_file(parts: Iterator[bytes]) -> io.BufferedReader:
    """Blocks as a file to read."""
    return io.BufferedReader(_Joined(parts), HEAD_BYTES)


class _Joined(io.RawIOBase):
    def __init__(self, parts: Iterator[bytes]) -> None:
        self._parts, self._rest = filter(None, parts), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        rest, target = self._rest or memoryview(next(self._parts, b"")), memoryview(buffer)
        count = min(len(rest), len(target))
        target[:count], self._rest = rest[:count], rest[count:]
        return count
