"""XLA's flags for a CPU, and JAX's cache of compiled programs, with checksums and a bound.

They hold for a whole process, so the commands turn them on and the library never does.
"""

import atexit
import contextlib
import functools
import os
import pathlib
import sys
import time
lazy from compression import zstd

import platformdirs

from cascade_jax import _files
from cascade_jax.errors import UserError

# LLVM unrolls a loop over a row of 32 before it would vectorise it, and then moves one number at a
# time. The option that stops this cannot be given to a single program. Both are for CPUs alone.
_XLA_FLAGS = (
    "--xla_backend_extra_options=xla_cpu_disable_loop_unrolling --xla_cpu_prefer_vector_width=512"
)
_WORTH_CACHING = 0.05  # Seconds of compiling.
_MAX_BYTES = 2**28
_ZSTD = b"\x28\xb5\x2f\xfd"
_HAS_CHECKSUM = 0b100  # In the byte after those.


def configure() -> None:
    """Tunes the compiler, and keeps what it compiles so that later processes start sooner.

    Call it before JAX computes anything. Settings that the user has chosen stay, and so does any
    XLA_FLAGS. It does not import JAX, which some models never need.
    """
    os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS") or _XLA_FLAGS
    own = str(platformdirs.user_cache_path("cascade_jax") / "compiled")
    folder = _set_default("jax_compilation_cache_dir", own, None)
    _set_default("jax_persistent_cache_min_compile_time_secs", _WORTH_CACHING, 1.0)
    if folder == own:
        _set_default("jax_compilation_cache_max_size", _MAX_BYTES, -1)
    _seal_at_exit(folder)


def _set_default(name: str, value: object, unset: object) -> str:
    """Sets one of JAX's options if it is still `unset`, and returns it."""
    if (jax := sys.modules.get("jax")) is None:  # It reads the environment when it is imported.
        return os.environ.setdefault(name.upper(), str(value))
    if getattr(jax.config, name) == unset and name.upper() not in os.environ:
        jax.config.update(name, value)
    return str(getattr(jax.config, name))


@functools.cache
def _seal_at_exit(folder: str) -> None:
    if folder and _files.is_local(folder):
        atexit.register(_seal, pathlib.Path(folder), time.time() - 2)  # File times are coarse.


def _seal(folder: pathlib.Path, since: float) -> None:
    """Adds zstd's checksum to entries that lack it, if any was written `since` then.

    JAX writes none, and would run a damaged program. But it does verify one that is there.
    """
    with contextlib.suppress(OSError):
        for entry in folder.glob("*-cache") if folder.stat().st_mtime >= since else ():
            with contextlib.suppress(OSError, UserError, IndexError, zstd.ZstdError):
                with entry.open("rb") as file:
                    head = file.read(len(_ZSTD) + 1)
                if head.startswith(_ZSTD) and not head[-1] & _HAS_CHECKSUM:
                    program = zstd.decompress(entry.read_bytes())
                    checked: dict[int, int] = {zstd.CompressionParameter.checksum_flag: 1}
                    _files.write_bytes(entry, zstd.compress(program, options=checked))


def drop_damaged(folder: str, program: str) -> None:
    """Removes a program's entries that fail to unpack, which JAX would never read or replace."""
    for entry in pathlib.Path(folder).glob(f"{program}-*-cache"):
        with contextlib.suppress(OSError):
            try:
                zstd.decompress(entry.read_bytes())
            except zstd.ZstdError:
                entry.unlink()
