"""The forecaster beside boosted trees on real data, which $CASCADE_JAX_DATA must hold.

python -m benchmarks.accuracy [main ranges ablation]
"""

import argparse
import concurrent.futures
import dataclasses
import functools
import itertools
import math
import statistics
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from benchmarks.honest import NAMES, config_for
from cascade_jax import runtime
from cascade_jax.data.dataset import Dataset, load_dataset
from cascade_jax.evaluation.scored import Scored
from cascade_jax.models.baselines.trees import Trees
from cascade_jax.pipeline import experiment
from cascade_jax.pipeline.trained import Trained
from cascade_jax.reporting.tables import format_table
from cascade_jax.training.loop import Run

ABLATIONS = {
    "default": {},
    "no encoders": {"model.encoders": False},
    "no trees": {"model.trees": False},
    "no time of day": {"model.context": False},
    "no recency": {"model.recency": 1.0},
}
# A multiple of the trained window, and the least and most observed.
CASES = {
    "window / 4": (0.25, 1, math.inf),
    "window": (1, 1, math.inf),
    "window x 4": (4, 1, math.inf),
    "under 10": (1, 1, 9),
    "over 1,000": (1, 1001, math.inf),
}


def together(work: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        return list(pool.map(work, *arguments))


def against_trees(trained: Trained, dataset: Dataset) -> dict[str, float]:
    """Scores a model on a data set's test part, beside trees fitted to that data set."""
    fit = Trees.fit(trained.config, dataset, None)
    trees = dataclasses.replace(trained, model=fit.model, calibrations=fit.calibrations)
    ours, theirs = (
        Scored(
            name="", examples=dataset.test, distribution=x.distribution(dataset.test), baselines={}
        ).scores
        for x in (trained, trees)
    )
    names = ("test_msle", "coverage", "interval_score")
    return {name: ours[name] for name in names} | {f"trees {name}": theirs[name] for name in names}


@functools.cache
def run(name: str, seed: int, ablation: str) -> dict[str, float]:
    config = config_for(name, {"seed": seed} | ABLATIONS[ablation])
    dataset = load_dataset(config)
    trained, scores = experiment.fit_and_score(config, dataset, Run())
    return against_trees(trained, dataset) | {"constant": scores["baselines"]["constant"]}


HEADER = ["MSLE", "Trees", "Ratio", "Covered", "Interval score", "Trees"]


def cells(scores: dict[str, float]) -> list[str]:
    ours, theirs = scores["test_msle"], scores["trees test_msle"]
    intervals = [f"{scores[name]:.2f}" for name in ("interval_score", "trees interval_score")]
    return [
        f"{ours:.3f}",
        f"{theirs:.3f}",
        f"{ours / theirs:.3f}",
        f"{scores['coverage']:.1%}",
        *intervals,
    ]


def main_table() -> str:
    together(run, NAMES * 3, np.repeat(range(3), len(NAMES)).tolist(), itertools.repeat("default"))
    rows, ratios = [], []
    for name in NAMES:
        runs = [run(name, seed, "default") for seed in range(3)]
        mean = {key: statistics.mean(scores[key] for scores in runs) for key in runs[0]}
        spread = statistics.stdev(scores["test_msle"] for scores in runs)
        rows.append([name, *cells(mean), f"{spread:.3f}", f"{mean['constant']:.3f}"])
        ratios.append(mean["test_msle"] / mean["trees test_msle"])
    table = format_table(["Three seeds", *HEADER, "Seeds' deviation", "Constant"], rows)
    return f"{table}\nGeometric mean of the ratios: {statistics.geometric_mean(ratios):.3f}"


def ranges_of(name: str) -> list[list[str]]:
    """One model with no size filter, as users get, on every case that the data has enough of."""
    config = config_for(name, {"data.min_observed": 1, "data.max_observed": 0})
    dataset = load_dataset(config)
    trained, rows = experiment.fit_and_score(config, dataset, Run())[0], []
    for case, (multiple, least, most) in CASES.items():
        window = multiple * dataset.window
        observed = dataset.events.count_before(window)
        inside = (least <= observed) & (observed <= most)
        parts = {
            field: getattr(dataset, field)[inside[getattr(dataset, field)]]
            for field in ("train_rows", "validation_rows", "test_rows")
        }
        served = window < dataset.horizon and window <= trained.model.oldest_age
        if served and min(map(len, parts.values())) >= 25:
            scores = against_trees(trained, dataclasses.replace(dataset, window=window, **parts))
            rows.append([f"{name}, {case}", f"{len(parts['test_rows']):,}", *cells(scores)])
    return rows


def ranges_table() -> str:
    rows = together(ranges_of, ["hepph_2y", "weibo_ced", "twitter15_16", "aps", "seismic"])
    return format_table(["Case", "Test cascades", *HEADER], [row for some in rows for row in some])


def ablation_table() -> str:
    rows = []
    for ablation in ABLATIONS:
        runs = together(lambda name, ablation=ablation: run(name, 0, ablation), NAMES)
        ratios = [scores["test_msle"] / scores["trees test_msle"] for scores in runs]
        rows.append([ablation, *(f"{r:.3f}" for r in [*ratios, statistics.geometric_mean(ratios)])])
    return format_table(["MSLE over the trees', one seed", *NAMES, "Geometric mean"], rows)


if __name__ == "__main__":
    tables = {"main": main_table, "ranges": ranges_table, "ablation": ablation_table}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Of {', '.join(tables)}; all by default.")
    runtime.configure()
    for part in parser.parse_args().parts or tables:
        print(tables[part](), end="\n\n", flush=True)
