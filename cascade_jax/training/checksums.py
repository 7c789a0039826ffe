"""Checksums of a folder's files, which tell damage from a mere failure to read."""

import json
import zlib
from collections.abc import Iterator

from etils import epath

from cascade_jax import _files

_NAME = "checksums.json"
_BLOCK_BYTES = 2**22


def write(folder: epath.Path) -> None:
    """Lists, in the folder, the CRC-32 of every file that is now under it."""
    _files.write_json(folder / _NAME, {name: _crc32(folder / name) for name in _names(folder)})


def damaged_file(folder: epath.Path) -> str | None:
    """Names a listed file that is missing or has changed; None if none is, or there is no list.

    Raises:
        OSError: A file could not be read, which says nothing about its content.
    """
    try:
        listed = dict(json.loads((folder / _NAME).read_bytes()))
    except FileNotFoundError:
        return None
    except TypeError, ValueError:
        return _NAME
    for name, expected in listed.items():
        try:
            if _crc32(folder / name) != expected:
                return name
        except FileNotFoundError:
            return name
    return None


def _names(folder: epath.Path, prefix: str = "") -> Iterator[str]:
    """The files under a folder. (`walk` would make local paths of a bucket's.)"""
    for path in folder.iterdir():
        if not path.is_dir():
            yield prefix + path.name
        elif path != folder:  # A bucket may list a folder within itself.
            yield from _names(path, f"{prefix}{path.name}/")


def _crc32(path: epath.Path) -> int:
    total = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            total = zlib.crc32(block, total)
    return total
