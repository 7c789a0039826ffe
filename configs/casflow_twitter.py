"""Twitter hashtags, filtered, counted and split as by CasFlow.

Run: python -m cascade_jax.train --config=configs/casflow_twitter.py

Its windows are 1d and 2d. docs/reproducing.md says where to get the file.
"""

from ml_collections import ConfigDict

from cascade_jax import defaults


def get_config() -> ConfigDict:
    config = defaults.get_config()
    config.data.name = "twitter"
    config.data.window = "1d"
    config.data.horizon = "32d"
    config.data.end = "32d"  # CasFlow takes every label as complete.
    config.data.skip_dates = "04-11..04-30"
    config.data.utc_offset = 8.0  # CasFlow uses the computer's zone; CTCP fixes this one.
    config.data.min_observed = 10
    config.data.counting = "paths"
    config.data.split = "casflow"
    return config
