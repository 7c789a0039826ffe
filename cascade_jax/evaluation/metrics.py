"""Scores of forecasts against what happened."""

from typing import Any

import numpy as np

from cascade_jax.data.events import Cascades
from cascade_jax.evaluation.calibration import Calibration, Estimate
from cascade_jax.evaluation.threshold import Threshold

COVERAGE = 0.8
DOUBLE = Threshold(2.0, relative=True)


def msle(log2_predicted: np.ndarray, log2_growth: np.ndarray) -> float:
    """Mean of `(log2(predicted + 1) - log2(growth + 1))**2`, from those logs, each [cascades].

    A negative prediction counts as no growth.
    """
    if log2_predicted.shape != log2_growth.shape:
        raise ValueError(f"Shapes differ: {log2_predicted.shape} and {log2_growth.shape}.")
    return float(np.mean(np.square(np.maximum(log2_predicted, 0.0) - log2_growth)))


def published_errors(predicted: np.ndarray, growth: np.ndarray) -> dict[str, float]:
    """The other formulas that papers call MSLE and "MAPE", from counts [cascades].

    None is a percentage error on counts. docs/models.md gives the formulas.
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
    errors = (np.abs(predicted_size - size) / size)[np.isfinite(predicted_size)]
    return {
        "mean": float(errors.mean()) if len(errors) else None,
        "median": float(np.median(errors)) if len(errors) else None,
        "not_finite": len(size) - len(errors),
    }


def size_errors(estimate: Estimate, test: Cascades) -> dict[str, Any]:
    """`are` of an estimate."""
    return are(test.observed + estimate.growth, test.observed + test.growth)


def threshold_scores(
    estimate: Estimate,
    calibration: Calibration,
    test: Cascades,
    goal: Threshold,
    share: np.ndarray | float = 1.0,
) -> dict[str, Any]:
    """How well the chance of reaching a threshold tells which cascades do; yes is 50% or more.

    `share` is that of `Calibration.interval`.
    """
    needed = goal.sizes(test.observed) - test.observed
    chance = calibration.chance_of_reaching(estimate, needed, share)
    reached = test.growth >= needed
    return {
        "threshold": str(goal),
        "cascades": len(test),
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


def paired_interval(ours: np.ndarray, theirs: np.ndarray, truth: np.ndarray) -> list[float]:
    """A 95% bootstrap interval for our MSLE less theirs, from log2(growth + 1) [cascades]."""
    return bootstrap_interval(np.square(ours - truth) - np.square(theirs - truth))


def bootstrap_interval(differences: np.ndarray) -> list[float]:
    """A 95% interval for the mean of differences [cascades]."""
    random = np.random.default_rng(0)
    means = [random.choice(differences, len(differences)).mean() for _ in range(1000)]
    return np.quantile(means, [0.025, 0.975]).tolist()


def score(
    estimate: Estimate, calibration: Calibration, baselines: dict[str, Estimate], test: Cascades
) -> dict[str, Any]:
    """The figures of metrics.json that concern the test cascades."""
    truth = test.log2_growth
    low, high = calibration.interval(estimate, COVERAGE)
    return {
        "test_cascades": len(test),
        "zero_share": float(np.mean(test.growth == 0)),
        "test_msle": msle(estimate.mean, truth),
        **{f"test_{x}": y for x, y in published_errors(estimate.growth, test.growth).items()},
        "test_are": size_errors(estimate, test),
        "baseline_are": {name: size_errors(other, test) for name, other in baselines.items()},
        "baselines": {name: msle(other.mean, truth) for name, other in baselines.items()},
        "difference_intervals": {
            name: paired_interval(estimate.mean, other.mean, truth)
            for name, other in baselines.items()
        },
        "coverage": float(np.mean((low <= test.growth) & (test.growth <= high))),
        "interval_score": interval_score(low, high, test.growth),
        "doubling": threshold_scores(estimate, calibration, test, DOUBLE),
    }
