"""A trained recurrent point process: fitting, intensity and simulation, in the data's own unit."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from cascade_jax import _threads
from cascade_jax.config import Config
from cascade_jax.data.events import offsets_of
from cascade_jax.processes.rpp import network, simulation
from cascade_jax.processes.rpp.inputs import Runs, Scales
from cascade_jax.processes.rpp.network import Clocks, EventBatch
from cascade_jax.processes.rpp.simulation import Plan
from cascade_jax.processes.rpp.streams import Streams
from cascade_jax.training import batching, loop
from cascade_jax.training.history import History
from cascade_jax.training.initial import initial_params
from cascade_jax.training.interface import Weights
from cascade_jax.training.precision import in_float32

_EPOCH_EVENTS = 2**18  # Larger data gives each epoch a new sample of pieces.
_SPARE_ROOM = 1.5  # So that nearly all batches share one compiled shape.
_READ_EVENTS, _READ_SLOTS = 4096, 512


class Simulated(NamedTuple):
    """Continued streams; run j of stream i is number `i * runs each + j`.

    Attributes:
        streams: The given events, and then the new ones.
        capped: [runs] True where the cap on events cut one short.
    """

    streams: Streams
    capped: np.ndarray


@functools.partial(jax.jit, static_argnames="clocks")
@in_float32
def _read(params: Any, batch: EventBatch, clocks: bool) -> tuple[jax.Array, ...]:
    """The clocks, or else the LSTM's cell and hidden state; each [lanes, max_steps, ...]."""
    reading = network.read(params, batch)
    parts = reading.clocks if clocks else (reading.cell, reading.hidden)
    return tuple(x.reshape(*batch.lanes.continues.shape, -1).swapaxes(0, 1) for x in parts)


def _sample(pieces: Runs, seed: list[int]) -> Runs:
    """As many pieces as hold about an epoch's events."""
    count = math.ceil(_EPOCH_EVENTS / pieces.sizes.mean())
    return pieces.take(np.random.default_rng(seed).permutation(len(pieces.sizes))[:count])


@dataclasses.dataclass(frozen=True)
class Rpp:
    """The process. The `network` module defines it."""

    scales: Scales
    params: Any

    @classmethod
    def initial(cls, train: Streams, *, width: int, seed: int) -> Self:
        """An untrained process with the scales of these streams."""
        inputs = np.zeros((1, network.MEMORY), np.float32)
        params = initial_params(network.Layers(width), np.random.default_rng(seed), inputs)
        params["head"]["gain"]["kernel"] *= 0.1  # So that it starts subcritical.
        return cls(Scales.of(train), params)

    def fit(
        self, train: Streams, validation: Streams | None, config: Config, run: loop.Run
    ) -> tuple[Self, History]:
        """Maximises the likelihood from here. Keeps the best weights on validation, or the last."""
        pieces, seed = Runs.pieces(train, self.scales), config.seed
        held_out = _sample(
            Runs.pieces(train if validation is None else validation, self.scales), [seed, 0, 5]
        )
        slots = math.ceil(config.train.batch_size / len(run.devices))
        room = slots * min(_SPARE_ROOM * pieces.sizes.mean(), network.PIECE)
        task = loop.Task(
            capacity=batching.round_up(int(room) + 1),
            network=network.Likelihood(),
            examples=lambda epoch: _sample(pieces, [seed, epoch, 4]),
            validation=None if validation is None else held_out,
            score_name="NLL",
            score=lambda outputs: float(outputs.sum(dtype=np.float64) / held_out.sizes.sum()),
        )
        weights, history = loop.Trainer(task, Weights(self.params, None), config, run).fit()
        return dataclasses.replace(self, params=weights.params), history

    def clocks(self, streams: Streams) -> Clocks:
        """The intensity after each event, as float64 [events, CLOCKS] in the data's unit."""
        level, slope = self._read(Runs.pieces(streams, self.scales), clocks=True)
        unit = np.float64(self.scales.unit)
        return Clocks(level - np.log(unit), slope / unit)

    def growth(self, streams: Streams, plan: Plan) -> tuple[np.ndarray, np.ndarray]:
        """Like `simulate`, but keeps only each run's number of events, and whether it was capped.

        Returns:
            Both as [streams, runs each].
        """
        counts = np.zeros(len(streams) * plan.runs_each, np.int64)
        capped = np.zeros(len(counts), bool)

        def count(group: Iterator[simulation.Block]) -> None:
            for block in group:
                counts[block.runs] += block.happened.sum(axis=0)
                capped[block.runs] = block.capped

        _threads.each(count, self._blocks(streams, plan))
        return counts.reshape(len(streams), -1), capped.reshape(len(streams), -1)

    def simulate(self, streams: Streams, plan: Plan) -> Simulated:
        """Continues streams, each of at least one event, from their ends."""
        stream = np.repeat(np.arange(len(streams)), plan.runs_each)
        capped, parts = np.zeros(len(stream), bool), []
        for block in itertools.chain(*self._blocks(streams, plan)):
            step, lane = np.nonzero(block.happened)
            parts.append((block.runs[lane], block.time[step, lane], block.followers[step, lane]))
            capped[block.runs] = block.capped
        run, time, followers = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(run, kind="stable")
        new = Streams(
            offsets_of(np.bincount(run, minlength=len(stream))),
            (time + streams.end[stream[run]])[order],
            followers[order],
            np.full(len(streams), plan.horizon, np.float64)[stream],
        )
        return Simulated(new.after(streams.take(stream)), capped)

    def _blocks(self, streams: Streams, plan: Plan) -> list[Iterator[simulation.Block]]:
        pieces, last = Runs.pieces(streams, self.scales), streams.offsets[1:] - 1
        latest = pieces.take(np.searchsorted(pieces.starts, last, side="right") - 1)
        cell, hidden = self._read(latest, clocks=False)
        boost = np.full((len(streams), network.CLOCKS), plan.boost, np.float32)
        start = simulation.State(pieces.memory[last], cell, hidden, pieces.wait[last], boost)
        return simulation.blocks(self.params, self.scales, start, streams.end, plan)

    def _read(self, pieces: Runs, *, clocks: bool) -> list[np.ndarray]:
        """The clocks after every event [events, CLOCKS], or each last state [pieces, width]."""
        plans = batching.plan_by_budget(
            pieces.sizes, max_nodes=_READ_EVENTS, slots=_READ_SLOTS, devices=1
        )
        params, parts = jax.device_put(self.params), []
        for plan in plans[:, 0]:
            batch, event = pieces.pack(plan, _READ_EVENTS)
            real = event.reshape(batch.lanes.continues.shape).T >= 0
            last = np.cumsum(pieces.sizes[plan[plan != batching.EMPTY]]) - 1
            kept = slice(None) if clocks else last
            parts.append([np.asarray(x)[real][kept] for x in _read(params, batch, clocks)])
        return [np.concatenate(column) for column in zip(*parts, strict=True)]

    def to_tree(self) -> dict[str, Any]:
        """Everything to store."""
        return {"scales": dataclasses.asdict(self.scales), "params": self.params}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        """Reverses `to_tree`."""
        return cls(Scales(**tree["scales"]), tree["params"])
