"""Records over the whole of a partitioned input.

A key's entries come from cascades in every partition. So entries and queries are both divided anew,
by a hash of their key, and each *bucket* of keys gets its ledgers. Of those, an asker is lent only
the rows that answer its queries, and reads them as it would the whole.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax.data import context
from cascade_jax.data.context import books, entries
from cascade_jax.data.context.books import MAX_KEYS, PARTICIPANTS, Book, Books, Memory, Record
from cascade_jax.data.context.ledger import Ledger, Standing
from cascade_jax.data.events import Events
from cascade_jax.data.events.partitioned import Partitioned
from cascade_jax.data.ragged import count_below, ranges, stably_by
from cascade_jax.data.scale import engine, scratch
from cascade_jax.data.tabular import arrow

_BUCKET = 1_500_000  # The events or cascades whose entries make one.
_IN_SPAN = 16  # The most rows of a ledger that are lent for one span of time.
_WIDTH = 4  # Columns of the widest sums.
# Stands in for a table of entries, queries or rows that no partition has any of.
_NOTHING = pa.table(
    dict.fromkeys(["kind", "place", "key", "asker", "moment", "since", "until"], np.zeros(0, int))
    | dict.fromkeys(map(str, range(_WIDTH)), np.zeros(0, np.float32))
    | {"hash": np.zeros(0, np.uint64)}
)


class _Queries(NamedTuple):
    """Some keys are read at moments from `since` to `until`; all are [queries].

    `key` is an index into the asker's own.
    """

    key: np.ndarray
    since: np.ndarray
    until: np.ndarray


class _Borrowed(Books):
    """Books whose ledgers hold what `lent(group)` gives: files of rows from `_settle`."""

    def __init__(self, own: Books, lent: Callable[[str], Sequence[str]]) -> None:
        super().__init__(own.events, own.memory, own.train)
        self._lent = lent

    def _work_out(self, group: str) -> Book:
        keys, key = self.keys(group)
        files, ledgers = self._lent(group), {}
        for index, (name, width) in enumerate(entries.widths(group == PARTICIPANTS).items()):
            table = _of_kind(files, index)
            rows = stably_by(owner := np.asarray(table["key"]), np.arange(len(table)))
            moment, sums = np.asarray(table["moment"])[rows], _matrix(table, rows, 1 + width)
            del table
            ledgers[name] = Ledger.of_rows(owner[rows], moment, sums)
        return Book(keys, key, ledgers)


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
    size = _filter_size(len(rows))
    lent: list[dict[str, list[str]]] = [{} for _ in events.files]
    for group in filter(memory.has_record, groups if memory.timed and len(rows) else ()):
        folder, count = scratch.new_folder(events.engine.folder), _num_buckets(events, group)
        ask = functools.partial(_ask_at, own, group, count, size, folder)
        found = events.map_rows(
            ask, rows, ages, events.partition[rows], label=f"Looking up {group}"
        )
        wanted, queries = np.zeros(size, bool), []
        for _, (files, slots) in found:
            queries.append(files)
            wanted[slots] = True
        answers = _join(
            events, lambda x: own(x).context.books, memory, group, queries, wanted, folder
        )
        for index, paths in scratch.by_bucket(x for x, _ in answers).items():
            lent[index][group] = paths
    return dataclasses.replace(
        events, context=[functools.partial(_borrowing, own, x) for x in lent]
    )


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
        self._most_active: dict[str, pa.Table] = {}

    @functools.cached_property
    def events_per_user(self) -> float:  # type: ignore[override]
        named = sum(self._whole.map(lambda x: int(np.count_nonzero(x.user >= 0))))
        return named / max(self._whole.num_users, 1)

    def _work_out(self, group: str) -> Book:
        found = super()._work_out(group)
        engine.give_back_memory()
        return found

    def _borrow(self, group: str) -> list[str]:
        for name in entries.widths(each_event := group == PARTICIPANTS):
            self.usual_of(name, each_event)
        whole, memory = self._whole, dataclasses.replace(self.memory, usual=dict(self.usual))
        folder, count = scratch.new_folder(whole.engine.folder), _num_buckets(whole, group)
        queries, hashes = _send(self, group, self._spans(group), 0, count, folder)
        wanted = _busiest(whole, memory, group)
        wanted[_slots(hashes, len(wanted))] = True
        # Keys are spread evenly, so no bucket has more of the most active than this.
        most = 2 * MAX_KEYS // count + 1000
        found = _join(
            whole, lambda x: Books(x, memory), memory, group, [queries], wanted, folder, most
        )
        active = pa.concat_tables(x for _, x in found)
        order = [("activity", "descending"), ("hash", "ascending")]
        self._most_active[group] = active.sort_by(order)[:MAX_KEYS]
        return [*files.values() for files, _ in found]

    def _spans(self, group: str) -> _Queries:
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
        return _Queries(*map(np.append, (asked, moment, moment), spans, strict=True))

    def record(self, group: str) -> Record:
        self.ledgers(group)
        table, memory = self._most_active[group], self.memory
        wanted = table["hash"].combine_chunks()

        def named(events: Events) -> pa.Array:
            keys = Books(events, memory).keys(group)[0]
            return keys.filter(pc.is_in(arrow.hashes(keys), wanted))

        keys = pc.unique(pa.chunked_array([*self._whole.map(named)], pa.string()))
        rows, standings = np.arange(len(table)), {}
        for name, width in entries.widths(group == PARTICIPANTS).items():
            own = table[name].combine_chunks()
            standings[name] = Standing(
                np.asarray(own.field("moment")), _matrix(pa.table(own), rows, 1 + width)
            )
        return Record(keys.take(pc.index_in(wanted, pa.array(arrow.hashes(keys)))), standings)


def _slots(hashes: np.ndarray, size: int) -> np.ndarray:
    """[hashes] positions in a filter, whose `size` is a power of two. Keys may share one."""
    return (hashes >> 65 - size.bit_length()).astype(np.int32)


def _busiest(whole: Partitioned, memory: Memory, group: str) -> np.ndarray:
    """A filter that is True for the keys with the most events or cascades, and for some others."""
    size = _filter_size(len(whole))

    def counted(events: Events) -> tuple[np.ndarray, np.ndarray]:
        keys, key = Books(events, memory).keys(group)
        return _slots(arrow.hashes(keys), size), np.bincount(key[key >= 0], minlength=len(keys))

    counts = np.zeros(size, np.uint32)
    for slots, own in whole.map(counted):
        np.add.at(counts, slots, own.astype(np.uint32))
    used = np.sort(counts[counts > 0])
    return counts >= used[-2 * MAX_KEYS :][:1].max(initial=1)


def _filter_size(cascades: int) -> int:
    return 2 ** min((256 * cascades).bit_length(), 26)


def _num_buckets(events: Events, group: str) -> int:
    return math.ceil((events.offsets[-1] if group == PARTICIPANTS else len(events)) / _BUCKET) or 1


def _columns(values: np.ndarray, width: int = _WIDTH) -> dict[str, np.ndarray]:
    """The columns of a matrix [rows, at most width], and zeros after them."""
    padded = np.zeros((width, len(values)), np.float32)
    padded[: values.shape[1]] = values.T
    return {str(index): x for index, x in enumerate(padded)}


def _matrix(table: pa.Table, rows: np.ndarray | slice, width: int) -> np.ndarray:
    """Reverses `_columns` for some rows [rows]."""
    return np.column_stack([np.asarray(table[str(x)])[rows] for x in range(width)])


def _of_kind(files: Sequence[str], kind: int) -> pa.Table:
    """The entries or rows of one kind. Only one file is open at a time."""
    pieces = map(scratch.read, files) if files else [_NOTHING]
    return pa.concat_tables(x.filter(pc.equal(x["kind"], kind)) for x in pieces)


def _as_rows(
    kind: int, asker: np.ndarray, key: np.ndarray, moment: np.ndarray, sums: np.ndarray
) -> pa.Table:
    own = {"kind": np.full(len(key), kind, np.int8), "asker": asker, "key": key, "moment": moment}
    return pa.table(own | _columns(sums))


def _ask_at(
    own: Callable[[Events], Events],
    group: str,
    count: int,
    size: int,
    folder: str,
    events: Events,
    rows: np.ndarray,
    age: np.ndarray,
    asker: np.ndarray,
) -> tuple[scratch.Files, np.ndarray]:
    known = own(events).context
    seen = np.nan_to_num(events.known_to(age, rows), posinf=np.inf)
    key, moment = known.take(rows).queries(group, known.books.keys(group)[1], seen)
    queries = _Queries(key, moment, moment)
    files, hashes = _send(known.books, group, queries, asker.max(initial=0), count, folder)
    return files, _slots(hashes, size)


def _send(
    own: Books, group: str, queries: _Queries, asker: int, count: int, folder: str
) -> tuple[scratch.Files, np.ndarray]:
    """Writes queries by bucket. Also returns the hashes of their keys."""
    key, since, until = (x[queries.key >= 0] for x in queries)
    used, which = np.unique(key, return_inverse=True)
    keys = own.keys(group)[0].take(used)
    hashes, place = arrow.hashes(keys), own.memory.places(group, keys)
    table = pa.table(
        {"hash": hashes[which], "place": place[which], "key": key.astype(np.int32)}
        | {"since": since, "until": until, "asker": np.full(len(key), asker, np.uint16)}
    )
    return scratch.scatter(table, hashes[which] % count, folder), hashes


def _join(
    whole: Partitioned,
    books_of: Callable[[Events], Books],
    memory: Memory,
    group: str,
    queries: list[scratch.Files],
    wanted: np.ndarray,
    folder: str,
    most: int = 0,
) -> list[tuple[scratch.Files, pa.Table | None]]:
    """What `_settle` gives for each bucket. Keys outside the filter `wanted` are skipped."""
    count, kept = _num_buckets(whole, group), whole.engine.folder
    filtered = scratch.save({"bits": np.packbits(wanted)}, folder)
    enter = functools.partial(_enter, books_of, group, count, folder, filtered)
    entered = scratch.by_bucket(whole.map(enter, f"Entering {group}"))
    asked = scratch.by_bucket(queries)
    tasks = [(entered.get(x, []), asked.get(x, [])) for x in range(count)]
    own = dataclasses.replace(
        memory, records={k: x for k, x in memory.records.items() if k == group}
    )
    settle = functools.partial(_settle, own, group, most, kept)
    found = list(whole.engine.map(f"Summing {group}", settle, tasks))
    scratch.remove(folder)
    return found


def _enter(
    books_of: Callable[[Events], Books],
    group: str,
    count: int,
    folder: str,
    filtered: str,
    events: Events,
) -> scratch.Files:
    own = books_of(events)
    keys, key = own.keys(group)
    hashes, tables = arrow.hashes(keys), []
    bits = scratch.load(filtered)["bits"]
    slots = _slots(hashes, 8 * len(bits))
    is_wanted = bits[slots >> 3] >> (~slots & 7) & 1
    key = np.where(np.append(is_wanted > 0, False)[key], key, -1)
    for kind, (_, owner, moment, values) in enumerate(own.entered(group, key)):
        columns = {"kind": np.full(len(owner), kind, np.int8), "hash": hashes[owner]}
        tables.append(pa.table(columns | {"moment": moment} | _columns(values, _WIDTH - 1)))
    table = pa.concat_tables(tables)
    return scratch.scatter(table, np.asarray(table["hash"]) % count, folder)


def _settle(
    memory: Memory, group: str, most: int, folder: str, files: tuple[list[str], list[str]]
) -> tuple[scratch.Files, pa.Table | None]:
    """From a bucket's entries and queries: rows by asker, and its `most` active keys' standings."""
    entered, asked = (scratch.gather(x) if x else _NOTHING for x in files)
    keys = pc.unique(
        pa.chunked_array([*entered["hash"].chunks, *asked["hash"].chunks], pa.uint64())
    )
    key, place = np.asarray(pc.index_in(asked["hash"], keys)), np.full(len(keys), -1)
    place[key] = asked["place"]
    since, until, asker, own = (np.asarray(asked[x]) for x in ("since", "until", "asker", "key"))
    del entered  # One key may have entries for every cascade, so they are held a kind at a time.
    lent, final = [], {}
    for index, (name, width) in enumerate(entries.widths(group == PARTICIPANTS).items()):
        table = _of_kind(files[0], index)
        found = np.asarray(pc.index_in(table["hash"], keys)), np.asarray(table["moment"])
        values = _matrix(table, slice(None), width)
        del table
        ledger = books.ledger(memory, group, place, name, *found, values)
        query, row = _rows_between(ledger, key, since, until)
        distinct = np.unique(row << 16 | asker[query], return_index=True)[1]
        query, row = query[distinct], row[distinct]
        places, sums = ledger.moments[row], ledger.sums[row]
        lent.append(_as_rows(index, asker[query], own[query], places, sums))
        if most:
            final[name] = memory.standing(ledger, len(place))
    table = pa.concat_tables(lent)
    rows = scratch.scatter(table.drop_columns("asker"), np.asarray(table["asker"]), folder)
    if not most:
        return rows, None
    standings = {k: pa.table({"moment": x.moment} | _columns(x.sums)) for k, x in final.items()}
    active = pa.table(
        {"hash": keys, "activity": books.activity(final.values())}
        | {name: x.to_struct_array() for name, x in standings.items()}
    ).sort_by([("activity", "descending"), ("hash", "ascending")])[:most]
    return rows, active.take(np.arange(len(active)))  # A copy, so that the rest is freed.


def _rows_between(
    ledger: Ledger, key: np.ndarray, since: np.ndarray, until: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Queries, and rows in force in their spans [queries]: all of those, or an even spread."""
    start, sizes = ledger.runs(key)
    first, last = (count_below(ledger.moments, start, sizes, x) - 1 for x in (since, until))
    first = first.clip(0)
    counts = np.minimum(last - first + 1, _IN_SPAN)
    query, turn = np.repeat(np.arange(len(key)), counts), ranges(0 * counts, counts)
    within = turn * (last - first)[query] // np.maximum(counts - 1, 1)[query]
    return query, (start + first)[query] + within
