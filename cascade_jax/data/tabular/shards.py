"""Dividing the rows of a large input by cascade, so that each partition can be read alone.

Values go to the scratch folder as they were read. A `Shard` then stands in for the input's files.
"""

import collections
import contextlib
import dataclasses
import functools
import itertools
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from etils import epath

from cascade_jax import _threads
from cascade_jax.data.messages import logger
from cascade_jax.data.scale import scratch
from cascade_jax.data.scale.engine import Engine
from cascade_jax.data.tabular import arrow, ids, inputs, sources, streams, tables
from cascade_jax.data.tabular.inputs import Part
from cascade_jax.data.tabular.sources import Chunk, Column
from cascade_jax.errors import UserError

MAX_ROWS = 2_000_000_000
LARGE = 3_000_000  # Rows, above which an input is divided.
PARTITION_ROWS = 400_000  # Those of so many stay within a processor's cache.
_MANY = 64  # Partitions, beyond which they grow up to four times as large, so that files are fewer.
_SMALL = 2**16  # Bytes of files that are not worth a look.
_FEW_LINES = 200  # In the head of a file whose lines may be whole pages of records.
_ZIPPED = 5  # The usual ratio of compression in an archive.
_PLACE = "place"  # The column with each row's file and number. Those of data begin with a dot.
_ROW_BITS = 40

type Chunks = Callable[[Part], Iterator[Chunk]]


class Indivisible(Exception):
    """Some rows do not name their cascade, so that all must be in memory to find it."""


def num_partitions(
    source: inputs.Source, parts: Sequence[Part], reader: Any, engine: Engine
) -> int:
    """How many the input is to be divided into; 0 if it is better read at once.

    `reader` is that of its platform, if it has one.
    """
    rows = _estimated_rows(source, parts, reader)
    if rows <= LARGE and not engine.scheduler:
        return 0
    if rows > 2 * MAX_ROWS:
        raise _too_many(f"about {rows:,.0f}")
    needed = max(rows / PARTITION_ROWS, 1)
    return math.ceil(max(min(needed, _MANY), needed / 4))


def _too_many(count: str) -> UserError:
    return UserError(f"The input has {count} rows; the limit is {MAX_ROWS:,}. Give a shorter span.")


def _estimated_rows(source: inputs.Source, parts: Sequence[Part], reader: Any) -> float:
    """From the size of all files, and the rows in the beginning of the largest."""
    named = source if isinstance(source, list) else [source]
    files = [*inputs.files_of(x) for x in named if isinstance(x, epath.Path)]
    sizes = {x: streams.size(x) for x in files}
    rows = sum(x.shape[0] for x in parts if hasattr(x, "shape"))
    if sum(sizes.values()) < _SMALL:
        return rows
    largest = max(sizes, key=sizes.__getitem__)
    part = inputs.parts(largest)[0]
    if isinstance(part, inputs.Workbook):
        return rows
    if (head := next(streams.blocks(part, streams.ANY_SIZE), b"")).startswith(b"PAR1"):
        density = tables.sheets(part, tables.Wanted({}, ()))[0].num_rows / sizes[largest]
    else:
        if 0 < (count := head.count(b"\n")) < _FEW_LINES and hasattr(reader, "chunks"):
            count = sources.num_rows(next(reader.chunks(part), Chunk({})).columns)
        density = count / max(len(head), 1)
        density *= _ZIPPED if isinstance(part, streams.Inner) else streams.packing(largest)
    return rows + density * sum(sizes.values())


def chunks_of(wanted: tables.Wanted, part: Part) -> Iterator[Chunk]:
    """The wanted columns of a table, each under the first name that it may have."""
    for sheet in tables.choose(tables.sheets(part, wanted), wanted):
        unused = wanted.unused(sheet.header)
        for columns in tables.read_chunks(sheet, wanted):
            renamed = {wanted.names[name][0]: x for name, x in columns.items()}
            yield Chunk(renamed, unused, sheet.comma_locale)


@dataclasses.dataclass(frozen=True)
class Shard:
    """The rows of one partition, in the input's order. `types` has those of all its columns."""

    label: str
    files: Sequence[str]
    types: Mapping[str, pa.DataType]
    unused: Sequence[str]
    comma_locale: bool

    def __str__(self) -> str:
        return self.label

    def columns(self) -> dict[str, Column]:
        """Each says where a value is in a code, which `Divided.locating` spells out."""
        pieces = list(map(scratch.read, self.files))

        def joined(name: str, kind: pa.DataType) -> pa.ChunkedArray:
            own = (x[name] if name in x.column_names else pa.nulls(len(x)) for x in pieces)
            return arrow.chained(own, kind)

        def where(row: int) -> str:
            return f"\0{self.label}\0{place[row].as_py()}\0"

        place = joined(_PLACE, pa.int64())
        return {k: Column(k, joined(f".{k}", kind), where) for k, kind in self.types.items()}

    def sheet(self) -> tables.Sheet:
        header = [*self.types, *(x for x in self.unused if x not in self.types)]

        def read(found: Mapping[str, int]) -> Iterator[dict[str, Column]]:
            columns = self.columns()
            yield {k: dataclasses.replace(columns[header[i]], name=k) for k, i in found.items()}

        return tables.Sheet(self.label, header, read, comma_locale=self.comma_locale)

    def first_places(self, key: str, names: pa.Array) -> np.ndarray:
        """[names] numbers that put those ids of the `key` column in order of first appearance."""
        place = np.concatenate([scratch.read(x)[_PLACE] for x in self.files])
        first = np.full(len(names) + 1, place.max())
        np.minimum.at(first, arrow.find(_as_text(self.columns()[key]), names), place)
        return first[:-1]


def _as_text(column: Column) -> arrow.Values:
    """Text is not checked yet, since one chunk does not show what is wrong with it."""
    return column.values.cast(pa.string()) if arrow.is_text(column.values) else ids.as_text(column)


@dataclasses.dataclass
class _Written:
    """What some files held, and where their rows are now. `filled` counts values by column,
    and `layouts` names the first table that has each set of columns.
    """

    files: list[scratch.Files] = dataclasses.field(default_factory=list)
    empty: list[dict[str, pa.Array]] = dataclasses.field(default_factory=list)
    unused: dict[str, None] = dataclasses.field(default_factory=dict)
    layouts: dict[frozenset[str], str] = dataclasses.field(default_factory=dict)
    comma_locale: bool = False
    skipped: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    filled: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    num_rows: int = 0


@dataclasses.dataclass(frozen=True)
class Divided:
    """An input as `shards` by partition, of which some may be empty.

    Attributes:
        skipped: As in `Chunk`.
        filled: How many values each column has.
    """

    parts: Sequence[Part]
    chunks: Chunks
    key: str
    shards: list[Shard]
    skipped: Mapping[str, int]
    filled: collections.Counter[str]

    @contextlib.contextmanager
    def locating(self) -> Iterator[None]:
        """Gives an error about a value its file and line, by reading that file again."""
        try:
            yield
        except UserError as error:
            code = f"\0{re.escape(self.shards[0].label)}\0(\\d+)\0"
            raise UserError(re.sub(code, lambda x: self._where(int(x[1])), str(error))) from None

    def _where(self, place: int) -> str:
        index, row = divmod(place, 2**_ROW_BITS)
        for chunk in self.chunks(self.parts[index]):
            if row < (count := sources.num_rows(chunk.columns)):
                return next(iter(chunk.columns.values())).where(row)
            row -= count
        return str(self.parts[index])


def divide(
    parts: Sequence[Part],
    chunks: Chunks,
    key: str,
    count: int,
    engine: Engine,
    folder: str,
    *,
    label: str = "The table",
    strictly: bool = False,
) -> Divided:
    """Divides rows into `count` partitions by their `key` column, within a scratch `folder`.

    `strictly`, a row with an empty key makes the input `Indivisible`.
    """
    numbered = list(enumerate(parts))
    groups = list(itertools.batched(numbered, math.ceil(len(parts) / count), strict=False))
    threads = 2 if len(groups) == 1 else 1  # Else the tasks keep the cores busy.
    write = functools.partial(_write, chunks, key, count, folder, strictly, threads)
    found = _Written()
    for own in engine.map("Reading", write, groups):
        found.files += own.files
        found.empty += own.empty
        found.unused |= own.unused
        found.layouts = own.layouts | found.layouts
        found.comma_locale |= own.comma_locale
        found.skipped += own.skipped
        found.filled += own.filled
        found.num_rows += own.num_rows
        if found.num_rows > MAX_ROWS:
            raise _too_many(f"over {found.num_rows:,}")
    names, label = {**x for x in found.empty}, tables.label_of(parts, label)
    for present, lacking in found.layouts.items():
        for name in sorted(names.keys() - present):
            logger.info(f"{lacking} has no {name}, as others have, so it is empty there.")
    types = {k: arrow.stacked([x[k] for x in found.empty if k in x]).type for k in names}
    files = scratch.by_bucket(found.files)
    shared = types, list(found.unused), found.comma_locale
    shards = [Shard(label, files.get(x, []), *shared) for x in range(count)]
    return Divided(parts, chunks, key, shards, found.skipped, found.filled)


def _write(
    chunks: Chunks,
    key: str,
    count: int,
    folder: str,
    strictly: bool,
    threads: int,
    parts: Sequence[tuple[int, Part]],
) -> _Written:
    found = _Written()

    def batches() -> Iterator[list[tuple[dict[str, Column], np.ndarray]]]:
        """Chunks with their places, as many as are worth a file for each partition."""
        held, enough = [], min(count * PARTITION_ROWS // 32, 4 * PARTITION_ROWS)
        for index, part in parts:
            first, own = index << _ROW_BITS, frozenset[str]()
            for chunk in chunks(part):
                found.unused |= dict.fromkeys(chunk.unused)
                found.comma_locale |= chunk.comma_locale
                found.skipped.update(chunk.skipped)
                if not (size := sources.num_rows(chunk.columns)):
                    continue
                own |= chunk.columns.keys()
                filled = {k: np.count_nonzero(x.filled) for k, x in chunk.columns.items()}
                if strictly and filled.get(key) != size:
                    raise Indivisible
                found.filled.update(filled)
                held.append((chunk.columns, np.arange(first, first + size)))
                first, found.num_rows = first + size, found.num_rows + size
                if sum(len(place) for _, place in held) >= enough:
                    yield held
                    held = []
            if own and not strictly:  # A platform's kinds of file differ by nature.
                found.layouts.setdefault(frozenset(own), tables.label_of([part]))
        if held:
            yield held

    def write(batch: list[Any]) -> tuple[scratch.Files, dict[str, pa.Array]]:
        columns, places = zip(*batch, strict=True)
        names = (x.get(key, Column(key, pa.nulls(len(y)), str)) for x, y in batch)
        bucket = np.concatenate([arrow.hashes(_as_text(x)) >> 32 for x in names]) % count
        own = {name: x.values for name, x in sources.stacked(columns).items()}
        table = pa.table({f".{k}": x for k, x in own.items()} | {_PLACE: np.concatenate(places)})
        empty = {name: pa.array([], x.type) for name, x in own.items()}
        return scratch.scatter(table, bucket, folder), empty

    for files, empty in _threads.lazily(write, batches(), threads):
        found.files.append(files)
        found.empty.append(empty)
    return found


def for_workers(source: inputs.Source) -> inputs.Source:
    """With whole paths, since workers have other folders as their current ones."""
    if isinstance(source, list):
        return list(map(for_workers, source))
    is_local = isinstance(source, epath.Path) and "://" not in str(source)
    return epath.Path(os.path.abspath(source)) if is_local else source  # type: ignore[arg-type]
