"""Every config field and its default. A file in configs/ states only what differs."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator

from ml_collections import ConfigDict

from cascade_jax.fields import daily, processes, protocols, recurrent

Range = tuple[Callable[[float], bool], str]
POSITIVE: Range = (lambda value: value > 0, "above 0")  # Numbers that RANGES does not list.
_FRACTION: Range = (lambda value: 0 <= value < 1, "at least 0 and below 1")
_NOT_NEGATIVE: Range = (lambda value: value >= 0, "at least 0")
RANGES: dict[str, Range] = {
    "seed": (lambda value: 0 <= value < 2**31, "from 0 to 2147483647"),
    "model.pool_ratio": (lambda value: 0 < value <= 1, "above 0 and at most 1"),
    "model.user_dropout": _FRACTION,
    "model.embedding_dropout": _FRACTION,
    "model.max_nodes": (lambda value: 1 <= value <= 1000, "from 1 to 1000"),
    "model.time_bins": (lambda value: 1 <= value <= 1000, "from 1 to 1000"),
    "model.walks": (lambda value: 1 <= value <= 2000, "from 1 to 2000"),
    "train.average_decay": _FRACTION,
    "train.embedding_learning_rate": _NOT_NEGATIVE,
    "train.l1": _NOT_NEGATIVE,
    "train.l2": _NOT_NEGATIVE,
    "train.clip_norm": _NOT_NEGATIVE,
    "train.checkpoint_seconds": _NOT_NEGATIVE,
}
CHOICES: dict[str, tuple[str, ...]] = {
    "model.walk_weights": ("edge", "degree", "global_degree"),
    "train.embedding_optimizer": ("sparse", "dense"),
}
# Where a model's own defaults differ from the common ones.
BY_MODEL: dict[str, dict[str, object]] = {
    "deepcas": {
        "model.embedding_size": 50,
        "model.gru_width": 32,
        "train.batch_size": 32,
        "train.learning_rate": 0.01,
        "train.embedding_learning_rate": 5e-5,
        "train.l1": 5e-5,
        "train.l2": 1e-8,
        "train.clip_norm": 100.0,
    },
    "deephawkes": {
        "model.embedding_size": 50,
        "train.batch_size": 32,
        "train.embedding_learning_rate": 0.02,
        "train.l1": 5e-5,
        "train.l2": 1e-3,
        "train.clip_norm": 100.0,
    },
    "cascn": {"model.lstm_width": 32, "train.batch_size": 32, "train.clip_norm": 5.0},
}
_FAMILIES = (daily, processes, protocols, recurrent)
for _family in _FAMILIES:
    RANGES |= _family.RANGES
    CHOICES |= _family.CHOICES
    BY_MODEL |= _family.BY_MODEL
_MODEL = contextvars.ContextVar("model", default="")


@contextlib.contextmanager
def of_model(name: str) -> Iterator[None]:
    """Makes `get_config` give this model's own defaults, as while a config file is run."""
    token = _MODEL.set(name)
    try:
        yield
    finally:
        _MODEL.reset(token)


def get_config() -> ConfigDict:
    """Returns the defaults, locked so that a misspelt field is an error."""
    config = ConfigDict()
    config.seed = 0  # Initial weights, data order and random splits.

    data = config.data = ConfigDict()
    data.name = ""  # "hepph" or "simulated". Empty: the events at `path`.
    data.path = ""  # A file or folder of events, or the folder that holds the named data set.
    data.window = ""
    data.horizon = ""  # Empty: no limit.
    data.end = ""  # When collection stopped. Empty: where the events stop.
    data.columns = ""  # Other column names, as in "cascade=tweet_id,time=created_at".
    data["items"] = ""  # A table with each cascade's `start`. (`data.items` reads a method.)
    data.time_unit = ""  # Of numeric times, as in "seconds" or "ms".
    data.split = "time"  # Or "embargo", "random".
    data.validation_share = 0.15
    data.test_share = 0.15
    data.min_observed = 1  # Root included.
    data.max_observed = 0  # 0: no limit.

    simulation = data.simulation = ConfigDict()
    simulation.cascades = 3000
    simulation.users = 20000
    simulation.reach = 12.0  # Direct reposts of a typical post.
    simulation.seed = 0

    model = config.model = ConfigDict()
    model.name = "sage_lstm"
    model.embedding_size = 32
    model.graph_width = 32
    model.lstm_width = 16
    model.mlp_width = 32
    model.pool_ratio = 0.9
    model.min_user_count = 1  # Users in fewer training cascades share the unknown user's row.
    model.user_dropout = 0.5  # Chance that training sends a participant to that row.
    # The paper's baselines':
    model.gru_width = 64
    model.time_bins = 6  # Parts of the window, each with a learned weight.
    model.embedding_dropout = 0.2  # DeepHawkes.
    model.max_nodes = 100  # CasCN reads this many of a cascade's earliest events.
    model.walks = 200  # DeepCas, like the next two.
    model.walk_length = 10
    model.walk_weights = "edge"  # Or "degree", "global_degree".
    # The forecaster's:
    model.views = 20000  # Examples in an epoch, each a cascade at a random age and horizon.
    model.members = 4  # Heads in each of its two ensembles.
    model.recency = 4.5  # How much more the latest cascade counts than the earliest.
    model.trees = True  # Average with boosted trees.
    model.context = True  # Read follower counts and the time of day, where the data has them.
    model.encoders = True  # Read the latest events with GraphSAGE and the LSTM.

    train = config.train = ConfigDict()
    train.batch_size = 16  # Over all devices.
    train.learning_rate = 5e-3
    train.embedding_learning_rate = 0.0  # 0.0: the same.
    train.l1 = 0.0  # The loss gains l1 |w| + l2 w² / 2 for every weight.
    train.l2 = 0.0
    train.clip_norm = 0.0  # The most that each tensor's gradient may measure; 0.0: no limit.
    train.average_decay = 0.99  # Of the weights' moving average, for each step; 0.0 turns it off.
    train.embedding_optimizer = "sparse"  # Or "dense".
    train.max_epochs = 30
    train.patience = 4  # Epochs without a better validation score.
    train.validations_per_epoch = 4
    train.checkpoint_seconds = 0.0  # 0.0: as often as takes up a twentieth of the time.
    for family in _FAMILIES:
        family.add_to(config)
    config.update_from_flattened_dict(BY_MODEL.get(_MODEL.get(), {}))
    return config.lock()
