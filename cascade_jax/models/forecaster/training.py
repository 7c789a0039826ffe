"""What the forecaster's network and trees learn from, and how."""

import math
from typing import Any

import numpy as np

from cascade_jax.config import Config, resolve
from cascade_jax.data.dataset import Dataset
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models.baselines import trees
from cascade_jax.models.features import questions
from cascade_jax.models.features.questions import Questions
from cascade_jax.models.features.summaries import Summaries, Summary
from cascade_jax.models.forecaster.network import Frontier, FrontierExamples
from cascade_jax.training import loop
from cascade_jax.training.batching import EMPTY
from cascade_jax.training.history import History
from cascade_jax.training.initial import initial_params
from cascade_jax.training.interface import Weights

_VIEWS_PER_SLOT = 16  # A step takes this many times `train.batch_size` examples.
# One cascade gives many like examples, so a leaf needs many.
TREES = {
    "num_leaves": 8,
    "min_data_in_leaf": 400,
    "extra_trees": True,
    "feature_fraction": 0.3,
    "learning_rate": 0.1,
}


class Course:
    """Examples drawn from a data set.

    Attributes:
        held_out: Validation cascades as configured, then at random ages and horizons.
        validation: Their summary.
    """

    def __init__(self, config: Config, dataset: Dataset) -> None:
        self.config, self.dataset = config, dataset
        self.network = Frontier.from_config(config.model)
        self.both_rows = np.concatenate([dataset.train_rows, dataset.validation_rows])
        self.summaries = Summaries.choose(dataset, context=config.model.context)
        self._prefixes = self.summaries.prefixes(dataset.events)
        sample = self.draw(dataset.train_rows, stream=0)
        self.summaries = self.summaries.scaled_to(self.summary(sample), sample.log2_growth)
        exact = Questions.as_configured(dataset, dataset.validation_rows)
        self.held_out = exact.join(self.draw(dataset.validation_rows, stream=1, times=1.5))
        self.validation = self.summary(self.held_out)
        self.validation_examples = FrontierExamples.of(self.validation, self.held_out.log2_growth)

    def draw(self, rows: np.ndarray, *, stream: int, times: float = 1) -> Questions:
        """As many questions for each of cascades [rows] as `times` epochs have."""
        model = self.config.model
        each = max(model.views / len(self.dataset.train_rows), 1)
        random = np.random.default_rng([self.config.seed, stream, 2])
        recency = 1.0 if self.config.data.split == "random" else model.recency
        count = math.ceil(times * each * len(rows))
        return questions.draw(self.dataset, rows, count, random, recency=recency)

    def summary(self, asked: Questions, hide: np.random.Generator | None = None) -> Summary:
        """The figures for some questions; see `Summaries.of`."""
        return self.summaries.of(self._prefixes, asked.rows, asked.window, asked.horizon, hide)

    def _lesson(
        self, rows: np.ndarray, stream: int, times: float = 1
    ) -> tuple[Summary, np.ndarray]:
        """Training examples, and their log2(growth + 1) [examples]."""
        asked = self.draw(rows, stream=stream, times=times)
        hide = np.random.default_rng([self.config.seed, stream, 3])
        return self.summary(asked, hide), asked.log2_growth

    def for_trees(self, rows: np.ndarray) -> trees.Rows:
        """The trees' examples from cascades [rows]."""
        summary, log2_growth = self._lesson(rows, 2, times=2)
        return trees.Rows(summary.matrix, log2_growth - summary.guess)

    def boost(self) -> trees.Boosted:
        """Trains the trees."""
        train, both = map(self.for_trees, (self.dataset.train_rows, self.both_rows))
        residuals = self.held_out.log2_growth - self.validation.guess
        held_out = trees.Rows(self.validation.matrix, residuals)
        return trees.boost(train, held_out, both, [TREES], self.config.seed)

    def train(self, run: loop.Run, rows: np.ndarray, *, epochs: int = 0) -> tuple[Any, History]:
        """Trains the network on cascades [rows] until validation says stop, or for `epochs`."""
        fields = {
            "train.batch_size": self.config.train.batch_size * _VIEWS_PER_SLOT,
            "train.validations_per_epoch": 1,
        }
        if epochs:
            fields["train.max_epochs"] = epochs
        task = loop.Task(
            network=self.network,
            examples=lambda epoch: FrontierExamples.of(*self._lesson(rows, 3 + epoch)),
            validation=None if epochs else self.validation_examples,
            score=lambda outputs: msle(
                self.validation.guess + outputs[..., 0].mean(axis=(1, 2)), self.held_out.log2_growth
            ),
        )
        inputs = self.validation_examples.collate(np.array([EMPTY]), 2).inputs
        params = initial_params(self.network, np.random.default_rng(self.config.seed), inputs)
        config = resolve(self.config, fields)
        weights, history = loop.Trainer(task, Weights(params, None), config, run).fit()
        return weights.params, history
