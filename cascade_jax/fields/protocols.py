"""Config fields: protocols."""

from collections.abc import Callable

from ml_collections import ConfigDict

RANGES: dict[str, tuple[Callable[[float], bool], str]] = {}
CHOICES: dict[str, tuple[str, ...]] = {"data.counting": ("users", "paths")}
BY_MODEL: dict[str, dict[str, object]] = {}


def add_to(config: ConfigDict) -> None:
    """Adds the fields, with their defaults."""
    data = config.data
    data.max_cascades = 0  # Keeps only so many, evenly spaced in time. 0: all.
    data.counting = "users"  # Or "paths": a user who acts twice in a cascade counts twice.
    data.hours = ""  # Keeps cascades that start then, as in "08:00-24:00". Empty: all.
    data.skip_dates = ""  # Drops those that start then, as in "1997-01-01.." or "04-11..04-30".
    data.utc_offset = 0.0  # In hours: the time zone of those two.
    data.global_graph = ""  # A global_graph.txt, whose weights guide the walks of deepcas.
