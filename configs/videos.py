"""Simulated videos whose views are driven by tweets and shares; nothing to download.

Run: python -m cascade_jax.train --config=configs/videos.py
"""

from ml_collections import ConfigDict

from cascade_jax import defaults


def get_config() -> ConfigDict:
    config = defaults.get_config()
    config.model.name = "rnn_mas"
    config.data.name = "simulated"
    config.data.window = "90"
    config.data.horizon = "120"
    return config
