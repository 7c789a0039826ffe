"""Times backtests of Weibo at ten minutes, and a watch-list of 100,000 open cascades.

python -m benchmarks.replay
"""

import json
import os
import pathlib
import tempfile

import numpy as np
import pandas as pd

from benchmarks import honest, timing
from cascade_jax import runtime, settings
from cascade_jax.data.simulation import simulator
from cascade_jax.data.tabular import units
from cascade_jax.pipeline import experiment
from cascade_jax.reporting import backtest

WATCHED = 100_000


def report(label: str, command: str, *flags: str) -> None:
    took = timing.run_module(f"cascade_jax.{command}", *flags)
    print(
        f"\n{label}: {took.seconds:.1f} s ({took.cpu_seconds:.1f} of CPU), {took.gigabytes:.2f} GB"
    )


def weibo(folder: pathlib.Path) -> None:
    """The forecaster learns from all but the last year, with no size filter."""
    data = f"{os.environ['CASCADE_JAX_DATA']}/weibo_ced"
    start = pd.read_csv(f"{data}/cascades.csv").published
    fields = {"data.test_share": float((start > start.max() - units.YEAR).mean())}
    fields |= {"data.min_observed": 1, "data.max_observed": 0}
    experiment.train(settings.resolved(honest.config_for("weibo_ced", fields)), folder / "run")
    whole = [f"--input={data}/events.csv.gz", f"--items={data}/cascades.csv", "--horizon=24h"]
    whole += ["--columns=start=published", "--time_unit=s", f"--report={folder}/all.html"]
    cases = {"The last year, trained": [f"--workdir={folder}/run"], "All years, packaged": whole}
    for label, flags in cases.items():
        asked = ["--threshold=500", "--every=10min", f"--scores={folder}/scores.json"]
        report(label, "backtest", *flags, *asked)
        scores = json.loads((folder / "scores.json").read_text())
        print(f"{scores['cascades']:,} cascades, {scores['forecasts']:,} forecasts")
        print(backtest.summary(scores))


def watch_list(folder: pathlib.Path) -> None:
    """Simulated cascades that all began within the last day, by the model of Weibo."""
    events = simulator.simulate(cascades=WATCHED, reach=4.0)
    age = np.random.default_rng(0).integers(1, units.DAY, WATCHED)
    table = simulator.to_table(events.take(rows := np.arange(WATCHED), events.count_before(age)))
    shift = simulator.FIRST_START - age - events.start.astype(np.int64)
    table["time"] += np.repeat(shift, events.count_before(age, rows))
    table.to_parquet(folder / "today.parquet")
    flags = [f"--workdir={folder}/run", f"--input={folder}/today.parquet", "--threshold=500"]
    flags.append("--adapt=false")  # Else the packaged model, which is quicker, would stand in.
    report(f"Forecast of {WATCHED:,}", "predict", *flags)
    report("With its watch-list", "predict", *flags, f"--report={folder}/today.html")
    print(f"The page has {(folder / 'today.html').stat().st_size / 1e6:.0f} MB.")


if __name__ == "__main__":
    runtime.configure()
    with tempfile.TemporaryDirectory() as temporary:
        weibo(pathlib.Path(temporary))
        watch_list(pathlib.Path(temporary))
