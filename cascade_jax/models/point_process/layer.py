"""The prediction layer of Mishra, Rizoiu and Xie (2016), and the models that end in it.

Such a model turns each cascade into features and a base estimate of its growth. The layer is a
random forest that learns the residual on the scale of log2(growth + 1), so it corrects the estimate
by a factor. A forest alone could not follow cascades larger than those it has seen.
"""

import abc
import dataclasses
from typing import NamedTuple, Self

import numpy as np

from cascade_jax.config import Config
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades
from cascade_jax.evaluation.distribution import Estimate
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models.ensembles import Forest, Rows
from cascade_jax.models.features import questions
from cascade_jax.models.interface import Fit, Model

_AGES_EACH = 4  # Random examples from each cascade, up to `model.views` in all.
_LEAF_SIZES = (5, 15, 45)
_TREES, _TRIAL_TREES = 100, 30


class Inputs(NamedTuple):
    """A `matrix` [examples, columns] of features, and a `base` estimate [examples]."""

    matrix: np.ndarray
    base: np.ndarray


type _TrainingSet = tuple[np.ndarray, ...]  # `Inputs`, then the true log2(growth + 1) [examples].


@dataclasses.dataclass(frozen=True)
class Layer:
    """Estimates log2(growth + 1) as `slope * base + correction(matrix)`.

    Attributes:
        slope: How far the base estimate is trusted, from 0 to 1.
        correction: None to keep the base estimate.
        spread: Predicts the size of the error.
    """

    slope: float
    correction: Forest | None
    spread: Forest

    @classmethod
    def fit(cls, parts: list[_TrainingSet], leaf_size: int | None, trees: int, seed: int) -> Self:
        """With no `leaf_size`, learns only the spread."""
        matrix, mean, truth = map(np.concatenate, zip(*parts, strict=True))
        slope, correction = 1.0, None
        if leaf_size:
            centred = mean - mean.mean()
            slope = float(np.clip(centred @ truth / (centred @ centred + 1e-9), 0, 1))
            residuals = Rows(matrix, truth - slope * mean)
            correction = Forest.fit(residuals, leaf_size=leaf_size, trees=trees, seed=seed)
            mean = slope * mean + correction.predict(matrix)
        errors = Rows(matrix, np.abs(np.maximum(mean, 0) - truth))
        leaf_size = max(len(mean) // 40, 50)
        return cls(slope, correction, Forest.fit(errors, leaf_size=leaf_size, trees=20, seed=seed))

    def predict(self, matrix: np.ndarray, base: np.ndarray) -> Estimate:
        """From the fields of `Inputs`."""
        mean = self.slope * base + (self.correction.predict(matrix) if self.correction else 0)
        spread = self.spread.predict(matrix) / max(self.spread.mean, 1e-6)
        return Estimate(np.maximum(mean, 0.0), np.clip(spread, 0.1, 10))


@dataclasses.dataclass(frozen=True, kw_only=True)
class LayerModel(Model):
    """A model of any age that ends in a `layer`, which is None until `fit_layer`."""

    oldest_age: float
    layer: Layer | None = None

    @abc.abstractmethod
    def read(self, cascades: Cascades) -> tuple[Inputs, dict[str, np.ndarray]]:
        """The layer's inputs, and the columns [cascades] that a forecast adds."""

    def with_records_of(self, dataset: Dataset) -> Self:
        """The same with what it remembers of users, if anything, taken from all the cascades."""
        return self

    def fit_layer(
        self, config: Config, dataset: Dataset, *, views: int | None = None, correct: bool = True
    ) -> Fit:
        """Chooses the leaves' size on validation, then learns from both parts.

        Args:
            views: The most random examples to learn from; by default `model.views`.
        """
        each = min(_AGES_EACH, (views or config.model.views) / len(dataset.train_rows))

        def draw(rows: np.ndarray, stream: int) -> questions.Sample:
            random, count = np.random.default_rng([config.seed, stream]), np.ceil(each * len(rows))
            drawn = questions.draw(dataset, rows, int(count), random, recency=1.0)
            new = (drawn.window != dataset.window) | (drawn.horizon != dataset.horizon)
            return questions.Sample(*(x[new] for x in drawn)).after_configured(dataset, rows)

        def examples(sample: questions.Sample) -> _TrainingSet:
            inputs = (self.read(x)[0] for x in sample.cascades(dataset))
            return *map(np.concatenate, zip(*inputs, strict=True)), sample.log2_growth

        validation = draw(dataset.validation_rows, 1)
        parts = [examples(draw(dataset.train_rows, 0)), examples(validation)]
        *held_out, truth = parts[1]
        trials = {
            size: Layer.fit(parts[:1], size, _TRIAL_TREES, config.seed).predict(*held_out)
            for size in (_LEAF_SIZES if correct else [None])
        }
        leaf_size = min(trials, key=lambda size: msle(trials[size].mean, truth))

        def refit(_: object) -> Model:
            rest = ~np.isin(dataset.rows, [*dataset.train_rows, *dataset.validation_rows])
            everything = [*parts, examples(draw(dataset.rows[rest], 2))]
            layer = Layer.fit(everything, leaf_size, _TREES, config.seed)
            return dataclasses.replace(self.with_records_of(dataset), layer=layer)

        model = dataclasses.replace(self, layer=Layer.fit(parts, leaf_size, _TREES, config.seed))
        return Fit.of(model, dataset, trials[leaf_size], validation, refit=refit)

    def explain(self, cascades: Cascades) -> tuple[Estimate, dict[str, np.ndarray]]:
        assert self.layer is not None
        inputs, columns = self.read(cascades)
        return self.layer.predict(*inputs), columns

    def predict(self, cascades: Cascades) -> Estimate:
        return self.explain(cascades)[0]
