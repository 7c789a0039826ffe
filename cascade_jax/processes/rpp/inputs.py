"""From event times and follower counts to what the recurrent point process reads.

An event's memory (see `network`) depends on no trained parameter, so it is computed once, here.
Batches then pack runs of consecutive memories into the lanes of the LSTM.
"""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from cascade_jax.layers import pack_lanes
from cascade_jax.processes.rpp.network import CLOCKS, MEMORY, PIECE, EventBatch, remember
from cascade_jax.processes.rpp.streams import Streams
from cascade_jax.training import batching
from cascade_jax.training.interface import Batch

_MARK_LEVELS = 1024
_SCAN_EVENTS = 2**13
_WIDEST_RANGE = 1e9  # Of time scales; the clocks would lie too far apart beyond it.
_LONGEST_WAIT = 1e30  # As good as for ever, and finite in float32.
_MOST_FOLLOWERS = 1e12


@dataclasses.dataclass(frozen=True)
class Scales:
    """The scales of time and of follower counts, measured on the training data.

    Attributes:
        unit: The shortest usual gap, in the data's unit.
        rates: [CLOCKS] from about one for each `unit` down to one for each whole stream.
        marks: [levels] quantiles of the followers of all but first events; empty without any.
    """

    unit: float
    rates: np.ndarray
    marks: np.ndarray

    @classmethod
    def of(cls, streams: Streams) -> Self:
        """Measures training streams."""
        gap, longest = streams.gap, float(streams.end.max()) or 1.0
        shortest = np.quantile(gap[gap > 0], 0.02, method="lower") if gap.any() else longest
        unit = float(np.clip(shortest, longest / _WIDEST_RANGE, longest))
        rates = np.geomspace(0.5, min(unit / longest, 0.05), CLOCKS, dtype=np.float32)
        known = np.isfinite(streams.followers)
        later = known & (streams.position > 0)
        marks = streams.followers[later if later.any() else known].astype(np.float64)
        levels = (np.arange(_MARK_LEVELS) + 0.5) / _MARK_LEVELS
        return cls(unit, rates, np.quantile(marks, levels, method="lower") if len(marks) else marks)

    def weight(self, followers: np.ndarray) -> np.ndarray:
        """The square root of followers over their median; 1 where they are unknown or unused."""
        if not len(self.marks):
            return np.ones(followers.shape, np.float32)
        usual = 1 + max(self.marks[len(self.marks) // 2], 0)
        ratio = (1 + np.clip(followers, 0, _MOST_FOLLOWERS)) / usual
        return np.sqrt(np.nan_to_num(ratio, nan=1.0)).astype(np.float32)

    def duration(self, time: np.ndarray) -> np.ndarray:
        """From the data's unit to the process's."""
        return np.clip(time / self.unit, 0, _LONGEST_WAIT).astype(np.float32)


@jax.jit
def _remember_all(memory: jax.Array, events: Any, rates: jax.Array) -> tuple[jax.Array, jax.Array]:
    def step(memory: jax.Array, event: Any) -> tuple[jax.Array, jax.Array]:
        gap, weight, continues = event
        memory = remember(jnp.where(continues, memory, 0.0), gap[None], weight[None], rates)
        return memory, memory[:, 0]

    return jax.lax.scan(step, memory, events)


def memories(streams: Streams, scales: Scales) -> np.ndarray:
    """[events, MEMORY] after each event. One compiled shape serves any number of them."""
    count = len(streams.time)
    columns = (scales.duration(streams.gap), scales.weight(streams.followers), streams.position > 0)
    padded = [np.pad(x, (0, -count % _SCAN_EVENTS)).reshape(-1, _SCAN_EVENTS) for x in columns]
    result = np.empty((len(padded[0]), _SCAN_EVENTS, MEMORY), np.float32)
    memory = np.zeros((MEMORY, 1), np.float32)
    for index, events in enumerate(zip(*padded, strict=True)):
        last, result[index] = _remember_all(memory, events, scales.rates)
        memory = np.asarray(last)
    return result.reshape(-1, MEMORY)[:count]


def _at(column: np.ndarray, event: np.ndarray) -> np.ndarray:
    """Reads `column` [events], which may be empty, at `event` [...]; -1 gives zero."""
    found = np.zeros(event.shape, column.dtype)
    found[event >= 0] = column[event[event >= 0]]
    return found


@dataclasses.dataclass(frozen=True)
class Runs:
    """Runs of encoded events, each of which begins a piece. They are the examples of training.

    Attributes:
        memory: [events, MEMORY].
        wait: [events] in the process's unit.
        has_next: [events].
        continues: [events] False where the LSTM starts afresh.
        starts: [runs] first event.
        sizes: [runs] number of events.
        longest: No run is longer. It bounds the length of a lane.
    """

    memory: np.ndarray
    wait: np.ndarray
    has_next: np.ndarray
    continues: np.ndarray
    rates: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray
    longest: int

    @classmethod
    def whole(cls, streams: Streams, scales: Scales) -> Self:
        """A run for each stream."""
        return cls(
            memories(streams, scales),
            scales.duration(streams.wait),
            streams.has_next,
            streams.position % PIECE > 0,
            scales.rates,
            streams.offsets[:-1],
            streams.sizes,
            max(2 ** int(streams.sizes.max()).bit_length(), PIECE),
        )

    @classmethod
    def pieces(cls, streams: Streams, scales: Scales) -> Self:
        """A run for each piece."""
        whole = cls.whole(streams, scales)
        starts = np.flatnonzero(~whole.continues)
        sizes = np.diff(starts, append=len(whole.wait))
        return dataclasses.replace(whole, starts=starts, sizes=sizes, longest=PIECE)

    def take(self, rows: np.ndarray) -> Self:
        """Selects runs [rows], without copying any event."""
        return dataclasses.replace(self, starts=self.starts[rows], sizes=self.sizes[rows])

    def pack(self, plan: np.ndarray, max_nodes: int) -> tuple[EventBatch, np.ndarray]:
        """Lays out the runs of a plan [..., slots]; every array gains the axes [...].

        Returns:
            The batches, and the event in each place [..., places]; -1 for padding.
        """
        lanes, event = pack_lanes(
            self.memory,
            self.starts[plan],
            batching.slot_sizes(plan, self.sizes),
            max_total=max_nodes,
            max_length=self.longest,
            fill=1.0,
        )
        lanes = lanes._replace(continues=lanes.continues & _at(self.continues, event))
        event = event.reshape(*plan.shape[:-1], -1)
        rates = np.tile(self.rates, (*plan.shape[:-1], 1))
        return EventBatch(lanes, _at(self.wait, event), _at(self.has_next, event), rates), event

    def collate(self, plan: np.ndarray, max_nodes: int) -> Batch:
        """Builds training batches."""
        per_event = np.full(plan.shape, 1 / self.sizes.mean(), np.float32)
        return Batch(self.pack(plan, max_nodes)[0], None, per_event, plan != batching.EMPTY)
