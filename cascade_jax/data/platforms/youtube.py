"""YouTube's daily views: the download from Studio, and the files of the Reporting API."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax.data.messages import report_count
from cascade_jax.data.platforms.interface import Export, Platform, read_those_with
from cascade_jax.data.tabular import arrow, ids, numbers, sources, tables
from cascade_jax.data.tabular.inputs import Part
from cascade_jax.errors import UserError

# The chart's second column is whatever its tab showed.
_TABS: tuple[str, ...] = (
    "Traffic source",
    "Geography",
    "Cities",
    "City",
    "Content type",
    "Playlist",
    "Device type",
)
_TABS += ("Operating system", "Playback location", "Subscription status", "YouTube product")
_COUNTS = ("Views", "Engaged views")
_REQUIRED = ("item", "day", "views")
_CHART = tables.Wanted(
    {
        "item": ("Content", "Video", *_TABS),
        "day": ("Date",),
        "views": _COUNTS,
        "shares": ("Shares",),
        "start": ("Video publish time",),
        "duration": ("Duration",),
    },
    _REQUIRED,
)
_REPORT = tables.Wanted(
    {x: [x] for x in ("views", "shares")}
    | {"item": ["video_id"], "day": ["date"], "channel": ["channel_id"]},
    _REQUIRED,
)


def _is_studios(header: Sequence[str]) -> bool:
    """Only to the letter, since people's own tables have such columns too."""
    first, second, *_ = *header, ""
    has_count = not set(header).isdisjoint(_COUNTS)
    if first != "Date":  # A table of totals.
        is_tab = first in ("Content", "Video", *_TABS) and second in ("Video title", *_COUNTS)
        return is_tab and has_count and "Date" not in header
    if second in _COUNTS:  # The whole channel's.
        return len(header) == 2 or "Watch time (hours)" in header
    if second in _TABS:
        return has_count and not {"video_id", "Video", "Content"} & set(header)
    return second in ("Content", "Video") and "Video title" in header


def _read_chart(parts: Sequence[Part]) -> Export:
    table, others = read_those_with(parts, _CHART)
    if others == len(parts):
        raise UserError(
            f"{table.label} has no row for each video and day. Give YouTube Studio's zip as it "
            "came, or its Chart data.csv, with Views as the chart's metric."
        )
    duration = table.columns.pop("duration", None)
    attributes = (
        {"duration": pa.array(numbers.parse_counts([duration], table.comma_locale)[0])}
        if duration
        else {}
    )
    return Export(table, {"tables of totals": others}, attributes)


def _read_reports(parts: Sequence[Part]) -> Export:
    """Adds up the rows of a video and day in each file. A day in two files is a repeat."""
    read, unnamed, negative = [], 0, 0
    for table in (tables.read_table(x, _REPORT) for x in parts):
        named = table.columns["item"].filled
        columns = {name: x.filter(named) for name, x in table.columns.items()}
        keys = (ids.as_text(columns[x]).fill_null("") for x in ("item", "day"))
        _, (cell,) = arrow.encode(pc.binary_join_element_wise(*keys, " "))
        first = np.unique(cell, return_index=True)[1]
        own = {name: x.take(first) for name, x in columns.items()}
        for name in own.keys() & {"views", "shares"}:
            (counts,) = numbers.parse_counts([columns[name]], table.comma_locale)
            sums = np.bincount(cell, np.nan_to_num(counts))
            own[name] = dataclasses.replace(own[name], values=pa.array(np.maximum(sums, 0)))
            negative += np.count_nonzero(sums < 0)
        read.append(own)
        unnamed += np.count_nonzero(~named)
    report_count("Days with a negative count, as after a removal, taken as 0", negative)
    table = tables.Table(sources.stacked(read), tables.label_of(parts))
    return Export(table, {"rows without a video": unnamed})


STUDIO = Platform(
    name="YouTube Studio",
    event="view",
    meaning="views, for each line of the chart",
    shape="daily",
    read=_read_chart,
    signs=(_is_studios,),
    asides=("Date,Views", "Date,Engaged views", *_TABS),
)
REPORTS = Platform(
    name="YouTube Reporting API",
    event="view",
    meaning="a video's views, over all its rows",
    shape="daily",
    read=_read_reports,
    signs=tuple(
        f"date,channel_id,video_id,views,{x}"
        for x in ("country_code", "live_or_on_demand", "subscribed_status", "traffic_source_type")
    ),
    zeros="zero to the end",
)
