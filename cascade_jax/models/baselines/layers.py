"""What DeepCas, DeepHawkes and CasCN have in common: the head, the GRU and the bins of age."""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from cascade_jax.data.events import Cascades

SMALL = nn.initializers.normal(0.01)  # How the authors start most weights outside the cells.


class Head(nn.Module):
    """Two ReLU layers and a linear output. The authors' third ReLU can get stuck at zero."""

    width: int

    @nn.compact
    def __call__(self, vectors: jax.Array) -> jax.Array:
        """[slots, features] to [slots]."""
        dense = functools.partial(nn.Dense, kernel_init=SMALL, bias_init=SMALL)
        for width in (self.width, max(self.width // 2, 1)):
            vectors = nn.relu(dense(width)(vectors))
        return dense(1)(vectors)[:, 0]


class GruCell(NamedTuple):
    """A GRU's recurrent weights: `gates` [width, 2 width] and `candidate` [width, width].

    Unlike Flax's cell, it resets the state before the product, as the authors' does.
    """

    gates: jax.Array
    candidate: jax.Array

    def step(self, projected: jax.Array, state: jax.Array) -> jax.Array:
        """The next `state` [rows, width], given the inputs as `Gru` projects them."""
        width = state.shape[-1]
        gates = nn.sigmoid(projected[:, : 2 * width] + state @ self.gates)
        reset, keep = gates[:, :width], gates[:, width:]
        candidate = jnp.tanh(projected[:, 2 * width :] + (reset * state) @ self.candidate)
        return keep * state + (1 - keep) * candidate


class Gru(nn.Module):
    """Owns a GRU's weights, and does the part of its work that needs no loop."""

    width: int

    @nn.compact
    def __call__(self, inputs: jax.Array) -> tuple[GruCell, jax.Array]:
        """Returns the cell, and `inputs` [rows, features] projected to [rows, 3 width]."""
        width, init = self.width, nn.initializers.lecun_normal()
        cell = GruCell(
            self.param("gates", init, (width, 2 * width)),
            self.param("candidate", init, (width, width)),
        )
        # The two gates start open, and the candidate unbiased.
        bias = self.param("gru_bias", lambda _: np.repeat(np.float32([1, 1, 0]), width))
        return cell, nn.Dense(3 * width, use_bias=False, name="inputs")(inputs) + bias[None]


def age_bins(cascades: Cascades, count: int) -> np.ndarray:
    """[events] which of `count` equal parts of its cascade's window each event falls in."""
    window = np.repeat(cascades.window, cascades.observed)
    return np.minimum(count * cascades.events.age / window, count - 1).astype(np.int32)
