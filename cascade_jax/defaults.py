"""Every config field and its default. A file in configs/ states only what differs."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator

from ml_collections import ConfigDict

type Range = tuple[Callable[[float], bool], str]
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
    "model.walk_length": (lambda value: 1 <= value <= 100, "from 1 to 100"),
    "model.mark_minimum": (lambda value: value == 0 or value >= 1, "0, or at least 1"),
    "model.continuations": (lambda value: 2 <= value <= 4096, "from 2 to 4096"),
    "model.tweet_loss": _NOT_NEGATIVE,
    "model.half_life": _NOT_NEGATIVE,
    "train.average_decay": _FRACTION,
    "train.embedding_learning_rate": _NOT_NEGATIVE,
    "train.l1": _NOT_NEGATIVE,
    "train.l2": _NOT_NEGATIVE,
    "train.clip_norm": _NOT_NEGATIVE,
    "train.checkpoint_seconds": _NOT_NEGATIVE,
}
CHOICES: dict[str, tuple[str, ...]] = {
    "data.counting": ("users", "paths"),
    "model.walk_weights": ("edge", "degree", "global_degree"),
    "model.kernel": ("power_law", "exponential"),
    "model.prior": ("learnt", "weak", "none"),
    "model.sharing": ("auto", "item", "channel", "category", "all"),
    "model.hip_loss": ("recent", "published"),
    "model.hip_forecast": ("conditioned", "free"),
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
    "hawkesn": {"model.kernel": "exponential"},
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
    data.name = ""  # A named data set, such as "hepph". Empty: what is at `path`.
    data.path = ""  # A file or folder of events, or the folder that holds the named data set.
    data.window = ""
    data.horizon = ""  # Empty: no limit.
    data.end = ""  # When collection stopped. Empty: where the events stop.
    data.columns = ""  # Other column names, as in "cascade=tweet_id,time=created_at".
    data["items"] = ""  # A table with each cascade's `start`. (`data.items` reads a method.)
    data.time_unit = ""  # Of numeric times, as in "seconds" or "ms".
    data.split = "time"  # Or "embargo", "random", "deephawkes", "casflow".
    data.validation_share = 0.15
    data.test_share = 0.15
    data.min_observed = 1  # Root included.
    data.max_observed = 0  # 0: no limit.
    data.max_cascades = 0  # Keeps only so many, evenly spaced in time. 0: all.
    data.counting = "users"  # Or "paths": a user who acts twice in a cascade counts twice.
    data.hours = ""  # Keeps cascades that start then, as in "08:00-24:00". Empty: all.
    data.skip_dates = ""  # Drops those that start then, as in "1997-01-01.." or "04-11..04-30".
    data.utc_offset = 0.0  # In hours: the time zone of those two.
    data.global_graph = ""  # A global_graph.txt, whose weights guide the walks of deepcas.
    data.tweets = ""  # A table of the tweets about daily items.
    data.fold = -1  # 0 to 4: test on every fifth daily item from that one. -1: use `split`.

    videos = data.videos = ConfigDict()  # Simulated daily series.
    videos.count = 400
    videos.channels = 12
    videos.days = 120
    videos.seed = 0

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
    # Those of hawkes, hawkesn and hybrid:
    model.kernel = "power_law"  # Or "exponential".
    model.marks = True  # Weigh events by their follower counts, where the data has them.
    model.mark_minimum = 0.0  # Of the followers' Pareto law. 0.0: from the data; 1.0 as published.
    model.prior = "learnt"  # From the training cascades. Or "weak", "none".
    model.layer = True  # Correct the process's expected growth with a random forest.
    model.continuations = 64  # Simulations behind each forecast of rpp.
    # Those of the daily models.
    # Which daily items share parameters. "auto": hip's are an item's own, rnn_mas's are shared by
    # all, and in a cold start both are a channel's.
    model.sharing = "auto"
    model.pretrained = ""  # The workdir of an rnn_mas to start from.
    model.hip_loss = "recent"  # Recent days count more. "published": plain squared error.
    model.half_life = 0.0  # Of those weights, in days. 0.0: chosen on the training items.
    model.hip_forecast = "conditioned"  # On the observed views. "free": on the model's own.
    model.tweet_loss = 0.1  # Weight of the tweets' likelihood in the loss of rnn_mas.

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
    train.refit = True  # After scoring, learn from the held-out part too. Never with a data.name.
    train.checkpoint_seconds = 0.0  # 0.0: as often as takes up a twentieth of the time.
    config.update_from_flattened_dict(BY_MODEL.get(_MODEL.get(), {}))
    return config.lock()
