"""Keeping records: those of some events, continued from what a model remembers."""

import dataclasses
import functools
import threading
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cascade_jax import _threads
from cascade_jax.data import names
from cascade_jax.data.context import entries
from cascade_jax.data.context.encodings import Encoding, as_categories, request_for
from cascade_jax.data.context.ledger import Ledger, Rows, Standing
from cascade_jax.data.events import Events, attributes
from cascade_jax.data.ragged import ranges, whole_runs
from cascade_jax.data.tabular import arrow

AUTHOR, PARTICIPANTS, RECENT = "author", "participants", "recent"
ATTRIBUTE = "attribute "  # And then its name.
_MEMORY = {AUTHOR: 30, PARTICIPANTS: 40, RECENT: 200}  # In entries; for a category, as RECENT.
MAX_KEYS = 250_000  # Of each record that is stored; the most active ones are kept.
_BLOCK = 2**15  # Events whose entries are worked out at a time.
_SAMPLE = 30_000  # Events that tell what is usual.


class Record(NamedTuple):
    """The `keys` of a group, and where they stand in each kind of entry."""

    keys: names.Names
    standings: dict[str, Standing]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Memory:
    """All that is needed to give new events their context.

    Attributes:
        timed: Whether the training cascades had starts. If not, new ones add nothing to records.
        linked: Whether they had parents. If not, those of new ones are ignored.
        encodings: By attribute.
        usual: By kind of entry, as `Entries.usual`.
        records: By group.
    """

    spans: entries.Spans
    timed: bool
    linked: bool
    encodings: dict[str, Encoding]
    usual: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    records: dict[str, Record] = dataclasses.field(default_factory=dict)

    @property
    def request(self) -> attributes.Request:
        """The attributes to read in new data."""
        return request_for(self.encodings)

    def has_record(self, group: str) -> bool:
        """False for an attribute that is read only as a number."""
        name = group.removeprefix(ATTRIBUTE)
        return name == group or self.encodings[name].has_record

    def places(self, group: str, keys: pa.Array) -> np.ndarray:
        """[keys] the position of each in the group's record, or -1."""
        stored = self.records.get(group)
        return names.find(keys, stored.keys) if stored else np.full(len(keys), -1)

    def standing(self, ledger: Ledger, count: int) -> Standing:
        """Of a ledger's `count` keys, with a margin for the same moments, rounded otherwise."""
        return ledger.standing(np.arange(count), self.spans.window * 1e-6)


def activity(standings: Iterable[Standing]) -> np.ndarray:
    """[keys] how many entries of all kinds each has in memory."""
    return np.sum([x.sums[:, 0] for x in standings], axis=0)


def ledger(memory: Memory, group: str, place: np.ndarray, name: str, entered: Rows) -> Ledger:
    """Of some `Books.entered`, continued from the keys' `Memory.places` [keys]."""
    earlier = None
    if stored := memory.records.get(group):
        moments, sums = stored.standings[name]
        known = np.flatnonzero(place >= 0)
        earlier = Standing(np.full(len(place), np.nan), np.zeros((len(place), sums.shape[1])))
        earlier.moment[known], earlier.sums[known] = moments[place[known]], sums[place[known]]
    return Ledger.of(*entered, _MEMORY.get(group, _MEMORY[RECENT]), earlier)


class Book(NamedTuple):
    """A group's `keys`, each event's or cascade's index into them or -1, and `ledgers` by kind."""

    keys: pa.Array
    key: np.ndarray
    ledgers: dict[str, Ledger]


class Books:
    """The records of some events. Each is worked out when a model first reads it.

    Attributes:
        train: [cascades] the rows that tell what is usual, if the memory does not.
        whole_from: The moment from which silence counts, however long a cascade was `followed`.
    """

    def __init__(
        self, events: Events, memory: Memory, train: Any = None, whole_from: float = np.inf
    ) -> None:
        self.events, self.memory, self.train, self.whole_from = events, memory, train, whole_from
        self.usual = dict(memory.usual)
        self._lock = threading.Lock()  # A model and its baselines are fitted side by side.
        self._ledgers: dict[str, Book] = {}
        self._records: dict[str, Record] = {}
        self._encoded: dict[str, np.ndarray] = {}

    def encoded(self, name: str) -> np.ndarray:
        """[cascades, columns] an attribute, as `Encoding.columns` gives it."""
        if name not in self._encoded:
            self._encoded[name] = self.memory.encodings[name].columns(self.values(name))
        return self._encoded[name]

    def values(self, name: str) -> attributes.Values:
        """[cascades] an attribute; blank if the events lack it."""
        return self.events.attributes.get(name, self.memory.encodings[name].blank(len(self.events)))

    def ledgers(self, group: str) -> Book:
        with self._lock:
            if group not in self._ledgers:
                self._ledgers[group] = self._work_out(group)
            return self._ledgers[group]

    @property
    def events_per_user(self) -> float:
        return np.count_nonzero(self.events.user >= 0) / max(len(self.events.users), 1)

    def keys(self, group: str) -> tuple[pa.Array, np.ndarray]:
        """As in a `Book`."""
        events = self.events
        if group == PARTICIPANTS:
            return events.users, events.user
        if group == AUTHOR:
            first = np.where(events.sizes > 0, events.offsets[:-1], -1)
            authors = np.append(events.user, np.int32(-1))[first]
            known = np.flatnonzero(np.bincount(authors[authors >= 0]))
            return events.users.take(known), np.where(authors < 0, -1, known.searchsorted(authors))
        if group == RECENT:
            return pa.array([RECENT]), np.zeros(len(events), np.int64)
        keys, (key,) = arrow.encode(as_categories(self.values(group.removeprefix(ATTRIBUTE))))
        return keys, key

    def entered(self, group: str, key: np.ndarray) -> Iterator[tuple[str, Rows]]:
        """The entries of each kind, for the events or cascades that have a `key`."""
        events, each_event = self.events, group == PARTICIPANTS
        is_timed = ~np.isnan(events.start) & (events.sizes > 0)
        if each_event:
            some = np.flatnonzero((key >= 0) & np.repeat(is_timed, events.sizes))
            cuts = some.searchsorted(events.offsets[whole_runs(events.offsets, _BLOCK)[1:-1]])
        else:
            some = events.offsets[:-1][(key >= 0) & is_timed]
            cuts = np.arange(_BLOCK, len(some), _BLOCK)

        def enter(kind: entries.Kind, usual: np.ndarray, some: np.ndarray) -> Rows:
            found = kind(events, some, self.memory.spans)
            known = np.flatnonzero(self._is_known(found))
            values = (found.values - found.state @ usual).astype(np.float32)
            moment = events.start[found.rows] + found.known
            owner = key[found.events if each_event else found.rows]
            return Rows(*(x.take(known, axis=0) for x in (owner, moment, values)))

        for name, kind in (entries.OF_PARTICIPANTS if each_event else entries.OF_CASCADES).items():
            work = functools.partial(enter, kind, self.usual_of(name, each_event))
            blocks = zip(*_threads.each(work, np.split(some, cuts)), strict=True)
            yield name, Rows(*map(np.concatenate, blocks))

    def _work_out(self, group: str) -> Book:
        keys, key = self.keys(group)
        place, found = self.memory.places(group, keys), self.entered(group, key)
        return Book(keys, key, {k: ledger(self.memory, group, place, k, x) for k, x in found})

    def record(self, group: str) -> Record:
        """Where the most active keys stand at the end."""
        if group not in self._records:
            self._records[group] = self._record(group)
        return self._records[group]

    def _record(self, group: str) -> Record:
        keys, _, ledgers = self.ledgers(group)
        every = {name: self.memory.standing(x, len(keys)) for name, x in ledgers.items()}
        kept = arrow.sort_order(keys)
        kept = kept[np.argsort(-activity(every.values())[kept], kind="stable")[:MAX_KEYS]]
        standings = {k: Standing(x.moment[kept], x.sums[kept]) for k, x in every.items()}
        return Record(keys.take(kept), standings)

    def _is_known(self, found: entries.Entries) -> np.ndarray:
        """[entries] whether the record of its cascade reaches far enough."""
        rows = found.rows
        known = found.known <= np.nan_to_num(self.events.followed[rows], nan=np.inf)
        known |= self.events.start[rows] + found.known > self.whole_from
        known &= found.known < np.inf
        labelled = self.events.final_size is not None
        return known | (labelled & (found.known == self.memory.spans.outcome))

    def usual_of(self, name: str, each_event: bool) -> np.ndarray:
        """As `Entries.usual`, for one kind."""
        kind = (entries.OF_PARTICIPANTS if each_event else entries.OF_CASCADES)[name]
        if (name := f"{name}{' of participants' * each_event}") not in self.usual:
            events = self.events
            some = ranges(events.offsets[self.train], events.sizes[self.train] ** each_event)
            found = kind(events, some[:: len(some) // _SAMPLE + 1], self.memory.spans)
            known = self._is_known(found)
            self.usual[name] = entries.Entries(*(x[known] for x in found)).usual()
        return self.usual[name]
