"""Times `predict` from a cold process with a warm compilation cache, with its peak memory.

Run: python -m benchmarks.predict [--workdir=runs/demo] [--cases=small,bulk,giant]

Without --workdir it first trains the forecaster on the demo's data.
"""

import pathlib
import tempfile

import numpy as np
import pandas as pd
from absl import app, flags

from benchmarks import timing
from cascade_jax.data import simulator

_WORKDIR = flags.DEFINE_string("workdir", "", "A model trained on the demo's data.")
_CASCADES = flags.DEFINE_integer("cascades", 200_000, "Size of the `bulk` case.")
_CASES = flags.DEFINE_list("cases", "small,bulk,giant", "Which inputs to time.")
_AGE = 3600


def make_input(case):
    """The first hour of simulated cascades, all of which are therefore open.

    small: 100 cascades. bulk: many. giant: those 100, and one of a million events.
    """
    events = simulator.simulate(cascades=_CASCADES.value if case == "bulk" else 100, seed=1)
    table = simulator.to_table(events.take(np.arange(len(events)), events.count_before(_AGE)))
    if case != "giant":
        return table
    user = np.arange(1_000_000)
    giant = {
        "cascade": "giant",
        "user": user.astype(str),
        "parent": np.where(user == 0, "", (user // 3).astype(str)),
        "time": simulator.FIRST_START + user * _AGE // len(user),
        "followers": 100,
    }
    return pd.concat([table, pd.DataFrame(giant)])


def main(_):
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        workdir = f"--workdir={_WORKDIR.value or folder / 'run'}"
        if not _WORKDIR.value:
            timing.run_module("cascade_jax.train", "--config=demo", workdir)
        for case in _CASES.value:
            table = make_input(case)
            table.to_csv(folder / "events.csv", index=False)
            command = ["cascade_jax.predict", workdir, f"--input={folder / 'events.csv'}"]
            command += [f"--output={folder / 'forecast.csv'}", "--threshold=1000"]
            command += ["--time_unit=s", f"--age={_AGE}", f"--end={_AGE}s"]
            timing.run_module(*command)  # Fills the cache.
            run, count = timing.run_module(*command), table["cascade"].nunique()
            print(
                f"{case}: {count:,} cascades, {len(table):,} rows, {run.seconds:.2f} s, "
                f"{count / run.seconds:,.0f} cascades a second, {run.gigabytes:.2f} GB"
            )


if __name__ == "__main__":
    app.run(main)
