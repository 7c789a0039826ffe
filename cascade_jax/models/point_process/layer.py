"""The prediction layer: a forest that learns what a first guess of growth misses, at any age."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from cascade_jax.config import Config
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades
from cascade_jax.evaluation.calibration import Estimate
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models.baselines.trees import Rows
from cascade_jax.models.features import questions
from cascade_jax.models.features.questions import Questions
from cascade_jax.models.interface import Fit, Model
from cascade_jax.models.point_process.forest import Forest

_VIEWS_EACH = 4  # Random ages and horizons for each cascade, up to `model.views` in all.
_LEAF_SIZES = (5, 15, 45)
_TREES, _TRIAL_TREES = 100, 30


class Inputs(NamedTuple):
    """Some cascades: `matrix` [examples, columns] and a `guess` [examples] of log2(growth + 1)."""

    matrix: np.ndarray
    guess: np.ndarray


class _Lesson(NamedTuple):
    """Inputs with their true log2(growth + 1) [examples]."""

    matrix: np.ndarray
    guess: np.ndarray
    truth: np.ndarray


@dataclasses.dataclass(frozen=True)
class Layer:
    """Learns on the scale of log2(growth + 1), so the correction is a factor on the guess.

    A forest cannot go beyond its examples, but the guess lets it follow larger cascades too.

    Attributes:
        slope: How far the guess is trusted, from 0 to 1.
        correction: None to keep the guess.
        spread: Predicts the size of the error.
    """

    slope: float
    correction: Forest | None
    spread: Forest

    @classmethod
    def fit(cls, lesson: _Lesson, leaf_size: int | None, trees: int, seed: int) -> Self:
        """With no `leaf_size`, learns only the spread."""
        slope, correction, mean = 1.0, None, lesson.guess
        if leaf_size:
            apart = lesson.guess - lesson.guess.mean()
            slope = float(np.clip(apart @ lesson.truth / (apart @ apart + 1e-9), 0, 1))
            misses = Rows(lesson.matrix, lesson.truth - slope * lesson.guess)
            correction = Forest.fit(misses, leaf_size=leaf_size, trees=trees, seed=seed)
            mean = slope * mean + correction.predict(lesson.matrix)
        errors = Rows(lesson.matrix, np.abs(np.maximum(mean, 0) - lesson.truth))
        leaf_size = max(len(mean) // 40, 50)
        return cls(slope, correction, Forest.fit(errors, leaf_size=leaf_size, trees=20, seed=seed))

    def predict(self, inputs: Inputs | _Lesson) -> Estimate:
        """The corrected guess."""
        mean = self.slope * inputs.guess
        if self.correction is not None:
            mean = mean + self.correction.predict(inputs.matrix)
        spread = self.spread.predict(inputs.matrix) / max(self.spread.mean, 1e-6)
        return Estimate(np.maximum(mean, 0.0), np.clip(spread, 0.1, 10))


def fit(
    config: Config,
    dataset: Dataset,
    read: Callable[[Cascades], Inputs],
    build: Callable[[Layer], Model],
    *,
    correct: bool = True,
) -> Fit:
    """Chooses the leaves' size on validation, then learns from both parts.

    Args:
        read: The model's inputs.
        build: The model, given its layer.
    """
    train, held_out = (
        _lesson(dataset, _ask(config, dataset, rows, stream), read)
        for stream, rows in enumerate([dataset.train_rows, dataset.validation_rows])
    )
    trials = {
        size: Layer.fit(train, size, _TRIAL_TREES, config.seed).predict(held_out)
        for size in (_LEAF_SIZES if correct else [None])
    }
    leaf_size = min(trials, key=lambda size: msle(trials[size].mean, held_out.truth))
    both = _Lesson(*map(np.concatenate, zip(train, held_out, strict=True)))

    def refit(_: object) -> Model:
        rest = dataset.rows[~np.isin(dataset.rows, [*dataset.train_rows, *dataset.validation_rows])]
        more = _lesson(dataset, _ask(config, dataset, rest, 2), read)
        everything = _Lesson(*map(np.concatenate, zip(both, more, strict=True)))
        return build(Layer.fit(everything, leaf_size, _TREES, config.seed))

    model = build(Layer.fit(both, leaf_size, _TREES, config.seed))
    return Fit.of(model, dataset, trials[leaf_size], held_out.truth, refit=refit)


def _ask(config: Config, dataset: Dataset, rows: np.ndarray, stream: int) -> Questions:
    """Cascades [rows] at the data set's window and horizon, then at others."""
    each = min(_VIEWS_EACH, config.model.views / len(dataset.train_rows))
    random = np.random.default_rng([config.seed, stream])
    drawn = questions.draw(dataset, rows, int(np.ceil(each * len(rows))), random, recency=1.0)
    new = (drawn.window != dataset.window) | (drawn.horizon != dataset.horizon)
    return Questions.as_configured(dataset, rows).join(Questions(*(x[new] for x in drawn)))


def _lesson(dataset: Dataset, asked: Questions, read: Callable[[Cascades], Inputs]) -> _Lesson:
    parts = map(read, asked.cascades(dataset))
    matrix, guess = map(np.concatenate, zip(*parts, strict=True))
    return _Lesson(matrix, guess, asked.log2_growth)
