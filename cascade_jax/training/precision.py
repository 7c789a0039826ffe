"""The precision of the networks' matrix products, which is the same on every device."""

import functools
from collections.abc import Callable

import jax


def in_float32[**Arguments, Result](
    program: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Has a function multiply matrices in full float32, unless the caller set another precision.

    JAX's default rounds the factors to TF32 on a recent GPU and to bfloat16 on a TPU, so a model
    would depend on where it ran. Apply this under `jit` or `pmap`, and outside any `grad`.
    """

    @functools.wraps(program)
    def traced(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        # A CPU never rounds the factors, and asking would cost it its fastest kernels.
        usual = None if jax.default_backend() == "cpu" else "float32"
        with jax.default_matmul_precision(jax.config.jax_default_matmul_precision or usual):
            return program(*arguments, **named)

    return traced
