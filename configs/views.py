"""Your own table of daily views: from 90 days, the total of the next 30. Run:

python -m cascade_jax.train --config=configs/views.py --config.data.path=daily.csv \\
    --workdir=runs/views
"""

from ml_collections import ConfigDict

from cascade_jax import defaults


def get_config() -> ConfigDict:
    config = defaults.get_config()
    config.model.name = "rnn_mas"
    config.data.window = "90"
    config.data.horizon = "120"
    return config
