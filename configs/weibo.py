"""Sina Weibo reposts, as in the paper.

Run: python -m cascade_jax.train --config=configs/weibo.py

Its windows are 1h, 2h and 3h. docs/reproducing.md says where to get the file.
"""

from ml_collections import ConfigDict

from cascade_jax import defaults


def get_config() -> ConfigDict:
    config = defaults.get_config()
    config.data.name = "weibo"
    config.data.window = "1h"
    config.data.horizon = "24h"
    config.data.end = "24h"  # The file lists each post's first day.
    config.data.hours = "08:00-24:00"  # The paper drops posts made at night, and gives no hours.
    config.data.utc_offset = 8.0
    config.data.min_observed = 10
    config.data.max_observed = 1000
    return config
