"""Continuing one cascade at random."""

import heapq
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cascade_jax.processes.hawkes.histories import MAX_MARK, Histories
from cascade_jax.processes.hawkes.process import EXPONENTIAL, Processes


class Simulation(NamedTuple):
    """A cascade, with the events that it started from.

    Attributes:
        times: [events] ascending ages.
        followers: [events].
        parents: [events] index of the event that caused each; -1 for those that were given.
        capped: Whether `max_events` stopped it. It is then whole up to its last event.
    """

    times: np.ndarray
    followers: np.ndarray
    parents: np.ndarray
    capped: bool


def _lag_leaving(process: Processes) -> Callable[[float], float]:
    """From a share of an event's children to the lag after which that share is still to come."""
    scale, shape = float(process.scale[0]), float(process.shape[0])
    if process.kernel == EXPONENTIAL:
        return lambda share: -scale * math.log(share)
    return lambda share: scale * math.expm1(min(-math.log(share) / shape, 500))


def simulate(
    process: Processes, past: Histories, horizon: float, max_events: int, seed: int
) -> Simulation:
    """Draws events in order of time, from the end of one cascade's `past` to a horizon.

    A queue holds each event's next child, so memory is linear in the events however fertile they
    are. In a limited population a child is kept with the chance that it finds a new member.
    """
    random, lag_leaving = np.random.default_rng(seed), _lag_leaving(process)
    fertility, beta = float(process.fertility[0]), float(process.beta[0])
    population, marks = float(process.population[0]), process.marks
    times, followers = past.age.tolist(), np.exp(past.log_mark).tolist()
    weights, parents = process.weights(past).tolist(), [-1] * len(times)
    queue: list[tuple[float, int, float]] = []

    def schedule(parent: int, share: float) -> None:
        share -= random.standard_exponential() / weights[parent]
        if share > 0 and (time := times[parent] + lag_leaving(share)) < horizon:
            heapq.heappush(queue, (time, parent, share))

    shares = np.exp(process.log_survival((past.end - past.age)[:, None]))
    for parent, share in enumerate(shares[:, 0].tolist()):
        schedule(parent, share)
    capped = False
    while queue and len(times) + 1 <= population and not capped:
        time, parent, share = heapq.heappop(queue)
        schedule(parent, share)
        if random.random() * population >= len(times) and not (capped := len(times) >= max_events):
            tail = min(random.standard_exponential() / (marks.alpha - 1), math.log(MAX_MARK))
            times.append(time)
            followers.append(min(marks.minimum * math.exp(tail), MAX_MARK))
            weights.append(fertility * followers[-1] ** beta)
            parents.append(parent)
            schedule(len(times) - 1, 1.0)
    return Simulation(np.array(times), np.array(followers), np.array(parents), capped)
