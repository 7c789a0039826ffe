"""Process-wide JAX settings. Commands and `fit` apply them; importing the library does not."""

import os
import sys

import platformdirs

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
