"""From readings of a running total to a table of days.

A day's views are the total at its end less that at its start, in UTC. Between two readings the
total is taken to rise evenly. It is 0 at the upload, but what a late first reading finds belongs to
no day, and nor does what follows the last midnight.
"""

import dataclasses
from collections.abc import Mapping

import numpy as np

from cascade_jax.data.daily import Items, cells
from cascade_jax.data.daily.cells import MAX_DAYS
from cascade_jax.data.messages import report_count
from cascade_jax.data.ragged import ranges
from cascade_jax.data.tabular import arrow, inputs, sources, tables, times, units
from cascade_jax.errors import UserError


def read_readings(source: inputs.Source, renamed: Mapping[str, str]) -> cells.Cells:
    """A cell for each row, whose `views` are totals. Its `day` is the date alone."""
    required = ["item", "day", "views"]
    wanted = cells.wanted([*required, *cells.ITEM_COLUMNS], required, renamed, main=True)
    return cells.to_cells(tables.read_table(source, wanted), ["views"])


def _moments(readings: cells.Cells) -> np.ndarray:
    """[readings] in days since 1970, or since the item began. A day alone stands for its end."""
    if not readings.dated:
        return readings.day + float(readings.day.min() == 0)
    written = readings.written
    is_text = arrow.is_text(written.values)
    if is_text and not arrow.matches(written.values, r".*:.*|\d{12,}").any():
        return readings.day + 1.0
    read = times.parse_days(written)
    is_day = read.zone == "none" and not is_text and not (read.values % units.DAY).any()
    return read.values / units.DAY + is_day


def to_days(readings: cells.Cells, items: Items) -> cells.Cells:
    """The views of each whole day that the readings cover."""
    moment, total = _moments(readings), readings.counts["views"]
    row = np.flatnonzero(~np.isnan(total))
    row = row[np.lexsort([total[row], moment[row], readings.item[row]])]
    item, moment, total = readings.item[row], moment[row], total[row]
    upload = items.uploaded / units.DAY if readings.dated else np.zeros(len(items))
    heads = np.flatnonzero(np.diff(item, prepend=-1))
    tails = np.append(heads[1:], len(row))[: len(heads)] - 1
    own, began = item[heads], upload[item[heads]]
    in_time = (moment[heads] > began) & (moment[heads] - began <= 1)
    first = np.where(in_time, np.floor(began), np.ceil(moment[heads]))
    report_count(
        "First totals that belong to no day, as they are not within a day of a `start`",
        np.count_nonzero(~in_time & (total[heads] > 0)),
    )
    days = np.maximum(np.floor(moment[tails]) - first, 0).astype(np.int64)
    if (days > MAX_DAYS).any():
        raise readings.written.error(
            row[tails[days.argmax()]],
            f"is over {MAX_DAYS:,} days after its item's first. Check both.",
        )
    if not days.any():
        raise UserError("The readings cover no whole day, from one midnight in UTC to the next.")
    sources.check_num_rows(days.sum(), "The series, with a row for each day,")

    # Complex numbers sort by item and then by moment, so one search serves all items.
    at = heads[in_time]
    known = np.insert(item + 1j * moment, at, (own + 1j * began)[in_time])
    total = np.insert(total, at, 0)
    owner, midnight = np.repeat(own, days + 1), ranges(first.astype(np.int64), days + 1)
    before = np.searchsorted(known, owner + 1j * midnight, side="right") - 1
    unborn = (before < 0) | (known.real[before] != owner)
    after, lag = np.minimum(before + 1, len(known) - 1), midnight - known.imag[before]
    between = ~unborn & (lag > 0) & (known.real[after] == owner)
    share = np.divide(
        lag, known.imag[after] - known.imag[before], np.zeros(len(lag)), where=between
    )
    level = np.where(unborn, 0, np.rint(total[before] + share * (total[after] - total[before])))
    within = np.diff(owner) == 0
    views, day, owner = np.diff(level)[within], midnight[:-1][within], owner[:-1][within]
    report_count("Midnights whose total is interpolated between two readings", between.sum())
    report_count("Days on which a total was corrected downwards, taken as 0", np.sum(views < 0))

    # The upload's day stands as a blank where it has no views, so that ages count from it.
    unseen = first > np.floor(began)
    owner, day = np.append(owner, own[unseen]), np.append(day, np.floor(began[unseen]))
    views = np.append(np.maximum(views, 0), np.full(unseen.sum(), np.nan))
    origin = row[heads][np.searchsorted(own, owner)]
    return dataclasses.replace(
        readings,
        item=owner,
        day=day.astype(np.int64) + (not readings.dated and int(readings.day.min() > 0)),
        counts={"views": views},
        written=readings.written.take(origin),
        row=origin,
    )
