"""The default model beside pandas and LightGBM, and the time of a small forecast in Python.

python -m benchmarks.everyday [--rows=3000000]
"""

import argparse
import statistics
import tempfile

import cascade_jax
from benchmarks import timing
from cascade_jax import runtime
from cascade_jax.data.simulation import simulator
from cascade_jax.reporting.tables import format_table


def commands(rows, folder):
    events = simulator.simulate(cascades=rows // 54, users=rows // 10, seed=11)
    path, model, output = f"{folder}/events.csv", f"{folder}/model.txt", f"{folder}/out.csv"
    simulator.to_table(events).sample(frac=1, random_state=0).to_csv(path, index=False)
    print(f"{len(events.age):,} rows in {len(events):,} cascades")
    data = {"path": path, "window": "1h", "horizon": "24h", "time_unit": "s"}
    for name in ("forecaster", "trees"):
        workdir = f"--workdir={folder}/{name}"
        flags = [
            f"--config.model.name={name}",
            *(f"--config.data.{k}={x}" for k, x in data.items()),
        ]
        steps = {
            "train": (["--config=events", *flags], [path, model]),
            "predict": (
                [f"--input={path}", "--age=1h", f"--output={output}"],
                [path, model, output],
            ),
        }
        for step, (ours, theirs) in steps.items():
            own = timing.run_module(f"cascade_jax.{step}", workdir, *ours)
            peer = timing.run_module("benchmarks.peers", step, *theirs)
            figures = own.seconds, peer.seconds, own.seconds / peer.seconds, own.gigabytes
            yield [f"{step}, {name}", *(f"{x:.1f}" for x in figures)]


def small_forecast():
    model = cascade_jax.fit(simulator.export(simulator.simulate()), "1h", "24h")
    today = simulator.export(simulator.simulate(seed=5), last=23 * 3600)
    today = today[today.cascade.isin(today.cascade.unique()[-100:])]
    for adapt in (True, False):
        times = [timing.seconds(lambda x=adapt: model.predict(today, adapt=x)) for _ in range(51)]
        about = f"{today.cascade.nunique()} open cascades in {len(today):,} rows, adapt={adapt}"
        print(f"model.predict on {about}: {1000 * statistics.median(times):.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    with tempfile.TemporaryDirectory() as folder:
        rows = list(commands(parser.parse_args().rows, folder))
    print(format_table(["Seconds", "Ours", "LightGBM", "Times as long", "Our GB"], rows))
    runtime.configure()
    small_forecast()


if __name__ == "__main__":
    main()
