"""The processes of a run on several hosts: joining them, and keeping them in step.

Process 0, the leader, alone writes to the workdir. Every process must call `gather`, `same` and
`together` at the same points. With one process they cost nothing.
"""

import contextlib
import functools
import logging
import os
import re
from collections.abc import Iterator

import jax
import numpy as np
import numpy.typing as npt
from jax.experimental import multihost_utils

from cascade_jax import _threads
from cascade_jax.errors import UserError

# Told by its spelling: Debian and Ubuntu also resolve a host's own name to 127.0.1.1.
_LOOPBACK = re.compile(r"(localhost|127(\.\d+){3}|\[::1\]):\d+")


def join(coordinator: str, num_processes: int | None, process_id: int | None) -> None:
    """Connects to the other processes of a run; "auto" asks Cloud TPU or Slurm who they are."""
    if coordinator == "auto":
        # JAX takes the GPU numbered as the task, but --gpus-per-task=1 shows each only a GPU 0.
        one_gpu = re.fullmatch("[^,]+", os.environ.get("CUDA_VISIBLE_DEVICES", ""))
        connect = functools.partial(
            jax.distributed.initialize, local_device_ids=[0] if one_gpu else None
        )
    elif not re.fullmatch(r".+:\d+", coordinator):
        raise UserError(f"Cannot read --coordinator={coordinator}. Give HOST:PORT, or auto.")
    elif num_processes is None or process_id is None or process_id >= num_processes:
        raise UserError("--coordinator=HOST:PORT needs --num_processes and a lower --process_id.")
    else:
        connect = functools.partial(
            jax.distributed.initialize,
            coordinator,
            num_processes,
            process_id,
            cluster_detection_method="deactivate",
            coordinator_bind_address=coordinator if _LOOPBACK.fullmatch(coordinator) else None,
        )
    # That service would take SIGTERM away from `preemption.Stop`.
    jax.config.update("jax_enable_preemption_service", False)
    # Only the leader writes the cache. If it alone finds a program there, the others wait in vain
    # for its share of the GPU autotuning.
    jax.config.update("jax_enable_compilation_cache", False)
    _threads.in_background(connect).result()  # Leaves this thread free to answer Ctrl-C.
    if not is_leader():
        logging.getLogger("cascade_jax").setLevel(logging.ERROR)


def is_leader() -> bool:
    """Whether this is process 0."""
    return jax.process_index() == 0


def gather(value: npt.ArrayLike) -> np.ndarray:
    """[processes, ...] the value that each process gave, in 32 bits or fewer."""
    if jax.process_count() == 1:
        return np.asarray(value)[None]
    return multihost_utils.process_allgather(np.asarray(value))


def same(value: bytes) -> bool:
    """Whether all processes gave the same bytes, which must be equally many."""
    each = gather(np.frombuffer(value, np.uint8))
    return bool((each == each[0]).all())


@contextlib.contextmanager
def together() -> Iterator[None]:
    """A block that fails in every process if it does in any, so that none is left waiting."""
    try:
        yield
    except Exception:
        gather(True)
        raise
    if (failed := gather(False)).any():
        raise UserError(f"Process {failed.argmax()} cannot go on, and says why.")
