"""Your own table of daily views: forecasts from any age, up to 120 days ahead. Run:

python -m cascade_jax.train --config=configs/views.py --config.data.path=daily.csv \\
    --workdir=runs/views
"""

from ml_collections import ConfigDict

from cascade_jax import defaults


def get_config() -> ConfigDict:
    config = defaults.get_config()
    config.model.name = "rnn_mas"
    return config
