"""Sequences of very different lengths, packed so that an LSTM spends no steps on padding.

A lane holds one sequence after another, with the state reset between them. The loop stops at the
last real step, so one compiled shape serves any lengths. JAX cannot differentiate such a loop in
reverse, so `run_lanes` walks it backwards itself. `benchmarks/layers.py` measures what this saves.

On a CPU, XLA compiles a loop with a very small body into one kernel, which is several times faster.
A few more operations in either loop here can lose that, so time any change to them.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from cascade_jax.training.batching import Packing

type Carry = tuple[jax.Array, jax.Array]  # The cell state and the hidden state.
GATES = "ifgo"  # As `nn.OptimizedLSTMCell` names them, in the order in which PyTorch stacks them.


class Lanes(NamedTuple):
    """A batch of packed sequences. A place is an index into the flattened [max_steps * lanes].

    Attributes:
        values: [max_steps, lanes, features]. Padding must be finite.
        continues: [max_steps, lanes] False where the state is reset before the step.
        slot: [max_steps, lanes] the sequence that a step is part of; `slots` for padding.
        num_steps: Steps that hold anything.
        first: [slots] the place where each sequence starts.
        lengths: [slots].
    """

    values: Any
    continues: Any
    slot: Any
    num_steps: Any
    first: Any
    lengths: Any

    def places(self, steps: Any) -> Any:
        """[..., slots, n] the places of each sequence's `steps` [..., slots, n], counted from 0."""
        return self.first[..., None] + steps * self.continues.shape[-1]


def one_lane() -> bool:
    """Whether to lay all sequences end to end, which wastes nothing and suits a CPU.

    Otherwise each gets a lane, which takes the fewest steps and suits an accelerator.
    """
    return jax.default_backend() == "cpu"


def _chunk() -> int:
    """Steps in one turn of a loop.

    After each turn of a loop of unknown length, a GPU waits for the host to read the condition.
    It does not in a loop of fixed length, so a turn is one of those. Ten steps waste none on the
    later positions of `SampledLstm`, which are multiples of ten.
    """
    return 1 if one_lane() else 10


def pack_lanes(
    values: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    *,
    max_total: int,
    max_length: int,
    fill: float = 0.0,
) -> tuple[Lanes, np.ndarray]:
    """Packs sequences on the host. Every array gains the leading axes [...], one for each batch.

    Args:
        values: [events, features].
        starts: [..., slots] each sequence's first event.
        lengths: [..., slots].
        max_total: Bounds the sum of a batch's lengths. With `max_length`, it sets the shapes.
        fill: The value of padding.

    Returns:
        The lanes, and the event at each step [..., max_steps, lanes]; -1 for padding.
    """
    by_lane = lengths[..., None, :] if one_lane() else lengths[..., None]
    (num_lanes, per_lane), slots = by_lane.shape[-2:], lengths.shape[-1]
    max_steps = min(max_total, per_lane * max_length)
    packing = Packing.of(by_lane, max_steps + -max_steps % _chunk())
    event = packing.gather_index(starts)

    def placed(column: np.ndarray, fill: float, dtype: type) -> np.ndarray:
        return packing.place(column, fill, dtype).swapaxes(lengths.ndim - 1, lengths.ndim)

    first = packing.first * num_lanes + np.arange(num_lanes)[:, None]
    lanes = Lanes(
        values=placed(values[event], fill, np.float32),
        continues=placed(event != packing.repeat(starts.reshape(by_lane.shape)), False, bool),
        slot=placed(packing.repeat(np.arange(slots).reshape(num_lanes, -1)), slots, np.int32),
        num_steps=by_lane.sum(axis=-1).max(axis=-1).astype(np.int32),
        first=first.reshape(lengths.shape).astype(np.int32),
        lengths=lengths.astype(np.int32),
    )
    return lanes, placed(event, -1, np.int64)


def _read(arrays: Any, step: jax.Array) -> Any:
    read = functools.partial(jax.lax.dynamic_index_in_dim, allow_negative_indices=False)
    return jax.tree.map(lambda array: read(array, step, keepdims=False), arrays)


def _write(array: jax.Array, row: jax.Array, step: jax.Array) -> jax.Array:
    return jax.lax.dynamic_update_index_in_dim(array, row, step, 0, allow_negative_indices=False)


def _reset(states: Any, continues: jax.Array) -> Any:
    return jax.tree.map(lambda state: jnp.where(continues[..., None], state, 0.0), states)


def _walk[Loop](
    lanes: Lanes, body: Callable[[jax.Array, Loop], Loop], start: Loop, *, reverse: bool = False
) -> Loop:
    """Calls `body(step, loop)` on every step of the chunks that hold anything."""
    chunk = math.gcd(_chunk(), len(lanes.continues))
    turns = (lanes.num_steps + chunk - 1) // chunk

    def turn(index: jax.Array, loop: Loop) -> Loop:
        def one(offset: jax.Array, loop: Loop) -> Loop:
            done = index * chunk + offset
            return body(turns * chunk - 1 - done if reverse else done, loop)

        return jax.lax.fori_loop(0, chunk, one, loop)

    return jax.lax.fori_loop(0, turns, turn, start)


def _forward(params: Any, lanes: Lanes) -> tuple[Carry, Any]:
    width = len(params["hi"]["bias"])
    cell = nn.OptimizedLSTMCell(width, parent=None)

    def advance(step: jax.Array, loop: tuple[Carry, jax.Array]) -> tuple[Carry, jax.Array]:
        values, continues = _read((lanes.values, lanes.continues), step)
        carry = cell.apply({"params": params}, _reset(loop[0], continues), values)[0]
        return carry, _write(loop[1], jnp.concatenate(carry, axis=-1), step)

    both = jnp.zeros((*lanes.continues.shape, 2 * width))
    both = _walk(lanes, advance, ((both[0, :, :width],) * 2, both))[1]
    states = both[..., :width], both[..., width:]
    return states, (params, lanes, states)


@jax.custom_vjp
def run_lanes(params: Any, lanes: Lanes) -> Carry:
    """The states [max_steps, lanes, width] of the `nn.OptimizedLSTMCell` with these parameters."""
    return _forward(params, lanes)[0]


def _backward(saved: Any, d_states: Carry) -> tuple[Any, Lanes]:
    """The loop finds the gradients of the gates' logits. All else is done for all steps at once."""
    params, lanes, (cells, hidden) = saved
    features, width = lanes.values.shape[-1], hidden.shape[-1]
    # The four gates' logits are `rows @ kernel`, where a row is [values, hidden state before, 1].
    kernel = jnp.block(
        [
            [params[source + gate][name] for gate in GATES]
            for source, name in [("i", "kernel"), ("h", "kernel"), ("h", "bias")]
        ]
    )
    before = _reset(jnp.roll(hidden, 1, axis=0), lanes.continues)
    rows = jnp.concatenate([lanes.values, before, jnp.ones_like(hidden[..., :1])], axis=-1)
    # sigmoid(z) = tanh(z / 2) / 2 + 1 / 2, so one pass serves all four gates.
    scale = np.repeat(np.array([0.5, 0.5, 1.0, 0.5], np.float32), width)[None, None]
    gates = jnp.tanh(rows @ kernel * scale) * scale + (1 - scale)
    known, recurrent = (gates, jnp.tanh(cells), lanes.continues, d_states), kernel[features:-1].T

    def retreat(step: jax.Array, loop: tuple[Carry, jax.Array]) -> tuple[Carry, jax.Array]:
        gate, squashed, continues, direct = _read(known, step)
        cell = _reset(_read(cells, jnp.maximum(step - 1, 0)), continues)
        i, f, g, o = jnp.split(gate, 4, axis=-1)
        d_cell, d_hidden = jax.tree.map(jnp.add, loop[0], direct)
        d_cell += d_hidden * o * (1 - squashed**2)
        parts = [d_cell * g * i * (1 - i), d_cell * cell * f * (1 - f)]
        parts += [d_cell * i * (1 - g**2), d_hidden * squashed * o * (1 - o)]
        d_logits = jnp.concatenate(parts, axis=-1)
        d_carry = _reset((d_cell * f, d_logits @ recurrent), continues)
        return d_carry, _write(loop[1], d_logits, step)

    start = (jnp.zeros_like(hidden[0]),) * 2, jnp.zeros_like(gates)
    d_logits = _walk(lanes, retreat, start, reverse=True)[1]
    d_kernels = jnp.split(jnp.einsum("tlf,tlg->fg", rows, d_logits), 4, axis=1)
    d_params = {}
    for gate, d_kernel in zip(GATES, d_kernels, strict=True):
        d_params["i" + gate] = {"kernel": d_kernel[:features]}
        d_params["h" + gate] = {"kernel": d_kernel[features:-1], "bias": d_kernel[-1]}
    return d_params, Lanes(d_logits @ kernel[:features].T, None, None, None, None, None)


run_lanes.defvjp(_forward, _backward)
