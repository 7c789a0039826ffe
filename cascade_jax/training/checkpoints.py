"""Orbax checkpoints of a run."""

import contextlib
import dataclasses
import glob
import logging
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator
from typing import Any

import jax
import tensorstore
from etils import epath
from orbax.checkpoint import v1 as ocp

from cascade_jax import files
from cascade_jax.errors import UserError, is_out_of_memory
from cascade_jax.training.history import History

# Orbax numbers its operations process-wide, so saves from two threads get in each other's way.
_ONE_AT_A_TIME = threading.Lock()

logger = logging.getLogger("cascade_jax")


@contextlib.contextmanager
def _plainly_named(folder: epath.Path) -> Iterator[epath.Path]:
    """Orbax reads `[`, `*` and `?` in a path as a pattern, and then saves what it cannot load."""
    if not files.is_local(folder) or glob.escape(str(folder)) == str(folder):
        yield folder
        return
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as elsewhere:
        os.symlink(folder.resolve(), link := epath.Path(elsewhere) / "checkpoints")
        yield link


@contextlib.contextmanager
def _open(folder: epath.Path) -> Iterator[ocp.training.Checkpointer]:
    context = ocp.Context()
    context.memory.deepcopy_host_arrays = False  # Training waits for a save, so nothing changes.
    context.array.saving.use_compression = False  # Floats hardly compress.
    with (
        _ONE_AT_A_TIME,
        context,
        _plainly_named(folder) as place,
        ocp.training.Checkpointer(
            place,
            preservation_policy=ocp.training.preservation_policies.LatestN(2),
            cleanup_tmp_directories=True,  # What a save that was killed left behind.
        ) as checkpointer,
    ):
        yield checkpointer


def save(folder: epath.Path, arrays: Any, history: History) -> None:
    """Saves a pytree and the history, whole or not at all. Every process must call it."""
    try:
        with _open(folder) as checkpointer:
            checkpointer.save(
                history.step,
                jax.device_get(arrays),
                custom_metadata=dataclasses.asdict(history),
                overwrite=True,
            )
    except (OSError, ValueError) as error:  # TensorStore raises the second.
        code = re.search(r"os_error_code='(\d+)'", str(error))
        if not (code or isinstance(error, OSError)):
            raise
        shutil.rmtree(folder / f"{history.step}.orbax-checkpoint-tmp", ignore_errors=True)
        reason = os.strerror(int(code[1])) if code else getattr(error, "strerror", None) or error
        raise files.cannot_write(folder / str(history.step), reason) from None


def _read_through(arrays: epath.Path) -> None:
    """Raises if any stored value cannot be read.

    Orbax would find out too, but it then closes its event loop under the reads still in flight,
    and each of those prints a traceback.
    """
    base = f"{arrays}/" if "://" in str(arrays) else {"driver": "file", "path": f"{arrays}/"}
    store = tensorstore.KvStore.open({"driver": "ocdbt", "base": base}).result()
    keys = store.list().result()
    if not (keys and all(store.read(key).result().value for key in keys)):  # Empty if missing.
        raise FileNotFoundError(arrays)


def restore(folder: epath.Path, like: Any) -> tuple[Any, History] | None:
    """Loads the latest checkpoint that is readable into the structure of `like`; None if none.

    Later ones are then removed, since Orbax keeps nothing that is saved at an earlier step.
    """
    if not folder.exists():
        return None
    found, unreadable = None, []
    with _open(folder) as checkpointer:
        for step in sorted((x.step for x in checkpointer.checkpoints), reverse=True):
            try:
                _read_through(folder / str(step) / "state")
                history = History(**checkpointer.metadata(step).custom_metadata)
                if history.step != step:  # Orbax reads damaged metadata as none.
                    raise ValueError(history)
                found = checkpointer.load(step, like), history
                break
            except Exception as error:  # Orbax has no one type for a damaged file.
                if is_out_of_memory(error):
                    raise
                logger.warning(f"Checkpoint {step} is unreadable, so it is passed over.")
                unreadable.append(folder / str(step))
    if unreadable and found is None:
        raise UserError(
            f"No checkpoint in {folder} can be read. Delete that folder to train from the start."
        )
    if jax.process_index() == 0:
        for path in unreadable:
            path.rmtree()
    return found
