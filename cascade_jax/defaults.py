"""Every config field and its default. A file in configs/ states only what differs."""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    """Returns the defaults, locked so that a misspelt field is an error."""
    config = ConfigDict()
    config.seed = 0  # Initial weights, data order and random splits.

    data = config.data = ConfigDict()
    data.name = ""  # "hepph" or "simulated".
    data.path = ""  # Where the files are, if not in the usual place.
    data.window = ""
    data.horizon = ""  # Empty: no limit.
    data.split = "time"  # Or "embargo", "random".
    data.min_observed = 1  # Root included.
    data.max_observed = 0  # 0: no limit.

    simulation = data.simulation = ConfigDict()
    simulation.cascades = 3000
    simulation.users = 20000
    simulation.seed = 0

    model = config.model = ConfigDict()
    model.name = "sage_lstm"
    model.embedding_size = 32
    model.graph_width = 32
    model.lstm_width = 16
    model.mlp_width = 32
    model.pool_ratio = 0.9
    model.min_user_count = 1  # Users in fewer training cascades share the unknown user's row.
    model.user_dropout = 0.1  # Chance that training sends a participant to that row.

    train = config.train = ConfigDict()
    train.batch_size = 16  # Over all devices.
    train.learning_rate = 5e-3
    train.embedding_optimizer = "sparse"  # Or "dense".
    train.max_epochs = 20
    train.patience = 3  # Epochs without a better validation score.
    train.validations_per_epoch = 4
    train.checkpoint_seconds = 60.0
    return config.lock()
