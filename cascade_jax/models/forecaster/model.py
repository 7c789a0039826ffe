"""The default model of cascades, which serves any age and horizon.

Three parts each predict the residual of a base estimate (see `features.summaries`): MLP heads on
the summary features, MLP heads that also read a graph encoder and an LSTM, and boosted trees. The
forecast is their weighted mean. Validation chooses the weights and how long to train, and then the
parts are trained anew with the validation cascades too.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np

from cascade_jax import _threads
from cascade_jax.config import Config, resolve
from cascade_jax.config.models import ForecasterConfig
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades
from cascade_jax.evaluation.calibration import Estimate
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models._lightgbm import lightgbm
from cascade_jax.models.ensembles import Rows, boost
from cascade_jax.models.features import questions
from cascade_jax.models.features.summaries import Summaries, Summary
from cascade_jax.models.forecaster.network import Frontier, FrontierExamples
from cascade_jax.models.interface import Fit, Model
from cascade_jax.models.stored import Key
from cascade_jax.training import dispatch, loop
from cascade_jax.training.batching import EMPTY
from cascade_jax.training.history import History
from cascade_jax.training.initial import initial_params
from cascade_jax.training.interface import Weights

_EXAMPLES_PER_SLOT = 16  # A step takes this many times `train.batch_size` examples.
TREES = {
    "num_leaves": 8,
    "min_data_in_leaf": 400,  # One cascade gives many like examples, so a leaf needs many.
    "extra_trees": True,
    "feature_fraction": 0.3,
    "learning_rate": 0.1,
}
# The choices for `Forecaster.blend`. No weight is zero: validation is too small to justify that.
BLENDS = [
    (plain, 10 - plain - trees, trees)
    for plain, trees in itertools.product(range(1, 7), range(1, 5))
    if plain + trees < 10
]


def blender(
    summary: Summary, outputs: np.ndarray, booster: lightgbm.Booster | None
) -> Callable[[Sequence[int]], Estimate]:
    """Joins the network's outputs [examples, 2, members, 2] and the trees', for any blend."""
    means, log_spreads = np.moveaxis(outputs.mean(axis=2, dtype=np.float64), 2, 0)
    boosted = np.zeros(len(means)) if booster is None else booster.predict(summary.matrix)
    means = np.column_stack([means, np.asarray(boosted)])

    def estimate(blend: Sequence[int]) -> Estimate:
        mean = summary.base + np.average(means, axis=1, weights=blend)
        log_spread = np.average(log_spreads, axis=1, weights=blend[:2])
        return Estimate(np.maximum(mean, 0.0), np.exp(np.clip(log_spread, -3, 2)))

    return estimate


class Trainer:
    """Draws examples from a data set, and trains the network and the trees on them.

    Attributes:
        held_out: Validation cascades as configured, then at random ages and horizons.
        validation: Their summary.
    """

    def __init__(self, config: Config, dataset: Dataset) -> None:
        self.config, self.dataset = config, dataset
        self.network = Frontier(config.model.members, config.model.encoders)
        self.summaries = Summaries.choose(dataset, context=config.model.context)
        self._totals = self.summaries.totals(dataset.events)
        sample = self.draw(dataset.train_rows, stream=0)
        self.summaries = self.summaries.scaled_to(self.summary(sample), sample.log2_growth)
        sample = self.draw(dataset.validation_rows, stream=1, times=1.5)
        self.held_out = sample.after_configured(dataset, dataset.validation_rows)
        self.validation = self.summary(self.held_out)
        self.validation_examples = FrontierExamples.of(self.validation, self.held_out.log2_growth)

    def draw(self, rows: np.ndarray, *, stream: int, times: float = 1) -> questions.Sample:
        """As many examples from each of cascades [rows] as `times` epochs have."""
        model = self.config.model
        each = max(model.views / len(self.dataset.train_rows), 1)
        random = np.random.default_rng([self.config.seed, stream, 2])
        recency = 1.0 if self.config.data.split == "random" else model.recency
        count = math.ceil(times * each * len(rows))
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

        def examples(rows: np.ndarray) -> Rows:
            summary, log2_growth = self._training_set(rows, 2, times=2)
            return Rows(summary.matrix, log2_growth - summary.base)

        if not self.config.model.trees:
            return None, None, lambda _: None
        train = examples(self.dataset.train_rows)
        held_out = Rows(self.validation.matrix, self.validation_examples.target)
        trial, retrain = boost(train, held_out, [TREES], self.config.seed)
        return trial, retrain(examples(rows)), lambda others: retrain(examples(others))

    def train(self, run: loop.Run, rows: np.ndarray, *, epochs: int = 0) -> tuple[Any, History]:
        """Trains the network on cascades [rows] until validation says stop, or for `epochs`."""
        base, truth = self.validation.base, self.held_out.log2_growth
        fields = {
            "train.batch_size": self.config.train.batch_size * _EXAMPLES_PER_SLOT,
            "train.validations_per_epoch": 1,
            "train.max_epochs": epochs or self.config.train.max_epochs,
        }
        task = loop.Task(
            network=self.network,
            examples=lambda epoch: FrontierExamples.of(*self._training_set(rows, 3 + epoch)),
            validation=None if epochs else self.validation_examples,
            score=lambda outputs: msle(base + outputs[..., 0].mean(axis=(1, 2)), truth),
        )
        inputs = self.validation_examples.collate(np.array([EMPTY]), 2).inputs
        params = initial_params(self.network, np.random.default_rng(self.config.seed), None, inputs)
        config = resolve(self.config, fields)
        weights, history = loop.Trainer(task, Weights(params, None), config, run).fit()
        return weights.params, history


@dataclasses.dataclass(frozen=True)
class Forecaster(Model):
    """`forecaster`.

    Attributes:
        params: The network's.
        booster: None without `model.trees`.
        blend: [3] weights of the plain heads, the encoded heads and the trees.
    """

    section = ForecasterConfig
    config: Config
    summaries: Summaries
    params: Any
    booster: lightgbm.Booster | None
    blend: Annotated[Sequence[int], Key("shares")]
    oldest_age: float

    @classmethod
    def fit(cls, config: Config, dataset: Dataset, run: loop.Run) -> Fit:
        trainer = Trainer(config, dataset)
        both = np.concatenate([dataset.train_rows, dataset.validation_rows])
        boosting = _threads.in_background(trainer.boost, both)
        params, history = trainer.train(run.stage("select"), dataset.train_rows)
        weights, examples = Weights(params, None), trainer.validation_examples
        outputs = dispatch.predict(trainer.network, weights, examples, run.devices)
        epochs = round(history.best["epoch"])
        stage = f"refit_{epochs}"
        params = trainer.train(run.stage(stage, "with validation"), both, epochs=epochs)[0]
        trial, booster, retrain = boosting.result()
        estimate, truth = blender(trainer.validation, outputs, trial), trainer.held_out.log2_growth
        choices = BLENDS if config.model.trees else [(*blend[:2], 0) for blend in BLENDS]
        blend = min(choices, key=lambda blend: msle(estimate(blend).mean, truth))
        oldest = float(questions.recorded_ages(dataset, dataset.train_rows).max())
        model = cls(config, trainer.summaries, params, booster, blend, oldest)

        def refit(run: loop.Run) -> Forecaster:
            boosting = _threads.in_background(retrain, dataset.rows)
            params = trainer.train(run.stage(stage), dataset.rows, epochs=epochs)[0]
            return dataclasses.replace(model, params=params, booster=boosting.result())

        return Fit.of(model, dataset, estimate(blend), truth, history=history, refit=refit)

    @property
    def tick(self) -> float:
        return self.summaries.tick

    def predict(self, cascades: Cascades) -> Estimate:
        totals, rows = self.summaries.totals(cascades.events), np.arange(len(cascades))
        summary = self.summaries.of(totals, rows, cascades.window, cascades.horizon)
        network = Frontier(self.config.model.members, self.config.model.encoders)
        examples = FrontierExamples.of(summary, summary.base)
        outputs = dispatch.predict(network, Weights(self.params, None), examples)
        return blender(summary, outputs, self.booster)(self.blend)
