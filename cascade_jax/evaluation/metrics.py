"""Scores of forecasts against what happened."""

from typing import Any

import numpy as np

from cascade_jax.evaluation.distribution import COVERAGE, Distribution
from cascade_jax.evaluation.threshold import Threshold


def msle(log2_predicted: np.ndarray, log2_growth: np.ndarray) -> float:
    """Mean of `(log2(predicted + 1) - log2(growth + 1))**2`, from those logs, each [cascades].

    A negative prediction counts as no growth.
    """
    if log2_predicted.shape != log2_growth.shape:
        raise ValueError(f"Shapes differ: {log2_predicted.shape} and {log2_growth.shape}.")
    return float(np.mean(np.square(np.maximum(log2_predicted, 0.0) - log2_growth)))


def published_errors(predicted: np.ndarray, growth: np.ndarray) -> dict[str, float]:
    """The other formulas that papers call MSLE and "MAPE", from counts [cascades].

    None is a percentage error on counts. docs/reference/training.md gives the formulas.
    """
    ours, truth = np.maximum(predicted, 1.0), np.maximum(growth, 1.0)
    a, b = np.log2(predicted + 1.0), np.log2(growth + 1.0)
    errors = {
        "msle_clamped": np.square(np.log2(ours / truth)),
        "mape_casflow": np.abs(np.log2((ours + 1) / (truth + 1))) / np.log2(truth + 2),
        "mape_casft": np.abs(np.log2((predicted + 2.0) / (growth + 2.0))) / np.log2(growth + 2.0),
        "mape_symmetric": 2 * np.abs(a - b) / np.where(a + b > 0, a + b, 1),
    }
    return {name: float(values.mean()) for name, values in errors.items()}


def are(predicted_size: np.ndarray, size: np.ndarray) -> dict[str, Any]:
    """Absolute relative error of sizes [cascades], root included, over the finite predictions."""
    errors = (np.abs(predicted_size - size) / np.maximum(size, 1))[np.isfinite(predicted_size)]
    return {
        "mean": float(errors.mean()) if len(errors) else None,
        "median": float(np.median(errors)) if len(errors) else None,
        "not_finite": len(size) - len(errors),
    }


def threshold_scores(
    distribution: Distribution, observed: np.ndarray, growth: np.ndarray, goal: Threshold
) -> dict[str, Any]:
    """How well the chance of reaching a threshold tells which cascades do; yes is 50% or more.

    `observed` and `growth` [cascades] are each one's size so far, and what followed.
    """
    needed = goal.sizes(observed) - observed
    chance, reached = distribution.chance_of_reaching(needed), growth >= needed
    return {
        "threshold": str(goal),
        "cascades": len(growth),
        "reached_share": float(reached.mean()),
        "accuracy": float(np.mean((chance >= 0.5) == reached)),
        "majority_accuracy": float(max(reached.mean(), 1 - reached.mean())),
        "brier": float(np.mean(np.square(chance - reached))),
    }


def interval_score(
    low: np.ndarray, high: np.ndarray, growth: np.ndarray, coverage: float = COVERAGE
) -> float:
    """Width plus `2 / (1 - coverage)` times any miss, on the log2(growth + 1) scale; low is good.

    The arguments are counts [cascades].
    """
    low, high, truth = np.log2(np.stack([low, high, growth]) + 1.0)
    miss = np.maximum(low - truth, 0) + np.maximum(truth - high, 0)
    return float(np.mean(high - low + 2 / (1 - coverage) * miss))


def pearson(log2_predicted: np.ndarray, log2_growth: np.ndarray) -> float | None:
    """The correlation of two logs [examples]; None if either is constant."""
    if np.ptp(log2_predicted) == 0 or np.ptp(log2_growth) == 0:
        return None
    return float(np.corrcoef(log2_predicted, log2_growth)[0, 1])


def top_tenth(predicted: np.ndarray, growth: np.ndarray) -> float:
    """The share of the tenth that grew most that is in the tenth forecast to; both [examples].

    Those that tie for the last places share them, so a constant forecast scores a tenth.
    """
    count = max(len(growth) // 10, 1)

    def membership(values: np.ndarray) -> np.ndarray:
        last = np.sort(values)[-count]
        above, tied = values > last, values == last
        return above + tied * (count - above.sum()) / tied.sum()

    return float(membership(predicted) @ membership(growth) / count)


def percentile_errors(predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    """[examples] APE: how many percentile points of `true` lie between forecast and truth.

    A value's percentile counts those equal to it as half below.
    """
    ordered = np.sort(true)

    def percentile(values: np.ndarray) -> np.ndarray:
        ranks = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
        return 50 * ranks / len(true)

    return np.abs(percentile(predicted) - percentile(true))


def bootstrap_interval(differences: np.ndarray) -> list[float]:
    """A 95% interval for the mean of differences [cascades]."""
    random = np.random.default_rng(0)
    means = [random.choice(differences, len(differences)).mean() for _ in range(1000)]
    return (np.quantile(means, [0.025, 0.975]).round(9) + 0.0).tolist()  # A tie is exactly 0.
