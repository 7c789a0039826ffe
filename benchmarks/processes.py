"""The point-process and feature-driven models on real data; the tables of docs/benchmarks.md.

python -m benchmarks.processes [--data weibo_ced] [--models hawkes rpp] [--folder runs/processes]

Each finished run leaves a file in the folder, and is not repeated.
"""

import argparse
import dataclasses
import json
import os
import pathlib
import time
from typing import Any

import numpy as np

from cascade_jax import runtime, settings
from cascade_jax._files import write_json
from cascade_jax.data.dataset import load_dataset
from cascade_jax.evaluation import metrics
from cascade_jax.evaluation.threshold import Threshold
from cascade_jax.models.baselines.trees import Trees
from cascade_jax.models.point_process.feature_table import fit_features
from cascade_jax.pipeline import experiment
from cascade_jax.reporting.tables import format_table
from cascade_jax.training.loop import Run

DATA = {
    "seismic": {"path": "seismic/times_events.csv.gz", "end": "7d"},
    "auspol": {"path": "auspol/events.csv.gz", "end": "7d"},
    "weibo_ced": {"path": "weibo_ced/events.csv.gz", "items": "weibo_ced/cascades.csv"}
    | {"columns": "start=published", "min_observed": 10, "max_observed": 1000},
    "twitter15_16": {"path": "twitter15_16/events.csv.gz", "time_unit": "min", "end": "24h"}
    | {"window": "20min", "horizon": "6h", "min_observed": 10, "max_observed": 1000},
}
RAW = {"model.layer": False}
MODELS: dict[str, dict[str, Any]] = {
    "trees": {"model.name": "trees"},
    "hawkes, no prior, raw": {"model.name": "hawkes", "model.prior": "none"} | RAW,
    "hawkes, exponential, raw": {"model.name": "hawkes", "model.kernel": "exponential"} | RAW,
    "hawkes, raw": {"model.name": "hawkes"} | RAW,
    "hawkes": {"model.name": "hawkes"},
    "hawkesn": {"model.name": "hawkesn"},
    "rpp": {"model.name": "rpp"},
    "features": {"model.name": "features"},
    "hybrid": {"model.name": "hybrid"},
}
CLAIMS = [("hawkes", "hawkes, raw"), ("hybrid", "hawkes"), ("hybrid", "features")]
CLAIMS += [("rpp", "hawkes, raw"), ("rpp", "hawkes")]
DOUBLERS = ("hawkes", "features", "hybrid")


def run(name: str, label: str) -> dict[str, Any]:
    """Trains one model, and gives its metrics with each test cascade's errors."""
    root = pathlib.Path(os.environ["CASCADE_JAX_DATA"])
    data = {"window": "1h", "horizon": "24h", "time_unit": "s", "test_share": 0.2} | DATA[name]
    fields = {f"data.{x}": root / y if x in ("path", "items") else y for x, y in data.items()}
    config = settings.read(
        "events", fields | MODELS[label] | {"train.refit": False, "data.sample": 0}
    )
    dataset, began = load_dataset(config), time.process_time()
    trained, scores = experiment.fit_and_score(config, dataset, Run())
    scores["cpu_seconds"] = time.process_time() - began
    test, estimate = dataset.test, trained.model.predict(dataset.test)
    scores["errors"] = {
        "MSLE": np.square(estimate.mean - test.log2_growth).tolist(),
        "ARE": (np.abs(estimate.growth - test.growth) / (test.observed + test.growth)).tolist(),
    }
    if label == "trees":
        plain = Trees.fit(config, dataset, None, plain=True).model.predict(test)
        scores["plain"] = metrics.msle(plain.mean, test.log2_growth)
    if label == "rpp":
        raw = dataclasses.replace(trained.model, layer=None).predict(test)
        scores["raw"] = metrics.msle(raw.mean, test.log2_growth)
    if label in DOUBLERS and name == "weibo_ced":  # All of seismic doubles; little of auspol.
        for size in (25, 50, 200):
            sample, goal = trained.kind.test_set(dataset), Threshold(2.0, relative=True)
            scores[f"doubling at {size}"] = trained.kind.score(
                trained, sample, threshold=goal, observed=size
            ).threshold
    return scores


def report(name: str, runs: dict[str, dict[str, Any]]) -> None:
    """Prints one data set's tables."""

    def are(errors: dict[str, float]) -> list[str]:
        return [f"{errors['mean']:.3f}", f"{errors['median']:.3f}"]

    first = next(iter(runs.values()))
    rows = [["training median", "", "", *are(first["median_size_are"]), "", "", ""]]
    constant = f"{first['baselines']['constant']:.3f}", *are(first["baseline_are"]["constant"])
    rows.append(["constant", "", *constant, "", "", ""])
    for label, x in runs.items():
        nll = f"{x['held_out']['nll_per_event']:.3f}" if "held_out" in x else ""
        shares = (f"{share:.0%}" for share in (x["coverage"], x["doubling"]["accuracy"]))
        errors = f"{x['test_msle']:.3f}", *are(x["test_are"])
        rows.append([label, nll, *errors, *shares, f"{x['cpu_seconds']:.0f}"])
    header = [name, "NLL", "MSLE", "Mean ARE", "Median ARE", "Held", "Doubling", "CPU s"]
    print(f"\n{format_table(header, rows)}\n{first['test_cascades']} test cascades.")
    print(f"The commoner answer to doubling scores {first['doubling']['majority_accuracy']:.0%}.")
    if "rpp" in runs:
        print(f"MSLE of rpp without its layer: {runs['rpp']['raw']:.3f}")
    if plain := runs.get("trees", {}).get("plain"):
        ratios = ", ".join(f"{x} {runs[x]['test_msle'] / plain:.2f}" for x in runs if "," not in x)
        print(f"MSLE as a multiple of that of trees on timing and shape, {plain:.3f}: {ratios}")
    for ours, theirs in (pair for pair in CLAIMS if set(pair) <= set(runs)):
        for score, errors in runs[ours]["errors"].items():
            gaps = np.subtract(errors, runs[theirs]["errors"][score])
            low, high = metrics.bootstrap_interval(gaps)
            print(f"{score}, {ours} less {theirs}: {gaps.mean():+.3f} ({low:+.3f} to {high:+.3f})")
    for label, x in runs.items():
        for key in (key for key in x if key.startswith("doubling at")):
            task = x[key]
            print(f"{label}, {key}: {task['accuracy']:.3f} against {task['majority_accuracy']:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=[*DATA, "news"], choices=[*DATA, "news"])
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=MODELS)
    parser.add_argument("--folder", type=pathlib.Path, default="runs/processes")
    options = parser.parse_args()
    runtime.configure()
    for name in (name for name in options.data if name in DATA):
        files = {label: options.folder / name / f"{label}.json" for label in options.models}
        for label, file in files.items():
            if not file.exists():
                write_json(file, run(name, label))
        report(name, {label: json.loads(file.read_text()) for label, file in files.items()})
    for minutes in (5, 10) if "news" in options.data else ():
        table = f"{os.environ['CASCADE_JAX_DATA']}/known_answers/news_features_{minutes}min.csv.gz"
        print(f"News, {minutes} minutes:", fit_features(table).metrics)


if __name__ == "__main__":
    main()
