"""Scores of forecasts against what happened."""

import numpy as np


def msle(log2_predicted: np.ndarray, log2_growth: np.ndarray) -> float:
    """Mean of `(log2(predicted + 1) - log2(growth + 1))**2`, from those logs, each [cascades].

    A negative prediction counts as no growth.
    """
    if log2_predicted.shape != log2_growth.shape:
        raise ValueError(f"Shapes differ: {log2_predicted.shape} and {log2_growth.shape}.")
    return float(np.mean(np.square(np.maximum(log2_predicted, 0.0) - log2_growth)))
