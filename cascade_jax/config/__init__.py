"""The typed config of a run, and the one function that resolves it.

`sections` has the fields that every run has, and `models` those that each built-in model adds.
Config files and flags only *state* fields; `settings` turns what they state into a `Config`.
"""

from cascade_jax.config.resolving import flatten, resolve
from cascade_jax.config.sections import Config, DataConfig, ModelConfig, TrainConfig

__all__ = ["Config", "DataConfig", "ModelConfig", "TrainConfig", "flatten", "resolve"]
