"""A network's first weights, from the initialisers that its modules declare."""

import functools
from typing import Any

import flax.linen as nn
import jax
import numpy as np

# The program runs once, so only its time to compile matters. These options and this generator
# together take about a third of what JAX's defaults do.
_QUICK = {"xla_backend_optimization_level": 0, "xla_cpu_opt_preset": "CPU_OPT_PRESET_FAST_COMPILE"}
_GENERATOR = "philox2x32"


@functools.partial(jax.jit, static_argnames="module", compiler_options=_QUICK)
def _init(module: nn.Module, seed: jax.Array, inputs: Any) -> Any:
    """The forward pass is dead code here, so it is never compiled."""
    return module.init(jax.random.key(seed, impl=_GENERATOR), *inputs)["params"]


def initial_params(module: nn.Module, random: np.random.Generator, *inputs: Any) -> Any:
    """The parameters of a module that takes these inputs, as writable NumPy arrays.

    They are drawn on the CPU, unless JAX_PLATFORMS leaves it out, so that a seed gives the same
    ones whatever the accelerators.
    """
    has_cpu = "cpu" in (jax.config.jax_platforms or "cpu")
    with jax.default_device("cpu" if has_cpu else None):
        return jax.tree.map(np.array, _init(module, random.integers(2**31, dtype=np.int32), inputs))
