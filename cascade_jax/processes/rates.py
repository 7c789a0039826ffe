"""The form in which every point process gives its intensity."""

from typing import NamedTuple

import numpy as np


class Rates(NamedTuple):
    """An intensity at some points, in events for each unit of the data's time.

    Attributes:
        log_intensity: [points] its natural logarithm; finite.
        integral: [points] its integral from the latest event to the point.
    """

    log_intensity: np.ndarray
    integral: np.ndarray
