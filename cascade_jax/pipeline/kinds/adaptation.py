"""Which model answers for some cascades or items, given what else the input shows."""

from typing import Any

import numpy as np


def serving(
    trained: Any, data: Any, rows: np.ndarray, cut: np.ndarray, **trust: Any
) -> list[tuple[Any, np.ndarray]]:
    """Each `Trained` to ask, with the positions in `rows` that it answers for."""
    return [(trained, np.arange(len(rows)))]
