"""Sina Weibo reposts, filtered, counted and split as by CasFlow.

Run: python -m cascade_jax.train --config=configs/casflow_weibo.py

Its windows are 30min and 1h. docs/reproducing.md says where to get the file.
"""

from ml_collections import ConfigDict

from cascade_jax import settings


def get_config() -> ConfigDict:
    config = settings.load_config("weibo")
    config.data.window = "30min"
    config.data.hours = "casflow"  # 08:00 to 18:00, or to 19:00 at a window of 1, 2 or 3 hours.
    config.data.max_observed = 0
    config.data.counting = "paths"
    config.data.split = "casflow"
    return config
