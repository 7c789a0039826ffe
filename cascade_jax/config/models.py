"""The `model` section of each built-in model, and its own defaults for training."""

from dataclasses import dataclass
from typing import Annotated, Literal

from cascade_jax.config.sections import (
    Count,
    Fraction,
    ModelConfig,
    NotNegative,
    Positive,
    Range,
    TrainConfig,
)

_TimeBins = Annotated[int, Range.between(1, 1000)]  # Parts of the window, each with a weight.
_Sharing = Literal["auto", "item", "channel", "category", "all"]


@dataclass(frozen=True)
class ConstantConfig(ModelConfig):
    totals = True


@dataclass(frozen=True)
class TreesConfig(ModelConfig):
    unfinished = True
    totals = True


@dataclass(frozen=True)
class PretrainedConfig(ModelConfig):
    unfinished = True
    totals = True


@dataclass(frozen=True)
class AnyAgeConfig(ModelConfig):
    views: Count = 20000  # Examples to learn from at a time: cascades at random ages and horizons.


@dataclass(frozen=True)
class ForecasterConfig(AnyAgeConfig):
    members: Count = 4  # Heads in each of its two ensembles.
    recency: Positive = 4.5  # How much more the latest cascade counts than the earliest.
    trees: bool = True  # Average with boosted trees.
    packaged: bool = True  # Average with the packaged model, as far as history is short.
    context: bool = True  # Read follower counts, the clock and records, where the data has them.
    encoders: bool = True  # Read the latest events with GraphSAGE and the LSTM.
    unfinished = True
    totals = True


@dataclass(frozen=True)
class EmbeddingConfig(ModelConfig):
    """Of the networks that learn a vector for each user."""

    embedding_size: Count = 32
    min_user_count: Count = 1  # Users in fewer training cascades share the unknown user's row.
    user_dropout: Fraction = 0.5  # Chance that training sends a participant to that row.
    mlp_width: Count = 32


@dataclass(frozen=True)
class PaperConfig(EmbeddingConfig):
    graph_width: Count = 32
    lstm_width: Count = 16
    pool_ratio: Annotated[float, Range(lambda x: 0 < x <= 1, "above 0 and at most 1")] = 0.9


@dataclass(frozen=True)
class DeepCasConfig(EmbeddingConfig):
    embedding_size: Count = 50
    gru_width: Count = 32
    walks: Annotated[int, Range.between(1, 2000)] = 200
    walk_length: Annotated[int, Range.between(1, 100)] = 10
    walk_weights: Literal["edge", "degree", "global_degree"] = "edge"
    train = TrainConfig(
        batch_size=32,
        learning_rate=0.01,
        embedding_learning_rate=5e-5,
        l1=5e-5,
        l2=1e-8,
        clip_norm=100.0,
    )


@dataclass(frozen=True)
class DeepHawkesConfig(EmbeddingConfig):
    embedding_size: Count = 50
    gru_width: Count = 64
    time_bins: _TimeBins = 6
    embedding_dropout: Fraction = 0.2
    train = TrainConfig(
        batch_size=32, embedding_learning_rate=0.02, l1=5e-5, l2=1e-3, clip_norm=100.0
    )


@dataclass(frozen=True)
class CasCnConfig(ModelConfig):
    lstm_width: Count = 32
    mlp_width: Count = 32
    time_bins: _TimeBins = 6
    max_nodes: Annotated[int, Range.between(1, 1000)] = 100  # The earliest events that it reads.
    train = TrainConfig(batch_size=32, clip_norm=5.0)


@dataclass(frozen=True)
class ProcessConfig(AnyAgeConfig):
    """Of the models that fit a Hawkes process to each cascade."""

    kernel: Literal["power_law", "exponential"] = "power_law"
    marks: bool = True  # Weigh events by their follower counts, where the data has them.
    # Of the followers' Pareto law. 0: from the data; 1 as published.
    mark_minimum: Annotated[float, Range(lambda x: x == 0 or x >= 1, "0, or at least 1")] = 0.0
    prior: Literal["learnt", "weak", "none"] = "learnt"


@dataclass(frozen=True)
class HawkesConfig(ProcessConfig):
    layer: bool = True  # Correct the process's expected growth with a random forest.


@dataclass(frozen=True)
class HawkesNConfig(HawkesConfig):
    kernel: Literal["power_law", "exponential"] = "exponential"


@dataclass(frozen=True)
class RppConfig(ModelConfig):
    lstm_width: Count = 16
    continuations: Annotated[int, Range.between(2, 4096)] = 32  # Simulations behind a forecast.
    train = TrainConfig(
        batch_size=32,
        learning_rate=1e-2,
        clip_norm=1.0,
        max_epochs=100,
        patience=10,
        validations_per_epoch=1,
    )


@dataclass(frozen=True)
class DailyConfig(ModelConfig):
    kind = "daily"


@dataclass(frozen=True)
class HipConfig(DailyConfig):
    sharing: _Sharing = "auto"  # Which items share parameters: none, but in a cold start a channel.
    hip_loss: Literal["recent", "published"] = "recent"  # Whether recent days count more.
    half_life: NotNegative = 0.0  # Of those weights, in days. 0: chosen on the training items.
    hip_forecast: Literal["conditioned", "free"] = "conditioned"  # On observed views, or its own.


@dataclass(frozen=True)
class RnnMasConfig(DailyConfig):
    sharing: _Sharing = "auto"  # Which items share parameters: all, but in a cold start a channel.
    lstm_width: Count = 32
    trees: bool = True  # Average with boosted trees.
    packaged: bool = True  # Average with the packaged model, if there are few items.
    pretrained: str = ""  # The workdir of an rnn_mas to start from.
    tweet_loss: NotNegative = 0.1  # Weight of the tweets' likelihood in the loss.
    train = TrainConfig(
        batch_size=64,
        learning_rate=2e-3,
        embedding_learning_rate=5e-3,
        clip_norm=1.0,
        average_decay=0.998,
        max_epochs=80,
        patience=15,
        validations_per_epoch=1,
    )
