"""Config fields: processes."""

from collections.abc import Callable

from ml_collections import ConfigDict

RANGES: dict[str, tuple[Callable[[float], bool], str]] = {
    "model.mark_minimum": (lambda value: value == 0 or value >= 1, "0, or at least 1"),
}
CHOICES: dict[str, tuple[str, ...]] = {
    "model.kernel": ("power_law", "exponential"),
    "model.prior": ("learnt", "weak", "none"),
}
BY_MODEL: dict[str, dict[str, object]] = {"hawkesn": {"model.kernel": "exponential"}}


def add_to(config: ConfigDict) -> None:
    """Adds the fields, with their defaults."""
    model = config.model
    # Those of hawkes, hawkesn and hybrid:
    model.kernel = "power_law"  # Or "exponential".
    model.marks = True  # Weigh events by their follower counts, where the data has them.
    model.mark_minimum = 0.0  # Of the followers' Pareto law. 0.0: from the data; 1.0 as published.
    model.prior = "learnt"  # From the training cascades. Or "weak", "none".
    model.layer = True  # Correct the process's expected growth with a random forest.
