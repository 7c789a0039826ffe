"""Sequences of event times and follower counts, which the recurrent point process reads."""

import dataclasses
import functools
from typing import Self

import numpy as np

from cascade_jax.data.events import Events
from cascade_jax.data.ragged import Ragged


@dataclasses.dataclass(frozen=True)
class Streams(Ragged):
    """Sequences of events, a row for each. A stream may be empty.

    Attributes:
        time: [events] float64, ascending within a stream.
        followers: [events], NaN where unknown.
        end: [streams] the time up to which each is recorded.
    """

    PER_ROW = ("end",)
    PER_ENTRY = ("time", "followers")

    time: np.ndarray
    followers: np.ndarray
    end: np.ndarray

    @classmethod
    def of(cls, events: Events, end: np.ndarray) -> Self:
        """From cascades that have been cut at the ages `end` [cascades]."""
        unknown = np.full(len(events.age), np.nan)
        followers = unknown if events.followers is None else events.followers
        named = {"columns": events.columns, "attributes": events.attributes}
        return cls(events.offsets, events.age, followers, end, **named)

    @classmethod
    def seeds(cls, followers: np.ndarray) -> Self:
        """A stream for each of `followers` [streams], at the moment of its first event."""
        zeros = np.zeros(len(followers))
        return cls(np.arange(len(followers) + 1), zeros, np.asarray(followers, np.float64), zeros)

    @functools.cached_property
    def stream(self) -> np.ndarray:
        """[events] the stream of each."""
        return self.row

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
