"""Orbax checkpoints of a run."""

import contextlib
import dataclasses
import logging
import threading
from collections.abc import Iterator
from typing import Any

import jax
import tensorstore
from etils import epath
from orbax.checkpoint import v1 as ocp

from cascade_jax.errors import UserError
from cascade_jax.training.history import History

# Orbax numbers its operations process-wide, so saves from two threads get in each other's way.
_ONE_AT_A_TIME = threading.Lock()

logger = logging.getLogger("cascade_jax")


@contextlib.contextmanager
def _open(folder: epath.Path) -> Iterator[ocp.training.Checkpointer]:
    context = ocp.Context()
    context.memory.deepcopy_host_arrays = False  # Training waits for a save, so nothing changes.
    context.array.saving.use_compression = False  # Floats hardly compress.
    with (
        _ONE_AT_A_TIME,
        context,
        ocp.training.Checkpointer(
            folder,
            preservation_policy=ocp.training.preservation_policies.LatestN(2),
            cleanup_tmp_directories=True,  # What a save that was killed left behind.
        ) as checkpointer,
    ):
        yield checkpointer


def save(folder: epath.Path, arrays: Any, history: History) -> None:
    """Saves a pytree and the history, whole or not at all. Every process must call it."""
    with _open(folder) as checkpointer:
        checkpointer.save(
            history.step,
            jax.device_get(arrays),
            custom_metadata=dataclasses.asdict(history),
            overwrite=True,
        )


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
    """Loads the latest checkpoint that is readable into the structure of `like`; None if none."""
    if not folder.exists():
        return None
    with _open(folder) as checkpointer:
        steps = sorted((checkpoint.step for checkpoint in checkpointer.checkpoints), reverse=True)
        for step in steps:
            try:
                _read_through(folder / str(step) / "state")
                history = History(**checkpointer.metadata(step).custom_metadata)
                if history.step != step:  # Orbax reads damaged metadata as none.
                    raise ValueError(history)
                return checkpointer.load(step, like), history
            except Exception as error:  # Orbax has no one type for a damaged file.
                logger.warning(f"Checkpoint {step} is unreadable ({type(error).__name__}).")
    if steps:
        raise UserError(
            f"No checkpoint in {folder} can be read. Delete that folder to train from the start."
        )
    return None
