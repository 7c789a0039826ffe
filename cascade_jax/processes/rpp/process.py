"""A trained recurrent point process: fitting, intensity and simulation, in the data's own unit."""

import dataclasses
import math
from typing import Any, Self

import jax
import numpy as np

from cascade_jax.config import Config
from cascade_jax.data.ragged import offsets_of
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


@jax.jit
@in_float32
def _read(params: Any, batch: EventBatch) -> list[jax.Array]:
    """The clocks' levels and slopes, and the LSTM's two states; each [lanes, max_steps, ...]."""
    cell, hidden, _, clocks = network.read(params, batch)
    shape = batch.lanes.continues.shape
    return [x.reshape(*shape, -1).swapaxes(0, 1) for x in (*clocks, cell, hidden)]


def _sample(pieces: Runs, seed: list[int]) -> Runs:
    """A random sample of pieces, with about `_EPOCH_EVENTS` events in all."""
    count = math.ceil(_EPOCH_EVENTS / pieces.sizes.mean())
    return pieces.take(np.random.default_rng(seed).permutation(len(pieces.sizes))[:count])


@dataclasses.dataclass(frozen=True)
class Rpp:
    """The `scales` of the training data, and the `params` of `network.Layers`."""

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
        level, slope, *_ = self._read(Runs.pieces(streams, self.scales))
        unit = np.float64(self.scales.unit)
        return Clocks(level - np.log(unit), slope / unit)

    def growth(self, streams: Streams, plan: Plan) -> tuple[np.ndarray, np.ndarray]:
        """Like `simulate`, but gives only counts of new events; both are [streams, runs each]."""
        counts, capped, _ = self._simulate(streams, plan, keep_events=False)
        return counts.reshape(len(streams), -1), capped.reshape(len(streams), -1)

    def simulate(self, streams: Streams, plan: Plan) -> tuple[Streams, np.ndarray]:
        """Continues streams, each of at least one event, from their ends.

        Returns:
            A stream for each run, with the given events and then the new ones, and whether the cap
            on events cut it short [runs]. Run j of stream i is number `i * plan.runs_each + j`.
        """
        counts, capped, parts = self._simulate(streams, plan, keep_events=True)
        stream = np.repeat(np.arange(len(streams)), plan.runs_each)
        given = streams.take(stream)
        parts.insert(0, (given.stream, given.time, given.followers))
        run, time, followers = map(np.concatenate, zip(*parts, strict=True))
        order, end = np.argsort(run, kind="stable"), np.full(len(streams), plan.horizon, float)
        offsets = offsets_of(given.sizes + counts)
        return Streams(offsets, time[order], followers[order], end[stream]), capped

    def _simulate(self, streams: Streams, plan: Plan, *, keep_events: bool) -> tuple[Any, ...]:
        pieces, last = Runs.pieces(streams, self.scales), streams.offsets[1:] - 1
        latest = pieces.take(np.searchsorted(pieces.starts, last, side="right") - 1)
        *_, cell, hidden = self._read(latest)
        boost = np.full((len(streams), network.CLOCKS), plan.boost, np.float32)
        start = simulation.State(pieces.memory[last], cell, hidden, pieces.wait[last], boost)
        return simulation.simulate(self.params, self.scales, start, streams.end, plan, keep_events)

    def _read(self, pieces: Runs) -> list[np.ndarray]:
        """The clocks after every event [events, CLOCKS], and each last state [pieces, width]."""
        plans = batching.plan_by_budget(
            pieces.sizes, max_nodes=_READ_EVENTS, slots=_READ_SLOTS, devices=1
        )
        params, parts = jax.device_put(self.params), []
        for plan in plans[:, 0]:
            batch, event = pieces.pack(plan, _READ_EVENTS)
            real = np.flatnonzero(event.reshape(batch.lanes.continues.shape).T >= 0)
            last = real[np.cumsum(pieces.sizes[plan[plan != batching.EMPTY]]) - 1]
            found = zip(_read(params, batch), (real, real, last, last), strict=True)
            parts.append([np.asarray(x).reshape(event.size, -1)[rows] for x, rows in found])
        return [np.concatenate(column) for column in zip(*parts, strict=True)]
