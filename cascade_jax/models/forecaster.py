"""The default for users' data: a network and boosted trees, averaged, for any age and horizon."""

import concurrent.futures
import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, Self

import lightgbm
import numpy as np
from ml_collections import ConfigDict

from cascade_jax import settings
from cascade_jax.data.batching import EMPTY
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades
from cascade_jax.evaluation.calibration import Estimate
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models import questions
from cascade_jax.models.features import Prefixes, Views
from cascade_jax.models.frontier import Frontier, FrontierExamples
from cascade_jax.models.questions import Questions
from cascade_jax.models.registry import Fit
from cascade_jax.models.summaries import Summaries
from cascade_jax.models.trees import Rows, boost
from cascade_jax.training import dispatch, loop
from cascade_jax.training.history import History
from cascade_jax.training.initial import initial_params
from cascade_jax.training.interface import Weights

_VIEWS_PER_SLOT = 16  # A step takes this many times `train.batch_size` examples.
_TREES = {
    "num_leaves": 8,
    "min_data_in_leaf": 400,
    "extra_trees": True,
    "feature_fraction": 0.3,
    "learning_rate": 0.1,
}
# Weights for the plain heads, the encoded heads and the trees, in tenths. None is ever left out.
_SHARES = [
    (plain, 10 - plain - trees, trees)
    for plain in range(1, 7)
    for trees in range(1, 5)
    if plain + trees < 10
]


def _network(config: ConfigDict) -> Frontier:
    return Frontier(members=config.model.members, encoders=config.model.encoders)


def _blend(outputs: np.ndarray, from_trees: np.ndarray, guess: np.ndarray, shares: Any) -> Estimate:
    """Joins the network's outputs [examples, 2, members, 2] and the trees' [examples]."""
    means, log_spreads = np.moveaxis(outputs.mean(axis=2, dtype=np.float64), 2, 0)
    mean = guess + np.average(np.column_stack([means, from_trees]), axis=1, weights=shares)
    log_spread = np.average(log_spreads, axis=1, weights=shares[:2])
    return Estimate(np.maximum(mean, 0.0), np.exp(np.clip(log_spread, -3, 2)))


@dataclasses.dataclass(frozen=True)
class Forecaster:
    """Both parts learn what a first guess misses, from cascades seen at many ages.

    Attributes:
        params: The network's.
        shares: [3] weights of its two kinds of head and of the trees.
    """

    config: ConfigDict
    summaries: Summaries
    params: Any
    booster: lightgbm.Booster
    shares: Sequence[int]
    oldest_age: float

    @classmethod
    def fit(cls, config: ConfigDict, dataset: Dataset, run: loop.Run) -> Fit:
        """Finds on validation how long to train, then trains that long on both parts."""
        course = _Course(config, dataset)
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            boosting = pool.submit(course.boost)
            params, history = course.train(run)
            weights = Weights(params, None)
            outputs = dispatch.predict(course.network, weights, course.validation, run.devices)
            params = course.train(run, epochs=round(history.best["epoch"]))[0]
        booster, from_trees = boosting.result()
        truth, count = course.held_out.log2_growth, len(dataset.validation_rows)
        blend = functools.partial(_blend, outputs, from_trees, course.validation_guess)
        choices = _SHARES if config.model.trees else [(*shares[:2], 0) for shares in _SHARES]
        shares = min(choices, key=lambda shares: msle(blend(shares).mean, truth))
        estimate = blend(shares)
        oldest = float(questions.recorded_ages(dataset, dataset.train_rows).max())
        return Fit(
            cls(config, course.summaries, params, booster, shares, oldest),
            Estimate(*(column[:count] for column in estimate)),
            history,
            (Estimate(*(column[count:] for column in estimate)), truth[count:]),
        )

    def predict(self, cascades: Cascades) -> Estimate:
        """Estimates each cascade's growth from its own window to its own horizon."""
        events = self.summaries.usable(cascades.events)
        window = np.maximum(cascades.window, self.summaries.window * questions.YOUNGEST)
        views = Views(Prefixes(events), np.arange(len(events)), window)
        matrix, guess = self.summaries.of(views, cascades.horizon)
        examples = FrontierExamples.of(views, matrix, np.zeros(len(events)))
        outputs = dispatch.predict(_network(self.config), Weights(self.params, None), examples)
        return _blend(outputs, np.asarray(self.booster.predict(matrix)), guess, self.shares)

    def to_tree(self) -> dict[str, Any]:
        """Everything to store."""
        return {
            "summaries": dataclasses.asdict(self.summaries),
            "params": self.params,
            "booster": self.booster.model_to_string(),
            "shares": self.shares,
            "oldest_age": self.oldest_age,
        }

    @classmethod
    def from_tree(cls, config: ConfigDict, tree: dict[str, Any]) -> Self:
        """Reverses `to_tree`."""
        booster = lightgbm.Booster(model_str=tree["booster"])
        summaries = Summaries(**tree["summaries"])
        return cls(config, summaries, tree["params"], booster, tree["shares"], tree["oldest_age"])


class _Course:
    """What the network and the trees learn from, and are validated on."""

    def __init__(self, config: ConfigDict, dataset: Dataset) -> None:
        self.config, self.dataset, self.network = config, dataset, _network(config)
        self.both_rows = np.concatenate([dataset.train_rows, dataset.validation_rows])
        summaries = Summaries.choose(dataset, context=config.model.context)
        self.prefixes = Prefixes(summaries.usable(dataset.events))
        sample = self._draw(dataset.train_rows, stream=0)
        self.summaries = summaries.scaled_to(
            self._views(sample), sample.horizon, sample.log2_growth
        )
        exact = Questions.as_configured(dataset, dataset.validation_rows)
        self.held_out = exact.join(self._draw(dataset.validation_rows, stream=1, times=1.5))
        self.validation = self._encode(self.held_out)
        self.validation_guess = self.held_out.log2_growth - self.validation.target

    def _draw(self, rows: np.ndarray, *, stream: int, times: float = 1) -> Questions:
        """As many questions for each of cascades [rows] as `times` epochs have."""
        model = self.config.model
        each = max(model.views / len(self.dataset.train_rows), 1)
        random = np.random.default_rng([self.config.seed, stream, 2])
        recency = 1.0 if self.config.data.split == "random" else model.recency
        count = math.ceil(times * each * len(rows))
        return questions.draw(self.dataset, rows, count, random, recency=recency)

    def _views(self, asked: Questions) -> Views:
        return Views(self.prefixes, asked.rows, asked.window)

    def _encode(self, asked: Questions) -> FrontierExamples:
        views = self._views(asked)
        matrix, guess = self.summaries.of(views, asked.horizon)
        return FrontierExamples.of(views, matrix, asked.log2_growth - guess)

    def boost(self) -> tuple[lightgbm.Booster, np.ndarray]:
        """The final trees, and held-out predictions [validation]."""

        def examples(rows: np.ndarray) -> Rows:
            asked = self._draw(rows, stream=2, times=2)
            matrix, guess = self.summaries.of(self._views(asked), asked.horizon)
            return Rows(matrix, asked.log2_growth - guess)

        validation = Rows(self.validation.summaries, self.validation.target)
        train, both = examples(self.dataset.train_rows), examples(self.both_rows)
        return boost(train, validation, both, [_TREES], self.config.seed)

    def train(self, run: loop.Run, *, epochs: int = 0) -> tuple[Any, History]:
        """Trains the network until validation says stop, or for `epochs` on both parts."""
        fields = {
            "train.batch_size": self.config.train.batch_size * _VIEWS_PER_SLOT,
            "train.validations_per_epoch": 1,
        }
        rows, stage = self.dataset.train_rows, "select"
        if epochs:
            rows, stage = self.both_rows, f"refit_{epochs}"
            fields |= {"train.max_epochs": epochs}
            run = dataclasses.replace(run, label=f"{run.label} refit".strip())
        task = loop.Task(
            network=self.network,
            examples=lambda epoch: self._encode(self._draw(rows, stream=3 + epoch)),
            validation=None if epochs else self.validation,
            score=lambda outputs: msle(
                self.validation_guess + outputs[..., 0].mean(axis=(1, 2)), self.held_out.log2_growth
            ),
        )
        inputs = self.validation.collate(np.array([EMPTY]), 2).inputs
        params = initial_params(self.network, np.random.default_rng(self.config.seed), inputs)
        run = dataclasses.replace(run, checkpoints=run.checkpoints and run.checkpoints / stage)
        config = settings.override(self.config, fields)
        weights, history = loop.Trainer(task, Weights(params, None), config, run).fit()
        return weights.params, history
