"""Simulating the recurrent point process, by exact sampling or by thinning.

All runs advance together, a block of steps at a time, and those that are over drop out between
blocks. Random numbers depend on the seed, the sample and the step alone. So a stream's result does
not depend on the others, and streams can be compared under common random numbers.

Where only counts are wanted, a long run may pass over many events after each block; see `leaps`.
"""

import dataclasses
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cascade_jax import _threads
from cascade_jax.errors import UserError
from cascade_jax.processes.rpp import leaps, network
from cascade_jax.processes.rpp.inputs import Scales
from cascade_jax.processes.rpp.network import CLOCKS, COUNT, PIECE, Transposed
from cascade_jax.training.precision import in_float32

MAX_SAMPLES = 2**15  # Of one stream.
_LANES = 256
_BLOCK = 64
_RUNS_AT_ONCE = 2**16


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """What to simulate. The first two are scalars or [streams].

    Attributes:
        horizon: The time to stop at, in the data's unit; inf for none.
        max_events: The most that a run may add.
        samples: Sets of random numbers. Each stream gets a run with each.
        draws: [streams] if given, each stream gets only one run, with this set.
        method: "exact" or "thinning".
        boost: Added to the clocks' log levels; a scalar or [streams, CLOCKS].
        leap: Whether long runs leap. That needs the exact method, and leaves no events to keep.
    """

    horizon: float | np.ndarray
    max_events: int | np.ndarray
    samples: int
    draws: np.ndarray | None = None
    seed: int = 0
    method: str = "exact"
    boost: float | np.ndarray = 0.0
    leap: bool = False

    def __post_init__(self) -> None:
        if self.method not in _METHODS:
            raise UserError(f"Unknown method {self.method!r}. Use {' or '.join(_METHODS)}.")

    @property
    def runs_each(self) -> int:
        """The number of runs for each stream."""
        return self.samples if self.draws is None else 1


class State(NamedTuple):
    """The state of some runs.

    Attributes:
        memory: [runs, MEMORY] after the last event.
        cell: [runs, width] the LSTM's state then.
        hidden: [runs, width].
        waited: [runs] silence since, in the process's unit.
        boost: [runs, CLOCKS] added to the clocks' log levels.
    """

    memory: Any
    cell: Any
    hidden: Any
    waited: Any
    boost: Any


def _exact(level: jax.Array, slope: jax.Array, draws: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Inverts each clock's compensator and takes the earliest. The wait is inf if none fires.

    The clocks and the Exp(1) draws are [CLOCKS, lanes].
    """
    wait = (jnp.log1p(jnp.maximum(slope * draws * jnp.exp(-level), -1)) / slope).min(axis=0)
    return wait, wait < jnp.inf


def _thinning(level: jax.Array, slope: jax.Array, draws: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Ogata's method. The intensity only falls, so its present value bounds it."""
    bound = jnp.exp(level).sum(axis=0)
    wait = draws[0] / bound
    return wait, jnp.exp(-draws[1]) * bound < jnp.exp(level + slope * wait[None]).sum(axis=0)


_METHODS = {"exact": _exact, "thinning": _thinning}


@jax.jit(static_argnames="method")
@in_float32
def _advance(
    layers: Transposed, rates: jax.Array, state: State, noise: Any, steps: jax.Array, method: str
) -> tuple[tuple[State, leaps.Block], jax.Array]:
    """Takes `steps` steps, with lanes on the last axis, where a CPU is about twice as fast.

    Returns:
        The new state and the sums; and the waits [_BLOCK, lanes], negated where no event followed.
    """
    sample, exponentials, weights = noise

    def step(index: jax.Array, loop: Any) -> Any:
        state, inputs, waits, sums = loop
        level, slope = layers.clocks(state.hidden, inputs, rates)
        level = level + state.boost + slope * state.waited[None]
        wait, happened = _METHODS[method](level, slope, exponentials[index][sample].T)
        sums = leaps.Block(
            sums.expected + jnp.exp(level) * jnp.expm1(slope * wait[None]) / slope,
            sums.counts + state.memory[:CLOCKS] * wait[None],
        )
        gap, keep = state.waited + wait, happened[None]
        memory = network.remember(state.memory, gap, weights[index][sample], rates)
        memory = jnp.where(keep, memory, state.memory)
        inputs = network.lstm_inputs(memory)
        continues = state.memory[None, COUNT].astype(jnp.int32) % PIECE > 0
        old = (state.cell, state.hidden)
        cell, hidden = (jnp.where(continues, x, 0.0) for x in old)
        new = layers.lstm(cell, hidden, inputs)
        cell, hidden = (jnp.where(keep, x, y) for x, y in zip(new, old, strict=True))
        state = State(memory, cell, hidden, jnp.where(happened, 0.0, gap), state.boost)
        return state, inputs, waits.at[index].set(jnp.where(happened, wait, -wait)), sums

    state = jax.tree.map(jnp.transpose, state)
    waits, sums = jnp.zeros((_BLOCK, len(sample))), leaps.Block(*jnp.zeros((2, *state.boost.shape)))
    start = (state, network.lstm_inputs(state.memory), waits, sums)
    state, _, waits, sums = jax.lax.fori_loop(0, steps, step, start)
    return jax.tree.map(jnp.transpose, (state, sums)), waits


def _draw(scales: Scales, samples: int, steps: int, seed: list[int]) -> tuple[np.ndarray, ...]:
    """Exp(1) draws [_BLOCK, samples, CLOCKS] and followers [_BLOCK, samples], for `steps`.

    The samples fall in equally likely strata, one in each, which lowers the error of their mean.
    """
    random, shape = np.random.default_rng(seed), (steps, samples, CLOCKS + 1)
    strata = random.permuted(np.broadcast_to(np.arange(samples)[:, None], shape), axis=1)
    uniform = np.clip((strata + random.random(shape)) / samples, 1e-12, 1 - 1e-12)
    uniform = np.pad(uniform, [(0, _BLOCK - steps), (0, 0), (0, 0)], mode="edge")
    marks = scales.marks if len(scales.marks) else np.array([np.nan])
    followers = marks[(uniform[..., -1] * len(marks)).astype(int)]
    return -np.log(uniform[..., :-1]).astype(np.float32), followers


def simulate(
    params: Any, scales: Scales, start: State, end: np.ndarray, plan: Plan, keep_events: bool
) -> tuple[np.ndarray, np.ndarray, list[tuple[np.ndarray, ...]]]:
    """Continues streams from their states `start` at the times `end` [streams].

    Returns:
        Each run's number of new events [runs], and whether the cap ended it [runs]. Then, if they
        are kept, the events in parts of (run, time, followers), in order of time within a run.
    """
    layers, rates = jax.device_put((Transposed.of(params), scales.rates))
    total = len(end) * plan.runs_each
    stream, sample = np.divmod(np.arange(total), plan.runs_each)
    sample = (sample if plan.draws is None else plan.draws).astype(np.int32)
    duration, cap = (plan.horizon - end)[stream], np.full(len(end), plan.max_events)[stream]
    counts, capped, events = np.zeros(total, np.int64), np.zeros(total, bool), []

    def advance(state: State, sample: np.ndarray, noise: Any, steps: int) -> Any:
        """Every call has the same shape, so that results agree to the last bit."""
        count, results = len(sample), []
        for tile in (np.arange(count + -count % _LANES) % count).reshape(-1, _LANES):
            own = State(*(x[tile] for x in state)), (sample[tile], *noise)
            results.append(_advance(layers, rates, *own, np.int32(steps), plan.method))
        rows = jax.tree.map(lambda *x: np.concatenate(x)[:count], *(x[0] for x in results))
        return rows, np.hstack([np.asarray(x[1])[:steps] for x in results])[:, :count]

    def finish(runs: np.ndarray) -> None:
        state, now = State(*(x[stream[runs]] for x in start)), np.zeros(len(runs))
        for block in itertools.count():
            steps = min(2**block, _BLOCK)  # Most runs are short.
            exponentials, followers = _draw(scales, plan.samples, steps, [plan.seed, block])
            noise = jax.device_put((exponentials, scales.weight(followers)))
            (state, sums), waits = advance(state, sample[runs], noise, steps)
            time = now + np.cumsum(np.abs(waits), axis=0, dtype=np.float64) * scales.unit
            happened = (time < duration[runs]) & ~np.signbit(waits)
            count = counts[runs] + np.cumsum(happened, axis=0)
            counts[runs], capped[runs] = np.minimum(count[-1], cap[runs]), count[-1] > cap[runs]
            if keep_events:
                step, lane = np.nonzero(happened & (count <= cap[runs]))
                run = runs[lane]
                moment = time[step, lane] + end[stream[run]]
                events.append((run, moment, followers[step, sample[run]]))
            if not (live := (time[-1] < duration[runs]) & ~capped[runs]).any():
                break
            took = (time[-1] - now)[live]
            runs, now, state = runs[live], time[-1, live], State(*(x[live] for x in state))
            if plan.leap and steps == _BLOCK:
                past = leaps.Progress(counts[runs], now, duration[runs] - now, steps, took)
                sums = leaps.Block(*(x[live] for x in sums))
                skipped, span, memory = leaps.leap(state.memory, sums, past, scales)
                counts[runs], now = past.events + skipped, now + span
                state = state._replace(memory=memory)

    every = np.arange(total)
    _threads.each(finish, [every[x : x + _RUNS_AT_ONCE] for x in every[::_RUNS_AT_ONCE]])
    return counts, capped, events
