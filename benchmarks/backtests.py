"""Seven real data sets with facts about each post, each cut at a moment as a user's would be.

Of a set's latest 25,000 cascades, the last fifth of the complete ones are the test set. The cut-off
is the start of the first of those, and training sees only the events before it.

python -m benchmarks.backtests [NAME ...] [--seeds=3] [--rehearsal]
"""

import argparse
import concurrent.futures
import functools
import logging
import math
import multiprocessing
import os
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import cascade_jax
from cascade_jax import runtime
from cascade_jax.data.tabular import units
from cascade_jax.reporting.tables import format_table


class Case(NamedTuple):
    """`rival` is the test MSLE of a day's work with LightGBM; docs/benchmarks.md describes it."""

    window: str
    horizon: str
    attributes: str
    rival: float


CASES = {
    "reddit_college": Case(
        "1h", "1d", "subreddit,title_chars,title_words,title_question,text_chars,over_18", 1.332
    ),
    "r_mailing_lists": Case("2h", "7d", "list,subject_chars,subject_question,body_bytes", 0.613),
    "news_shares": Case("3h", "7d", "collection,site", 3.092),
    "memetracker": Case("2h", "3d", "", 0.476),
    "twitter_url": Case("3h", "2d", "", 5.954),
    "movietweetings": Case("7d", "60d", "year", 0.688),
    "aftershocks": Case("6h", "7d", "catalogue,magnitude,latitude,longitude", 0.822),
}


class Backtest(NamedTuple):
    """All `events` and `items`, the ids of the `test` cascades, and the `cutoff` in Unix time."""

    events: pd.DataFrame
    items: pd.DataFrame
    test: pd.Index
    cutoff: int

    @property
    def past(self) -> pd.DataFrame:
        return self.events[self.events.time < self.cutoff]


def seconds(duration: str) -> float:
    return units.parse_duration(duration, 1.0, "duration")


def backtest(name: str, *, rehearsal: bool = False) -> Backtest:
    """A `rehearsal` does the same within the past alone, for choosing defaults."""
    folder = f"{os.environ['CASCADE_JAX_DATA']}/{name}"
    items = pd.read_csv(f"{folder}/cascades.csv.gz").tail(25_000)
    events = pd.read_csv(f"{folder}/events.csv.gz", dtype={"user": str, "parent": str})
    events = events[events.cascade.isin(items.cascade)]

    def cut(events: pd.DataFrame, horizon: float) -> Backtest:
        complete = items[items.published + horizon <= events.time.max()]
        test = complete.tail(math.ceil(len(complete) / 5))
        facts = items.drop(columns="published")
        return Backtest(events, facts, pd.Index(test.cascade), int(test.published.min()))

    horizon = seconds(CASES[name].horizon)
    found = cut(events, horizon)
    return cut(found.past, horizon) if rehearsal else found


AGES = {"window / 4": 0.25, "window": 1, "window x 4": 4}


def scores(forecast: pd.DataFrame, size: pd.Series, threshold: float) -> dict[str, float]:
    """Of the forecasts for the test cascades, whose true `size` at the horizon is given."""
    forecast, size = (x[forecast.growth.notna()] for x in (forecast, size))  # Not yet read.
    growth = (size - forecast.observed).clip(0)
    held = growth.between(forecast.growth_low, forecast.growth_high)
    is_open = forecast.observed < threshold
    reached = (size >= threshold)[is_open]
    return {
        "msle": np.mean(np.square(np.log2((forecast.growth + 1) / (growth + 1)))),
        "held": held.mean(),
        "inside": growth.between(forecast.growth_low, forecast.growth_high, "neither").mean(),
        "top": held[forecast.growth.nlargest(len(size) // 20).index].mean(),
        "mean": forecast.growth_mean.sum() / growth.sum(),
        "expected": forecast.p_exceed[is_open].sum(),
        "reached": reached.sum(),
        "chance": average_precision_score(reached, forecast.p_exceed[is_open]),
        "size": average_precision_score(reached, forecast.observed[is_open]),
    }


HEADER = ["Case", "Held", "Inside", "Top 20th", "Mean", "AP", "Of size", "Expected / did"]


def cells(found: Any) -> list[str]:
    """A row of `scores` under HEADER."""
    shares = (f"{found[key]:.0%}" for key in ("held", "inside", "top"))
    others = (f"{found[key]:.2f}" for key in ("mean", "chance", "size"))
    return [*shares, *others, f"{found['expected']:.0f} / {found['reached']:.0f}"]


def run(case: Case, load: Callable[[], Backtest], seed: int) -> pd.DataFrame:
    """Scores the forecaster at each of AGES, and the trees at the window."""
    runtime.configure()
    logging.disable()
    data = load()
    is_counter = "total" in data.events
    reading: dict[str, Any] = {"time_unit": "s", "columns": "" if is_counter else "roots=first"}
    reading["items"] = data.items if case.attributes or is_counter else None
    fit = functools.partial(cascade_jax.fit, data.past, case.window, case.horizon, **reading)
    starts = reading | {"items": data.items if is_counter else None}
    whole = cascade_jax.describe_events(data.events, case.window, case.horizon, **starts)
    whole = whole.set_index("cascade").loc[data.test.astype(str)]
    size, found = whole.observed + whole.growth, {}
    threshold = size.quantile(0.95, interpolation="higher")
    for model, ages in (("forecaster", AGES), ("trees", {"trees": 1})):
        fitted = fit(model=model, seed=seed, attributes=case.attributes, end=data.cutoff)
        for label, multiple in ages.items():
            age = multiple * seconds(case.window)
            forecast = fitted.predict(data.events, age=age, threshold=threshold, **reading)
            forecast = forecast.set_index("cascade").loc[size.index]
            if (forecast.status == "open").any():  # A counter may not have been read yet.
                found[label] = scores(forecast, size, threshold)
    return pd.DataFrame(found).T


def tables(cases: dict[str, Case], runs: dict[str, list[pd.DataFrame]]) -> str:
    accuracy, calibration, ratios = [], [], []
    for name, seeds in runs.items():
        mean, rival = sum(seeds) / len(seeds), cases[name].rival
        ours, trees = mean.msle["window"], mean.msle["trees"]
        spread = np.std([x.msle["window"] for x in seeds], ddof=len(seeds) > 1)
        ratios.append((ours / rival, trees / rival))
        figures = (ours, spread, trees, rival, *ratios[-1])
        accuracy.append([name, *(f"{x:.3f}" for x in figures)])
        calibration += [
            [f"{name}, {label}", *cells(mean.loc[label])] for label in AGES if label in mean.index
        ]
    means = (f"{statistics.geometric_mean(x):.3f}" for x in zip(*ratios, strict=True))
    accuracy.append(["Geometric mean", "", "", "", "", *means])
    first = ["Data", "Forecaster", "Deviation", "Trees", "LightGBM", "Ratio", "Of trees"]
    return f"{format_table(first, accuracy)}\n\n{format_table(HEADER, calibration)}"


def main(cases: dict[str, Case], load: Callable[..., Backtest], description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", help=f"Of {', '.join(cases)}; all by default.")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rehearsal", action="store_true", help="The rival's scores do not apply.")
    options, pending = parser.parse_args(), {}
    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        for name in options.names or cases:
            job = cases[name], functools.partial(load, name, rehearsal=options.rehearsal)
            pending[name] = [pool.submit(run, *job, seed) for seed in range(options.seeds)]
        print(tables(cases, {name: [x.result() for x in seeds] for name, seeds in pending.items()}))


if __name__ == "__main__":
    main(CASES, backtest, __doc__)
