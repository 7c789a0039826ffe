"""HEP-PH citations, as in the paper. Run: python -m cascade_jax.train --config=configs/hepph.py"""

from ml_collections import ConfigDict

from cascade_jax import defaults


def get_config() -> ConfigDict:
    config = defaults.get_config()
    config.data.name = "hepph"
    config.data.window = "3y"
    config.data.split = "random"
    config.data.min_observed = 8  # 7 to 1,000 citers, and the root.
    config.data.max_observed = 1001
    return config
