"""Process-wide JAX settings. Commands and `fit` apply them; importing the library does not."""

import logging
import os
import sys

import platformdirs
lazy import jax

from cascade_jax.errors import UserError

# XLA compiles a loop into one CPU kernel only if its body touches few bytes. The LSTM's is just
# over the default limit, and runs about five times faster within it.
_LOOP_FLAG = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=200000"
_WORTH_CACHING = 0.05  # Seconds of compiling.


def configure() -> None:
    """Turns on the persistent compilation cache and fast loops, unless the user chose otherwise.

    It does not import JAX, which some models never need. XLA reads its flags once, so the second
    part has no effect after JAX's first computation.
    """
    flags = os.environ.get("XLA_FLAGS", "")
    if "xla_backend_extra_options" not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} {_LOOP_FLAG}".strip()
    cache = str(platformdirs.user_cache_path("cascade_jax") / "compiled")
    if (jax := sys.modules.get("jax")) is None:  # It reads the environment when it is imported.
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", cache)
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = str(_WORTH_CACHING)
        return
    if jax.config.jax_compilation_cache_dir is None:
        jax.config.update("jax_compilation_cache_dir", cache)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", _WORTH_CACHING)


def join_cluster(coordinator: str, num_processes: int | None, process_id: int | None) -> None:
    """Connects to the other processes of a run; "auto" asks Cloud TPU or Slurm who they are."""
    if coordinator == "auto":
        jax.distributed.initialize()
    elif num_processes is None or process_id is None or process_id >= num_processes:
        raise UserError("--coordinator=HOST:PORT needs --num_processes and a lower --process_id.")
    else:
        jax.distributed.initialize(
            coordinator,
            num_processes,
            process_id,
            cluster_detection_method="deactivate",
            coordinator_bind_address=coordinator,
        )
    if jax.process_index() > 0:
        logging.getLogger("cascade_jax").setLevel(logging.ERROR)
