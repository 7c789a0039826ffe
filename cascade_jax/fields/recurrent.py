"""Config fields: recurrent."""

from collections.abc import Callable

from ml_collections import ConfigDict

RANGES: dict[str, tuple[Callable[[float], bool], str]] = {
    "model.continuations": (lambda value: 2 <= value <= 4096, "from 2 to 4096"),
    "model.tweet_loss": (lambda value: value >= 0, "at least 0"),
}
CHOICES: dict[str, tuple[str, ...]] = {}
BY_MODEL: dict[str, dict[str, object]] = {
    "rpp": {
        "train.batch_size": 32,
        "train.learning_rate": 1e-2,
        "train.clip_norm": 1.0,
        "train.max_epochs": 100,
        "train.patience": 10,
        "train.validations_per_epoch": 1,
    },
    "rnn_mas": {
        "model.lstm_width": 32,
        "train.batch_size": 64,
        "train.learning_rate": 2e-3,
        "train.embedding_learning_rate": 5e-3,
        "train.clip_norm": 1.0,
        "train.average_decay": 0.998,
        "train.max_epochs": 80,
        "train.patience": 15,
        "train.validations_per_epoch": 1,
    },
}


def add_to(config: ConfigDict) -> None:
    """Adds the fields, with their defaults."""
    config.model.continuations = 64  # Simulations behind each forecast of `rpp`.
    config.model.tweet_loss = 0.1  # Weight of the tweets' likelihood in the loss of `rnn_mas`.
