"""From a platform's export to a recording, by the same rules as for any event table."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax.data.events import attributes, citations, event_table, links, starts
from cascade_jax.data.events.counting import Rows, root_times
from cascade_jax.data.events.recording import Recording
from cascade_jax.data.messages import IN_COLUMNS, Count, logger
from cascade_jax.data.platforms.interface import Export, Platform
from cascade_jax.data.scale.whole import ALONE, Whole
from cascade_jax.data.tabular import arrow, ids, inputs, times, units
from cascade_jax.errors import UserError


def choose[Read](
    platform: Platform,
    settings: Mapping[str, str],
    read: Callable[[Platform], Read],
    has_events: Callable[[Read], bool],
) -> tuple[Platform, Read]:
    """Reads the `event` that the settings name, or else the first kind that the files hold."""
    asked, other = settings.get(event_table.EVENT), platform.otherwise
    if other and asked == other.event:
        platform, other = other, None
    found = read(platform)
    if other and not (asked or has_events(found)) and has_events(second := read(other)):
        return other, second
    return platform, found


def to_recording(
    platform: Platform,
    export: Export,
    settings: Mapping[str, str],
    items: inputs.Source | None,
    request: attributes.Request,
    whole: Whole,
) -> Recording:
    if len(export.table) == 0:
        return Recording.empty()
    if platform.shape == "citations":
        found = _from_papers(export)
    else:
        found = _from_posts(platform, export, settings, items, whole)
    own = attributes.from_platform(found.rows.attributes, request)
    rows = dataclasses.replace(found.rows, attributes=own)
    return dataclasses.replace(found, rows=rows, event=platform.event)


def check_names(
    platform: Platform, parts: Sequence[inputs.Part], named: Mapping[str, str], has_items: bool
) -> None:
    """For an export that is to be read by the columns that the user `named`."""
    knows_roots = has_items or named.keys() & {"parent", "parent_post", "start", "roots"}
    misled = named.get("cascade") == platform.misleading and not knows_roots
    if misled and (export := platform.read(parts)).has_events:
        _refuse_rootless(platform, export, ALONE)
        raise UserError(
            f"In an export of {platform.name}, {platform.misleading} does not group a post with "
            f"its {platform.event}s. Leave out {IN_COLUMNS}: this export is read as it is."
        )
    logger.warning(f"This seems to be an export of {platform.name}, which needs no --columns.")


def _refuse_rootless(platform: Platform, export: Export, whole: Whole) -> None:
    if platform.rootless and whole.all("no root", export.table.columns["parent_post"].filled.all()):
        raise UserError(f"{export.table.label} {platform.rootless}")


def _in_seconds(read: times.Times) -> np.ndarray:
    """[rows] Unix seconds. The platforms' numbers are Unix time."""
    if read.dated or np.isnan(read.values).all():
        return read.values
    per_second = round(1 / (units.of_unix_time(float(np.nanmedian(read.values))) or 1.0))
    return read.values / per_second


def _attributes(export: Export, rows: np.ndarray, whole: Whole) -> dict[str, pa.Array]:
    """[cascades] each, from the table's `rows` [cascades]; null where that is -1."""
    index = pa.array(rows, mask=rows < 0)
    stated = {
        name: x for name, x in export.attributes.items() if whole.any(name, x.null_count < len(x))
    }
    return {name: pa.chunked_array(x.take(index)).combine_chunks() for name, x in stated.items()}


def _from_posts(
    platform: Platform,
    export: Export,
    settings: Mapping[str, str],
    items: inputs.Source | None,
    whole: Whole,
) -> Recording:
    columns = export.table.columns
    is_root = ~columns["parent_post"].filled
    if items is None:
        _refuse_rootless(platform, export, whole)
    if whole.all("only roots", is_root.all()):
        logger.warning(f"There is no {platform.event} in this export, so nothing has grown.")
    if not columns["cascade"].filled.all():
        del columns["cascade"]
    read = times.parse_times(columns.pop("time"))
    time, followers = _in_seconds(read), event_table.read_followers(export.table)
    copied = np.asarray(columns.pop("copied").values) if "copied" in columns else is_root & False
    rows, cascade = links.read_rows(columns, time, followers, whole, started=False, mapped=True)
    if platform.shape == "star":
        rows = dataclasses.replace(
            rows, link_row=rows.link_row[:0], link_user=rows.link_user[:0], linked=False
        )
    root_row = np.full(len(rows.ids), -1)
    root_row[cascade[is_root][::-1]] = np.flatnonzero(is_root)[::-1]
    if items is not None:
        start = _in_seconds(starts.from_items(items, settings, rows.ids, every=False))
        rows = starts.with_roots(rows, start, marked=True)
    rows = _without_cut_roots(rows, time[~copied].min(initial=np.inf), whole)
    arrow.release(len(cascade))
    return Recording(
        rows=dataclasses.replace(rows, attributes=_attributes(export, root_row, whole)),
        origin=np.zeros(len(rows.ids)),
        unit_seconds=1.0,
        dated=True,
        zone=read.zone,
        timeless=platform.by_day,
        num_rows=len(time),
    )


def _without_cut_roots(rows: Rows, began: float, whole: Whole) -> Rows:
    """A root that is older than all that was collected may have lost its first events."""
    start, events = root_times(rows), ~rows.is_root
    is_cut = starts.before_the_export(rows.cascade[events], rows.time[events], start, began, whole)
    if not is_cut.any() and (older := np.count_nonzero(start < began)):
        logger.warning(
            "Roots older than the first post that was collected: %s. Their earliest events may be "
            "missing.",
            Count(older),
        )
    return dataclasses.replace(rows, is_root=rows.is_root & ~is_cut[rows.cascade])


def _from_papers(export: Export) -> Recording:
    """A reference counts once, and only if it is to another paper that is listed."""
    columns = export.table.columns
    names, lists = ids.as_text(columns["post"]), columns["references"].values
    papers, (paper,) = arrow.encode(names, sort=True)
    cited = arrow.find(pc.list_flatten(lists), papers)
    citing = np.repeat(paper, np.asarray(pc.list_value_length(lists).fill_null(0)))
    pairs = np.unique((citing.astype(np.int64) << 32 | cited)[(cited >= 0) & (cited != citing)])
    moments = times.parse_times(columns["time"])
    found = citations.to_recording(names, paper, moments, pairs >> 32, pairs & 0xFFFFFFFF)
    own = _attributes(export, np.sort(np.unique(paper, return_index=True)[1]), ALONE)
    rows = dataclasses.replace(found.rows, attributes=own)
    return dataclasses.replace(found, rows=rows, timeless=True)
