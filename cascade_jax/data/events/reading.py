"""Reading events from any input: tells the format, and runs its reader."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from etils import epath

from cascade_jax.data import platforms
from cascade_jax.data.events import (
    Events,
    attributes,
    citations,
    event_table,
    exports,
    lines,
    moments,
    recording,
    starts,
)
from cascade_jax.data.events.partitioned import Partitioned, Stored
from cascade_jax.data.events.recording import Recording, Tally
from cascade_jax.data.messages import logger
from cascade_jax.data.platforms import records
from cascade_jax.data.platforms.interface import Export, Platform
from cascade_jax.data.scale import scratch
from cascade_jax.data.scale.engine import Engine
from cascade_jax.data.scale.whole import ALONE, Whole, agree
from cascade_jax.data.tabular import inputs, shards, sources, tables, units
from cascade_jax.data.tabular.inputs import Source
from cascade_jax.errors import UserError

_PARTS = ("train", "val", "validation", "test")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Precedent:
    """How a model's training data was read, which later files follow where they can.

    Attributes:
        columns: Its other column names. Those that a file lacks give way to the standard ones.
        unit_seconds: The unit that was named for its numbers, or None.
        unitless: Whether its times were numbers of an unknown unit.
        event: What was counted in it; see `Events`.
    """

    columns: Mapping[str, str] = dataclasses.field(default_factory=dict)
    unit_seconds: float | None = None
    unitless: bool = False
    event: str = ""


@sources.within_memory()
def read_events(
    source: Source,
    *,
    columns: str | Mapping[str, str] = "",
    items: Source | None = "",
    time_unit: str = "",
    end: str | float = "",
    counting: str = "users",
    precedent: Precedent | None = None,
    request: attributes.Request | None = None,
    engine: Engine | None = None,
) -> Events:
    """Reads events in any of the formats of docs/reference/formats.md, and logs what it repaired.

    Args:
        source: A file, a folder, a pattern or a table, or a list of those.
        columns: Other column names, as in `cascade=tweet_id,time=created_at`.
        items: A table with each cascade's `start` or attributes; for citations, the file of dates.
        time_unit: The unit of times that are plain numbers.
        end: When collection stopped, as a moment or as the age of all cascades. By default, where
            the events stop.
        counting: "users", or "paths" to count a user each time that they act.
        precedent: Stands in for `columns` and `time_unit` where they are silent.
        request: The attributes to read. By default, those that a platform's reader offers.
        engine: With one, a large input is divided by cascade, and the events are `Partitioned`.
    """
    if counting not in ("users", "paths"):
        raise UserError(f"Unknown counting {counting!r}. Use users or paths.")
    main, side = inputs.resolve(source), inputs.resolve(items)
    if main is None:
        raise UserError("Name the file of events to read.")
    if engine and engine.scheduler:
        main, side = shards.for_workers(main), shards.for_workers(side)
    how = _Reading(
        renamed=event_table.parse_columns(columns),
        unit=units.parse_unit(time_unit) if time_unit else None,
        precedent=precedent or Precedent(),
        request=request or attributes.Request(),
        repeats=counting == "paths",
    ).beside(side)
    if read_folder := research_reader(main):
        return recording.placed(*how.count(read_folder(how.unit), side, ALONE), end)
    parts = inputs.parts(main)
    platform = how.platform(parts)
    if engine and (count := shards.num_partitions(main, parts, platform and platform.read, engine)):
        with contextlib.suppress(shards.Indivisible):
            return recording.placed(*_in_partitions(how, platform, parts, side, count, engine), end)
        if engine.scheduler:
            logger.info("This input cannot be divided by cascade, so this machine reads it.")
    return recording.placed(*how.count(_at_once(how, platform, parts, side), side, ALONE), end)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Reading:
    """How an input is read, whether at once or a partition at a time.

    Attributes:
        listed: Whether there is a table of items that names cascades.
        started: Whether starts are to be taken from the items.
    """

    renamed: dict[str, str]
    unit: float | None
    precedent: Precedent
    request: attributes.Request
    repeats: bool
    listed: bool = False
    started: bool = False

    def items_wanted(self, *required: str) -> tables.Wanted:
        return starts.items_wanted({**self.precedent.columns, **self.renamed}, *required)

    def beside(self, items: Source | None) -> Self:
        """For input that comes with these items. With attributes, they need no `start`."""
        if items is None:
            return self

        def has(*required: str) -> bool:
            return any(tables.has(x, self.items_wanted(*required)) for x in inputs.parts(items))

        started = not ((listed := has()) and self.request.kinds) or has("start")
        return dataclasses.replace(self, listed=listed, started=started)

    @property
    def settings(self) -> dict[str, str]:
        """For a platform's export."""
        return {event_table.EVENT: self.precedent.event, **self.precedent.columns, **self.renamed}

    def platform(self, parts: list[inputs.Part]) -> Platform | None:
        """The one whose reader is to be used."""
        platform = platforms.recognise(parts, event_table.names_in(self.precedent.columns))
        if platform and platform.shape == "daily":
            raise tables.MissingColumn(
                f"{parts[0]} is daily views from {platform.name}, not events."
            )
        if platform and event_table.names_in(self.renamed):
            exports.check_names(platform, parts, self.renamed, self.started)
            return None
        return platform

    def with_names[Result](self, read: Callable[[dict[str, str]], Result]) -> Result:
        """Reads an event table with as many of the precedent's column names as it has."""
        usual = {
            ours: theirs
            for ours, theirs in self.precedent.columns.items()
            if ours not in self.renamed and theirs not in self.renamed.values()
        }
        while True:
            try:
                return read(usual | self.renamed)
            except tables.MissingColumn as missing:
                if missing.column not in usual:
                    raise
                # The table is laid out anew, so its standard names mean what they say.
                del usual[missing.column]
                usual = {ours: x for ours, x in usual.items() if x not in event_table.COLUMNS}

    def table(self, source: Source, items: Source | None, whole: Whole) -> Recording:
        unit, plain = self.unit or self.precedent.unit_seconds, self.precedent.unitless
        rest = items if self.started else None, unit, self.request, whole
        return self.with_names(
            lambda names: event_table.read_event_table(source, names, *rest, expect_numbers=plain)
        )

    def export(
        self, platform: Platform, export: Export, items: Source | None, whole: Whole
    ) -> Recording:
        own = items if self.started else None
        return exports.to_recording(platform, export, self.settings, own, self.request, whole)

    def count(self, found: Recording, items: Source | None, whole: Whole) -> tuple[Events, Tally]:
        """Adds the items' attributes, and applies the counting rules."""
        rows, request = found.rows, self.request
        if len(rows.ids):
            own = dict(rows.attributes)
            if self.listed and (request.kinds or request.training):
                own |= attributes.from_items(
                    items, self.items_wanted(), request, rows.ids, whole=whole
                )
            if request.training:
                attributes.check_found(request, own)
            found = dataclasses.replace(found, rows=dataclasses.replace(rows, attributes=own))
        if self.unit is None and self.precedent.unit_seconds and not found.dated:
            found = _in_usual_unit(found, self.precedent.unit_seconds)
        return recording.count(found, repeats=self.repeats)


def _at_once(
    how: _Reading, platform: Platform | None, parts: list[inputs.Part], items: Source | None
) -> Recording:
    if platform:
        platform, export = exports.choose(
            platform, how.settings, lambda x: x.read(parts), lambda x: x.has_events
        )
        platform.announce(export.skipped)
        return how.export(platform, export, items, ALONE)
    try:
        return how.table(parts, items, ALONE)
    except tables.MissingColumn:
        alone, dates = parts[0] if len(parts) == 1 else None, items if how.started else None
        if isinstance(alone, epath.Path) and (found := _read_lines(alone, dates, how.unit)):
            return found
        raise


def _in_partitions(
    how: _Reading,
    platform: Platform | None,
    parts: list[inputs.Part],
    items: Source | None,
    count: int,
    engine: Engine,
) -> tuple[Events, Tally]:
    """Divides the rows and the items alike, and counts each partition as if it were an input."""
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
    how: _Reading,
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


def _in_usual_unit(found: Recording, unit: float) -> Recording:
    """Takes plain numbers to be in the training data's unit, unless the file suggests another."""
    name = units.unit_name(unit)
    latest = np.nan_to_num(found.origin).max(initial=0) + np.median(found.rows.time[:1000])
    suggested = {found.unit_seconds, units.of_unix_time(latest)}
    if suggested - {None, unit} or latest * unit > moments.FAR_FUTURE:
        raise UserError(
            f"The training data's times were in {name}, and these seem not to be. "
            "Name their unit with --time_unit."
        )
    logger.info(f"Taking the times as {name}, as in training; --time_unit names another unit.")
    return dataclasses.replace(found, unit_seconds=unit)


def _read_lines(path: epath.Path, items: Source | None, unit: float | None) -> Recording | None:
    """Reads a file of paths or of citations; None if it is neither."""
    head = lines.read_head(path)
    if kind := lines.kind_of(head):
        if kind == "raw":
            return lines.read_raw(path, unit)
        return lines.read_prepared([path], kind, unit)
    if re.search(r"\w:0 \w+/\w+", head):
        raise UserError(
            f"{path} holds DeepHawkes paths, but not as `id root time count paths` with a tab "
            "between fields, no quotes, and a whole number as the count."
        ) from None
    first = next((x for x in head.splitlines() if x.strip() and not x.startswith("#")), "")
    if not re.fullmatch(r"\S*\d\S*\s+\S*\d\S*|[^\s,;|]+\s+[^\s,;|]+", first.strip()):
        return None
    dates = items if isinstance(items, epath.Path) else _dates_beside(path)
    if dates is not None and not {"cascade", "time"} & set(first.lower().split()):
        return citations.read_citations(path, dates, unit)
    if head.startswith("#") or first.split()[0].isdigit():
        raise UserError(
            f"{path} looks like citations, which need their papers' dates. Name the file of "
            "`paper date` lines with --items (data.items in a config)."
        ) from None
    return None


def _dates_beside(path: epath.Path) -> epath.Path | None:
    """SNAP keeps the dates of NAME.txt in NAME-dates.txt."""
    name = path.name.removesuffix(".gz").removesuffix(".txt") + "-dates.txt"
    return inputs.first_existing([path.parent / name])


def research_reader(folder: Any) -> Callable[[float | None], Recording] | None:
    """What reads a folder of prepared files or of one pair of citation files; else None."""
    if not inputs.is_folder(folder):
        return None
    files = {path.name.removesuffix(".gz"): path for path in sorted(folder.iterdir())}
    for prefix, kind in (("shortestpath_", "paths"), ("", "paths"), ("cascade_", "edges")):
        if paths := [files[name] for x in _PARTS if (name := f"{prefix}{x}.txt") in files]:
            return functools.partial(lines.read_prepared, paths, kind)
    pairs = [(path, dates) for path in files.values() if (dates := _dates_beside(path))]
    return functools.partial(citations.read_citations, *pairs[0]) if len(pairs) == 1 else None
