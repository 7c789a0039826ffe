"""Tied event times, which come from a clock that records whole *ticks*, such as seconds or days."""

import dataclasses

import numpy as np

from cascade_jax.data.events import Events


def tick_of(events: Events) -> float:
    """The clock's step: the least gap above 0 if any events tie, and otherwise 0."""
    return tick_of_gaps(np.diff(events.age)[events.parent[1:] >= 0])


def tick_of_gaps(gaps: np.ndarray) -> float:
    """Likewise, from the gaps [gaps] between events."""
    apart = gaps[gaps > 0]
    return float(apart.min()) if 0 < len(apart) < len(gaps) else 0.0


def dither(
    events: Events, tick: float, start: np.ndarray, end: np.ndarray, seed: int | None
) -> Events:
    """Moves events of age `start` or more to a random moment of their tick, before `end`.

    A density can score tied times without limit, by a spike at a gap of zero. Dithered times give
    that no reward. Both limits are [cascades]; roots stay, and so does the order of the rows.
    With no seed, tied events are spread evenly, so that no cascade depends on another.
    """
    cascade = events.row
    moves = (events.age >= start[cascade]) & (events.parent >= 0)
    room = np.clip(end[cascade] - events.age, 0, tick) * moves
    offset = _evenly(events) if seed is None else np.random.default_rng(seed).random(len(room))
    age = events.age + room * offset
    return dataclasses.replace(events, age=age[np.lexsort([age, cascade])])


def _evenly(events: Events) -> np.ndarray:
    """[events] k / (n + 1) for the k-th of n that tie. A root ties with none."""
    root = events.parent < 0
    first = np.flatnonzero(root | np.roll(root, 1) | (events.age != np.roll(events.age, 1)))
    sizes = np.diff(first, append=len(root))
    return (np.arange(len(root)) - np.repeat(first - 1, sizes)) / np.repeat(sizes + 1, sizes)
