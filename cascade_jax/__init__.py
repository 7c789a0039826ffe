"""Forecasts of how big a cascade will get.

model = cascade_jax.fit("events.csv", window="1h", horizon="24h")
forecast = model.predict("today.csv", threshold=1000)
model.save("runs/mine")
model = cascade_jax.load("runs/mine")
"""

import importlib
from typing import TYPE_CHECKING, Any

from cascade_jax.errors import UserError

if TYPE_CHECKING:
    from cascade_jax.api import FittedModel, describe_events, fit, load

__all__ = ["FittedModel", "UserError", "describe_events", "fit", "load"]


def __getattr__(name: str) -> Any:
    """Imports the interface on first use, so that every command starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("cascade_jax.api"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
