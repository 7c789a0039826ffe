"""Sina Weibo reposts, filtered, counted and split as by DeepHawkes.

Run: python -m cascade_jax.train --config=configs/deephawkes_weibo.py

Its windows are 1h, 2h and 3h. docs/reproducing.md says where to get the file.
"""

from ml_collections import ConfigDict

from cascade_jax import settings


def get_config() -> ConfigDict:
    config = settings.load_config("weibo")
    config.data.hours = "08:00-19:00"
    config.data.counting = "paths"
    config.data.split = "deephawkes"
    return config
