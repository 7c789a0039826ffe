"""The paper's four claims, each put as runs that should beat others on the same cascades."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from cascade_jax.reproduction.plan import BASELINES, MAIN, RIVALS, Plan, Trial
from cascade_jax.reproduction.results import Outcomes
from cascade_jax.reproduction.runs import Runs

CLAIMS = {
    "baselines": "The model beats DeepCas, DeepHawkes and CasCN",
    "timing": "Timing alone beats the graph alone",
    "top_k": "Top-K pooling beats mean pooling",
    "ratio": "The best pooling ratio is near 0.9",
    "simple": "Not in the paper: the model beats trees and a constant",
}
_PAIRS = {
    "baselines": [(MAIN, rival) for rival in RIVALS],
    "timing": [("vtemporal", "vgraph")],
    "top_k": [("vgraph", "vgraph_mean")],
    "simple": [(MAIN, baseline) for baseline in BASELINES],
}
_BEST, _NEAR = 0.9, 0.15  # The paper's best pooling ratio, and how close counts as near it.
_LEAST_CASCADES = 20
_COLUMNS = ["claim", "window", "first", "second", "difference", "low", "high", "verdict"]


def paired_difference(
    differences: Sequence[np.ndarray], rows: Sequence[np.ndarray]
) -> tuple[float, float]:
    """The mean over seeds of a difference in MSLE, and half the width of its 95% interval.

    The interval joins, as independent errors, Student's over the seeds and a normal one over the
    cascades, in which a cascade that several seeds test counts once. With one seed it is infinite.

    Args:
        differences: For each seed, one model's squared errors less the other's; [test].
        rows: For each seed, which cascades those are; [test].
    """
    means = np.array([x.mean() for x in differences])
    if len(means) < 2:
        return float(means.mean()), np.inf
    over_seeds = stats.t.ppf(0.975, len(means) - 1) * means.std(ddof=1) / np.sqrt(len(means))
    residuals = [(x - x.mean()) / len(x) / len(means) for x in differences]
    by_cascade = np.bincount(np.concatenate(rows), np.concatenate(residuals))
    over_cascades = stats.norm.ppf(0.975) * np.linalg.norm(by_cascade)
    return float(means.mean()), float(np.hypot(over_seeds, over_cascades))


def differences(runs: Runs, outcomes: Outcomes) -> pd.DataFrame:
    """Each comparison that a claim rests on: the MSLE of `first` less that of `second`."""

    def errors(trial: Trial) -> np.ndarray:
        return np.square(outcomes[trial].forecast - runs.dataset(trial).test.log2_growth)

    table = []
    for claim, window in itertools.product(CLAIMS, runs.plan.windows):
        for pair in _pairs(runs.plan, claim):
            first, second = (runs.plan.repeats(window, x) for x in pair)
            if not outcomes.keys() >= {*first, *second}:
                continue
            rows = [runs.dataset(x).test_rows for x in first]
            by_seed = [errors(a) - errors(b) for a, b in zip(first, second, strict=True)]
            mean, margin = paired_difference(by_seed, rows)
            if margin == np.inf or len(rows[0]) < _LEAST_CASCADES:
                margin = np.nan
            verdict = "better" if mean < -margin else "worse" if mean > margin else "undecided"
            names = [f"r = {x}" for x in pair] if claim == "ratio" else pair
            table.append((claim, window, *names, mean, mean - margin, mean + margin, verdict))
    return pd.DataFrame(table, columns=_COLUMNS)


def verdicts(plan: Plan, table: pd.DataFrame) -> pd.DataFrame:
    """Whether each claim holds at each window, from the table of `differences`."""
    rows = []
    for claim, window in itertools.product(CLAIMS, plan.windows):
        found = list(table["verdict"][(table["claim"] == claim) & (table["window"] == window)])
        if "worse" in found:
            verdict = "does not hold"
        elif len(found) < max(len(_pairs(plan, claim)), 1):
            verdict = "not fully tested" if found else "not tested"
        else:
            verdict = "undecided" if "undecided" in found else "holds"
        counts = {name: found.count(name) for name in ("better", "undecided", "worse")}
        rows.append({"claim": claim, "window": window, "verdict": verdict} | counts)
    return pd.DataFrame(rows)


def _pairs(plan: Plan, claim: str) -> Sequence[tuple[str, str] | tuple[float, float]]:
    """Pairs of models or of pooling ratios, of which the first should have the lower MSLE."""
    return _PAIRS.get(claim) or [(_BEST, x) for x in plan.ratios if abs(x - _BEST) > _NEAR]
