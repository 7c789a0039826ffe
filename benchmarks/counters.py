"""Four real counters, by the backtest of `backtests`. Run: python -m benchmarks.counters

The test items are those with a reading before the window and one at or after the horizon. The
rival saw no reading of the window's very age, so the windows here are a second short.
"""

import math
import os

import pandas as pd

from benchmarks import backtests
from benchmarks.backtests import Backtest, Case, seconds

CASES = {
    "news_popularity": Case("17999s", "36h", "platform", 1.187),
    "hackernews_points": Case("5399s", "8h", "site,author:category", 0.522),
    "plugin_downloads": Case("863999s", "60d", "", 0.494),
    "box_office": Case("345599s", "25d", "distributor,opening_theaters", 0.630),
}


def read(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Readings as `cascade,time,total`, and the latest 25,000 items that were read in time."""
    folder = f"{os.environ['CASCADE_JAX_DATA']}/{name}"
    items = pd.read_csv(f"{folder}/items.csv.gz")
    if name == "news_popularity":  # It has no dates, so its articles take turns a minute apart.
        items["published"] = 60 * items.article.rank(method="dense").astype(int)
    items = items.sort_values("published", kind="stable")
    start = items.set_index("item").published
    if os.path.exists(f"{folder}/snapshots.csv.gz"):
        table = pd.read_csv(f"{folder}/snapshots.csv.gz").rename(columns={"count": "total"})
        if name == "news_popularity":
            table["time"] += table.item.map(start)
    else:
        table = pd.read_csv(f"{folder}/daily.csv.gz")
        table = table[table.day == table.groupby("item").cumcount()]  # Up to the first gap.
        table["time"] = table.item.map(start) + 86400 * (table.day + 1)
        if "total" not in table:
            table["total"] = table.groupby("item").views.cumsum()
    in_time = table.time - table.item.map(start) <= seconds(CASES[name].window)
    items = items[items.item.isin(table.item[in_time])].tail(25_000)
    names = {"item": "cascade", "published": "start"}
    table = table[table.item.isin(items.item)].rename(columns=names)
    return table[["cascade", "time", "total"]], items.rename(columns=names)


def backtest(name: str, *, rehearsal: bool = False) -> Backtest:
    (events, items), case = read(name), CASES[name]

    def cut(events: pd.DataFrame) -> Backtest:
        ages = events.groupby("cascade").time.agg(["min", "max"]).reindex(items.cascade)
        ages = ages.sub(items.start.to_numpy(), axis=0)
        usable = (ages["min"] <= seconds(case.window)) & (ages["max"] >= seconds(case.horizon))
        test = items[usable.to_numpy()].tail(math.ceil(usable.sum() / 5))
        return Backtest(events, items, pd.Index(test.cascade), int(test.start.min()))

    found = cut(events)
    return cut(found.past) if rehearsal else found


if __name__ == "__main__":
    backtests.main(CASES, backtest, __doc__)
