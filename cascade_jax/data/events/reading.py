"""Reading events from any input: tells the format, and runs its reader."""

import dataclasses
import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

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
from cascade_jax.data.events.recording import Recording
from cascade_jax.data.messages import logger
from cascade_jax.data.tabular import inputs, sources, tables, units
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
) -> Events:
    """Reads events in any of the formats of docs/formats.md, and logs what it repaired.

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
    """
    if counting not in ("users", "paths"):
        raise UserError(f"Unknown counting {counting!r}. Use users or paths.")
    precedent, request = precedent or Precedent(), request or attributes.Request()
    renamed = event_table.parse_columns(columns)
    unit = units.parse_unit(time_unit) if time_unit else None
    main, side = inputs.resolve(source), inputs.resolve(items)
    if main is None:
        raise UserError("Name the file of events to read.")
    names = {**precedent.columns, **renamed}
    listed = side is not None and _has(side, starts.items_wanted(names))
    started = side
    if listed and request.kinds:  # Then it needs no `start`.
        started = side if _has(side, starts.items_wanted(names, "start")) else None
    if read_folder := research_reader(main):
        found = read_folder(unit)
    else:
        found = _read_parts(inputs.parts(main), renamed, started, unit, precedent, request)
    if len((rows := found.rows).ids):
        own = dict(rows.attributes)
        if listed and (request.kinds or request.training):
            own |= attributes.from_items(side, starts.items_wanted(names), request, rows.ids)
        if request.training:
            attributes.check_found(request, own)
        found = dataclasses.replace(found, rows=dataclasses.replace(rows, attributes=own))
    if unit is None and precedent.unit_seconds and not found.dated:
        found = _in_usual_unit(found, precedent.unit_seconds)
    return recording.to_events(found, end, repeats=counting == "paths")


def _has(items: Source, wanted: tables.Wanted) -> bool:
    return any(tables.has(part, wanted) for part in inputs.parts(items))


def _read_parts(
    parts: list[inputs.Part],
    renamed: dict[str, str],
    items: Source | None,
    unit: float | None,
    precedent: Precedent,
    request: attributes.Request,
) -> Recording:
    platform = platforms.recognise(parts, event_table.names_in(precedent.columns))
    if platform and platform.shape == "daily":
        raise tables.MissingColumn(f"{parts[0]} is daily views from {platform.name}, not events.")
    if platform and not event_table.names_in(renamed):
        settings = {event_table.EVENT: precedent.event, **precedent.columns, **renamed}
        return exports.read_export(platform, parts, settings, items, request)
    if platform:
        exports.check_names(platform, parts, renamed, items is not None)
    try:
        return _read_table(parts, renamed, items, unit, precedent, request)
    except tables.MissingColumn:
        alone = parts[0] if len(parts) == 1 else None
        if isinstance(alone, epath.Path) and (found := _read_lines(alone, items, unit)):
            return found
        raise


def _read_table(
    source: Source,
    renamed: dict[str, str],
    items: Source | None,
    unit: float | None,
    precedent: Precedent,
    request: attributes.Request,
) -> Recording:
    """Reads an event table with as many of the precedent's column names as it has."""
    usual = {
        ours: theirs
        for ours, theirs in precedent.columns.items()
        if ours not in renamed and theirs not in renamed.values()
    }
    unit = unit or precedent.unit_seconds
    while True:
        try:
            return event_table.read_event_table(
                source, usual | renamed, items, unit, request, expect_numbers=precedent.unitless
            )
        except tables.MissingColumn as missing:
            if missing.column not in usual:
                raise
            # The table is laid out anew, so its standard names mean what they say.
            del usual[missing.column]
            usual = {ours: x for ours, x in usual.items() if x not in event_table.COLUMNS}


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
