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
from cascade_jax.data.messages import logger
from cascade_jax.errors import UserError
from cascade_jax.evaluation.distribution import Estimate, as_count
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models._lightgbm import lightgbm
from cascade_jax.models.ensembles import Rows, boost
from cascade_jax.models.features import extras, questions, reasons
from cascade_jax.models.features.ageing import Ageing
from cascade_jax.models.features.reasons import Reasons
from cascade_jax.models.features.summaries import TIMING, Summaries, Summary
from cascade_jax.models.forecaster.network import Frontier, FrontierExamples, plain_residuals
from cascade_jax.models.interface import Fit, Model
from cascade_jax.models.stored import Key
from cascade_jax.training import dispatch, loop
from cascade_jax.training.batching import EMPTY
from cascade_jax.training.history import History
from cascade_jax.training.initial import initial_params
from cascade_jax.training.interface import Weights

_EXAMPLES_PER_SLOT = 16  # A step takes this many times `train.batch_size` examples.
_MOST_EACH = (
    12  # Examples from one cascade in an epoch, so that a small set does not overfit in one.
)
_PENALTY = 0.002  # On the inputs' weights, for a thousand cascades; less with more.
TREES = {"num_leaves": 8, "extra_trees": True, "feature_fraction": 0.3, "learning_rate": 0.1}
_CASCADES_IN_LEAF = 25  # One cascade gives many like examples, so leaves are sized in cascades.
# The choices for `Forecaster.blend`. No weight is zero: validation is too small to justify that.
BLENDS = [
    (plain, 10 - plain - trees, trees)
    for plain, trees in itertools.product(range(1, 7), range(1, 5))
    if plain + trees < 10
]


def blender(
    summary: Summary, outputs: np.ndarray, boosted: np.ndarray
) -> Callable[[Sequence[int]], Estimate]:
    """Joins the network's outputs [examples, 2, members, 3] and the trees', for any blend."""
    residuals, log_spreads, _ = np.moveaxis(outputs.mean(axis=2, dtype=np.float64), 2, 0)
    means = np.column_stack([summary.base[:, None] + residuals, boosted])

    def estimate(blend: Sequence[int]) -> Estimate:
        mean = np.average(means, axis=1, weights=blend)
        log_spread = np.average(log_spreads, axis=1, weights=blend[:2])
        return Estimate(np.maximum(mean, 0.0), np.exp(np.clip(log_spread, -3, 2)))

    return estimate


def _boosted(booster: Any, floor: float, matrix: np.ndarray, base: np.ndarray) -> np.ndarray:
    """[examples] the trees' estimate. They correct the base estimate only where it passes `floor`."""
    return np.maximum(base, floor) + (booster.predict(matrix) if booster else 0.0)


class Trainer:
    """Draws examples from a data set, and trains the network and the trees on them.

    Attributes:
        held_out: Validation cascades as configured, then at random ages and horizons.
        validation: Their summary.
        usual: See `Forecaster`, like `floor`.
    """

    def __init__(self, config: Config, dataset: Dataset) -> None:
        self.config, self.dataset = config, dataset
        self.network = Frontier(config.model.members, config.model.encoders)
        groups = extras.offered(dataset)
        if not config.model.context:
            groups = [x for x in groups if x == "links" or extras.is_attribute(x)]
        self.summaries = Summaries.of_dataset(dataset, groups)
        self._totals = self.summaries.totals(dataset.events)
        sample = self.draw(dataset.train_rows, stream=0, most=10_000)
        self.summaries = self.summaries.scaled_to(self.summary(sample), sample.log2_growth)
        typical = self.summary(sample)
        self.floor = float(np.quantile(typical.base, 0.99))
        terms = _terms(typical, self.summaries, sample.horizon)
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
        base, truth = self.validation.base, self.held_out.log2_growth
        fields = {
            "train.batch_size": self.config.train.batch_size * _EXAMPLES_PER_SLOT,
            "train.validations_per_epoch": 1,
            "train.max_epochs": epochs or self.config.train.max_epochs,
        }
        penalty = _PENALTY * math.sqrt(1000 / len(rows))

        def examples(epoch: int) -> FrontierExamples:
            return FrontierExamples.of(*self._training_set(rows, 3 + epoch), penalty)

        task = loop.Task(
            network=self.network,
            examples=examples,
            validation=None if epochs else self.validation_examples,
            score=lambda outputs: msle(base + outputs[..., 0].mean(axis=(1, 2)), truth),
        )
        inputs = self.validation_examples.collate(np.array([EMPTY]), 2).inputs
        params = initial_params(self.network, np.random.default_rng(self.config.seed), None, inputs)
        config = resolve(self.config, fields)
        # Checkpoints of other inputs or cascades are left alone.
        run = run.stage(f"{len(self.validation.groups)}_inputs_{len(rows)}_cascades")
        weights, history = loop.Trainer(task, Weights(params, None), config, run).fit()
        return weights.params, history


def _terms(summary: Summary, summaries: Summaries, horizon: np.ndarray) -> np.ndarray:
    prefixes = summary.prefixes
    return reasons.terms(
        prefixes.size, prefixes.window / summaries.window, horizon / summaries.window
    )


@dataclasses.dataclass(frozen=True)
class Forecaster(Model):
    """`forecaster`. Those stored before format 4 lack the last three fields.

    Attributes:
        params: The network's.
        booster: None without `model.trees`.
        blend: [3] weights of the plain heads, the encoded heads and the trees.
        floor: The base estimate of the largest training examples. The trees follow it from there on,
            and below it do better without.
        usual: [terms, columns + 1] gives the features and the base estimate of a usual cascade.
        ageing: If too few training cascades had reached the horizon.
    """

    section = ForecasterConfig
    config: Config
    summaries: Summaries
    params: Any
    booster: lightgbm.Booster | None
    blend: Annotated[Sequence[int], Key("shares")]
    oldest_age: float
    floor: float = -1e9
    usual: np.ndarray | None = None
    ageing: Ageing | None = None

    @classmethod
    def fit(cls, config: Config, dataset: Dataset, run: loop.Run) -> Fit:
        trainer = Trainer(config, dataset)
        both = dataset.rows[np.isin(dataset.rows, [*dataset.train_rows, *dataset.validation_rows])]
        boosting = _threads.in_background(trainer.boost, both)
        params, history = trainer.train(run.stage("select"), dataset.train_rows)
        weights, examples = Weights(params, None), trainer.validation_examples
        outputs = dispatch.predict(trainer.network, weights, examples, run.devices)
        epochs = round(history.best["epoch"])
        stage = f"refit_{epochs}"
        params = trainer.train(run.stage(stage, "with validation"), both, epochs=epochs)[0]
        trial, booster, retrain = boosting.result()
        validation, truth = trainer.validation, trainer.held_out.log2_growth
        boosted = _boosted(trial, trainer.floor, validation.matrix, validation.base)
        estimate = blender(validation, outputs, boosted)
        choices = BLENDS if config.model.trees else [(*blend[:2], 0) for blend in BLENDS]
        blend = min(choices, key=lambda blend: msle(estimate(blend).mean, truth))
        if (ageing := Ageing.of(dataset, both)) and (
            said := Ageing.of(dataset, dataset.rows if config.refits else both)
        ):
            logger.warning(said.caution(dataset.horizon, dataset.events.unit_seconds))
        recorded = float(questions.recorded_ages(dataset, dataset.train_rows).max())
        oldest = dataset.horizon if (dataset.reach(both) < dataset.horizon).any() else recorded
        learnt = params, booster, blend, oldest, trainer.floor, trainer.usual, ageing
        model = cls(config, trainer.summaries, *learnt)

        def refit(run: loop.Run) -> Forecaster:
            boosting = _threads.in_background(retrain, dataset.rows)
            params = trainer.train(run.stage(stage), dataset.rows, epochs=epochs)[0]
            ageing = Ageing.of(dataset, dataset.rows)
            return dataclasses.replace(
                model, params=params, booster=boosting.result(), ageing=ageing
            )

        held_out = estimate(blend), trainer.held_out
        return Fit.of(model, dataset, *held_out, history=history, refit=refit)

    @property
    def tick(self) -> float:
        return self.summaries.tick

    @property
    def reads(self) -> list[str]:
        return extras.of_context(self.summaries.extras)

    def _summary(self, cascades: Cascades) -> tuple[Summary, np.ndarray, Any]:
        """Also the horizon [cascades] that it is for, and the factor on the growth to there."""
        totals, rows = self.summaries.totals(cascades.events), np.arange(len(cascades))
        horizon, factor, oldest = cascades.horizon, None, math.inf
        if self.ageing:
            horizon, factor = self.ageing.within(cascades.window, horizon)
            oldest = self.ageing.reached / 2
        return (
            self.summaries.of(totals, rows, cascades.window, horizon, None, oldest),
            horizon,
            factor,
        )

    def predict(self, cascades: Cascades) -> Estimate:
        summary, _, factor = self._summary(cascades)
        network = Frontier(self.config.model.members, self.config.model.encoders)
        examples = FrontierExamples.of(summary, summary.base)
        outputs = dispatch.predict(network, Weights(self.params, None), examples)
        boosted = _boosted(self.booster, self.floor, summary.matrix, summary.base)
        found = blender(summary, outputs, boosted)(self.blend)
        return found if factor is None else found._replace(mean=np.log2(1 + factor * found.growth))

    def reasons(self, cascades: Cascades) -> Reasons:
        """Explains the parts that read only the summaries. The plain heads stand in for the rest."""
        if self.usual is None:
            raise UserError("This forecaster is too old to give reasons. Train it again.")
        summary, horizon, factor = self._summary(cascades)
        share = self.blend[2] / sum(self.blend)

        def estimate(features: np.ndarray) -> np.ndarray:
            matrix, base = features[:, :-1], features[:, -1]
            boosted = _boosted(self.booster, self.floor, matrix, base)
            mean = share * boosted + (1 - share) * (base + plain_residuals(self.params, matrix))
            return mean if factor is None else np.log2(1 + factor * as_count(mean))

        actual = np.column_stack([summary.matrix, summary.base]).astype(np.float32)
        groups = np.append(summary.groups, TIMING)
        usual = (_terms(summary, self.summaries, horizon) @ self.usual).astype(np.float32)
        return reasons.attribute(estimate, actual, usual, groups)
