"""The four commands on a folder that is larger than memory, with their peak memory.

python -m benchmarks.scale FOLDER [--rows=303000000] [--steps=describe,train] [--scheduler=ADDRESS]

The folder keeps the input and the model for later runs. With the scratch space, 300 million rows
need about 40 GB.
"""

import argparse
import pathlib

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from benchmarks import timing
from cascade_jax.data.simulation import simulator

_BLOCK = 5_000_000  # Rows that are simulated. Copies of them have other ids, users and starts.
_EVERYWHERE = 20_000  # The keenest users, who are the same in all copies.


def write_lake(folder, rows):
    """Each Parquet file has a random share of the rows of every cascade. Ids are text."""
    events = simulator.simulate(cascades=min(rows, _BLOCK) // 54, users=_BLOCK // 10, seed=7)
    copies, random = max(round(rows / len(events.age)), 1), np.random.default_rng(0)
    start = simulator.FIRST_START + random.integers(int(simulator.SPAN), size=(copies, len(events)))
    shares = np.array_split(random.permutation(len(events.age)), copies)
    row, parent = events.row, events.user[events.parent_indices()]
    folder.mkdir(parents=True)
    for index in range(copies):
        copy = np.repeat(np.arange(copies), list(map(len, own := shares[index:] + shares[:index])))
        event = np.concatenate(own)
        time = start[copy, row[event]] + events.age[event].astype(np.int64)
        kept = time < simulator.FIRST_START + simulator.SPAN
        copy, event = copy[kept], event[kept]

        def names(user, copy=copy, blank=None):
            number = np.where(user < _EVERYWHERE, user, user + copy * len(events.users))
            return pa.array(number, mask=blank).cast(pa.string())

        columns = {
            "cascade": pa.array(row[event] + copy * len(events)).cast(pa.string()),
            "user": names(events.user[event]),
            "parent": names(parent[event], blank=events.parent[event] < 0),
            "time": time[kept],
            "followers": events.followers[event].astype(np.int32),
        }
        parquet.write_table(pa.table(columns), folder / f"{index:03}.parquet", use_dictionary=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=pathlib.Path)
    parser.add_argument("--rows", type=int, default=303_000_000)
    parser.add_argument("--steps", default="describe,packaged,train,predict,backtest")
    parser.add_argument("--scheduler", default="")
    options = parser.parse_args()
    folder, lake = options.folder, options.folder / "lake"
    if not lake.exists():
        write_lake(lake, options.rows)
    print(f"{sum(parquet.read_metadata(x).num_rows for x in lake.iterdir()):,} rows", flush=True)
    data = {"path": lake, "window": "1h", "horizon": "24h", "time_unit": "s"}
    given, workdir = [f"--input={lake}", "--time_unit=s"], f"--workdir={folder}/run"
    steps = {
        "describe": [
            "describe",
            *given,
            "--window=1h",
            "--horizon=24h",
            f"--output={folder}/sizes/",
        ],
        "packaged": ["predict", *given, "--horizon=24h", f"--output={folder}/packaged/"],
        "train": [
            "train",
            "--config=events",
            workdir,
            *(f"--config.data.{k}={x}" for k, x in data.items()),
        ],
        "predict": ["predict", *given, workdir, "--threshold=500", f"--output={folder}/forecasts/"],
        "backtest": ["backtest", workdir, "--threshold=500"],
    }
    where = f"--scratch={folder}", f"--scheduler={options.scheduler}"
    for step in filter(None, options.steps.split(",")):
        run = timing.run_module(f"cascade_jax.{steps[step][0]}", *steps[step][1:], *where)
        print(
            f"{step}: {run.seconds:.0f} s, {run.cpu_seconds:.0f} s of CPU, {run.gigabytes:.2f} GB",
            flush=True,
        )


if __name__ == "__main__":
    main()
