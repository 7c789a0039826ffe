"""What goes into a record: how a cascade went between two ages, entered when that became known.

Most entries also hold a *surprise*: the growth less what is usual for the cascade's size and pace.
That is the part which the cascade's own events do not already tell a model.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cascade_jax.data.events import Events, growth_between


class Entries(NamedTuple):
    """Facts about some `events` [entries]; a root stands for its cascade.

    Attributes:
        rows: [entries] their cascades.
        known: [entries] the age of the cascade from which the facts are known.
        values: [entries, values].
        state: [entries, terms] what the first value is to be judged against; the first term is 1.
    """

    events: np.ndarray
    rows: np.ndarray
    known: np.ndarray
    values: np.ndarray
    state: np.ndarray

    def usual(self) -> np.ndarray:
        """[terms, values] the least-squares fit of the first value, and the means of the others."""
        weights = np.zeros((self.state.shape[1], self.values.shape[1]))
        if len(self.events):
            weights[0] = self.values.mean(axis=0)
            weights[:, 0] = np.linalg.lstsq(self.state, self.values[:, 0], rcond=1e-4)[0]
        return weights.round(6)  # The order of the rows leaves no trace.


class Spans(NamedTuple):
    """The `window`, and the age at which a cascade's `outcome` is taken."""

    window: float
    outcome: float


def _entries(
    events: Events, some: np.ndarray, spans: Spans, since: np.ndarray, until: np.ndarray
) -> Entries:
    """The growth from one age to another [some], twice: for its surprise, and as it is."""
    row = np.searchsorted(events.offsets, some, side="right") - 1
    size, growth = growth_between(events, since, until, row)
    pace = np.log1p((size - events.size_before(since - spans.window / 2, row)).clip(0))
    state = [np.ones(len(row)), np.log1p(size), pace, pace**2, np.log1p(since / spans.window)]
    begun = (since == 0) | ~np.isnan(events.known_to(since, row))
    known = np.where(begun, events.known_from(until, row), np.inf)
    values = [np.log2(1.0 + growth)] * 2
    return Entries(some, row, known, np.stack(values).T, np.stack(state).T)


def _between(events: Events, some: np.ndarray, spans: Spans, since: float, until: float) -> Entries:
    ages = (np.full(len(some), x) for x in (since, until))
    return _entries(events, some, spans, *ages)


def early(events: Events, some: np.ndarray, spans: Spans) -> Entries:
    """The size at the window."""
    found = _between(events, some, spans, 0.0, spans.window)
    return found._replace(values=found.values[:, :1])


def middle(events: Events, some: np.ndarray, spans: Spans) -> Entries:
    """The growth halfway to the outcome, in log age, which tells of a change sooner."""
    found = _between(events, some, spans, spans.window, np.sqrt(spans.window * spans.outcome))
    return found._replace(values=found.values[:, :1])


def outcome(events: Events, some: np.ndarray, spans: Spans) -> Entries:
    """The growth after the window. It is entered for those who took part within the window."""
    return _between(events, some[events.age[some] < spans.window], spans, *spans)


def joined(events: Events, some: np.ndarray, spans: Spans) -> Entries:
    """The pace, size and age of a cascade when somebody joined it.

    For a citing paper, that is the momentum of the papers that it cites.
    """
    some = some[events.parent[some] >= 0]
    _, row, _, _, state = _entries(events, some, spans, age := events.age[some], age)
    return Entries(some, row, age, state[:, [2, 1, 4]], state[:, :1])


def followed(events: Events, some: np.ndarray, spans: Spans) -> Entries:
    """The growth within a window after somebody took part, and how much of it hangs from them."""
    age = events.age[some]
    found = _entries(events, some, spans, np.nextafter(age, np.inf), age + spans.window)
    if len(some):
        offsets = events.offsets[found.rows.min() : found.rows.max() + 2]
        age, parent = (x[offsets[0] : offsets[-1]] for x in (events.age, events.parent))
        source = np.repeat(offsets[:-1] - offsets[0], np.diff(offsets)) + parent.clip(0)
        soon = (parent >= 0) & (age < age[source] + spans.window)
        children = np.bincount(source[soon], minlength=len(source))
        found.values[:, 1] = np.log2(1.0 + children[some - offsets[0]])
    return found


type Kind = Callable[[Events, np.ndarray, Spans], Entries]
# By the names that they are stored under.
OF_CASCADES: dict[str, Kind] = {"outcome": outcome, "early": early, "middle": middle}
OF_PARTICIPANTS: dict[str, Kind] = {"joined": joined, "outcome": outcome, "followed": followed}
_WIDTHS = {"outcome": 2, "early": 1, "middle": 1, "joined": 3, "followed": 2}


def widths(each_event: bool) -> dict[str, int]:
    """How many values the entries of each kind have, for participants or else for cascades."""
    return {name: _WIDTHS[name] for name in (OF_PARTICIPANTS if each_event else OF_CASCADES)}
