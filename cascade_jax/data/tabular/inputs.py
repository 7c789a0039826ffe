"""What a user names as input, as a list of parts: files, workbooks and tables in memory.

A folder, a pattern and a zip archive each stand for the files that they hold.
"""

import contextlib
import csv
import dataclasses
import datetime
import functools
import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any
lazy import zipfile

import pyarrow as pa
from etils import epath
lazy import pandas as pd
lazy import python_calamine

from cascade_jax import _files
from cascade_jax.data.messages import quote
from cascade_jax.data.tabular import streams
from cascade_jax.data.tabular.streams import ANY_SIZE, File, Inner
from cascade_jax.errors import UserError

MAX_FILES = 100_000
# In a folder or an archive: hidden files, the marks that Spark leaves, and notes on the data.
_NO_DATA = re.compile(
    r"(?i)[._~].*|(readme|licen[cs]e).*|.*\.(md|pdf|html|png|jpg|log|py|ipynb|sh|md5|sha\d+|torrent)"
)
_ZIP, _OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


@dataclasses.dataclass(frozen=True)
class Workbook:
    """Its `sheets` are turned into CSV, so that a header is found in the same way."""

    file: File

    def __str__(self) -> str:
        return str(self.file)

    @functools.cached_property
    def sheets(self) -> list[Inner]:
        data, sheets = io.BytesIO(b"".join(streams.blocks(self.file))), []
        try:
            book = python_calamine.CalamineWorkbook.from_filelike(data)
            for name in book.sheet_names:
                rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                csv.writer(text := io.StringIO()).writerows(map(_as_text, row) for row in rows)
                opener = functools.partial(_in_memory, text.getvalue().encode())
                sheets.append(Inner(f"{self.file}, sheet {quote(name)}", "", opener))
        except python_calamine.CalamineError as error:
            raise UserError(f"{self.file} is a damaged or locked workbook ({error}).") from None
        return sheets


type Part = File | Workbook | pd.DataFrame | pa.Table
# Also any table that Arrow can read, such as polars's.
type Source = str | os.PathLike | Part | Sequence[Source]


def _in_memory(data: bytes, mode: str) -> IO[bytes]:
    return io.BytesIO(data)


def _as_text(cell: object) -> str:
    if isinstance(cell, datetime.datetime):  # It is stored as a float of days.
        return str((cell + datetime.timedelta(seconds=0.5)).replace(microsecond=0))
    if isinstance(cell, float):  # A longer number has lost digits, and is then written as such.
        return f"{cell:.15g}"
    return str(cell).replace("\n", " ")  # A row stays a line.


def resolve(source: Source | None) -> Any:
    """A path, a table, or a list of two or more of those; None if nothing is named."""
    if isinstance(source, str | os.PathLike):
        return epath.Path(source).expanduser() if source else None
    if isinstance(source, list | tuple):
        listed = [x for x in map(resolve, source) if x is not None]
        return listed if len(listed) > 1 else next(iter(listed), None)
    if source is None or isinstance(source, Inner | Workbook) or hasattr(source, "iloc"):
        return source
    if hasattr(source, "sheet"):  # A `shards.Shard`.
        return source
    if hasattr(source, "__arrow_c_stream__"):
        return pa.table(source)
    raise UserError(
        f"Expected a path, or a pandas, polars or Arrow table, not a {type(source).__name__}."
    )


def is_folder(source: object) -> bool:
    return isinstance(source, epath.Path) and source.is_dir()


def first_existing(paths: Iterable[epath.Path]) -> epath.Path | None:
    """The first of the paths that exists as it is or with `.gz` added."""
    spellings = (path.with_name(path.name + suffix) for path in paths for suffix in ("", ".gz"))
    return next((x for x in spellings if x.exists()), None)


def files_of(path: epath.Path) -> list[epath.Path]:
    """The files of a folder or a pattern, in order of name; else the path itself."""
    found, pending = [], [path] if path.exists() else _files.matching(path) or [path]
    while pending:
        if (entry := pending.pop()).is_dir():
            pending += [x for x in entry.iterdir() if not _NO_DATA.fullmatch(x.name)]
        else:
            found.append(entry)
        if len(found) + len(pending) > MAX_FILES:
            raise UserError(f"{path} holds more than the limit of {MAX_FILES:,} files.")
    return sorted(found, key=str)


def parts(source: Source | None) -> list[Part]:
    """Everything that is named, with no file twice."""
    named = resolve(source)
    found: dict[object, list[Part]] = {}
    for each in named if isinstance(named, list) else [named] * (named is not None):
        if not isinstance(each, epath.Path):
            found[len(found)] = parts(each) if isinstance(each, list) else [each]
            continue
        if not (files := files_of(each)):
            raise UserError(f"The folder {each} holds no data.")
        found |= {os.path.realpath(file): _within(file) for file in files}
    return [*listed for listed in found.values()]


def _within(file: File) -> list[Part]:
    with streams.opened(file, ANY_SIZE) as stream:
        if (magic := stream.read(4)) != _ZIP:
            return [Workbook(file) if magic == _OLD_WORKBOOK else file]
        names = zipfile.ZipFile(stream).namelist()
    if any(x.startswith("xl/workbook") or x == "mimetype" for x in names):
        return [Workbook(file)]
    if isinstance(file, Inner):
        raise UserError(f"{file} is an archive within an archive. Unpack the outer one.")
    names = sorted(
        x for x in names if x[-1] != "/" and not any(map(_NO_DATA.fullmatch, x.split("/")))
    )
    if not 0 < len(names) <= MAX_FILES:
        raise UserError(f"{file} holds {len(names):,} files of data, not 1 to {MAX_FILES:,}.")
    members = (
        Inner(f"{file}/{x}", x.rpartition("/")[2], functools.partial(_member, file, x))
        for x in names
    )
    return [*_within(member) for member in members]


@contextlib.contextmanager
def _member(archive: epath.Path, name: str, mode: str) -> Iterator[IO[bytes]]:
    with streams.opened(archive, ANY_SIZE) as stream, zipfile.ZipFile(stream) as files:
        try:
            member = files.open(name)
        except RuntimeError as error:  # It needs a password, or is packed in a rare way.
            raise UserError(f"Cannot unpack {name} from {archive}: {error}.") from None
        with member:
            yield member
