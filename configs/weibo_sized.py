"""Simulated reposts of the size of the paper's Weibo set, for timing.

Run: python -m cascade_jax.train --config=configs/weibo_sized.py

The filter keeps 51,307 cascades with 1,711,219 observed users and a mean observed size of 69.7.
The paper has 51,287, 1,740,500 and 66.4. Scores here say nothing about real Weibo data.
"""

from cascade_jax import defaults


def get_config():
    config = defaults.get_config()
    config.data.name = "simulated"
    config.data.simulation.cascades = 60_600
    config.data.simulation.users = 2_600_000
    config.data.simulation.reach = 28.0
    config.data.window = "1h"
    config.data.horizon = "24h"
    config.data.min_observed = 10
    config.data.max_observed = 1000
    return config
