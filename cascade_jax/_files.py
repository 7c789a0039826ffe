"""Writing files whole or not at all."""

import contextlib
import glob
import json
import os
import re
import shutil
import stat
import time
import uuid
from collections.abc import Iterator
from typing import Any

from etils import epath

from cascade_jax.errors import UserError

_PARTIAL = ".partial."
_STALE_SECONDS = 600
_unfinished: set[Any] = set()


def is_local(path: epath.PathLike) -> bool:
    """False for a bucket's path."""
    return "://" not in str(path)


def matching(pattern: epath.PathLike) -> list[epath.Path]:
    """The paths that a pattern such as `dumps/*.zst` stands for; none if it is no pattern."""
    text = os.path.expanduser(pattern)
    if not glob.has_magic(text):
        return []
    if is_local(text):
        return [epath.Path(x) for x in glob.glob(text, recursive=True)]
    folder = re.split(r"/[^/]*[*?[]", text)[0]
    return list(epath.Path(folder).glob(text[len(folder) + 1 :]))


def is_present(path: epath.PathLike) -> bool:
    """Whether a local path exists, or is a pattern that something matches."""
    return os.path.exists(os.path.expanduser(path)) or bool(matching(path))


@contextlib.contextmanager
def write_atomically(path: epath.PathLike) -> Iterator[epath.Path]:
    """Yields a temporary file's path, and moves that file to `path` if the block succeeds.

    A local file reaches the disk before it replaces another, and takes over its permissions.
    """
    target = epath.Path(path)
    with removing(temporary := _beside(target)):
        if is_local(target) and os.path.isfile(target):
            temporary.write_bytes(b"")
            with contextlib.suppress(PermissionError):  # Some file systems have no modes.
                os.chmod(temporary, stat.S_IMODE(os.stat(target).st_mode) & 0o777)
        yield temporary
        if is_local(target):
            with open(temporary, "r+b") as file:
                os.fsync(file)
        temporary.replace(target)


def _beside(target: epath.Path) -> epath.Path:
    """A hidden name for what will replace the target."""
    target.parent.mkdir(parents=True, exist_ok=True)
    ending = _PARTIAL + target.name[-50:]
    if is_local(target):
        _remove_stale(target.parent, ending)
    return target.with_name(f".{uuid.uuid4().hex[:8]}{ending}")


@contextlib.contextmanager
def writing_folder(target: epath.Path) -> Iterator[epath.Path]:
    """Like `writing`, for a local folder. One that is there goes once the new one is complete."""
    try:
        with removing(temporary := _beside(target)):
            temporary.mkdir()
            if exists := target.exists():
                shutil.copymode(target, temporary)
            yield temporary
            if exists:
                os.rename(target, earlier := _beside(target))
            try:
                os.rename(temporary, target)
            finally:
                if exists:
                    _remove(earlier) if target.exists() else os.rename(earlier, target)
    except OSError as error:
        raise cannot_write(target, error.strerror or error) from None


@contextlib.contextmanager
def removing(path: Any) -> Iterator[None]:
    """Removes a temporary file or folder after the block, or when a signal ends the process."""
    _unfinished.add(path)
    try:
        yield
    finally:
        _remove(path)
        _unfinished.discard(path)


def _remove(path: Any) -> None:
    with contextlib.suppress(OSError):
        if not os.path.isdir(path):
            return path.unlink()
        # Under another name, so that tasks which are still running can add nothing to it.
        os.rename(path, moved := path.with_name(f"{path.stem}~{path.suffix}"))
        shutil.rmtree(moved, ignore_errors=True)


@contextlib.contextmanager
def writing(path: epath.PathLike) -> Iterator[epath.Path]:
    """Like `write_atomically`, but a full disk or the like is a UserError that names the file."""
    check_writable(path)
    try:
        with write_atomically(path) as temporary:
            yield temporary
    except OSError as error:
        raise cannot_write(path, error.strerror or error) from None


def _remove_stale(folder: epath.Path, ending: str) -> None:
    """Removes what killed processes left of a file. One that is being written is more recent."""
    for path in glob.glob(f"{glob.escape(str(folder))}/.{'[0-9a-f]' * 8}{glob.escape(ending)}"):
        with contextlib.suppress(OSError):
            if os.path.getmtime(path) < time.time() - _STALE_SECONDS:
                _remove(epath.Path(path))


def cannot_write(path: epath.PathLike, reason: object) -> UserError:
    """The error for a write that failed and changed nothing."""
    return UserError(f"Cannot write {path}: {reason}. Earlier results are intact.")


def check_writable(path: epath.PathLike) -> None:
    """Refuses a local file that is protected, or that its folder cannot take."""
    if not is_local(path):
        return
    target = epath.Path(path).resolve()
    if target.exists() and not os.path.isfile(target):
        kind = "a folder" if target.is_dir() else "a pipe or a device"
        raise UserError(f"Cannot write {path}: it is {kind}. Name a file.")
    folder = next(x for x in target.parents if x.exists())
    if not folder.is_dir():
        raise UserError(f"Cannot write {path}: {folder} is a file, not a folder.")
    for place in (folder, target):
        if place.exists() and not os.access(place, os.W_OK):
            raise UserError(f"Cannot write {path}: {place} is read-only.")


def write_bytes(path: epath.PathLike, data: bytes) -> None:
    """Writes a file atomically."""
    with writing(path) as temporary:
        temporary.write_bytes(data)


def write_json(path: epath.PathLike, value: Any) -> None:
    """Writes indented JSON atomically."""
    write_bytes(path, as_json(value))


def as_json(value: Any) -> bytes:
    """What `write_json` writes."""
    return json.dumps(value, indent=2).encode() + b"\n"


def abandon() -> None:
    """Removes the temporary files of the writes under way, for a process that is about to end."""
    for temporary in list(_unfinished):
        _remove(temporary)


def remove_leftovers(folder: epath.Path) -> None:
    """Removes the temporary files that a killed process left in a folder that nothing else uses."""
    for path in folder.iterdir():
        if path.name[:1] == "." and path.name[9:].startswith(_PARTIAL):
            path.unlink(missing_ok=True)
