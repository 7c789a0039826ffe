"""The models, by family. `Model` is what they have in common, and what a new one extends."""

lazy from cascade_jax.evaluation.distribution import Estimate
lazy from cascade_jax.models.daily.interface import DailyModel, daily_fit
lazy from cascade_jax.models.interface import Fit, Model

__all__ = ["DailyModel", "Estimate", "Fit", "Model", "daily_fit"]
