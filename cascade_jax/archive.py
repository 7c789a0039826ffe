"""Nested dicts of arrays in one .npz file, without pickle.

The entry `tree` is JSON with the dict's shape. In it `{"$array": k}` stands for entry k, and
`{"$text": [k, l]}` for a text column with int64 offsets in entry k and UTF-8 bytes in entry l.
"""

import json
from typing import Any

import numpy as np
import pyarrow as pa
from etils import epath

from cascade_jax.data import arrow
from cascade_jax.files import write_atomically


def write(path: epath.PathLike, tree: dict[str, Any]) -> None:
    """Stores nested dicts and lists of arrays, text columns and JSON values."""
    entries: dict[str, Any] = {}

    def add(array: np.ndarray) -> str:
        entries[name := str(len(entries))] = array
        return name

    def encode(leaf: Any) -> dict[str, Any]:
        if not isinstance(leaf, pa.Array):
            return {"$array": add(np.asarray(leaf))}
        return {"$text": [add(buffer) for buffer in arrow.text_buffers(leaf)]}

    entries["tree"] = np.frombuffer(json.dumps(tree, default=encode).encode(), np.uint8)
    with write_atomically(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, **entries)


def read(path: epath.PathLike) -> dict[str, Any]:
    """Reverses `write`."""
    with epath.Path(path).open("rb") as file, np.load(file, allow_pickle=False) as entries:

        def decode(node: dict[str, Any]) -> Any:
            if "$array" in node:
                return entries[node["$array"]]
            if "$text" in node:
                offsets, data = (entries[name] for name in node["$text"])
                buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
                text = pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)
                text.validate(full=True)
                return text
            return node

        return json.loads(entries["tree"].tobytes(), object_hook=decode)
