"""Giving a partition, or a sample to train on, the records of the whole input; see `buckets`."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax.data import context
from cascade_jax.data.context import buckets, entries
from cascade_jax.data.context.books import MAX_KEYS, PARTICIPANTS, Book, Books, Memory, Record
from cascade_jax.data.context.buckets import Active, Join, Queries
from cascade_jax.data.events import Events
from cascade_jax.data.events.partitioned import Partitioned
from cascade_jax.data.scale import scratch
from cascade_jax.data.tabular import arrow


class _Borrowed(Books):
    """Books whose ledgers hold what `lent(group)` gives: files from `Join.answer`."""

    def __init__(self, own: Books, lent: Callable[[str], Sequence[str]]) -> None:
        super().__init__(own.events, own.memory, own.train)
        self._lent = lent

    def _work_out(self, group: str) -> Book:
        keys, key = self.keys(group)
        return Book(keys, key, buckets.ledgers(group, self._lent(group), len(keys)))


def attach(
    events: Events,
    memory: Memory | None,
    groups: Iterable[str],
    rows: np.ndarray,
    ages: np.ndarray,
    **trust: Any,
) -> Events:
    """Like `context.attach`. Partitions can then give `groups` for cascades at `ages` [rows]."""
    if memory is None:
        return events
    if not isinstance(events, Partitioned):
        return context.attach(events, memory, **trust)
    trust["whole"] = context.whole_from(events, **trust)
    own: Any = functools.partial(context.attach, memory=memory, **trust)
    lent: list[dict[str, list[str]]] = [{} for _ in events.files]
    for group in filter(memory.has_record, groups if memory.timed and len(rows) else ()):
        join = Join.of(events, group, len(rows))
        wanted, queries = np.zeros(join.size, bool), []
        ask = functools.partial(_ask_at, own, join), rows, ages, events.partition[rows]
        for _, (files, slots) in events.map_rows(*ask, label=f"Looking up {group}"):
            queries.append(files)
            wanted[slots] = True
        found, _ = join.answer(events, lambda x: own(x).context.books, memory, queries, wanted)
        for index, paths in found.items():
            lent[index][group] = paths
    return dataclasses.replace(
        events, context=[functools.partial(_borrowing, own, x) for x in lent]
    )


def _ask_at(
    own: Callable[[Events], Events],
    join: Join,
    events: Events,
    rows: np.ndarray,
    age: np.ndarray,
    asker: np.ndarray,
) -> tuple[scratch.Files, np.ndarray]:
    known = own(events).context
    seen = np.nan_to_num(events.known_to(age, rows), posinf=np.inf)
    key, moment = known.take(rows).queries(join.group, known.books.keys(join.group)[1], seen)
    return join.send(known.books, Queries(key, moment, moment), asker.max(initial=0))


def _borrowing(
    own: Callable[[Events], Events], lent: dict[str, list[str]], events: Events
) -> Events:
    events = own(events)
    if not events.context.books.memory.timed:  # No cascade then adds to another's records.
        return events
    return context.attached(events, _Borrowed(events.context.books, lambda x: lent.get(x, [])))


def for_sample(sample: Events, whole: Partitioned) -> Events:
    """Gives cascades to train on, which have a context of their own, the records of the `whole`."""
    own = sample.context.books
    return context.attached(sample, _OfSample(own, whole)) if own.memory.timed else sample


class _OfSample(_Borrowed):
    """Training asks at any age, so it borrows for spans. At the window its records are exact."""

    def __init__(self, own: Books, whole: Partitioned) -> None:
        super().__init__(own, self._borrow)
        self._whole = whole
        self._most_active: dict[str, Active] = {}

    @functools.cached_property
    def events_per_user(self) -> float:  # type: ignore[override]
        named = sum(self._whole.map(lambda x: int(np.count_nonzero(x.user >= 0))))
        return named / max(self._whole.num_users, 1)

    def _borrow(self, group: str) -> list[str]:
        for name in entries.widths(each_event := group == PARTICIPANTS):
            self.usual_of(name, each_event)
        whole, memory = self._whole, dataclasses.replace(self.memory, usual=dict(self.usual))
        join = Join.of(whole, group, len(whole))
        wanted = self._busiest(join)
        queries, slots = join.send(self, self._spans(group), 0)
        wanted[slots] = True
        lent, self._most_active[group] = join.answer(
            whole, lambda x: Books(x, memory), memory, [queries], wanted, MAX_KEYS
        )
        return lent.get(0, [])

    def _busiest(self, join: Join) -> np.ndarray:
        """A filter that is True for the keys with the most events or cascades, and some others."""

        def counted(events: Events) -> tuple[np.ndarray, np.ndarray]:
            keys, key = Books(events, self.memory).keys(join.group)
            return join.slots(arrow.hashes(keys)), np.bincount(key[key >= 0], minlength=len(keys))

        counts = np.zeros(join.size, np.uint32)
        for slots, own in self._whole.map(counted):
            np.add.at(counts, slots, own.astype(np.uint32))
        used = np.sort(counts[counts > 0])
        return counts >= used[-2 * MAX_KEYS :][:1].max(initial=1)

    def _spans(self, group: str) -> Queries:
        events, (window, outcome), (_, key) = self.events, self.memory.spans, self.keys(group)
        rows = np.flatnonzero(events.sizes > 0)
        asked, moment = context.Context(self, rows).queries(group, key, np.full(len(rows), window))
        since, until = events.start, events.start + outcome
        if group == PARTICIPANTS:  # Each is read until enough others have come after.
            row, later = events.row, np.arange(len(key)) + context.LATEST + 1
            stays = (later >= events.offsets[1:][row]) | (events.parent < 0)
            last = np.where(stays, outcome, events.age.take(later, mode="clip").clip(max=outcome))
            since, until = events.start[row] + events.age, events.start[row] + last
        kept = since <= until
        spans = key[kept], since[kept], until[kept]
        return Queries(*map(np.append, (asked, moment, moment), spans, strict=True))

    def _record(self, group: str) -> Record:
        self.ledgers(group)
        hashes, standings = self._most_active[group]
        wanted = pa.array(hashes)

        def named(events: Events) -> pa.Array:
            keys = Books(events, self.memory).keys(group)[0]
            return keys.filter(pc.is_in(arrow.hashes(keys), wanted))

        keys = pc.unique(pa.chunked_array([*self._whole.map(named)], pa.string()))
        return Record(keys.take(pc.index_in(wanted, pa.array(arrow.hashes(keys)))), standings)
