"""Leaps, by which a simulation's steps grow only with the logarithm of its events.

After a block of exact steps, a long run passes over a span of time at once. For that span the
network is frozen: each clock's intensity stays proportional to its decayed count, at the ratio that
it had in the block. That is a linear Hawkes process. The span gets the one constant rate that
equals this process's mean intensity over it, so the error is of second order in the span.
"""

from typing import Any, NamedTuple

import numpy as np

from cascade_jax.processes.rpp.inputs import Scales
from cascade_jax.processes.rpp.network import AGE, CLOCKS, COUNT, WEIGHT

_REACH = 1 / 16  # A leap's share of the run's events so far, and of its time, at most.
_MOST_FEEDBACK = 0.9  # Children of an event within the leap. At 1 the rate has no solution.


class Block(NamedTuple):
    """Integrals [runs, CLOCKS] over a block: of each clock's intensity, and of its count."""

    expected: Any
    counts: Any


class Progress(NamedTuple):
    """Where some runs are. Arrays are [runs], and times are in the data's unit.

    Attributes:
        events: Simulated so far.
        elapsed: The time that those took.
        left: The time to the horizon.
        steps: Events in the last block.
        took: The time that those took.
    """

    events: np.ndarray
    elapsed: np.ndarray
    left: np.ndarray
    steps: int
    took: np.ndarray


@np.errstate(all="ignore")  # A run whose figures are not finite does not leap.
def leap(
    memory: np.ndarray, block: Block, past: Progress, scales: Scales
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The events [runs] and the time [runs] to pass over, and the `memory` [runs, MEMORY] after.

    A run stays where it is unless it would pass over a block's worth of events.
    """
    expected = block.expected.sum(axis=1)
    rate = expected / past.took
    span = np.minimum(_REACH * np.minimum(past.events / rate, past.elapsed), past.left / 2)
    exponent = span[:, None] / scales.unit * scales.rates[None]
    decay, mean_decay = np.exp(-exponent), -np.expm1(-exponent) / exponent

    # The latest event stays the latest, so its part of each sum does not decay.
    counts, latest = memory[:, :CLOCKS], memory[:, WEIGHT, None]
    children = block.expected / block.counts * span[:, None] / scales.unit
    feedback = (children * (1 - mean_decay) / exponent).sum(axis=1)
    mean = (children * (1 + (counts - 1) * mean_decay)).sum(axis=1) / (1 - feedback)
    luck = (past.steps - expected) / np.sqrt(past.steps)  # Close to a standard normal draw.
    events = np.round(mean + luck * np.sqrt(mean))
    leaps = (rate * span >= past.steps) & (feedback < _MOST_FEEDBACK) & (events > 0)

    added, new = events[:, None] * mean_decay, memory.copy()
    weight = scales.weight(scales.marks).mean() if len(scales.marks) else 1.0
    new[:, :CLOCKS] = 1 + (counts - 1) * decay + added
    new[:, CLOCKS:COUNT] = latest + (memory[:, CLOCKS:COUNT] - latest) * decay + added * weight
    new[:, COUNT] += events
    new[:, AGE] += span / scales.unit
    events, span = (np.where(leaps, x, 0) for x in (events, span))
    return events.astype(np.int64), span, np.where(leaps[:, None], new, memory)
