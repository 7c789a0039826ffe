"""The LSTM over a cascade's events, read out at log-spaced positions.

Sequences run in lanes. A lane holds one sequence after another, with the state reset between them,
and the loop stops at the last real step, so one compiled shape serves any lengths.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import xla_metadata_call

from cascade_jax.layers.graphsage import take_rows
from cascade_jax.training.batching import Packing

# Counted from 1: 1 to 10, 20 to 100, 200 to 1000.
POSITIONS = np.unique(np.outer([1, 10, 100], np.arange(1, 11)))

type Carry = tuple[jax.Array, jax.Array]
_GATES = "ifgo"
_WIDEST_KERNEL = 64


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


def one_lane() -> bool:
    """Whether to lay all sequences end to end, which wastes nothing and suits a CPU.

    Otherwise each gets a lane, which takes the fewest steps and suits an accelerator.
    """
    return jax.default_backend() == "cpu"


def pack_lanes(
    values: np.ndarray, starts: np.ndarray, sizes: np.ndarray, *, max_nodes: int
) -> Lanes:
    """Lays out sequences, each cut at the last position that is read.

    Args:
        values: [events, features].
        starts: [..., slots] each sequence's first event.
        sizes: [..., slots] its number of events.
    """
    lengths = np.append(0, POSITIONS)[np.searchsorted(POSITIONS, sizes, side="right")]
    by_lane = lengths[..., None, :] if one_lane() else lengths[..., None]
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


def _reset(carry: Any, continues: jax.Array) -> Any:
    return jax.tree.map(lambda state: jnp.where(continues[..., None] > 0, state, 0.0), carry)


def _loop(lanes: Lanes, width: int, step: Callable[[jax.Array, Any], Any], start: Any) -> Any:
    """Runs `step` for each of the lanes' steps.

    On a CPU, XLA compiles a loop into one kernel only if its body touches very few bytes. A narrow
    LSTM's is a little more, and runs about five times faster when it is asked for. XLA declines
    if the body has writes that could run side by side, so each step makes just one.
    """

    def run(count: jax.Array, start: Any) -> Any:
        return jax.lax.fori_loop(0, count, step, start)

    if one_lane() and width <= _WIDEST_KERNEL:
        run = xla_metadata_call(run, xla_cpu_small_call="true", inlineable="false")
    return run(lanes.num_steps, start)


def lane_states(params: Any, lanes: Lanes) -> Carry:
    """The cell and hidden states after every step, each [max_steps, lanes, width]."""
    width = len(params["hi"]["bias"])
    cell = nn.OptimizedLSTMCell(width, parent=None)

    def advance(index: jax.Array, loop: tuple[Carry, jax.Array]) -> tuple[Carry, jax.Array]:
        carry, states = loop
        inputs, continues = _read((lanes.inputs, lanes.continues), index)
        carry = cell.apply({"params": params}, _reset(carry, continues), inputs)[0]
        return carry, _write(states, jnp.concatenate(carry, axis=-1), index)

    states = jnp.zeros((*lanes.continues.shape, 2 * width))
    states = _loop(lanes, width, advance, ((states[0, :, :width],) * 2, states))[1]
    return states[..., :width], states[..., width:]


@jax.custom_vjp
def run_lanes(params: Any, lanes: Lanes) -> jax.Array:
    """Runs Flax's LSTM cell, and returns its hidden states [max_steps, lanes, width].

    JAX cannot reverse a loop of unknown length, so the backward pass is spelled out below.
    """
    return lane_states(params, lanes)[1]


def _run_forward(params: Any, lanes: Lanes) -> tuple[jax.Array, Any]:
    states = lane_states(params, lanes)
    return states[1], (params, lanes, states)


def _run_backward(saved: Any, gradient: jax.Array) -> tuple[Any, Lanes]:
    """Does for all steps at once whatever does not depend on the step after."""
    params, lanes, (cells, hidden) = saved
    width = hidden.shape[-1]

    def stacked(source: str, name: str) -> jax.Array:
        return jnp.concatenate([params[source + gate][name] for gate in _GATES], axis=-1)

    recurrent = stacked("h", "kernel")
    hidden_before = _reset(jnp.roll(hidden, 1, axis=0), lanes.continues)
    from_inputs = (lanes.inputs[..., None] * stacked("i", "kernel")[None, None]).sum(axis=2)
    summed = hidden_before @ recurrent + from_inputs
    # sigmoid(z) = tanh(z / 2) / 2 + 1 / 2, so one pass serves all four gates.
    scale = np.repeat(np.array([0.5, 0.5, 1.0, 0.5], np.float32), width)[None, None]
    gates = jnp.tanh((summed + stacked("h", "bias")[None, None]) * scale) * scale + (1 - scale)
    known = (gates, jnp.tanh(cells), lanes.continues, gradient)
    transposed = recurrent.T

    def retreat(done: jax.Array, loop: tuple[Carry, jax.Array]) -> tuple[Carry, jax.Array]:
        (d_cell, d_hidden), d_sums = loop
        index = lanes.num_steps - 1 - done
        gate, squashed, continues, direct = _read(known, index)
        before = _reset(_read(cells, jnp.maximum(index - 1, 0)), continues)
        i, f, g, o = jnp.split(gate, 4, axis=-1)
        d_hidden += direct
        d_cell += d_hidden * o * (1 - squashed**2)
        parts = [d_cell * g * i * (1 - i), d_cell * before * f * (1 - f)]
        parts += [d_cell * i * (1 - g**2), d_hidden * squashed * o * (1 - o)]
        d_sum = jnp.concatenate(parts, axis=-1)
        return _reset((d_cell * f, d_sum @ transposed), continues), _write(d_sums, d_sum, index)

    start = ((jnp.zeros_like(hidden[0]),) * 2, jnp.zeros_like(gates))
    d_sums = _loop(lanes, width, retreat, start)[1]
    by_source = {
        "i": {"kernel": jnp.einsum("tlf,tlg->fg", lanes.inputs, d_sums)},
        "h": {
            "kernel": jnp.einsum("tlf,tlg->fg", hidden_before, d_sums),
            "bias": d_sums.sum((0, 1)),
        },
    }
    d_inputs = d_sums @ stacked("i", "kernel").T  # Compiled away where nothing comes before.
    return {
        source + gate: {name: jnp.split(whole, 4, axis=-1)[k] for name, whole in parts.items()}
        for source, parts in by_source.items()
        for k, gate in enumerate(_GATES)
    }, Lanes(d_inputs, None, None, None, None)


run_lanes.defvjp(_run_forward, _run_backward)


class SampledLstm(nn.Module):
    """Sums the LSTM's outputs at POSITIONS with learned weights; those past the end add nothing."""

    width: int

    @nn.compact
    def __call__(self, lanes: Lanes) -> jax.Array:
        """Returns [slots, width]; an empty slot gives zeros."""
        cell = nn.OptimizedLSTMCell(self.width, parent=None)
        carry = (jnp.zeros((1, self.width)),) * 2
        inputs = jnp.zeros((1, lanes.inputs.shape[-1]))
        params = self.param("cell", lambda key: cell.init(key, carry, inputs)["params"])
        weights = self.param(
            "alpha", nn.initializers.normal(len(POSITIONS) ** -0.5), POSITIONS.shape
        )

        outputs = run_lanes(params, lanes).reshape(-1, self.width)
        reached = lanes.lengths[:, None] >= POSITIONS[None]
        index = lanes.first[:, None] + (POSITIONS[None] - 1) * lanes.continues.shape[1]
        sampled = take_rows(outputs, jnp.where(reached, index, 0))
        return jnp.where(reached[..., None], weights[None, :, None] * sampled, 0.0).sum(axis=1)
