"""The packaged model on polled totals and daily series, beside plain rules.

python -m benchmarks.no_history
"""

import logging
import os

import numpy as np
import pandas as pd

import cascade_jax
from benchmarks import counters
from cascade_jax.data.events import observe, reading
from cascade_jax.models.pretrained.model import Pretrained
from cascade_jax.reporting.tables import format_table

ITEMS, ALONE = 1000, 200  # The latest daily items, and how many of them are scored.


def msle(forecast, truth) -> str:
    return (
        f"{np.mean(np.square(np.log2((np.asarray(forecast) + 1) / (np.asarray(truth) + 1)))):.2f}"
    )


def totals(name: str) -> list[str]:
    """The test items of `counters`. The plain rule is that each will double."""
    data, case = counters.backtest(name), counters.CASES[name]
    fields = {"items": data.items[["cascade", "start"]], "time_unit": "s"}
    events = reading.read_events(data.events, **fields)
    window, horizon = map(counters.seconds, (case.window, case.horizon))
    rows = np.flatnonzero(np.isin(events.ids.to_pylist(), data.test.astype(str)))
    seen = observe(events, window, horizon, rows)
    found = cascade_jax.forecast(data.events, horizon, age=window, **fields).growth[rows]
    alone = Pretrained.packaged(horizon, 0.0).predict(seen).growth
    return [f"{name}, totals", *(msle(x, seen.growth) for x in (seen.observed, alone, found))]


def daily(name: str, age: int) -> list[str]:
    """The next 30 days. The plain rule repeats the last week's median."""
    folder = f"{os.environ['CASCADE_JAX_DATA']}/{name}"
    views = pd.read_csv(f"{folder}/daily.csv.gz").pivot(index="item", columns="day", values="views")
    start = pd.read_csv(f"{folder}/items.csv.gz", index_col="item").published.sort_values()
    views = views.reindex(start.index).iloc[:, : age + 30].dropna().tail(ITEMS)
    table = views.stack().rename("views").reset_index()
    table["day"] = pd.to_datetime(table.item.map(start) // 86400 + table.day, unit="D")

    def forecast(some: pd.DataFrame) -> pd.Series:
        return cascade_jax.forecast(some, age=age, ahead=30, columns="daily_views=views").views

    scored = views.tail(ALONE)
    alone = pd.concat(forecast(table[table.item == x]) for x in scored.index)
    plain = 30 * scored.iloc[:, age - 7 : age].median(axis=1)
    found = (plain, alone, forecast(table).tail(ALONE))
    return [f"{name}, day {age}", *(msle(x, scored.iloc[:, age:].sum(axis=1)) for x in found)]


if __name__ == "__main__":
    logging.disable()
    rows = [totals(name) for name in counters.CASES]
    rows += [daily(name, age) for name in ("plugin_downloads", "box_office") for age in (7, 30)]
    print(format_table(["MSLE", "Plain rule", "Alone", "In its file"], rows))
