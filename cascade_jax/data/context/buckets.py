"""Ledgers over the whole of a partitioned input.

A key's entries come from cascades in every partition. So entries and queries are both divided anew,
by a hash of their key, and each *bucket* of keys gets its ledgers. Of those, an asker is lent only
the rows that answer its queries, and reads them as it would the whole.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cascade_jax.data.context import books, entries
from cascade_jax.data.context.books import PARTICIPANTS, Books, Memory
from cascade_jax.data.context.ledger import Ledger, Rows, Standing
from cascade_jax.data.events import Events
from cascade_jax.data.events.partitioned import Partitioned
from cascade_jax.data.ragged import argsort, count_below, ranges
from cascade_jax.data.scale import scratch
from cascade_jax.data.tabular import arrow

_BUCKET = 1_500_000  # The events or cascades whose entries make one.
_IN_SPAN = 16  # The most rows of a ledger that are lent for one span of time.
_WIDTH = 4  # Columns of the widest sums.
# Stands in for a table of entries or queries that no partition has any of.
_NOTHING = pa.table(
    dict.fromkeys(["kind", "place", "key", "asker", "moment", "since", "until"], np.zeros(0, int))
    | dict.fromkeys(map(str, range(_WIDTH)), np.zeros(0, np.float32))
    | {"hash": np.zeros(0, np.uint64)}
)


class Queries(NamedTuple):
    """Some keys are read at moments from `since` to `until`; all are [queries].

    `key` is an index into the asker's own.
    """

    key: np.ndarray
    since: np.ndarray
    until: np.ndarray


class Active(NamedTuple):
    """The `hashes` [keys] of the most active keys, and where they stand in each kind of entry."""

    hashes: np.ndarray
    standings: dict[str, Standing]

    @classmethod
    def of(cls, found: Sequence[Active], most: int) -> Active:
        """The `most` active of them all, in that order."""
        hashes = np.concatenate([x.hashes for x in found])
        every = {
            name: Standing(
                *map(np.concatenate, zip(*(x.standings[name] for x in found), strict=True))
            )
            for name in found[0].standings
        }
        kept = np.lexsort([hashes, -books.activity(every.values())])[:most]
        return cls(
            hashes[kept], {k: Standing(x.moment[kept], x.sums[kept]) for k, x in every.items()}
        )


@dataclasses.dataclass(frozen=True)
class Join:
    """One group's entries and queries, which meet in `count` buckets within a scratch `folder`.

    Keys that nobody wants are skipped. They are told by a filter of `size` slots, which some share.
    """

    group: str
    count: int
    size: int
    folder: str

    @classmethod
    def of(cls, whole: Partitioned, group: str, cascades: int) -> Join:
        """For queries about so many cascades."""
        entries = whole.offsets[-1] if group == PARTICIPANTS else len(whole)
        size = 2 ** min((256 * cascades).bit_length(), 26)
        return cls(
            group, math.ceil(entries / _BUCKET) or 1, size, scratch.new_folder(whole.engine.folder)
        )

    def slots(self, hashes: np.ndarray) -> np.ndarray:
        """[hashes] their positions in the filter."""
        return (hashes >> 65 - self.size.bit_length()).astype(np.int32)

    def send(self, own: Books, queries: Queries, asker: int) -> tuple[scratch.Files, np.ndarray]:
        """Writes queries by bucket. Also returns the slots of their keys."""
        key, since, until = (x[queries.key >= 0] for x in queries)
        keys = own.keys(self.group)[0]
        is_used = np.bincount(key, minlength=len(keys)) > 0
        keys, which = keys.filter(is_used), (np.cumsum(is_used) - 1)[key]
        hashes, place = arrow.hashes(keys), own.memory.places(self.group, keys).astype(np.int32)
        table = pa.table(
            {"hash": hashes[which], "place": place[which], "key": key.astype(np.int32)}
            | {"since": since, "until": until, "asker": np.full(len(key), asker, np.uint16)}
        )
        return scratch.scatter(table, (hashes % self.count)[which], self.folder), self.slots(hashes)

    def answer(
        self,
        whole: Partitioned,
        books_of: Callable[[Events], Books],
        memory: Memory,
        queries: list[scratch.Files],
        wanted: np.ndarray,
        most: int = 0,
    ) -> tuple[dict[int, list[str]], Active]:
        """Each asker's files for `ledgers`, and the `most` active keys. `wanted` is the filter."""
        filtered = scratch.save({"bits": np.packbits(wanted)}, self.folder)
        enter = functools.partial(self._enter, books_of, filtered)
        entered = scratch.by_bucket(whole.map(enter, f"Entering {self.group}"))
        asked = scratch.by_bucket(queries)
        tasks = [(entered.get(x, []), asked.get(x, [])) for x in range(self.count)]
        records = {k: x for k, x in memory.records.items() if k == self.group}
        # Keys are spread evenly, so no bucket has more of the most active than this.
        each = most and 2 * most // self.count + 1000
        own = dataclasses.replace(memory, records=records), each, whole.engine.folder
        found = whole.engine.map(
            f"Summing {self.group}", functools.partial(self._settle, *own), tasks
        )
        lent, active = zip(*found, strict=True)
        scratch.remove(self.folder)
        return scratch.by_bucket(lent), Active.of(active, most)

    def _enter(
        self, books_of: Callable[[Events], Books], filtered: str, events: Events
    ) -> scratch.Files:
        own = books_of(events)
        keys, key = own.keys(self.group)
        slots, bits = self.slots(hashes := arrow.hashes(keys)), scratch.load(filtered)["bits"]
        is_wanted = bits[slots >> 3] >> (~slots & 7) & 1
        key = np.where(np.append(is_wanted > 0, False)[key], key, -1)
        table = pa.concat_tables(
            _table(kind, x.moment, x.values, _WIDTH - 1, hash=hashes[x.key])
            for kind, (_, x) in enumerate(own.entered(self.group, key))
        )
        return scratch.scatter(table, np.asarray(table["hash"]) % self.count, self.folder)

    def _settle(
        self, memory: Memory, most: int, folder: str, files: tuple[list[str], list[str]]
    ) -> tuple[scratch.Files, Active]:
        """From a bucket's entries and queries: rows by asker, and its `most` active keys."""
        entered, asked = (scratch.gather(x) if x else _NOTHING for x in files)
        keys, (codes, key) = _numbered(entered["hash"], asked["hash"])
        place = np.full(len(keys), -1)
        place[key] = asked["place"]
        order = argsort(key)  # Searching in order stays within the cache.
        since, until, asker, own = (
            np.asarray(asked[x])[order] for x in ("since", "until", "asker", "key")
        )
        key, kinds, lent, final = key[order], np.asarray(entered["kind"]), [], {}
        for kind, (name, width) in enumerate(_widths(self.group)):
            some = kinds == kind  # One key may have entries for every cascade.
            ledger = books.ledger(
                memory, self.group, place, name, _rows(codes[some], entered.filter(some), width)
            )
            query, row = _rows_between(ledger, key, since, until)
            order = argsort(pair := row << 16 | asker[query])
            distinct = order[np.diff(pair[order], prepend=-1) > 0]
            query, row = query[distinct], row[distinct]
            found = ledger.moments[row], ledger.sums.take(row, axis=0)
            lent.append(_table(kind, *found, _WIDTH, asker=asker[query], key=own[query]))
            final[name] = memory.standing(ledger, len(keys) * bool(most))
        table = pa.concat_tables(lent)
        rows = scratch.scatter(table.drop_columns("asker"), np.asarray(table["asker"]), folder)
        return rows, Active.of([Active(keys[: len(keys) * bool(most)], final)], most)


def ledgers(group: str, files: Sequence[str], keys: int) -> dict[str, Ledger]:
    """By kind, from the files that were lent to an asker with so many keys."""

    def of_kind(kind: int) -> Iterator[pa.Table]:  # Only one file is open at a time.
        for table in map(scratch.read, files):
            yield table[slice(*np.asarray(table["kind"]).searchsorted([kind, kind + 1]))]

    def ledger(kind: int, width: int) -> Ledger:
        rows = (_rows(np.asarray(x["key"]), x, 1 + width) for x in of_kind(kind))
        return Ledger.of_rows(rows, keys, sum(map(len, of_kind(kind))), width)

    return {name: ledger(kind, width) for kind, (name, width) in enumerate(_widths(group))}


def _widths(group: str) -> Iterable[tuple[str, int]]:
    return entries.widths(group == PARTICIPANTS).items()


def _numbered(*hashes: pa.ChunkedArray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The distinct hashes [keys] of some columns, and each column as indices into those."""
    keys, code = arrow.distinct(arrow.chained(hashes, pa.uint64()))
    return np.asarray(keys), np.split(code, [len(hashes[0])])


def _table(
    kind: int, moment: np.ndarray, values: np.ndarray, width: int, **own: np.ndarray
) -> pa.Table:
    """Of entries or rows. Their `values` [rows, at most width] are followed by zeros."""
    padded = np.zeros((width, len(values)), np.float32)
    padded[: values.shape[1]] = values.T
    columns = {"kind": np.full(len(moment), kind, np.int8), "moment": moment}
    return pa.table(columns | own | {str(index): x for index, x in enumerate(padded)})


def _rows(key: np.ndarray, table: pa.Table, width: int) -> Rows:
    """Reverses `_table`."""
    values = np.column_stack([np.asarray(table[str(x)]) for x in range(width)])
    return Rows(key, np.asarray(table["moment"]), values)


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
