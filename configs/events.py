"""Your own table of reposts or citations. Run:

python -m cascade_jax.train --config=configs/events.py --workdir=runs/mine \\
    --config.data.path=events.csv --config.data.window=1h --config.data.horizon=24h
"""

from ml_collections import ConfigDict

from cascade_jax import defaults


def get_config() -> ConfigDict:
    config = defaults.get_config()
    config.model.name = "forecaster"
    return config
