"""Writing files whole or not at all."""

import contextlib
import json
import uuid
from collections.abc import Iterator
from typing import Any

from etils import epath


@contextlib.contextmanager
def write_atomically(path: epath.PathLike) -> Iterator[epath.Path]:
    """Yields a temporary file's path, and moves that file to `path` if the block succeeds."""
    target = epath.Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{uuid.uuid4().hex[:8]}.partial.{target.name}")
    try:
        yield temporary
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def write_json(path: epath.PathLike, value: Any) -> None:
    """Writes indented JSON atomically."""
    with write_atomically(path) as temporary:
        temporary.write_text(json.dumps(value, indent=2) + "\n")
