"""ACTIVE: 13,606 YouTube videos, days 91 to 120. One of five folds.

Run: python -m cascade_jax.train --config=configs/active.py [--config.data.fold=1]
All five, pooled: python -m benchmarks.active
"""

from ml_collections import ConfigDict

from cascade_jax import defaults


def get_config() -> ConfigDict:
    config = defaults.get_config()
    config.model.name = "rnn_mas"
    config.data.name = "active"
    config.data.fold = 0
    config.data.window = "90"
    config.data.horizon = "120"
    return config
