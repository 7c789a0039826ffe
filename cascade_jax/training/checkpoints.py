"""Orbax checkpoints of a run.

The state is the same on every host, so the leader alone saves it, with checksums, and chooses the
step to resume from. Only those checksums can show that a checkpoint is damaged: any other failure
may pass, as a timeout does, and ends the run with nothing deleted.
"""

import contextlib
import dataclasses
import glob
import logging
import os
import shutil
import tempfile
import textwrap
import threading
from collections.abc import Iterator
from typing import Any

import jax
from etils import epath
from orbax.checkpoint import v1 as ocp

from cascade_jax import _files
from cascade_jax.errors import UserError, is_out_of_memory
from cascade_jax.training import checksums, hosts
from cascade_jax.training.history import History

# Orbax numbers its operations process-wide, so saves from two threads get in each other's way.
_ONE_AT_A_TIME = threading.Lock()
# Orbax writes the checkpoint's absolute path in this file, and needs only that the file exists.
_MARKER = "commit_success.txt"
_NONE = -1  # In place of a step.

logger = logging.getLogger("cascade_jax")


@contextlib.contextmanager
def _plainly_named(folder: epath.Path) -> Iterator[epath.Path]:
    """Orbax reads `[`, `*` and `?` in a path as a pattern, and then saves what it cannot load."""
    if not _files.is_local(folder) or glob.escape(str(folder)) == str(folder):
        yield folder
        return
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as elsewhere:
        os.symlink(folder.resolve(), link := epath.Path(elsewhere) / "checkpoints")
        yield link


@contextlib.contextmanager
def _open(folder: epath.Path) -> Iterator[ocp.training.Checkpointer]:
    """Opens the folder for this process alone, so that Orbax waits for no other."""
    context = ocp.Context()
    context.multiprocessing.primary_host = jax.process_index()
    context.multiprocessing.active_processes = {jax.process_index()}
    context.memory.deepcopy_host_arrays = False  # Training waits for a save, so nothing changes.
    context.array.saving.use_compression = False  # Floats hardly compress.
    with (
        _ONE_AT_A_TIME,
        context,
        _plainly_named(folder) as place,
        ocp.training.Checkpointer(
            place,
            preservation_policy=ocp.training.preservation_policies.LatestN(2),
            cleanup_tmp_directories=hosts.is_leader(),  # What a save that was killed left behind.
        ) as checkpointer,
    ):
        yield checkpointer


def save(folder: epath.Path, arrays: Any, history: History) -> None:
    """Saves a pytree and the history, whole or not at all. Every process must call it."""
    with hosts.together():
        if hosts.is_leader():
            _write(folder, arrays, history)


def _write(folder: epath.Path, arrays: Any, history: History) -> None:
    try:
        with _open(folder) as checkpointer:
            checkpointer.save(
                history.step,
                jax.device_get(arrays),
                custom_metadata=dataclasses.asdict(history),
                force=True,
                overwrite=True,
            )
        saved = folder / str(history.step)
        for marker in (saved / _MARKER, *saved.glob(f"*/{_MARKER}")):
            if marker.exists():
                marker.write_bytes(b"Checkpoint commit was successful.")
        checksums.write(saved)
    except UserError:
        raise
    except (OSError, ValueError) as error:  # TensorStore raises the second.
        shutil.rmtree(folder / f"{history.step}.orbax-checkpoint-tmp", ignore_errors=True)
        reason = getattr(error, "strerror", None) or textwrap.shorten(str(error), 300)
        raise _files.cannot_write(folder / str(history.step), reason) from None


def restore(folder: epath.Path, like: Any) -> tuple[Any, History] | None:
    """Loads the latest whole checkpoint into the structure of `like`; None if there is none.

    Every process must call it, and all get the same step or all fail.
    """
    with _reading(folder):
        latest = _latest_whole(folder) if hosts.is_leader() else _NONE
    if (step := int(hosts.gather(latest)[0])) == _NONE:
        return None
    with _reading(folder / str(step)), _open(folder) as checkpointer:
        history = History(**checkpointer.metadata(step).custom_metadata or {})
        if history.step != step:  # Orbax takes metadata that it cannot read for none.
            raise ValueError("its history cannot be read")
        return checkpointer.load(step, like), history


def _latest_whole(folder: epath.Path) -> int:
    """Finds the step, and removes damaged checkpoints, which Orbax would keep in place of newer."""
    if not folder.exists():
        return _NONE
    steps = [path for path in folder.iterdir() if path.name.isdecimal()]
    damaged = {path: name for path in steps if (name := checksums.damaged_file(path))}
    if steps and len(damaged) == len(steps):
        raise UserError(
            f"Every checkpoint in {folder} is damaged. Delete that folder to train from the start."
        )
    for path, name in damaged.items():
        logger.warning(f"Checkpoint {path.name} is damaged in {name}, so it is removed.")
        path.rmtree()
    with _open(folder) as checkpointer:
        return checkpointer.latest.step if checkpointer.latest else _NONE


@contextlib.contextmanager
def _reading(path: epath.Path) -> Iterator[None]:
    with hosts.together():
        try:
            yield
        except Exception as error:  # Orbax and the clients of buckets have no one type.
            if isinstance(error, UserError) or is_out_of_memory(error):
                raise
            raise UserError(
                f"Cannot read {path} ({textwrap.shorten(str(error) or repr(error), 300)}). It was "
                "left as it is. Check that every host can reach it, and run the same command "
                "again. If it is damaged, delete it to resume from before."
            ) from error
