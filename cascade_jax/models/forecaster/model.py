"""The default for users' data: a network and boosted trees, averaged, for any age and horizon."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cascade_jax import _threads
from cascade_jax.config import Config
from cascade_jax.config.models import ForecasterConfig
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades
from cascade_jax.evaluation.calibration import Estimate
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models._lightgbm import lightgbm
from cascade_jax.models.features import questions
from cascade_jax.models.features.summaries import Summaries, Summary
from cascade_jax.models.forecaster.network import Frontier, FrontierExamples
from cascade_jax.models.forecaster.training import Course
from cascade_jax.models.interface import Fit, Model
from cascade_jax.training import dispatch, loop
from cascade_jax.training.interface import Weights

# Weights to choose from, in the order of `Forecaster.shares`. None is ever zero, since a
# validation set is too small to justify that.
SHARES = [
    (plain, 10 - plain - trees, trees)
    for plain, trees in itertools.product(range(1, 7), range(1, 5))
    if plain + trees < 10
]


def blend(
    summary: Summary, outputs: np.ndarray, booster: lightgbm.Booster | None
) -> Callable[[Sequence[int]], Estimate]:
    """Joins the network's outputs [examples, 2, members, 2] and the trees', for any shares."""
    means, log_spreads = np.moveaxis(outputs.mean(axis=2, dtype=np.float64), 2, 0)
    boosted = np.zeros(len(means)) if booster is None else booster.predict(summary.matrix)
    means = np.column_stack([means, np.asarray(boosted)])

    def estimate(shares: Sequence[int]) -> Estimate:
        mean = summary.guess + np.average(means, axis=1, weights=shares)
        log_spread = np.average(log_spreads, axis=1, weights=shares[:2])
        return Estimate(np.maximum(mean, 0.0), np.exp(np.clip(log_spread, -3, 2)))

    return estimate


@dataclasses.dataclass(frozen=True)
class Forecaster(Model):
    """All its parts learn what a first guess misses.

    Attributes:
        params: The network's.
        booster: None without `model.trees`.
        shares: [3] weights of the plain heads, the encoded heads and the trees.
    """

    section = ForecasterConfig
    config: Config
    summaries: Summaries
    params: Any
    booster: lightgbm.Booster | None
    shares: Sequence[int]
    oldest_age: float

    @classmethod
    def fit(cls, config: Config, dataset: Dataset, run: loop.Run) -> Fit:
        """Finds on validation how long to train, then trains that long on both parts."""
        course = Course(config, dataset)
        boosting = _threads.in_background(course.boost) if config.model.trees else None
        params, history = course.train(run.stage("select"), dataset.train_rows)
        weights, examples = Weights(params, None), course.validation_examples
        outputs = dispatch.predict(course.network, weights, examples, run.devices)
        epochs = round(history.best["epoch"])
        stage = f"refit_{epochs}"
        with_validation = run.stage(stage, "with validation")
        params = course.train(with_validation, course.both_rows, epochs=epochs)[0]
        trial, final, grow = boosting.result() if boosting else (None, None, None)
        truth = course.held_out.log2_growth
        mix = blend(course.validation, outputs, trial)
        choices = SHARES if config.model.trees else [(*shares[:2], 0) for shares in SHARES]
        shares = min(choices, key=lambda shares: msle(mix(shares).mean, truth))
        oldest = float(questions.recorded_ages(dataset, dataset.train_rows).max())

        def refit(run: loop.Run) -> Forecaster:
            growing = _threads.in_background(lambda: grow and grow(course.for_trees(dataset.rows)))
            params = course.train(run.stage(stage), dataset.rows, epochs=epochs)[0]
            return cls(config, course.summaries, params, growing.result(), shares, oldest)

        model = cls(config, course.summaries, params, final, shares, oldest)
        return Fit.of(model, dataset, mix(shares), truth, history=history, refit=refit)

    @property
    def tick(self) -> float:
        """See `AnyAge`."""
        return self.summaries.tick

    def predict(self, cascades: Cascades) -> Estimate:
        """Estimates each cascade's growth from its own window to its own horizon."""
        prefixes, rows = self.summaries.prefixes(cascades.events), np.arange(len(cascades))
        summary = self.summaries.of(prefixes, rows, cascades.window, cascades.horizon)
        network, weights = Frontier.from_config(self.config.model), Weights(self.params, None)
        outputs = dispatch.predict(network, weights, FrontierExamples.of(summary, summary.guess))
        return blend(summary, outputs, self.booster)(self.shares)
