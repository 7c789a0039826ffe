"""Times `describe` from a cold process, with its peak memory.

Run: python -m benchmarks.describe [--events=10000000] [--megabytes=2000] [--cases=usual,reddit]

Beside the usual table runs a DuckDB query that removes repeated users and counts, also from a cold
process (pip install duckdb). They take five turns. Beside each dump of JSON runs polars, which
only reads the same fields and counts nothing.
"""

import os
import pathlib
import tempfile

import numpy as np
import polars as pl
import pyarrow as pa
from absl import app, flags
from pyarrow import csv

from benchmarks import dumps, timing
from cascade_jax.data.simulation import simulator

_EVENTS = flags.DEFINE_integer("events", 10_000_000, "Rows of the `usual` and `posts` cases.")
_MEGABYTES = flags.DEFINE_integer("megabytes", 2000, "The unpacked size of each dump.")
_TABLES = ["usual", "posts", "chain", "star", "singles", "small"]
_CASES = flags.DEFINE_list("cases", [*_TABLES, *dumps.KINDS], "Which inputs to time.")


def write_input(case, num_events, path):
    """Writes shuffled rows.

    usual: simulated reposts with followers. posts: the same, linked by 19-digit post ids and with
    ISO date-times. chain: a million reposts of one another, all at once. star: a million of one
    post. singles: a million cascades of one event. small: a thousand simulated reposts.
    """
    if case in ("chain", "star"):
        user = np.arange(1_000_000)
        parent = pa.array(user - 1 if case == "chain" else 0 * user, mask=user == 0)
        moment = 0 * user if case == "chain" else user
        table = pa.table({"cascade": 0 * user, "user": user, "parent": parent, "time": moment})
    elif case == "singles":
        each = np.arange(1_000_000)
        table = pa.table({"cascade": each, "user": each, "time": 1_704_067_200 + each})
    else:
        num_events = 1000 if case == "small" else num_events
        events = simulator.simulate(cascades=num_events // 80 + 50, users=num_events // 2, reach=28)
        table = pa.Table.from_pandas(simulator.to_table(events))
        if case == "posts":
            parent = 10**18 + np.repeat(events.offsets[:-1], events.sizes) + events.parent
            table = table.select(["cascade", "user"]).append_column(
                "time", table["time"].cast(pa.timestamp("s", "UTC"))
            )
            table = table.append_column("post", pa.array(10**18 + np.arange(len(table))))
            table = table.append_column("parent_post", pa.array(parent, mask=events.parent < 0))
        table = table[:num_events]
    table = table.take(np.random.default_rng(0).permutation(len(table)))
    csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))
    print(f"{case}: {len(table):,} rows, {os.path.getsize(path) / 1e6:,.1f} MB", end="", flush=True)


def main(_):
    for case in _CASES.value:
        with tempfile.TemporaryDirectory() as folder:
            path = str(pathlib.Path(folder) / ("events.csv" if case in _TABLES else case))
            if case in _TABLES:
                write_input(case, _EVENTS.value, path)
            else:
                print(f"{case}: {dumps.write(path, _MEGABYTES.value):,} rows", end="", flush=True)
            reading = [f"--input={path}", "--window=1h", "--horizon=24h", "--time_unit=s"]
            ours = "cascade_jax.describe", *reading, f"--output={path}.csv"
            sides = [ours, ("benchmarks.peers", "duckdb", path, f"{path}.duckdb.csv")]
            turns = [sides] * 5 if case == "usual" else [[ours]]
            runs = np.median([[timing.run_module(*x) for x in turn] for turn in turns], axis=0)
            run, *peers = map(timing.Finished._make, runs)
            print(f", {run.seconds:.2f} s, {run.gigabytes:.2f} GB", end="")
            for peer in peers:
                print(
                    f"; DuckDB {peer.seconds:.2f} s, {run.seconds / peer.seconds:.1f} times", end=""
                )
            if case in dumps.KINDS:
                print(f", {_MEGABYTES.value / run.seconds:.0f} MB/s", end="")
            if case.endswith(".jsonl"):
                peer = pl.scan_ndjson(path, schema=dumps.KINDS[case].fields)
                print(f"; polars {timing.seconds(peer.collect):.2f} s", end="")
            print()


if __name__ == "__main__":
    app.run(main)
