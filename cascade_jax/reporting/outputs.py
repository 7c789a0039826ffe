"""Where results go: checking the names that users give, and writing whole or not at all."""

import contextlib
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa
from etils import epath
lazy import pandas as pd

from cascade_jax import _files, _terminal
from cascade_jax.data.daily import reading as daily_reading
from cascade_jax.data.events import reading
from cascade_jax.data.scale.spilled import Spilled
from cascade_jax.data.tabular.inputs import files_of
from cascade_jax.errors import UserError
from cascade_jax.reporting import formats

SUFFIXES = (".csv", ".tsv", ".json", ".parquet", ".xlsx")
PAGE_SUFFIXES = (".html", ".htm")
_PART, _MARK = "part-{:05}.parquet", "_cascade_jax"  # Readers of Parquet skip the second.

type Table = formats.Table | pd.DataFrame


def check_output(
    path: epath.PathLike,
    inputs: Iterable[epath.PathLike] = (),
    *,
    suffixes: Sequence[str] = SUFFIXES,
) -> None:
    """Refuses an unknown kind of file, one of `inputs`, or a place that cannot be written to.

    Call it before the work. A table may also go to a folder, or to `-`, which is standard output.
    """
    if not isinstance(path, str | os.PathLike):
        raise UserError(f"A file to write is named by a path, not by {path!r}.")
    if path == _terminal.STANDARD_OUTPUT and suffixes == SUFFIXES:
        return
    named, target = epath.Path(path).expanduser(), destination(path)
    is_folder = suffixes == SUFFIXES and _is_folder(path)
    files = (*_files_read(epath.Path(x).expanduser()) for x in inputs if x)
    for source in map(destination, files):
        local = os.path.exists(target) and os.path.exists(source)
        same = os.path.samefile(target, source) if local else target.resolve() == source.resolve()
        if same or (is_folder and target.resolve() in source.resolve().parents):
            raise UserError(f"The output {named} is also an input. Choose another name.")
    if is_folder:
        return _check_folder(target)
    endings = ", ".join(suffixes) + ", or in / for a folder" * (suffixes == SUFFIXES)
    if named.suffix.lower() not in suffixes and not os.path.isdir(target):
        raise UserError(f"The output's name, {named}, must end in one of {endings}.")
    _files.check_writable(target)


def check_outputs(inputs: Sequence[Any], *, table: Any = None, page: Any = None) -> None:
    """Calls `check_output` for a table and a page, where they are named."""
    for path, suffixes in ((table, SUFFIXES), (page, PAGE_SUFFIXES)):
        if path is not None and str(path):
            check_output(path, inputs, suffixes=suffixes)
    if table and page and destination(table).resolve() in destination(page).resolve().parents:
        raise UserError(f"The folder {table} is for Parquet parts alone. Put {page} elsewhere.")


def _files_read(path: epath.Path) -> Iterable[epath.Path]:
    """Some kinds of folder have files that are no input, such as an earlier output."""
    if daily_reading.is_daily_folder(path):
        return daily_reading.tables_in(path).values()
    return () if reading.research_reader(path) else files_of(path)


def destination(path: epath.PathLike) -> epath.Path:
    """The file that a user means by a name. A symbolic link is written through, not replaced."""
    target = epath.Path(path).expanduser()
    return epath.Path(os.path.realpath(target)) if os.path.islink(target) else target


def write_table(table: Table, path: epath.PathLike) -> None:
    """Writes the kind of file that the suffix names, or a folder of Parquet parts."""
    write_tables({path: table})


def write_tables(tables: Mapping[epath.PathLike, Table], *, overwrite: bool = True) -> None:
    """Writes all or none. Without `overwrite`, a file that holds anything else is refused."""
    with contextlib.ExitStack() as unfinished:
        for path, table in tables.items():
            check_output(path)
            if path == _terminal.STANDARD_OUTPUT:
                with contextlib.suppress(BrokenPipeError):  # As after `| head`.
                    formats.write(_as_arrow(table), sys.stdout.buffer, ".csv")
                continue
            if _is_folder(path):
                if not overwrite and (destination(path) / _MARK).exists():
                    raise _holds_other(path)
                _write_parts(_as_arrow(table), destination(path))
                continue
            temporary = unfinished.enter_context(_files.writing(target := destination(path)))
            dump_table(table, temporary, epath.Path(path).suffix.lower())
            if not overwrite and target.exists() and target.read_bytes() != temporary.read_bytes():
                raise _holds_other(path)


def _holds_other(path: epath.PathLike) -> UserError:
    return UserError(
        f"{path} exists and holds other data, so it was left as it is. Choose another name, or add "
        "--overwrite."
    )


def write_page(page: str, path: epath.PathLike) -> None:
    """Writes a report that a user has named."""
    _files.write_bytes(destination(path), page.encode())


def _as_arrow(table: Table) -> formats.Table:
    is_frame = not isinstance(table, pa.Table | Spilled)
    return pa.Table.from_pandas(table, preserve_index=False) if is_frame else table


def dump_table(table: Table, path: epath.Path, suffix: str) -> None:
    """Writes one of `SUFFIXES` straight to a file."""
    with path.open("wb") as file:
        formats.write(_as_arrow(table), file, suffix)


def _is_folder(path: epath.PathLike) -> bool:
    """Whether a table is to be written as Parquet parts."""
    has_suffix = epath.Path(path).suffix.lower() in SUFFIXES
    return str(path).endswith(("/", os.sep)) or (
        not has_suffix and os.path.isdir(destination(path))
    )


def _check_folder(folder: epath.Path) -> None:
    """Only an earlier output is replaced, and none that has had a file added."""
    if not _files.is_local(folder):
        raise UserError(f"Parquet parts go to a disk, not to {folder}. Name a .parquet file there.")
    _files.check_writable(folder / _MARK)
    names = sorted(os.listdir(folder)) if folder.exists() else []
    if os.path.realpath(folder) == os.path.realpath(os.getcwd()):
        raise UserError("The output cannot be the current folder. Name a file, or a new folder/.")
    if names and names != sorted([_MARK, *map(_PART.format, range(len(names) - 1))]):
        raise UserError(
            f"The folder {folder} holds other files than an earlier output, so it was left as it "
            "is. Name a new one, or a file."
        )


def _write_parts(table: formats.Table, folder: epath.Path) -> None:
    with _files.writing_folder(folder) as temporary:
        (temporary / _MARK).write_bytes(b"")
        for index, piece in enumerate(formats.pieces(table)):
            with _files.write_atomically(temporary / _PART.format(index)) as path:
                dump_table(piece, path, ".parquet")
