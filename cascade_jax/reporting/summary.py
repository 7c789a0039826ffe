"""What `describe` shows: a row for every cascade, and a few lines about them all."""

import math

import numpy as np
import pyarrow as pa

from cascade_jax.data import dataset
from cascade_jax.data.events import Events, observe, recording
from cascade_jax.data.tabular import arrow, times, units

_STATUSES = ("open", "complete", "no_root")


def describe(events: Events, window: float, horizon: float) -> pa.Table:
    """Returns `cascade,status,start,observed,growth`, unfiltered; growth is as recorded so far."""
    dataset.check_window(events, window)
    dataset.check_clock(events, window)
    cascades, rootless = observe(events, window, horizon), events.sizes == 0
    status = np.where(rootless, 2, dataset.is_complete(events, horizon))
    start = pa.array(events.start, mask=np.isnan(events.start))
    if events.dated and events.unit_seconds:
        start = times.to_timestamps(events.start * events.unit_seconds)
    columns = {
        "cascade": events.ids,
        "status": pa.array(_STATUSES).take(status),
        "start": start,
        "observed": pa.array(cascades.observed, mask=rootless),
        "growth": pa.array(cascades.growth, mask=rootless),
    }
    return pa.table(columns)


def summarise(events: Events, table: pa.Table, window: float, horizon: float) -> str:
    """Puts the table that `describe` made into a few lines."""
    counts = {name: arrow.matches(table["status"], name) for name in _STATUSES}
    statuses = ", ".join(f"{rows.sum():,} {name}" for name, rows in counts.items() if rows.any())
    facts = {
        "Cascades": f"{len(events):,} ({statuses})",
        "Events": f"{len(events.age):,}, by {len(events.users):,} named users",
    }
    rooted, complete = ~counts["no_root"], counts["complete"]
    if not np.isnan(events.start).all():
        first, last = np.nanmin(events.start), np.nanmax(events.start)
        facts["Starts"] = " to ".join(recording.format_moment(x, events) for x in (first, last))
    ages = [units.format_duration(x, events.unit_seconds) for x in (window, horizon)]
    if rooted.any():
        facts[f"Observed by {ages[0]}"] = spread(table["observed"].filter(rooted).to_numpy())
        growth = table["growth"].filter(complete if complete.any() else rooted).to_numpy()
        label = f"Growth to {ages[1]}" if horizon < math.inf else "Growth"
        scope = "complete cascades" if complete.any() else "so far"
        facts[label] = f"{spread(growth)}; {np.mean(growth == 0):.0%} zero ({scope})"
    if rooted.any() and np.isnan(events.followed).all():
        facts["Note"] = "all count as open until --end says how long they were followed"
    width = max(map(len, facts))
    return "\n".join(f"{name:<{width}}  {value}" for name, value in facts.items())


def spread(counts: np.ndarray) -> str:
    """Describes counts [cascades] in a few words."""
    median, high = np.percentile(counts, [50, 90], method="lower")
    return f"median {median:,}, mean {counts.mean():,.1f}, 90% {high:,}, largest {counts.max():,}"
