"""Forecasts of how big a cascade will get, and of daily views.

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
    from cascade_jax.cascades.feature_table import fit_features
    from cascade_jax.daily.fitted import FittedDailyModel
    from cascade_jax.processes.single import Hawkes
    from cascade_jax.processes.single_fit import fit_hawkes, fit_hawkesn
    from cascade_jax.processes.sir import SIR

__all__ = [
    "SIR",
    "FittedDailyModel",
    "FittedModel",
    "Hawkes",
    "UserError",
    "describe_events",
    "fit",
    "fit_features",
    "fit_hawkes",
    "fit_hawkesn",
    "load",
]
_MODULES = {  # Of those that are not in `api`.
    "SIR": "processes.sir",
    "Hawkes": "processes.single",
    "fit_features": "cascades.feature_table",
    "fit_hawkes": "processes.single_fit",
    "fit_hawkesn": "processes.single_fit",
}


def __getattr__(name: str) -> Any:
    """Imports the interface on first use, so that every command starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"cascade_jax.{_MODULES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
