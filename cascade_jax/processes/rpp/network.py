"""The recurrent point process, as pure functions. A reconstruction, after Du et al. (KDD 2016).

After event i the intensity is a sum of decaying exponentials, the *clocks*:

    lambda(d) = sum_k exp(a_ik + w_ik d),    w_ik < 0,    d = time since event i

An LSTM sets a and w. Its input is the *memory*: fixed features of the history, mostly counts that
decay at the clocks' rates. These carry the distant past, so the LSTM can start afresh every PIECE
events, and a cascade of any length is a set of short independent *pieces*.

Time is in the process's own unit, the shortest usual gap.
"""

import dataclasses
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from cascade_jax.layers.lanes import Lanes, run_lanes

CLOCKS = 8
PIECE = 128
# A memory holds CLOCKS decayed counts, CLOCKS decayed sums of weights, and then these.
COUNT, AGE, FIRST_WEIGHT, GAP, WEIGHT = range(2 * CLOCKS, 2 * CLOCKS + 5)
MEMORY = WEIGHT + 1
_INPUT_SCALE = 1 / 3
_OUTPUTS = ("gain", "marked", "pace")


def remember(memory: jax.Array, gap: jax.Array, weight: jax.Array, rates: jax.Array) -> jax.Array:
    """Adds an event to each memory. All entries are then positive.

    Args:
        memory: [MEMORY, runs], zeros before the first event.
        gap: [runs] time since the event before.
        weight: [runs] the event's mark, as a positive weight.
        rates: [CLOCKS].
    """
    decay, (count, age, first_weight) = jnp.exp(-gap[None] * rates[:, None]), memory[COUNT:GAP]
    decayed = memory[:CLOCKS] * decay + 1, memory[CLOCKS:COUNT] * decay + weight[None]
    age, first_weight = age + (gap + (count == 0)), first_weight + weight * (count == 0)
    return jnp.vstack([*decayed, count + 1, age, first_weight, gap + 1, weight])


def lstm_inputs(memory: jax.Array) -> jax.Array:
    """What the layers read of memories [..., MEMORY]."""
    return jnp.log(memory) * _INPUT_SCALE


class Clocks(NamedTuple):
    """The intensity after an event: `log_level` a and `slope` w < 0, each [..., CLOCKS].

    The methods take the time since that event [...], and work in NumPy or in JAX.
    """

    log_level: Any
    slope: Any

    def later(self, wait: Any) -> Clocks:
        """The same intensity, counted from after a silence."""
        return Clocks(self.log_level + self.slope * wait[..., None], self.slope)

    def log_intensity(self, wait: Any) -> Any:
        """log lambda(wait), for a finite wait."""
        levels = self.later(wait).log_level
        xp, top = levels.__array_namespace__(), levels.max(axis=-1)
        return top + xp.log(xp.exp(levels - top[..., None]).sum(axis=-1))

    def compensator(self, wait: Any) -> Any:
        """The integral of lambda from 0 to `wait`, which may be infinite."""
        xp = self.slope.__array_namespace__()
        each = xp.exp(self.log_level) * xp.expm1(self.slope * wait[..., None]) / self.slope
        return each.sum(axis=-1)


def _set_clocks(outputs: list[jax.Array], decayed: list[jax.Array], rates: jax.Array) -> Clocks:
    """From the head's `_OUTPUTS` and the inputs' decayed counts and weights, all of one shape."""
    (gain, marked, pace), (counts, weights) = outputs, (x / _INPUT_SCALE for x in decayed)
    excitation = counts + nn.sigmoid(marked) * (weights - counts)
    # Tied times would reward a clock of unlimited speed, so each stays near its own rate.
    slope = -rates * jnp.exp(nn.tanh(pace))
    return Clocks(jnp.log(rates / (2 * CLOCKS)) + excitation + gain, slope)


class Head(nn.Module):
    """Sets the clocks. With outputs of zero, they are those of a subcritical Hawkes process."""

    width: int

    @nn.compact
    def __call__(self, hidden: jax.Array, inputs: jax.Array, rates: jax.Array) -> Clocks:
        """Takes the LSTM's state [events, width], its inputs [events, MEMORY] and the rates."""
        mixed = nn.Dense(self.width, name="state")(hidden)
        mixed = nn.tanh(mixed + nn.Dense(self.width, use_bias=False, name="memory")(inputs))
        outputs = [nn.Dense(CLOCKS, name=x)(mixed) for x in _OUTPUTS]
        return _set_clocks(outputs, jnp.split(inputs[:, :COUNT], 2, axis=1), rates[None])


class Layers(nn.Module):
    """One step of the whole network, which gives the parameters their names and shapes."""

    width: int

    @nn.compact
    def __call__(self, inputs: jax.Array) -> Clocks:
        """Takes inputs [events, MEMORY]."""
        zeros = jnp.zeros((len(inputs), self.width))
        hidden = nn.OptimizedLSTMCell(self.width, name="cell")((zeros, zeros), inputs)[1]
        return Head(self.width, name="head")(hidden, inputs, jnp.ones(CLOCKS))


class Transposed(NamedTuple):
    """`Layers` for arrays [features, runs]. A field is a kernel [out, in] and a bias [out, 1]."""

    gates: tuple[Any, Any]
    mixing: tuple[Any, Any]
    outputs: tuple[Any, Any]

    @classmethod
    def of(cls, params: Any) -> Transposed:
        """From the parameters of `Layers`."""
        cell, head = params["cell"], params["head"]

        def joined(*rows: list[Any]) -> tuple[np.ndarray, np.ndarray]:
            kernel = np.block([[layer["kernel"] for layer in row] for row in rows])
            return kernel.T, np.concatenate([layer["bias"] for layer in rows[-1]])[:, None]

        gates = joined(*([cell[source + gate] for gate in "ifgo"] for source in "ih"))
        mixing = joined([head["memory"]], [head["state"]])
        return cls(gates, mixing, joined([head[x] for x in _OUTPUTS]))

    def lstm(self, cell: jax.Array, hidden: jax.Array, inputs: jax.Array) -> list[jax.Array]:
        """The next `cell` and `hidden`."""
        gates = self.gates[0] @ jnp.vstack([inputs, hidden]) + self.gates[1]
        enter, forget, candidate, leave = jnp.split(gates, 4)
        cell = nn.sigmoid(forget) * cell + nn.sigmoid(enter) * nn.tanh(candidate)
        return [cell, nn.sigmoid(leave) * nn.tanh(cell)]

    def clocks(self, hidden: jax.Array, inputs: jax.Array, rates: jax.Array) -> Clocks:
        """Applies the head. Both fields are [CLOCKS, runs]."""
        mixed = nn.tanh(self.mixing[0] @ jnp.vstack([inputs, hidden]) + self.mixing[1])
        outputs = jnp.split(self.outputs[0] @ mixed + self.outputs[1], len(_OUTPUTS))
        return _set_clocks(outputs, jnp.split(inputs[:COUNT], 2), rates[:, None])


class EventBatch(NamedTuple):
    """Runs of events in lanes. The flat axis [places] is [max_steps * lanes].

    Attributes:
        lanes: Its values are memories; padding has ones.
        wait: [places] time to the next event, or to the end of the record; padding has 0.
        ends_in_event: [places] whether an event ends that wait.
        rates: [CLOCKS].
    """

    lanes: Lanes
    wait: Any
    ends_in_event: Any
    rates: Any


class Reading(NamedTuple):
    """A batch after the network: the LSTM's states [places, width] and inputs [places, MEMORY]."""

    cell: jax.Array
    hidden: jax.Array
    inputs: jax.Array
    clocks: Clocks

    def losses(self, batch: EventBatch) -> jax.Array:
        """[slots] negative log-likelihood."""
        log_intensity = jnp.where(batch.ends_in_event, self.clocks.log_intensity(batch.wait), 0.0)
        each = self.clocks.compensator(batch.wait) - log_intensity
        return jax.ops.segment_sum(each, batch.lanes.slot.ravel(), len(batch.lanes.lengths))


def read(params: Any, batch: EventBatch) -> Reading:
    """Runs the network over a batch."""
    inputs = lstm_inputs(batch.lanes.values)
    states = run_lanes(params["cell"], batch.lanes._replace(values=inputs))
    cell, hidden, inputs = (x.reshape(len(batch.wait), -1) for x in (*states, inputs))
    head = Head(hidden.shape[1], parent=None)
    clocks: Any = head.apply({"params": params["head"]}, hidden, inputs, batch.rates)
    return Reading(cell, hidden, inputs, clocks)


@dataclasses.dataclass(frozen=True)
class Likelihood:
    """The network's loss, as a `training.interface.Network`."""

    def outputs(self, params: Any, embedded: Any, inputs: EventBatch) -> jax.Array:
        """[slots] each piece's negative log-likelihood."""
        return read(params, inputs).losses(inputs)

    def losses(self, outputs: jax.Array, target: jax.Array) -> jax.Array:
        """The target [slots] holds the one factor that makes the mean a loss per event."""
        return outputs * target
