"""A network's first weights."""

from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import numpy as np

type Draw = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]


def initial_params(
    module: nn.Module,
    random: np.random.Generator,
    *inputs: Any,
    draws: Mapping[str, Draw] | None = None,
) -> Any:
    """Zero biases, and all else from N(0, 1 / fan in), for a module that takes these inputs.

    They are drawn on the host: compiling Flax's initialisers takes as long as ten HEP-PH epochs.

    Args:
        draws: Other distributions, by the name of a parameter or of a module around it.
    """
    own = draws or {}

    def draw(path: Any, leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        if named := [part.key for part in path if part.key in own]:
            return own[named[-1]](random, leaf.shape).astype(np.float32)
        if path[-1].key == "bias":
            return np.zeros(leaf.shape, np.float32)
        return random.standard_normal(leaf.shape, np.float32) / np.float32(
            np.sqrt(leaf.shape[-2:][0])
        )

    shapes = jax.eval_shape(lambda *inputs: module.init(jax.random.key(0), *inputs), *inputs)
    return jax.tree.map_with_path(draw, shapes["params"])
