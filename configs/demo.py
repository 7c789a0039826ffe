"""The forecaster on simulated reposts; nothing to download.

Run: python -m cascade_jax.train --config=configs/demo.py
"""

from ml_collections import ConfigDict

from cascade_jax import defaults


def get_config() -> ConfigDict:
    config = defaults.get_config()
    config.model.name = "forecaster"
    config.data.name = "simulated"
    config.data.window = "1h"
    config.data.horizon = "24h"
    return config
