"""The files that `benchmarks.everything` times, from seeds that nothing else uses.

Each size has three files of events and three of daily series: "train", "new" for a first call, and
"next", of another size, for a repeated one.
"""

import pathlib

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from cascade_jax.data.simulation import daily_simulator, simulator

CASCADES = {"tiny": 60, "usual": 1000, "large": 10_000}
VIDEOS = {"tiny": 30, "usual": 150, "large": 1500}
GIANT_EVENTS = 100_000
_PARTS = {"train": (4177, 1.0), "new": (5281, 1.0), "next": (6397, 0.7)}  # Seed, share of the size.


def _events(count: int, seed: int) -> pd.DataFrame:
    """Reposts with heavy-tailed sizes, named as people name them."""
    events = simulator.simulate(cascades=count, users=12 * count + 2000, reach=7.0, seed=seed)
    table = simulator.export(events)
    table["cascade"] = f"post-{seed}-" + table["cascade"]
    table[["user", "parent"]] = "@user_" + table[["user", "parent"]]
    return table


def _giant(name: str, fan_out: int, start: pd.Timestamp) -> pd.DataFrame:
    """A cascade that takes most of an hour, in which each user is reposted by `fan_out` others."""
    user = np.arange(GIANT_EVENTS)
    names = pd.Series(user).map("@user_{}".format)
    parent = names[np.maximum(user - 1, 0) // fan_out].reset_index(drop=True).where(user > 0)
    time = start + pd.to_timedelta(user * 3500 // GIANT_EVENTS, "s")
    columns = {"cascade": name, "user": names, "parent": parent, "time": time, "followers": 100}
    return pd.DataFrame(columns)


def _write_events(table: pd.DataFrame, path: pathlib.Path) -> None:
    ordered = table.sort_values("time", kind="stable")
    csv.write_csv(pa.Table.from_pandas(ordered, preserve_index=False), path)


def write(size: str, folder: pathlib.Path) -> None:
    """Writes events_PART.csv, daily_PART.csv and tweets_PART.csv.

    The size "giant" has only events_new.csv: the tiny file with a bushy cascade and a chain added.
    """
    if size == "giant":
        table = _events(CASCADES["tiny"], _PARTS["new"][0])
        giants = [_giant(*x, table["time"].min()) for x in [("bush", 30), ("chain", 1)]]
        return _write_events(pd.concat([table, *giants]), folder / "events_new.csv")
    for part, (seed, share) in _PARTS.items():
        _write_events(_events(round(share * CASCADES[size]), seed), folder / f"events_{part}.csv")
        # A video's seed also counts years.
        series = daily_simulator.simulate(
            items=round(share * VIDEOS[size]), channels=7, seed=seed % 10 + seed // 1000
        )
        for name, table in zip(("daily", "tweets"), daily_simulator.export(series), strict=True):
            csv.write_csv(table, folder / f"{name}_{part}.csv")
