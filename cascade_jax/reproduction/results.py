"""The tables of a reproduction, as they are written to CSV."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import ANONYMOUS, Cascades, observe
from cascade_jax.reproduction.plan import Trial
from cascade_jax.reproduction.runs import Outcome, Runs

type Outcomes = Mapping[Trial, Outcome]


def kept_rows(dataset: Dataset) -> np.ndarray:
    """[cascades] indices of all three parts."""
    return np.sort(np.concatenate([dataset.train_rows, dataset.validation_rows, dataset.test_rows]))


def kept_cascades(dataset: Dataset) -> Cascades:
    """Those cascades, as seen at the window."""
    return observe(dataset.events, dataset.window, dataset.horizon, kept_rows(dataset))


def statistics(runs: Runs) -> pd.DataFrame:
    """The observed part of the data, counted as the paper counts it.

    Nodes are distinct users, and an edge is a participant other than the root. The paper's mean
    size is its edges over its cascades, so it leaves the root out.
    """
    rows = []
    for window, dataset in runs.by_window.items():
        cascades = kept_cascades(dataset)
        user = cascades.events.user
        named = user[user != ANONYMOUS]
        edges = len(user) - len(cascades)
        measured = {
            "cascades": len(cascades),
            "nodes": np.count_nonzero(np.bincount(named)) + len(user) - len(named),
            "edges": edges,
            "mean_size": edges / len(cascades),
            "zero_share": np.mean(cascades.growth == 0),
        }
        theirs = _published(runs, window)
        rows += [(window, name, x, theirs.get(name, np.nan)) for name, x in measured.items()]
    return pd.DataFrame(rows, columns=["window", "statistic", "measured", "published"])


def each_run(runs: Runs, outcomes: Outcomes) -> pd.DataFrame:
    """A row for every run."""
    scores = ("validation_msle", "test_msle", "test_cascades", "zero_share")
    return pd.DataFrame(
        {"window": x.window, "model": x.model, "seed": x.seed, "swept_ratio": x.ratio}
        | {name: outcome.metrics[name] for name in scores}
        | outcome.metrics["baselines"]
        | {
            "epochs": len(outcome.metrics["epoch_seconds"]),
            "training_seconds": sum(outcome.metrics["epoch_seconds"]),
            "workdir": f"{runs.folder.name}/{x.name}",
        }
        for x, outcome in outcomes.items()
    )


def over_seeds(runs: Runs, outcomes: Outcomes, column: str, settings: Sequence) -> pd.DataFrame:
    """Mean scores for each window and each of `settings`: models, or pooling ratios."""
    rows = []
    for window, setting in itertools.product(runs.plan.windows, settings):
        metrics = pd.DataFrame([outcomes[x].metrics for x in runs.plan.repeats(window, setting)])
        row = {"window": window, column: setting}
        if column == "model":
            row["published"] = _published(runs, window).get(setting, np.nan)
        row |= {
            "test_msle": metrics["test_msle"].mean(),
            "test_msle_sd": metrics["test_msle"].std(),
            "validation_msle": metrics["validation_msle"].mean(),
            "seeds": len(metrics),
            "zero_share": metrics["zero_share"].mean(),
        }
        rows.append(row | dict(pd.DataFrame(list(metrics["baselines"])).mean()))
    return pd.DataFrame(rows)


def _published(runs: Runs, window: str) -> dict[str, float]:
    dataset, paper = runs.by_window[window], runs.plan.published
    return paper.at(dataset.window, dataset.events.unit_seconds) if paper else {}
