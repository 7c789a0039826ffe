"""LSTMs over a cascade's events: one that gives every step, and one that samples a few.

Each takes either `inputs` [batch, steps, features] with `lengths` [batch], which runs as Flax's
`nn.RNN`, or `Lanes` alone, which is several times faster where lengths vary. Both forms have the
same parameters and give the same results.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from cascade_jax.layers.graphsage import FAN_IN_NORMAL
from cascade_jax.layers.lanes import Lanes, pack_lanes, run_lanes

# The steps that `SampledLstm` reads, counted from 1: 1 to 10, 20 to 100, 200 to 1000.
POSITIONS = np.unique(np.outer([1, 10, 100], np.arange(1, 11)))


class Lstm(nn.Module):
    """An LSTM that starts from zeros. Its output has the form of its input, so that it stacks."""

    width: int

    @nn.compact
    def __call__(self, inputs: jax.Array | Lanes, lengths: jax.Array | None = None) -> Any:
        """Returns the hidden states: [batch, steps, width] with zeros for padding, or `Lanes`."""
        _check(inputs, lengths)
        cell = nn.OptimizedLSTMCell(
            self.width, kernel_init=FAN_IN_NORMAL, recurrent_kernel_init=FAN_IN_NORMAL, name="cell"
        )
        if isinstance(inputs, Lanes):
            if self.is_initializing():
                cell((jnp.zeros((1, self.width)),) * 2, inputs.values[0, :1])
            return inputs._replace(values=run_lanes(cell.variables["params"], inputs)[1])
        batch, steps, _ = inputs.shape
        real = (jnp.arange(steps)[None] < jnp.asarray(lengths)[:, None])[..., None]
        zeros = jnp.zeros((batch, self.width))
        hidden: Any = nn.RNN(cell)(jnp.where(real, inputs, 0.0), initial_carry=(zeros, zeros))
        return jnp.where(real, hidden, 0.0)


class SampledLstm(nn.Module):
    """Sums an LSTM's outputs at POSITIONS with learned weights; those past the end add nothing."""

    width: int

    @nn.compact
    def __call__(self, inputs: jax.Array | Lanes, lengths: jax.Array | None = None) -> jax.Array:
        """Returns [batch, width]; an empty sequence gives zeros."""
        _check(inputs, lengths)
        lstm = Lstm(self.width)
        nn.share_scope(self, lstm)
        alpha = self.param("alpha", nn.initializers.normal(len(POSITIONS) ** -0.5), POSITIONS.shape)
        if isinstance(inputs, Lanes):
            hidden = lstm(inputs).values.reshape(-1, self.width)
            reached = inputs.lengths[:, None] >= POSITIONS[None]
            places = jnp.where(reached, inputs.places(POSITIONS[None] - 1), 0)
            sampled = jnp.where(reached[..., None], hidden[places], 0.0)
        else:
            positions = POSITIONS[inputs.shape[1] >= POSITIONS]
            sampled = lstm(inputs[:, : positions.max(initial=0)], lengths)[:, positions - 1]
        return (alpha[None, : sampled.shape[1], None] * sampled).sum(axis=1)


def _check(inputs: jax.Array | Lanes, lengths: jax.Array | None) -> None:
    if isinstance(inputs, Lanes):
        if lengths is not None:
            raise ValueError("Lanes hold their own lengths. Pass them alone.")
    elif inputs.ndim != 3 or np.shape(lengths) != inputs.shape[:1]:
        found = f"{inputs.shape} and {None if lengths is None else np.shape(lengths)}"
        raise ValueError(f"Pass inputs [batch, steps, features] and lengths [batch], not {found}.")


def pack_sampled(
    values: np.ndarray, starts: np.ndarray, lengths: np.ndarray, *, max_total: int
) -> Lanes:
    """Like `pack_lanes`, with each sequence cut at the last of the POSITIONS that it reaches."""
    cut = np.append(0, POSITIONS)[np.searchsorted(POSITIONS, lengths, side="right")]
    return pack_lanes(values, starts, cut, max_total=max_total, max_length=int(POSITIONS[-1]))[0]
