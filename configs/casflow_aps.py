"""Citations in APS journals, filtered, counted and split as by CasFlow.

Run: python -m cascade_jax.train --config=configs/casflow_aps.py

Its windows are 1095d and 1826d. docs/reproducing.md says where to get the file.
"""

from ml_collections import ConfigDict

from cascade_jax import defaults


def get_config() -> ConfigDict:
    config = defaults.get_config()
    config.data.name = "aps"
    config.data.window = "1095d"
    config.data.horizon = "7305d"
    config.data.end = "7305d"  # CasFlow takes every label as complete.
    config.data.skip_dates = "1997-01-01.."
    config.data.min_observed = 10
    config.data.counting = "paths"
    config.data.split = "casflow"
    return config
