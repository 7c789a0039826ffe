"""Reading a large input of events into partitions, each counted as if it were an input."""

import contextlib
import functools
from typing import Any

import numpy as np

from cascade_jax.data.events import (
    Events,
    attributes,
    event_table,
    exports,
)
from cascade_jax.data.events.method import Method
from cascade_jax.data.events.partitioned import Partitioned, Stored
from cascade_jax.data.events.recording import Tally
from cascade_jax.data.platforms import records
from cascade_jax.data.platforms.interface import Platform
from cascade_jax.data.scale import scratch
from cascade_jax.data.scale.engine import Engine
from cascade_jax.data.scale.whole import Whole, agree
from cascade_jax.data.tabular import inputs, shards, tables
from cascade_jax.data.tabular.inputs import Source


def read(
    how: Method,
    platform: Platform | None,
    parts: list[inputs.Part],
    items: Source | None,
    count: int,
    engine: Engine,
) -> tuple[Events, Tally]:
    """Divides the rows and the items alike, into `count` partitions."""
    folder = scratch.new_folder(engine.folder)
    divide = functools.partial(shards.divide, count=count, engine=engine, folder=folder)

    def of_export(platform: Platform) -> shards.Divided:
        if not isinstance(platform.read, records.Reader):
            raise shards.Indivisible
        return divide(parts, platform.read.chunks, "cascade", strictly=True)

    def of_table(parts: list[inputs.Part], wanted: tables.Wanted, **named: Any) -> shards.Divided:
        chunks = functools.partial(shards.chunks_of, wanted)
        return divide(parts, chunks, wanted.names["cascade"][0], **named)

    try:
        if platform:
            platform, main = exports.choose(
                platform, how.settings, of_export, lambda x: x.filled["parent_post"] > 0
            )
        else:
            main = how.with_names(
                lambda x: of_table(
                    parts, event_table.all_wanted(parts, x, how.started, how.request)
                )
            )
    except tables.MissingColumn as missing:
        if tables.has(parts[0], how.items_wanted()) and missing.column != "cascade":
            raise
        raise shards.Indivisible from None
    if not main.filled.total():
        raise shards.Indivisible
    if platform:
        platform.announce(main.skipped)
    side = None
    if items is not None:
        wanted = attributes.beside(how.items_wanted(*["start"] * how.started), how.request, items)[
            0
        ]
        side = of_table(inputs.parts(items), wanted, label="The table of items")
    pairs = zip(main.shards, side.shards if side else [None] * count, strict=True)
    work = functools.partial(_count_partition, how, platform, main.key, engine.folder)
    with main.locating(), side.locating() if side else contextlib.nullcontext():
        found = agree(engine, "Counting", work, [x for x in pairs if x[0].files])
    scratch.remove(folder)
    stored, first, tallies = zip(*filter(None, found), strict=True)
    return Partitioned.of(stored, np.concatenate(first), engine), Tally.joined(tallies)


def _count_partition(
    how: Method,
    platform: Platform | None,
    key: str,
    folder: str,
    pair: tuple[shards.Shard, shards.Shard | None],
    whole: Whole,
) -> tuple[Stored, np.ndarray, Tally] | None:
    """Also returns where each cascade first appears [cascades]. None if all its rows are blank."""
    main, items = pair
    if platform:
        found = how.export(platform, records.export(main.columns(), main.label, {}), items, whole)
    else:
        found = how.table(main, items, whole)
    if len(found.rows.ids) == 0:
        return None
    events, tally = how.count(found, items, whole)
    return Stored.of(events, folder), main.first_places(key, events.ids), tally.thinned()
