"""Config fields: daily."""

from collections.abc import Callable

from ml_collections import ConfigDict

RANGES: dict[str, tuple[Callable[[float], bool], str]] = {
    "model.half_life": (lambda value: value >= 0, "at least 0"),
}
CHOICES: dict[str, tuple[str, ...]] = {
    "model.sharing": ("auto", "item", "channel", "category", "all"),
    "model.hip_loss": ("recent", "published"),
    "model.hip_forecast": ("conditioned", "free"),
}
BY_MODEL: dict[str, dict[str, object]] = {}


def add_to(config: ConfigDict) -> None:
    """Adds the fields, with their defaults."""
    data, model = config.data, config.model
    data.tweets = ""  # A table of the tweets about daily items.
    data.fold = -1  # 0 to 4: test on every fifth daily item from that one. -1: use `split`.
    data.videos = ConfigDict()  # The simulated ones.
    data.videos.count = 400
    data.videos.channels = 12
    data.videos.days = 120
    data.videos.seed = 0

    # Which daily items share parameters. "auto": hip's are an item's own, rnn_mas's are shared by
    # all, and in a cold start both are a channel's.
    model.sharing = "auto"
    model.pretrained = ""  # The workdir of an rnn_mas to start from.
    model.hip_loss = "recent"  # Recent days count more. "published": plain squared error.
    model.half_life = 0.0  # Of those weights, in days. 0.0: chosen on the training items.
    model.hip_forecast = "conditioned"  # On the observed views. "free": on the model's own.
