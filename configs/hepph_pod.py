"""HEP-PH at a batch large enough for many devices; docs/reproducing.md has its score.

Run: python -m cascade_jax.train --config=configs/hepph_pod.py
"""

from ml_collections import ConfigDict

from cascade_jax import settings


def get_config() -> ConfigDict:
    config = settings.load_config("hepph")
    config.train.batch_size = 512
    config.train.learning_rate = 0.01
    # An epoch is 13 steps, so everything that counts in steps or epochs changes with it.
    config.train.average_decay = 0.9
    config.train.validations_per_epoch = 1
    config.train.max_epochs = 300
    config.train.patience = 50
    return config
