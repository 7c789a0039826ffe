"""What is known of a cascade beyond its own events: its attributes, and records of other cascades.

A *record* is a running mean of how things went for one key: an author, a participant, a category,
or all cascades. A forecast reads each as it stood at that forecast's own moment. `Memory` is what a
model keeps of them, and new events bring it up to date.

Models read a `Context` in *groups* of columns, so that each can be left out or explained as one.
"""

import dataclasses
import functools
import math
import threading
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax.data import names
from cascade_jax.data.context import entries
from cascade_jax.data.context.encodings import Encoding, as_categories
from cascade_jax.data.context.ledger import Ledger, Standing
from cascade_jax.data.events import Events, attributes
from cascade_jax.data.ragged import Batch, ranges
from cascade_jax.data.tabular import arrow

AUTHOR, PARTICIPANTS, RECENT = "author", "participants", "recent"
ATTRIBUTE = "attribute "  # And then its name.
MAX_KEYS = 250_000  # Of each record that is stored; the most active ones are kept.
_MEMORY = {AUTHOR: 30, PARTICIPANTS: 40, RECENT: 200}  # In entries; for a category, as RECENT.
_DOUBT = 2.0  # A record begins as if with so many entries of the usual.
_LATEST = 16  # Participants whose records are read, beside any at the same moment.
_IDLE = 300  # Windows since somebody took part, beyond which all are alike.
_OPEN_ENDED = 16  # Without a horizon, the outcome is taken after this many windows.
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
        encodings: By attribute.
        usual: By kind of entry, as `Entries.usual`.
        records: By group.
    """

    spans: entries.Spans
    timed: bool
    encodings: dict[str, Encoding]
    usual: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    records: dict[str, Record] = dataclasses.field(default_factory=dict)

    @property
    def request(self) -> attributes.Request:
        """The attributes to read in new data."""
        kinds = {
            name: attributes.CATEGORY if x.quantiles is None else attributes.NUMBER
            for name, x in self.encodings.items()
        }
        return attributes.Request(kinds, training=False, own=False)

    def attached(self, events: Events, followed: np.ndarray | None = None) -> Events:
        """The events with their context. Records trust them up to the ages `followed`."""
        start = events.start if self.timed else np.full(len(events), np.nan)
        followed = events.followed if followed is None else followed
        return _attached(
            events, _Books(dataclasses.replace(events, start=start, followed=followed), self)
        )


def learn(
    events: Events, window: float, horizon: float, train: np.ndarray, validation: np.ndarray
) -> Events:
    """The training data with its context. What is usual is taken from the cascades `train`."""
    spans = entries.Spans(window, horizon if horizon < math.inf else _OPEN_ENDED * window)
    own, timed = events, not np.isnan(events.start[train]).any()
    if not timed:  # Categories still need records, so the cascades to learn from take turns.
        turns = np.concatenate(
            [np.random.default_rng(0).permutation(x) for x in (train, validation)]
        )
        start = np.full(len(events), np.nan)
        start[turns] = np.arange(len(turns)) * 2 * spans.outcome
        own = dataclasses.replace(events, start=start)
    encodings = {}
    if events.attributes:
        found = entries.outcome(own, own.offsets[train], spans)
        surprise = (found.values - found.state @ found.usual())[:, 0]
        for name, values in sorted(events.attributes.items()):
            if encoding := Encoding.learn(values.take(train), surprise):
                encodings[name] = encoding
    return _attached(
        events, _Books(own, Memory(spans=spans, timed=timed, encodings=encodings), train)
    )


def _attached(events: Events, books: _Books) -> Events:
    return dataclasses.replace(events, context=Context(books, np.arange(len(events))))


class _Books:
    """The records of some events. Each is worked out when a model first reads it."""

    def __init__(self, events: Events, memory: Memory, train: np.ndarray | None = None) -> None:
        self.events, self.memory, self.train = events, memory, train
        self.usual = dict(memory.usual)
        self._lock, self._ledgers = threading.Lock(), functools.cache(self._work_out)
        self.encoded = functools.cache(lambda x: memory.encodings[x].columns(self.values(x)))

    def values(self, name: str) -> attributes.Values:
        """[cascades] an attribute; blank if the events lack it."""
        blank = np.full(len(self.events), np.nan)
        is_number = self.memory.encodings[name].quantiles is not None
        return self.events.attributes.get(name, blank if is_number else as_categories(blank))

    def ledgers(self, group: str) -> tuple[pa.Array, np.ndarray, dict[str, Ledger]]:
        """A group's keys, each event's or cascade's index into them or -1, and its ledgers."""
        with self._lock:
            return self._ledgers(group)

    def _keys(self, group: str) -> tuple[pa.Array, np.ndarray]:
        events = self.events
        if group == PARTICIPANTS:
            return events.users, events.user
        if group == AUTHOR:
            authors = np.append(events.user, np.int32(-1))[events.offsets[:-1]]
            known = np.unique(authors[authors >= 0])
            return events.users.take(known), np.where(authors < 0, -1, known.searchsorted(authors))
        if group == RECENT:
            return pa.array([RECENT]), np.zeros(len(events), np.int64)
        keys, (key,) = arrow.encode(as_categories(self.values(group.removeprefix(ATTRIBUTE))))
        return keys, key

    def _work_out(self, group: str) -> tuple[pa.Array, np.ndarray, dict[str, Ledger]]:
        events, (keys, key), ledgers = self.events, self._keys(group), {}
        each_event, row = group == PARTICIPANTS, events.row
        of_event = key if each_event else np.where(events.parent < 0, key[row], -1)
        some = np.flatnonzero((of_event >= 0) & ~np.isnan(events.start[row]))
        stored = self.memory.records.get(group)
        place = stored and names.find(keys, stored.keys)
        for name, kind in (entries.OF_PARTICIPANTS if each_event else entries.OF_CASCADES).items():
            found = kind(events, some, self.memory.spans)
            values = found.values - found.state @ self._usual(name, kind, each_event)
            rows = row[found.events]
            known = self._is_known(found, rows)
            moment = events.start[rows] + found.known
            earlier = None
            if stored:
                moments, sums = stored.standings[name]
                padded = np.append(moments, np.nan), np.pad(sums, ((0, 1), (0, 0)))
                earlier = Standing(*(x[place] for x in padded))
            memory = _MEMORY.get(group, _MEMORY[RECENT])
            own = of_event[found.events][known], moment[known], values[known]
            ledgers[name] = Ledger.of(*own, memory, earlier)
        return keys, key, ledgers

    def _is_known(self, found: entries.Entries, rows: np.ndarray) -> np.ndarray:
        """[entries] whether the record of its cascade reaches far enough."""
        known = found.known <= np.nan_to_num(self.events.followed[rows], nan=np.inf)
        labelled = self.events.final_size is not None
        return known | (labelled & (found.known == self.memory.spans.outcome))

    def _usual(self, name: str, kind: entries.Kind, each_event: bool) -> np.ndarray:
        if (name := f"{name}{' of participants' * each_event}") not in self.usual:
            assert self.train is not None
            events = self.events
            some = ranges(events.offsets[self.train], events.sizes[self.train] ** each_event)
            found = kind(events, some[:: len(some) // _SAMPLE + 1], self.memory.spans)
            known = self._is_known(found, events.row[found.events])
            self.usual[name] = entries.Entries(*(x[known] for x in found)).usual()
        return self.usual[name]


@dataclasses.dataclass(frozen=True)
class Context(Batch):
    """The context of some cascades, which are `rows` [cascades] of all that were read."""

    PER_ROW = ("rows",)

    books: _Books
    rows: np.ndarray

    @property
    def groups(self) -> list[str]:
        """Those that these cascades have."""
        events, memory = self.books.events, self.books.memory
        records = [AUTHOR, PARTICIPANTS] * bool(len(events.users)) + [RECENT]
        return records * memory.timed + [ATTRIBUTE + name for name in memory.encodings]

    def attribute(self, name: str) -> attributes.Values:
        """[cascades] as it was read."""
        return self.books.values(name).take(self.rows)

    def columns(self, group: str, age: np.ndarray) -> np.ndarray:
        """[cascades, columns] float32, as known just before each `age` [cascades]; else NaN."""
        start = self.books.events.start[self.rows]
        moment = start + age
        # The sum may have rounded away the hair by which an age includes the events at its end.
        moment = np.where(moment - start < age, np.nextafter(moment, np.inf), moment)
        moment = np.nan_to_num(moment, nan=np.inf, posinf=np.inf)
        if group == PARTICIPANTS:
            return self._of_participants(age, moment)
        blocks, name = [], group.removeprefix(ATTRIBUTE)
        if name != group:
            blocks.append(self.books.encoded(name)[self.rows])
        if name == group or self.books.memory.encodings[name].has_record:
            _, key, ledgers = self.books.ledgers(group)
            blocks.append(_means(ledgers, key[self.rows], moment)[:, group == RECENT :])
        return np.hstack(blocks)

    def _of_participants(self, age: np.ndarray, moment: np.ndarray) -> np.ndarray:
        """The root's records, and the mean of the latest participants'."""
        events, (_, key, ledgers) = self.books.events, self.books.ledgers(PARTICIPANTS)
        first = events.offsets[self.rows]
        end = first + np.maximum(events.count_before(age, self.rows), 1)
        since = events.age[np.maximum(end - _LATEST, first)]
        start = first + np.maximum(events.count_before(since, self.rows), 1)
        latest, owner = ranges(start, end - start), np.repeat(np.arange(len(age)), end - start)
        latest, owner = latest[key[latest] >= 0], owner[key[latest] >= 0]
        count = np.bincount(owner, minlength=len(age))

        def records(user: np.ndarray, moment: np.ndarray) -> np.ndarray:
            idle = ledgers["followed"].idle(user, moment) / self.books.memory.spans.window
            return np.column_stack([_means(ledgers, user, moment), np.log1p(np.fmin(idle, _IDLE))])

        each = records(key[latest], moment[owner])
        means = [np.bincount(owner, x, len(age)) / np.maximum(count, 1) for x in each.T]
        root = np.nan_to_num(records(key[first], moment))
        known = (key[first] >= 0) | (count > 0)
        return np.where(known[:, None], np.column_stack([root, *means]), np.nan).astype(np.float32)

    def remembered(self, groups: Collection[str]) -> Memory:
        """What to store, so that some groups can be given for new events."""
        memory, records = self.books.memory, {}
        encodings = {k: x for k, x in memory.encodings.items() if ATTRIBUTE + k in groups}
        numbers = {ATTRIBUTE + name for name, x in encodings.items() if not x.has_record}
        for group in sorted(set(groups) - numbers):
            keys, _, ledgers = self.books.ledgers(group)
            margin = memory.spans.window * 1e-6  # For the same moments, rounded otherwise.
            every = {k: x.standing(np.arange(len(keys)), margin) for k, x in ledgers.items()}
            activity = sum(x.sums[:, 0] for x in every.values())
            kept = np.asarray(pc.sort_indices(keys), np.int64)
            kept = kept[np.argsort(-activity[kept], kind="stable")[:MAX_KEYS]]
            standings = {k: Standing(x.moment[kept], x.sums[kept]) for k, x in every.items()}
            records[group] = Record(keys.take(kept), standings)
        return dataclasses.replace(
            memory, encodings=encodings, usual=self.books.usual, records=records
        )


def _means(ledgers: dict[str, Ledger], key: np.ndarray, moment: np.ndarray) -> np.ndarray:
    """[queries, columns] the log of the first ledger's count, and all means; NaN for the key -1."""
    found = [ledger.at(key, moment) for ledger in ledgers.values()]
    columns = [np.log1p(found[0][:, :1]), *(x[:, 1:] / (x[:, :1] + _DOUBT) for x in found)]
    return np.where(key[:, None] >= 0, np.hstack(columns), np.float32(np.nan))
