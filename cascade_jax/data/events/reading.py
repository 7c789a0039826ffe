"""Reading events from any input: tells the format, and runs its reader."""

import contextlib
import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

from etils import epath

from cascade_jax.data.events import (
    Events,
    attributes,
    citations,
    dividing,
    event_table,
    exports,
    lines,
    recording,
)
from cascade_jax.data.events.method import Method, Precedent
from cascade_jax.data.events.recording import Recording
from cascade_jax.data.messages import logger
from cascade_jax.data.platforms.interface import Platform
from cascade_jax.data.scale.engine import Engine
from cascade_jax.data.scale.whole import ALONE
from cascade_jax.data.tabular import inputs, shards, sources, tables, units
from cascade_jax.data.tabular.inputs import Source
from cascade_jax.errors import UserError

_PARTS = ("train", "val", "validation", "test")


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
    how = Method(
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
            return recording.placed(*dividing.read(how, platform, parts, side, count, engine), end)
        if engine.scheduler:
            logger.info("This input cannot be divided by cascade, so this machine reads it.")
    return recording.placed(*how.count(_at_once(how, platform, parts, side), side, ALONE), end)


def _at_once(
    how: Method, platform: Platform | None, parts: list[inputs.Part], items: Source | None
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
