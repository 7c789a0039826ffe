"""The LSTM over a cascade's events, read out at log-spaced positions.

Sequences run in lanes. A lane holds one sequence after another, with the state reset between them,
and the loop stops at the last real step, so one compiled shape serves any lengths.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from cascade_jax.data.batching import Packing
from cascade_jax.models.graphsage import take_rows

# Counted from 1: 1 to 10, 20 to 100, 200 to 1000.
POSITIONS = np.unique(np.outer([1, 10, 100], np.arange(1, 11)))

Carry = tuple[jax.Array, jax.Array]
Step = Callable[[Any, Carry, jax.Array], Carry]


class Lanes(NamedTuple):
    """A batch of sequences.

    Attributes:
        inputs: [max_steps, lanes, features].
        continues: [max_steps, lanes] 0 where a sequence starts, else 1.
        num_steps: Steps that hold anything.
        first: [slots] each sequence's start in the flattened [max_steps * lanes].
        lengths: [slots].
    """

    inputs: Any
    continues: Any
    num_steps: Any
    first: Any
    lengths: Any


def pack_lanes(
    values: np.ndarray, starts: np.ndarray, sizes: np.ndarray, *, max_nodes: int, one_lane: bool
) -> Lanes:
    """Lays out sequences, each cut at the last position that is read.

    Args:
        values: [events, features].
        starts: [..., slots] each sequence's first event.
        sizes: [..., slots] its number of events.
        one_lane: All sequences end to end, which wastes nothing and suits a CPU. Otherwise a lane
            each, which takes the fewest steps and suits an accelerator.
    """
    lengths = np.append(0, POSITIONS)[np.searchsorted(POSITIONS, sizes, side="right")]
    by_lane = lengths[..., None, :] if one_lane else lengths[..., None]
    num_lanes, per_lane = by_lane.shape[-2:]
    packing = Packing.of(by_lane, min(max_nodes, per_lane * int(POSITIONS[-1])))
    event = packing.gather_index(starts)
    continues = event != packing.repeat(starts.reshape(by_lane.shape))
    first = packing.first * num_lanes + np.arange(num_lanes)[:, None]
    return Lanes(
        inputs=packing.place(values[event], 0, np.float32).swapaxes(-2, -3),
        continues=packing.place(continues, 0, np.float32).swapaxes(-1, -2),
        num_steps=by_lane.sum(axis=-1).max(axis=-1).astype(np.int32),
        first=first.reshape(sizes.shape).astype(np.int32),
        lengths=lengths.astype(np.int32),
    )


def _read(arrays: Any, index: jax.Array) -> Any:
    return jax.tree.map(
        lambda array: jax.lax.dynamic_index_in_dim(
            array, index, 0, keepdims=False, allow_negative_indices=False
        ),
        arrays,
    )


def _write(arrays: Any, values: Any, index: jax.Array) -> Any:
    return jax.tree.map(
        lambda array, value: jax.lax.dynamic_update_index_in_dim(
            array, value, index, 0, allow_negative_indices=False
        ),
        arrays,
        values,
    )


def _reset(carry: Carry, continues: jax.Array) -> Carry:
    return jax.tree.map(lambda state: jnp.where(continues[..., None] > 0, state, 0.0), carry)


def _states(step: Step, width: int, params: Any, lanes: Lanes) -> Carry:
    """The cell and hidden states after every step, each [max_steps, lanes, width]."""

    def advance(index: jax.Array, loop: tuple[Carry, Carry]) -> tuple[Carry, Carry]:
        carry, states = loop
        inputs, continues = _read((lanes.inputs, lanes.continues), index)
        carry = step(params, _reset(carry, continues), inputs)
        return carry, _write(states, carry, index)

    zeros = jnp.zeros((*lanes.continues.shape, width))
    return jax.lax.fori_loop(0, lanes.num_steps, advance, ((zeros[0],) * 2, (zeros,) * 2))[1]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def run_lanes(step: Step, width: int, params: Any, lanes: Lanes) -> jax.Array:
    """The hidden states [max_steps, lanes, width]. Only `params` gets a gradient.

    JAX cannot reverse a loop of unknown length, so the backward loop is spelled out below.
    """
    return _states(step, width, params, lanes)[1]


def _run_forward(step: Step, width: int, params: Any, lanes: Lanes) -> tuple[jax.Array, Any]:
    states = _states(step, width, params, lanes)
    return states[1], (params, lanes, states)


def _run_backward(step: Step, width: int, saved: Any, gradient: jax.Array) -> tuple[Any, None]:
    params, lanes, states = saved
    before = _reset(jax.tree.map(lambda state: jnp.roll(state, 1, 0), states), lanes.continues)

    def retreat(done: jax.Array, loop: tuple[Carry, Carry]) -> tuple[Carry, Carry]:
        later, totals = loop
        index = lanes.num_steps - 1 - done
        carry, inputs, continues, direct = _read(
            (before, lanes.inputs, lanes.continues, gradient), index
        )
        total = (later[0], later[1] + direct)
        (earlier,) = jax.vjp(lambda carry: step(params, carry, inputs), carry)[1](total)
        return _reset(earlier, continues), _write(totals, total, index)

    zeros = jnp.zeros_like(gradient)
    totals = jax.lax.fori_loop(0, lanes.num_steps, retreat, ((zeros[0],) * 2, (zeros,) * 2))[1]
    # With every step's state gradient known, the weights' is one product over all steps.
    before, inputs, totals = jax.tree.map(
        lambda array: array.reshape(-1, array.shape[-1]), (before, lanes.inputs, totals)
    )
    return jax.vjp(lambda params: step(params, before, inputs), params)[1](totals)[0], None


run_lanes.defvjp(_run_forward, _run_backward)


class SampledLstm(nn.Module):
    """Sums the LSTM's outputs at POSITIONS with learned weights; those past the end add nothing."""

    width: int

    @nn.compact
    def __call__(self, lanes: Lanes) -> jax.Array:
        """Returns [slots, width]; an empty slot gives zeros."""
        cell = nn.OptimizedLSTMCell(
            self.width, recurrent_kernel_init=nn.initializers.lecun_uniform(), parent=None
        )
        carry = (jnp.zeros((1, self.width)),) * 2
        inputs = jnp.zeros((1, lanes.inputs.shape[-1]))
        params = self.param("cell", lambda key: cell.init(key, carry, inputs)["params"])
        weights = self.param("alpha", nn.initializers.constant(0.1), POSITIONS.shape)

        def step(params: Any, carry: Carry, inputs: jax.Array) -> Carry:
            return cell.apply({"params": params}, carry, inputs)[0]

        outputs = run_lanes(step, self.width, params, lanes).reshape(-1, self.width)
        reached = lanes.lengths[:, None] >= POSITIONS[None]
        index = lanes.first[:, None] + (POSITIONS[None] - 1) * lanes.continues.shape[1]
        sampled = take_rows(outputs, jnp.where(reached, index, 0))
        return jnp.where(reached[..., None], weights[None, :, None] * sampled, 0.0).sum(axis=1)
