"""Where a run's data is, without the absolute paths that would tell of its owner's computer.

A workdir keeps only the part of a path below the folder that it shares with the data. The whole
path is noted in the user's own state folder, which does not travel with the workdir.
"""

import contextlib
import hashlib
import json
import os
import pathlib
from collections.abc import Mapping

import platformdirs
from etils import epath

from cascade_jax import _files
from cascade_jax.errors import UserError

DATA_FIELDS = ("data.path", "data.items", "data.tweets", "data.global_graph")


def portable(paths: Mapping[str, str], workdir: epath.Path, fingerprint: str) -> dict[str, str]:
    """The `paths` of a run's data as its workdir stores them. Notes the whole ones."""
    short = {field: _shortened(path, workdir) for field, path in paths.items()}
    if short != paths:
        with contextlib.suppress(OSError, UserError):  # The data is then looked for nearby.
            _files.write_json(_note(short, fingerprint), paths)
    return short


def recalled(paths: Mapping[str, str], fingerprint: str) -> dict[str, str] | None:
    """What `portable` was given when it returned these `paths`, if that was by this user."""
    with contextlib.suppress(OSError, TypeError, ValueError):
        return dict(json.loads(_note(paths, fingerprint).read_bytes()))
    return None


def _shortened(path: str, workdir: epath.Path) -> str:
    if not os.path.isabs(path):
        return path
    whole = pathlib.Path(path)
    above = pathlib.Path(workdir).resolve().parents[:-1] if _files.is_local(workdir) else ()
    shared = next((folder for folder in above if whole.is_relative_to(folder)), whole.parent)
    return whole.relative_to(shared).as_posix()


def _note(paths: Mapping[str, str], fingerprint: str) -> pathlib.Path:
    key = hashlib.sha256(json.dumps([fingerprint, paths], sort_keys=True).encode()).hexdigest()
    return platformdirs.user_state_path("cascade_jax") / "places" / f"{key[:32]}.json"
