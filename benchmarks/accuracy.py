"""The forecaster beside boosted trees on the sets of `honest`, which $CASCADE_JAX_DATA must hold.

python -m benchmarks.accuracy [main windows ages]
"""

import argparse
import concurrent.futures
import functools
import logging
import multiprocessing
import statistics
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import backtests
from benchmarks.honest import NAMES, config_for
from cascade_jax import runtime
from cascade_jax.data.dataset import load_dataset
from cascade_jax.data.events import observe
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models.baselines.trees import Trees
from cascade_jax.pipeline import experiment
from cascade_jax.reporting.tables import format_table
from cascade_jax.training.loop import Run

WINDOWS = [
    ("hepph_2y", "1y", "3y"),
    ("weibo_ced", "30min", "12h"),
    ("weibo_ced", "3h", "48h"),
    ("twitter15_16", "20min", "6h"),
    ("aps", "3y", "20y"),
    ("seismic", "10min", "6h"),
    ("seismic", "1h", "24h"),
]


def start() -> None:
    runtime.configure()
    logging.disable()


def together(work: Callable[..., Any], jobs: Iterable[tuple]) -> list[Any]:
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(2, context, start) as pool:
        return [x.result() for x in [pool.submit(work, *job) for job in jobs]]


def run(name: str, fields: dict[str, Any]) -> dict[str, float]:
    """The forecaster's scores, and the MSLE of trees with all its inputs and of plain ones."""
    config = config_for(name, fields)
    dataset = load_dataset(config)
    scores = experiment.fit_and_score(config, dataset, Run())[1]
    plain = Trees.fit(config, dataset, None, plain=True).model.predict(dataset.test)
    found = {name: scores[name] for name in ("test_msle", "coverage")} | scores["baselines"]
    return found | {"plain": msle(plain.mean, dataset.test.log2_growth)}


def seeds_table(cases: dict[str, tuple[str, dict[str, Any]]], seeds: int) -> str:
    jobs = [(name, own | {"seed": seed}) for name, own in cases.values() for seed in range(seeds)]
    runs = pd.DataFrame(together(run, jobs)).groupby(np.repeat(list(cases), seeds), sort=False)
    mean = runs.mean().assign(deviation=runs.test_msle.std())
    mean["ratio"] = mean.test_msle / mean.plain
    columns = ["test_msle", "deviation", "trees", "plain", "ratio", "constant", "coverage"]
    rows = [[case, *(f"{x:.3f}" for x in row)] for case, row in mean[columns].iterrows()]
    table = format_table(["Data", *columns], rows)
    return f"{table}\nGeometric mean of the ratios: {statistics.geometric_mean(mean.ratio):.3f}"


def ages_of(name: str) -> list[list[str]]:
    """One model with no size filter, as users get, asked at several ages."""
    config = config_for(name, {"data.min_observed": 1, "data.max_observed": 0})
    dataset = load_dataset(config)
    trained, rows = experiment.fit_and_score(config, dataset, Run())[0], []
    size = pd.Series(dataset.test.observed + dataset.test.growth)
    threshold = size.quantile(0.95, interpolation="higher")
    ages = backtests.AGES
    if name == "weibo_ced":
        ages, threshold = {"5 min": 1 / 12, "10 min": 1 / 6} | ages, 500
    for label, multiple in ages.items():
        if (age := multiple * dataset.window) <= min(trained.model.oldest_age, dataset.horizon / 2):
            seen = observe(dataset.events, age, dataset.horizon, dataset.test_rows)
            growth = trained.distribution(seen)
            forecast = {"observed": seen.observed, "growth": growth.point}
            forecast |= dict(zip(("growth_low", "growth_high"), growth.interval(), strict=True))
            forecast["growth_mean"] = growth.mean
            forecast["p_exceed"] = growth.chance_of_reaching(threshold - seen.observed)
            found = backtests.scores(pd.DataFrame(forecast), size, threshold)
            rows.append([f"{name}, {label}", *backtests.cells(found)])
    return rows


def ages_table() -> str:
    rows = together(ages_of, zip(["weibo_ced", "hepph_2y", "twitter15_16", "aps", "seismic"]))
    return format_table(backtests.HEADER, [row for some in rows for row in some])


if __name__ == "__main__":
    others = {f"{x}, {a}, {b}": (x, {"data.window": a, "data.horizon": b}) for x, a, b in WINDOWS}
    tables = {
        "main": functools.partial(seeds_table, {name: (name, {}) for name in NAMES}, 3),
        "windows": functools.partial(seeds_table, others, 1),
        "ages": ages_table,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Of {', '.join(tables)}; all by default.")
    for part in parser.parse_args().parts or tables:
        print(tables[part](), end="\n\n", flush=True)
