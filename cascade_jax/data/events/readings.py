"""Event tables whose rows are readings of a running total: points, likes, views or downloads.

docs/reference/formats.md has the rules. An item becomes a cascade whose events are its readings,
after a root at its start. `Events` says how sizes are then read.
"""

import numpy as np
import pyarrow as pa

from cascade_jax.data.events import ANONYMOUS, starts
from cascade_jax.data.events.counting import Rows
from cascade_jax.data.events.recording import Recording
from cascade_jax.data.messages import IN_COLUMNS, logger, report_count
from cascade_jax.data.scale.whole import Whole
from cascade_jax.data.tabular import numbers, tables, units
from cascade_jax.data.tabular.times import Times
from cascade_jax.errors import UserError

MAX_TOTAL = 10**15


def read_totals(table: tables.Table) -> np.ndarray:
    """Pops the `total` [rows], NaN where blank."""
    column = table.columns.pop("total")
    (total,) = numbers.parse_counts([column], table.comma_locale)
    column.require(~(total > MAX_TOTAL), f"is above the limit of {MAX_TOTAL:,}.")
    if np.isnan(total).all():
        raise UserError(f"{table.label} has no total in any row.")
    report_count("Rows with a blank total, skipped", np.count_nonzero(np.isnan(total)))
    report_count("Negative totals taken as 0", np.count_nonzero(total < 0))
    return np.rint(np.maximum(total, 0))


def to_recording(
    rows: Rows,
    total: np.ndarray,
    time: Times,
    start: Times | None,
    unit: float | None,
    roots: str,
    whole: Whole,
) -> Recording:
    """From the `rows` of a table, of which only the cascades and times count, and totals [rows]."""
    order = np.lexsort([total, rows.time, rows.cascade])
    order = order[~np.isnan(total[order])]
    cascade, moment, total = rows.cascade[order], rows.time[order], total[order]
    kept = np.append((np.diff(cascade) != 0) | (np.diff(moment) != 0), True)  # The highest.
    cascade, moment, total = cascade[kept], moment[kept], total[kept]
    report_count("Readings left out as repeating a moment", np.count_nonzero(~kept))
    falls = np.count_nonzero((np.diff(total) < 0) & (np.diff(cascade) == 0))
    report_count("Readings that are below the one before", falls)
    none = np.zeros(0, np.int32)
    rows = Rows(
        ids=rows.ids,
        users=pa.array([], pa.string()),
        cascade=cascade,
        user=np.full(len(cascade), ANONYMOUS, np.int32),
        time=moment,
        is_root=np.zeros(len(cascade), bool),
        link_row=none,
        link_user=none,
        linked=False,
        columns={"total": total},
        attributes=rows.attributes,
    )
    origin, begins = _clock(rows, time, start, unit, roots, whole)
    clock = time if start is None or time.dated else start
    rooted = starts.with_roots(rows, begins, marked=False, quietly=True)
    return Recording(
        rows=rooted, origin=origin, unit_seconds=unit, dated=clock.dated, zone=clock.zone
    )


def _clock(
    rows: Rows, time: Times, start: Times | None, unit: float | None, roots: str, whole: Whole
) -> tuple[np.ndarray, np.ndarray]:
    """The moment that each item's times count from, and the time at which it begins; [items]."""
    zero = np.zeros(len(rows.ids))
    if start is not None:
        moment = starts.on_the_clock(start, time, unit)
        return (zero, moment) if starts.are_moments(rows, time, moment, whole) else (moment, zero)
    if roots == "first":
        first = np.full(len(zero), np.nan)
        np.fmin.at(first, rows.cascade, rows.time)
        return zero, first
    if time.dated or units.of_unix_time(float(np.median(rows.time))):
        raise UserError(
            "Polling may begin late, so totals need each item's `start`, here or in --items. If "
            f"the first reading is at the start, add roots=first to {IN_COLUMNS}."
        )
    logger.info("There is no `start`, so times count from each item's own.")
    return zero * np.nan, zero
