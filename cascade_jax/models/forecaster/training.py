"""Drawing the forecaster's examples, and training its network and its trees on them."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cascade_jax.config import Config, resolve
from cascade_jax.data.dataset import Dataset
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models.ensembles import Rows, boost
from cascade_jax.models.features import extras, questions, reasons
from cascade_jax.models.features.summaries import Summaries, Summary
from cascade_jax.models.forecaster.network import Frontier, FrontierExamples
from cascade_jax.training import dispatch, loop
from cascade_jax.training.batching import EMPTY
from cascade_jax.training.history import History
from cascade_jax.training.initial import initial_params
from cascade_jax.training.interface import Weights

_EXAMPLES_PER_SLOT = 16  # A step takes this many times `train.batch_size` examples.
_MOST_EACH = (
    12  # Examples from one cascade in an epoch, so that a small set does not overfit in one.
)
_LEAST_GAIN = 1.003  # Validation scores move in such steps, since less is not worth more epochs.
_HARMFUL = 0.97  # Records are left out if validation without them has this share of the error.
_PENALTY = 0.002  # On the inputs' weights, for a thousand cascades; less with more.
TREES = {"num_leaves": 8, "extra_trees": True, "feature_fraction": 0.3, "learning_rate": 0.1}
_CASCADES_IN_LEAF = 25  # One cascade gives many like examples, so leaves are sized in cascades.


class Trainer:
    """Draws examples from a data set, and trains the network and the trees on them.

    Attributes:
        held_out: Validation cascades as configured, then at random ages and horizons.
        validation: Their summary.
        usual: See `Forecaster`, like `floor`.
    """

    def __init__(self, config: Config, dataset: Dataset, groups: Sequence[str]) -> None:
        self.config, self.dataset = config, dataset
        self.network = Frontier(config.model.members, config.model.encoders)
        self.summaries = Summaries.of_dataset(dataset, groups)
        self._totals = self.summaries.totals(dataset.events)
        sample = self.draw(dataset.train_rows, stream=0, most=10_000)
        self.summaries = self.summaries.scaled_to(self.summary(sample), sample.log2_growth)
        typical = self.summary(sample)
        # Totals span too many sizes for trees to follow by steps.
        self.floor = (
            float(np.quantile(typical.base, 0.99)) if dataset.events.total is None else -1e9
        )
        terms = usual_terms(typical, self.summaries, sample.horizon)
        self.usual = reasons.usual_weights(terms, np.column_stack([typical.matrix, typical.base]))
        sample = self.draw(dataset.validation_rows, stream=1, times=1.5)
        self.held_out = sample.after_configured(dataset, dataset.validation_rows)
        self.validation = self.summary(self.held_out)
        self.validation_examples = FrontierExamples.of(self.validation, self.held_out.log2_growth)

    def draw(
        self, rows: np.ndarray, *, stream: int, times: float = 1, most: float = math.inf
    ) -> questions.Sample:
        """As many examples from each of cascades [rows] as `times` epochs have."""
        model = self.config.model
        each = np.clip(model.views / len(self.dataset.train_rows), 1, _MOST_EACH)
        random = np.random.default_rng([self.config.seed, stream, 2])
        recency = 1.0 if self.config.data.split == "random" else model.recency
        count = math.ceil(min(times * each * len(rows), most))
        return questions.draw(self.dataset, rows, count, random, recency=recency)

    def summary(self, sample: questions.Sample, hide: np.random.Generator | None = None) -> Summary:
        """The features of some examples; see `Summaries.of`."""
        return self.summaries.of(self._totals, sample.rows, sample.window, sample.horizon, hide)

    def _training_set(self, rows: np.ndarray, stream: int, times: float = 1) -> tuple[Any, Any]:
        """The `Summary` of some training examples, and their log2(growth + 1) [examples]."""
        sample = self.draw(rows, stream=stream, times=times)
        hide = np.random.default_rng([self.config.seed, stream, 3])
        return self.summary(sample, hide), sample.log2_growth

    def boost(self, rows: np.ndarray) -> tuple[Any, Any, Callable[[np.ndarray], Any]]:
        """Trees tuned on validation, trees from cascades [rows], and what grows them for others."""

        def residuals(summary: Summary, log2_growth: np.ndarray) -> Rows:
            return Rows(summary.matrix, log2_growth - np.maximum(summary.base, self.floor))

        def examples(rows: np.ndarray) -> Rows:
            return residuals(*self._training_set(rows, 2, times=2))

        if not self.config.model.trees:
            return None, None, lambda _: None
        train = examples(self.dataset.train_rows)
        held_out = residuals(self.validation, self.held_out.log2_growth)
        least = _CASCADES_IN_LEAF * len(train.target) // len(self.dataset.train_rows)
        settings = TREES | {"min_data_in_leaf": least}
        trial, retrain = boost(train, held_out, [settings], self.config.seed)
        return trial, retrain(examples(rows)), lambda others: retrain(examples(others))

    def train(self, run: loop.Run, rows: np.ndarray, *, epochs: int = 0) -> tuple[Any, History]:
        """Trains the network on cascades [rows] until validation says stop, or for `epochs`."""
        fields = {
            "train.batch_size": self.config.train.batch_size * _EXAMPLES_PER_SLOT,
            "train.validations_per_epoch": 1,
            "train.max_epochs": epochs or self.config.train.max_epochs,
        }
        penalty = _PENALTY * math.sqrt(1000 / len(rows))

        def examples(epoch: int) -> FrontierExamples:
            return FrontierExamples.of(*self._training_set(rows, 3 + epoch), penalty)

        def score(outputs: np.ndarray) -> float:
            return _LEAST_GAIN ** round(math.log(self._score(outputs) + 1e-9, _LEAST_GAIN))

        task = loop.Task(
            network=self.network,
            examples=examples,
            validation=None if epochs else self.validation_examples,
            score=score,
        )
        inputs = self.validation_examples.collate(np.array([EMPTY]), 2).inputs
        params = initial_params(self.network, np.random.default_rng(self.config.seed), None, inputs)
        config = resolve(self.config, fields)
        # Checkpoints of other inputs or cascades are left alone.
        run = run.stage(f"{len(self.validation.groups)}_inputs_{len(rows)}_cascades")
        weights, history = loop.Trainer(task, Weights(params, None), config, run).fit()
        return weights.params, history

    def validate(self, params: Any, run: loop.Run, hidden: str = "") -> np.ndarray:
        """The network's outputs for the validation examples, perhaps with one extra `hidden`."""
        examples = dataclasses.replace(
            self.validation_examples, summaries=self.validation.without(hidden)
        )
        return dispatch.predict(self.network, Weights(params, None), examples, run.devices)

    def harmful(self, params: Any, run: loop.Run, outputs: np.ndarray) -> list[str]:
        """The records without which validation is clearly better, as when they drift."""
        records = [
            x for x in extras.of_context(self.summaries.extras) if not extras.is_attribute(x)
        ]
        bar = _HARMFUL * self._score(outputs)
        return [x for x in records if self._score(self.validate(params, run, x)) < bar]

    def _score(self, outputs: np.ndarray) -> float:
        mean = self.validation.base + outputs[..., 0].mean(axis=(1, 2))
        return msle(mean, self.held_out.log2_growth)


def usual_terms(summary: Summary, summaries: Summaries, horizon: np.ndarray) -> np.ndarray:
    """[examples, terms] as `reasons.terms`."""
    prefixes = summary.prefixes
    return reasons.terms(
        prefixes.observed, prefixes.window / summaries.window, horizon / summaries.window
    )
