"""Nested dicts of arrays in one .npz file, without pickle.

The entry `tree` is JSON with the dict's shape. In it `{"$array": k}` stands for entry k, and
`{"$hashed": k, "salt": s}` for a column of names whose hashes are in entry k. Format 1 had the
names instead: `{"$text": [k, l]}`, with int64 offsets in entry k and UTF-8 bytes in entry l.
"""

import hashlib
import json
import zipfile
from typing import Any

import numpy as np
import pyarrow as pa
from etils import epath

from cascade_jax import _files
from cascade_jax.data.names import Hashed


class Damaged(ValueError):
    """A file that `dump` did not write as it is."""


def write(path: epath.PathLike, tree: dict[str, Any]) -> None:
    """Does `dump` atomically."""
    with _files.writing(path) as temporary:
        dump(temporary, tree)


def dump(path: epath.Path, tree: dict[str, Any], salt: str = "") -> None:
    """Stores nested dicts and lists of arrays and JSON values, and hashes of any text columns."""
    entries: dict[str, Any] = {}

    places: dict[object, str] = {}

    def add(array: np.ndarray) -> str:
        """Equal arrays share an entry, as do the records of a model before and after its refit."""
        content = array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).digest()
        entries[name := places.setdefault(content, str(len(places)))] = array
        return name

    def encode(leaf: Any) -> dict[str, Any]:
        leaf = Hashed.of(leaf, salt) if isinstance(leaf, pa.Array) else leaf
        if isinstance(leaf, Hashed):
            return {"$hashed": add(leaf.digests), "salt": leaf.salt}
        return {"$array": add(np.asarray(leaf))}

    entries["tree"] = np.frombuffer(json.dumps(tree, default=encode).encode(), np.uint8)
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, **entries)


def read(path: epath.PathLike) -> dict[str, Any]:
    """Reverses `write`, or raises `Damaged`."""
    with epath.Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as entries:
                return _decode(entries)
        except MemoryError:
            raise
        except Exception as error:  # The type depends on which byte is wrong.
            raise Damaged(f"{path} is damaged.") from error


def _decode(entries: zipfile.ZipFile) -> dict[str, Any]:
    def load(name: str) -> np.ndarray:
        with entries.open(f"{name}.npy") as entry:
            array = np.lib.format.read_array(entry, allow_pickle=False)
            if entry.read(1):  # The checksum is verified only at the entry's end.
                raise ValueError(name)
            return array

    def decode(node: dict[str, Any]) -> Any:
        if "$array" in node:
            return load(node["$array"])
        if "$hashed" in node:
            return Hashed(node["salt"], load(node["$hashed"]))
        if "$text" in node:
            offsets, data = map(load, node["$text"])
            buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
            text = pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)
            text.validate(full=True)
            return text
        return node

    return json.loads(load("tree").tobytes(), object_hook=decode)
