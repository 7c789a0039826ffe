"""The fields that every run has, with their defaults. For `data`, see docs/reference/formats.md."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, NamedTuple


class Range(NamedTuple):
    """What a number may be, as in `Annotated[float, Range(...)]`, and that in words."""

    allows: Callable[[float], bool]
    wording: str

    @classmethod
    def between(cls, low: int, high: int) -> Range:
        return cls(lambda x: low <= x <= high, f"from {low} to {high}")


Count = Annotated[int, Range(lambda x: x > 0, "above 0")]
Positive = Annotated[float, Range(lambda x: x > 0, "above 0")]
NotNegative = Annotated[float, Range(lambda x: x >= 0, "at least 0")]
Fraction = Annotated[float, Range(lambda x: 0 <= x < 1, "at least 0 and below 1")]


@dataclass(frozen=True)
class SimulatedCascades:
    cascades: int = 3000
    users: int = 20000
    reach: float = 12.0  # Direct reposts of a typical post.
    seed: int = 0


@dataclass(frozen=True)
class SimulatedVideos:
    count: int = 400
    channels: int = 12
    days: int = 120
    seed: int = 0


@dataclass(frozen=True)
class DataConfig:
    """What to read, and how to filter and split it. The data layer checks these values."""

    name: str = ""  # A named data set, such as "hepph". Empty: what is at `path`.
    path: str = ""  # A file or folder of events, or the folder that holds the named data set.
    window: str = ""
    horizon: str = ""  # Empty: no limit.
    end: str = ""  # When collection stopped. Empty: where the events stop.
    columns: str = ""  # Other column names, as in "cascade=tweet_id,time=created_at".
    items: str = ""  # A table with each cascade's `start` or attributes.
    attributes: str = ""  # Columns known at posting, as in "subreddit,title_*"; or "none".
    unfinished: bool = True  # Models that can do so learn from cascades short of the horizon too.
    time_unit: str = ""  # Of numeric times, as in "seconds" or "ms".
    split: str = "time"  # Or "embargo", "random", "deephawkes", "casflow".
    validation_share: float = 0.15
    test_share: float = 0.15
    min_observed: int = 1  # Root included.
    max_observed: int = 0  # 0: no limit.
    max_cascades: int = 0  # Keeps only so many, evenly spaced in time. 0: all.
    sample: int = 3_000_000  # Of more events, it learns from a sample of so many. 0: from all.
    counting: Literal["users", "paths"] = "users"  # "paths": a user who acts twice counts twice.
    hours: str = ""  # Keeps cascades that start then, as in "08:00-24:00". Empty: all.
    skip_dates: str = ""  # Drops those that start then, as in "1997-01-01.." or "04-11..04-30".
    utc_offset: float = 0.0  # In hours: the time zone of those two.
    global_graph: str = ""  # A global_graph.txt, whose weights guide the walks of deepcas.
    tweets: str = ""  # A table of the tweets about daily items.
    fold: int = -1  # 0 to 4: test on every fifth daily item from that one. -1: use `split`.
    videos: SimulatedVideos = SimulatedVideos()
    simulation: SimulatedCascades = SimulatedCascades()


@dataclass(frozen=True)
class TrainConfig:
    """How networks are trained. `refit` holds for every model."""

    batch_size: Count = 16  # Over all devices.
    learning_rate: Positive = 5e-3
    embedding_learning_rate: NotNegative = 0.0  # 0: the same.
    l1: NotNegative = 0.0  # The loss gains l1 |w| + l2 w² / 2 for every weight.
    l2: NotNegative = 0.0
    clip_norm: NotNegative = 0.0  # The most that each tensor's gradient may measure; 0: no limit.
    average_decay: Fraction = 0.99  # Of the weights' moving average, for each step; 0: none.
    embedding_optimizer: Literal["sparse", "dense"] = "sparse"
    max_epochs: Count = 30
    patience: Count = 4  # Epochs without a better validation score.
    validations_per_epoch: Count = 4
    refit: bool = True  # After scoring, learn from the held-out part too. Never with a data.name.
    checkpoint_seconds: NotNegative = 0.0  # 0: as often as takes up a twentieth of the time.


@dataclass(frozen=True)
class ModelConfig:
    """A model's own fields are those of a frozen dataclass that extends this one.

    Each has a default, and is an int, float, bool, str or a `Literal` of strings.

    Attributes:
        kind: The kind of data that the model reads.
        train: The model's own defaults for the `train` section.
        unfinished: Whether it can learn from cascades that are labelled to different horizons.
        totals: Whether it reads polled totals, beside single events.
    """

    name: str = ""
    kind: ClassVar[Literal["cascades", "daily"]] = "cascades"
    train: ClassVar[TrainConfig] = TrainConfig()
    unfinished: ClassVar[bool] = False
    totals: ClassVar[bool] = False


@dataclass(frozen=True, kw_only=True)
class Config[Section: ModelConfig = Any]:
    """Everything that decides a run."""

    seed: Annotated[int, Range.between(0, 2**31 - 1)] = 0  # Weights, data order, random splits.
    data: DataConfig = DataConfig()
    model: Section
    train: TrainConfig

    @property
    def refits(self) -> bool:
        """Whether the run goes on to learn from its test set. Named sets and folds never do."""
        return self.train.refit and not self.data.name and self.data.fold < 0
