"""Simulating the rest of one cascade from a Hawkes process."""

import heapq
import math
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


def simulate(
    process: Processes, past: Histories, horizon: float, max_events: int, seed: int
) -> Simulation:
    """Draws events in order of time, from the end of one cascade's `past` to a horizon.

    A queue holds each event's next child, so memory is linear in the events however fertile they
    are. In a limited population a child is kept with the chance that it finds a new member.
    """
    random = np.random.default_rng(seed)
    scale, shape = float(process.scale[0]), float(process.shape[0])
    fertility, beta = float(process.fertility[0]), float(process.beta[0])
    population, marks = float(process.population[0]), process.marks
    times, followers = past.age.tolist(), np.exp(past.log_mark).tolist()
    weights, parents = process.weights(past).tolist(), [-1] * len(times)
    queue: list[tuple[float, int, float]] = []

    def schedule(parent: int, unborn: float) -> None:
        """Draws the next child of an event, of whose children the fraction `unborn` is to come."""
        if (unborn := unborn - random.standard_exponential() / weights[parent]) > 0:
            lag = -math.log(unborn)
            lag = lag if process.kernel == EXPONENTIAL else math.expm1(min(lag / shape, 500))
            if (time := times[parent] + scale * lag) < horizon:
                heapq.heappush(queue, (time, parent, unborn))

    for parent, unborn in enumerate(np.exp(process.log_survival(past.end - past.age)).tolist()):
        schedule(parent, unborn)
    capped = False
    while queue and len(times) + 1 <= population and not capped:
        time, parent, unborn = heapq.heappop(queue)
        schedule(parent, unborn)
        if random.random() * population >= len(times) and not (capped := len(times) >= max_events):
            tail = min(random.standard_exponential() / (marks.alpha - 1), math.log(MAX_MARK))
            times.append(time)
            followers.append(min(marks.minimum * math.exp(tail), MAX_MARK))
            weights.append(fertility * followers[-1] ** beta)
            parents.append(parent)
            schedule(len(times) - 1, 1.0)
    return Simulation(np.array(times), np.array(followers), np.array(parents), capped)
