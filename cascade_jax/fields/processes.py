"""Config fields: processes."""

from collections.abc import Callable

from ml_collections import ConfigDict

RANGES: dict[str, tuple[Callable[[float], bool], str]] = {}
CHOICES: dict[str, tuple[str, ...]] = {}
BY_MODEL: dict[str, dict[str, object]] = {}


def add_to(config: ConfigDict) -> None:
    """Adds the fields, with their defaults."""
