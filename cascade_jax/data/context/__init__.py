"""What is known of a cascade beyond its own events: its attributes, and records of other cascades.

A *record* is a running mean of how things went for one key: an author, a participant, a category,
or all cascades. A forecast reads each as it stood at that forecast's own moment. `Memory` is what a
model keeps of them, and new events bring it up to date.

Models read a `Context` in *groups* of columns, so that each can be left out or explained as one.
"""

import dataclasses
import math
from collections.abc import Collection

import numpy as np

from cascade_jax.data.context import entries
from cascade_jax.data.context.books import (
    ATTRIBUTE,
    AUTHOR,
    PARTICIPANTS,
    RECENT,
    Books,
    Memory,
)
from cascade_jax.data.context.encodings import Encoding
from cascade_jax.data.context.ledger import Ledger
from cascade_jax.data.events import Events, attributes
from cascade_jax.data.messages import logger, quote
from cascade_jax.data.ragged import Batch, argsort, ranges

_DOUBT = 2.0  # A record begins as if with so many entries of the usual.
LATEST = 16  # Participants whose records are read, beside any at the same moment.
_IDLE = 300  # Windows since somebody took part, beyond which all are alike.
_RETURNING = 1.2  # Events for each user, below which participants' records are not worth keeping.
_OPEN_ENDED = 16  # Without a horizon, the outcome is taken after this many windows.


def attach(
    events: Events,
    memory: Memory,
    *,
    silent: bool = False,
    age: float | None = None,
    whole: float | None = None,
) -> Events:
    """New events with their context.

    Args:
        silent: Whether cascades are taken to have been silent since their events stop.
        age: One at which each cascade may have been cut. That is ruled out from the moment at which
            the input first shows an older event.
        whole: For a partition, the `whole_from` of all the input.
    """
    start = events.start if memory.timed else np.full(len(events), np.nan)
    parent = events.parent if memory.linked else np.minimum(events.parent, 0)
    own = dataclasses.replace(events, start=start, parent=parent)
    if silent and events.final_size is None and events.total is None:
        own = dataclasses.replace(own, followed=np.full(len(own), age or 0.0))
    whole = whole_from(events, silent=silent, age=age) if whole is None else whole
    return attached(events, Books(own, memory, whole_from=whole))


def whole_from(events: Events, *, silent: bool = False, age: float | None = None) -> float:
    """As in `Books`, for the arguments of `attach`."""
    if not (silent and events.final_size is None and events.total is None):
        return np.inf
    return -np.inf if age is None else events.first_moment(np.nextafter([age], np.inf))[0]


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
            else:
                logger.warning(
                    f"The attribute {quote(name)} is blank in training, so it is not used."
                )
    return attached(
        events,
        Books(
            own, Memory(spans=spans, timed=timed, linked=events.linked, encodings=encodings), train
        ),
    )


def attached(events: Events, books: Books) -> Events:
    """With the context that some books give."""
    return dataclasses.replace(events, context=Context(books, np.arange(len(events))))


@dataclasses.dataclass(frozen=True)
class Context(Batch):
    """The context of some cascades, which are `rows` [cascades] of all that were read."""

    PER_ROW = ("rows",)

    books: Books
    rows: np.ndarray

    @property
    def groups(self) -> list[str]:
        """Those that these cascades have."""
        books, memory = self.books, self.books.memory
        records = [AUTHOR] * bool(len(books.events.users))
        records += [PARTICIPANTS] * bool(books.events_per_user > _RETURNING) + [RECENT]
        return records * memory.timed + [ATTRIBUTE + name for name in memory.encodings]

    def work_out(self) -> None:
        """Keeps all records now, and not when each is first read."""
        groups = filter(self.books.memory.has_record, self.groups)
        for group in sorted(groups, key=lambda x: x == PARTICIPANTS):  # The largest is held last.
            self.books.ledgers(group)

    def attribute(self, name: str) -> attributes.Values:
        """[cascades] as it was read."""
        return self.books.values(name).take(self.rows)

    def columns(self, group: str, age: np.ndarray) -> np.ndarray:
        """[cascades, columns] float32, as known just before each `age` [cascades]; else NaN."""
        if group == PARTICIPANTS:
            return self._of_participants(age)
        blocks, name = [], group.removeprefix(ATTRIBUTE)
        if name != group:
            blocks.append(self.books.encoded(name)[self.rows])
        if self.books.memory.has_record(group):
            _, key, ledgers = self.books.ledgers(group)
            key, moment = self.queries(group, key, age)
            means = _means(ledgers, {name: x.last(key, moment) for name, x in ledgers.items()})
            found = np.column_stack(means[group == RECENT :])
            blocks.append(np.where(key[:, None] >= 0, found, np.float32(np.nan)))
        return np.hstack(blocks)

    def queries(self, group: str, key: np.ndarray, age: np.ndarray) -> tuple[np.ndarray, ...]:
        """The keys and moments [queries] that `columns` looks up, given the group's `Book.key`."""
        if group != PARTICIPANTS:
            return key[self.rows], self._moments(age)
        read, owner = self._participants(key, age)
        return key[read], self._moments(age)[owner]

    def _moments(self, age: np.ndarray) -> np.ndarray:
        start = self.books.events.start[self.rows]
        moment = start + age
        # The sum may have rounded away the hair by which an age includes the events at its end.
        moment = np.where(moment - start < age, np.nextafter(moment, np.inf), moment)
        return np.where(np.isnan(moment), np.inf, moment)

    def _participants(self, key: np.ndarray, age: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The events whose users are read, and their cascades: all roots, then the latest."""
        events, each = self.books.events, np.arange(len(age))
        first = events.offsets[self.rows]
        end = first + np.maximum(events.count_before(age, self.rows), 1)
        since = events.age[np.maximum(end - LATEST, first)]
        start = first + np.maximum(events.count_before(since, self.rows), 1)
        latest, owner = ranges(start, end - start), np.repeat(each, end - start)
        named = np.flatnonzero(key[latest] >= 0)
        named = named[argsort(key[latest[named]])]  # Searching in order stays within the cache.
        return np.append(first, latest[named]), np.append(each, owner[named])

    def _of_participants(self, age: np.ndarray) -> np.ndarray:
        """The root's records, and the mean of the latest participants'."""
        _, key, ledgers = self.books.ledgers(PARTICIPANTS)
        read, owner = self._participants(key, age)
        user, moment, size = key[read], self._moments(age)[owner], len(age)
        last = {name: ledger.last(user, moment) for name, ledger in ledgers.items()}
        idle = moment - ledgers["followed"].moments[last["followed"]]
        idle = np.where(last["followed"] > 0, idle / self.books.memory.spans.window, _IDLE)
        each = [*_means(ledgers, last), np.log1p(np.fmin(idle, _IDLE))]
        count = np.bincount(owner := owner[size:], minlength=size)
        means = [np.bincount(owner, x[size:], size) / np.maximum(count, 1) for x in each]
        found = np.column_stack([*(x[:size] for x in each), *means])
        return np.where(((user[:size] >= 0) | (count > 0))[:, None], found, np.nan).astype(
            np.float32
        )

    def remembered(self, groups: Collection[str]) -> Memory:
        """What to store, so that some groups can be given for new events."""
        memory = self.books.memory
        records = {x: self.books.record(x) for x in sorted(groups) if memory.has_record(x)}
        return dataclasses.replace(
            memory,
            encodings={k: x for k, x in memory.encodings.items() if ATTRIBUTE + k in groups},
            usual=dict(sorted(self.books.usual.items())),
            records=records,
        )


def _means(ledgers: dict[str, Ledger], last: dict[str, np.ndarray]) -> list[np.ndarray]:
    """Columns [queries] at each ledger's `last` entries: the first's log count, and all means."""
    columns: list[np.ndarray] = []
    for name, ledger in ledgers.items():
        count, *sums = ledger.sums.take(last[name], axis=0).T
        columns += [] if columns else [np.log1p(count)]
        count = count + _DOUBT
        columns += [x / count for x in sums]
    return columns
