"""Sequences of event times and follower counts, which the recurrent point process reads."""

import dataclasses
import functools
from typing import Self

import numpy as np

from cascade_jax.data.events import Events, offsets_of, ranges


@dataclasses.dataclass(frozen=True)
class Streams:
    """Sequences of events, as flat columns. A stream may be empty.

    Attributes:
        offsets: [streams + 1].
        time: [events] float64, ascending within a stream.
        followers: [events], NaN where unknown.
        end: [streams] the time up to which each is recorded.
    """

    offsets: np.ndarray
    time: np.ndarray
    followers: np.ndarray
    end: np.ndarray

    def __len__(self) -> int:
        return len(self.end)

    @classmethod
    def of(cls, events: Events, end: np.ndarray) -> Self:
        """From cascades that have been cut at the ages `end` [cascades]."""
        unknown = np.full(len(events.age), np.nan)
        followers = unknown if events.followers is None else events.followers
        return cls(events.offsets, events.age, followers, end)

    @classmethod
    def seeds(cls, followers: np.ndarray) -> Self:
        """A stream for each of `followers` [streams], at the moment of its first event."""
        zeros = np.zeros(len(followers))
        return cls(np.arange(len(followers) + 1), zeros, np.asarray(followers, np.float64), zeros)

    @property
    def sizes(self) -> np.ndarray:
        """[streams] number of events."""
        return np.diff(self.offsets)

    @functools.cached_property
    def stream(self) -> np.ndarray:
        """[events] the stream of each."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @functools.cached_property
    def position(self) -> np.ndarray:
        """[events] counted from 0 within the stream."""
        return np.arange(len(self.time)) - self.offsets[self.stream]

    @property
    def gap(self) -> np.ndarray:
        """[events] time since the event before; 0 for a stream's first."""
        return np.where(self.position > 0, self.time - np.roll(self.time, 1), 0.0)

    @property
    def has_next(self) -> np.ndarray:
        """[events] False for a stream's last."""
        return self.position < self.sizes[self.stream] - 1

    @property
    def wait(self) -> np.ndarray:
        """[events] time to the next event, or to the end."""
        return np.where(self.has_next, np.roll(self.time, -1), self.end[self.stream]) - self.time

    def take(self, rows: np.ndarray) -> Self:
        """Selects streams [rows]; repeats are allowed."""
        sizes = self.sizes[rows]
        kept = ranges(self.offsets[rows], sizes)
        return type(self)(offsets_of(sizes), self.time[kept], self.followers[kept], self.end[rows])

    def after(self, earlier: Self) -> Self:
        """Puts each stream of `earlier` in front of the one that continues it."""
        at = self.offsets[earlier.stream]
        time = np.insert(self.time, at, earlier.time)
        followers = np.insert(self.followers, at, earlier.followers)
        return type(self)(self.offsets + earlier.offsets, time, followers, self.end)
