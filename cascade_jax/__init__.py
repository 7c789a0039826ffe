"""Forecasts of how big a cascade will get, and of daily views.

forecast = cascade_jax.forecast("thread.json", horizon="24h")  # With no training.
model = cascade_jax.fit("events.csv", window="1h", horizon="24h")
forecast = model.predict("today.csv", threshold=1000)
model.save("runs/mine")
model = cascade_jax.load("runs/mine")
"""

from cascade_jax.errors import UserError

# Lazy, so that every command starts quickly.
lazy from cascade_jax.api import describe_events, fit, forecast, load
lazy from cascade_jax.models.point_process.feature_table import fit_features
lazy from cascade_jax.models.registry import register_model
lazy from cascade_jax.pipeline.fitted import FittedDailyModel, FittedModel
lazy from cascade_jax.processes.hawkes.single import Hawkes
lazy from cascade_jax.processes.hawkes.single_fit import fit_hawkes, fit_hawkesn
lazy from cascade_jax.processes.hawkes.sir import SIR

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
    "forecast",
    "load",
    "register_model",
]
