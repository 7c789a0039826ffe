"""What `describe` shows: a row for every cascade or item, and a few lines about them all."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax.data import selection
from cascade_jax.data.daily import Series
from cascade_jax.data.daily import reading as daily_reading
from cascade_jax.data.events import Events, growth_between, moments, reading, recording
from cascade_jax.data.events.partitioned import Partitioned
from cascade_jax.data.scale.engine import Engine
from cascade_jax.data.tabular import arrow, inputs, units

_STATUSES = ("open", "complete", "no_root")
_COUNTED = {
    "users": "people, each once in a cascade; --counting=paths counts every event",
    "paths": "every event; --counting=users counts each person once in a cascade",
}


def describe(
    source: inputs.Source,
    window: str,
    horizon: str,
    *,
    end: str = "",
    tweets: inputs.Source | None = None,
    counting: str = "users",
    scheduler: str | None = None,
    scratch: Any = None,
    **fields: Any,
) -> tuple[pa.Table, str]:
    """Reads events or daily series as the arguments say. Returns a table, and a few lines."""
    engine = Engine(scheduler, scratch)
    parts = [] if inputs.is_folder(inputs.resolve(source)) else inputs.parts(source)
    if any(isinstance(x, inputs.Workbook) for x in parts):
        source = parts  # So that it is opened once.
    if inputs.resolve(tweets) is not None or daily_reading.is_daily(
        source, fields.get("columns", "")
    ):
        daily_reading.refuse_end(end)
        daily_reading.refuse_cluster(engine)
        return _of_series(daily_reading.read_series(source, tweets=tweets, **fields))
    units.check_span(window, horizon)
    events = reading.read_events(source, end=end, counting=counting, engine=engine, **fields)
    events, first, last = moments.with_span(events, window, horizon)
    table = of_events(events, first, last)
    return table, _summarise(events, table, first, last, counting)


def _of_series(series: Series) -> tuple[pa.Table, str]:
    """The table is `item,first_day,days,missing_days,views`; `days` includes the missing ones."""
    missing, views = (
        np.bincount(series.row, x, len(series))
        for x in (np.isnan(series.views), np.nan_to_num(series.views))
    )
    first = series.days(np.zeros(len(series), np.int64), series.sizes == 0)
    columns = {"item": series.items.ids, "first_day": first, "days": series.sizes}
    table = pa.table(columns | {"missing_days": missing.astype(np.int64), "views": views})
    facts = {"Items": f"{len(series):,}"}
    if series.sizes.any():
        facts["First days"] = " to ".join(map(str, pc.min_max(first).as_py().values()))
        facts["Days"] = f"{spread(series.sizes)}; {missing.sum():,.0f} missing in all"
        facts["Views"] = spread(np.rint(views).astype(np.int64))
    return table, _aligned(facts)


def of_events(events: Events, window: float, horizon: float) -> pa.Table:
    """Returns `cascade,status,start,observed,growth`, unfiltered; growth is as recorded so far."""
    selection.check_window(events, window)
    selection.check_clock(events, window)
    rows, rootless = np.arange(len(events)), events.sizes == 0
    observed, growth = growth_between(events, window, horizon, rows)
    status = np.where(rootless, 2, selection.is_complete(events, horizon))
    unread = rootless | np.isnan(events.known_to(window, rows))
    columns = {
        "cascade": events.ids,
        "status": pa.array(_STATUSES).take(status),
        "start": moments.as_column(events.start, events),
        "observed": pa.array(observed, mask=unread),
        "growth": pa.array(growth, mask=unread),
    }
    return pa.table(columns)


def _summarise(
    events: Events, table: pa.Table, window: float, horizon: float, counting: str
) -> str:
    counts = {name: arrow.matches(table["status"], name) for name in _STATUSES}
    statuses = ", ".join(f"{rows.sum():,} {name}" for name, rows in counts.items() if rows.any())
    users = f"{events.num_users:,}"
    if isinstance(events, Partitioned):
        users = f"about {float(f'{events.num_users:.2g}'):,.0f}"
    facts = {
        "Cascades": f"{len(events):,} ({statuses})" if statuses else "0",
        "Events": f"{events.offsets[-1]:,}, by {users} named users",
        "Counted": _COUNTED[counting],
    }
    if events.total is not None:
        del facts["Events"]
        facts["Counted"] = f"polled totals, in {recording.num_readings(events):,} readings"
    rooted = np.asarray(table["observed"].is_valid())
    complete = counts["complete"] & rooted
    if not np.isnan(events.start).all():
        first, last = np.nanmin(events.start), np.nanmax(events.start)
        facts["Starts"] = " to ".join(moments.format_moment(x, events) for x in (first, last))
    ages = [units.format_duration(x, events.unit_seconds) for x in (window, horizon)]
    if rooted.any():
        facts[f"Observed by {ages[0]}"] = spread(table["observed"].filter(rooted).to_numpy())
        growth = table["growth"].filter(complete if complete.any() else rooted).to_numpy()
        label = f"Growth to {ages[1]}" if horizon < math.inf else "Growth"
        scope = "complete cascades" if complete.any() else "so far"
        facts[label] = f"{spread(growth)}; {np.mean(growth == 0):.0%} zero ({scope})"
    if rooted.any() and np.isnan(events.followed).all():
        facts["Note"] = "all count as open until --end says how long they were followed"
    return _aligned(facts)


def _aligned(facts: dict[str, str]) -> str:
    width = max(map(len, facts))
    return "\n".join(f"{name:<{width}}  {value}" for name, value in facts.items())


def spread(counts: np.ndarray) -> str:
    """Describes counts [cascades] in a few words."""
    median, high = np.percentile(counts, [50, 90], method="lower")
    return f"median {median:,}, mean {counts.mean():,.1f}, 90% {high:,}, largest {counts.max():,}"
