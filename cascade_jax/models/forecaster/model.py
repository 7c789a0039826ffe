"""The default model of cascades, which serves any age and horizon.

Three parts each predict the residual of a base estimate (see `features.summaries`): MLP heads on
the summary features, MLP heads that also read a graph encoder and an LSTM, and boosted trees. The
forecast is their weighted mean. Validation chooses the weights and how long to train, and then the
parts are trained anew with the validation cascades too.

All that is averaged with the packaged model, adapted to the training cascades. With a few dozen of
them it is most of the forecast, and with thousands it has only the share that validation wants.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np

from cascade_jax import _threads
from cascade_jax.config import Config
from cascade_jax.config.models import ForecasterConfig
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades
from cascade_jax.data.messages import logger
from cascade_jax.data.parts import FEW_TO_VALIDATE
from cascade_jax.errors import UserError
from cascade_jax.evaluation.distribution import Estimate, as_count
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models._lightgbm import lightgbm
from cascade_jax.models.features import extras, questions, reasons
from cascade_jax.models.features.ageing import Ageing
from cascade_jax.models.features.reasons import Reasons
from cascade_jax.models.features.summaries import TIMING, Summaries, Summary
from cascade_jax.models.forecaster.network import Frontier, FrontierExamples, plain_residuals
from cascade_jax.models.forecaster.training import Trainer, usual_terms
from cascade_jax.models.interface import Fit, Model
from cascade_jax.models.pretrained.model import Packaged, Pretrained
from cascade_jax.models.stored import Key
from cascade_jax.training import dispatch, loop
from cascade_jax.training.interface import Weights

# The choices for `Forecaster.blend`. No weight is zero: validation is too small to justify that.
BLENDS = [
    (plain, 10 - plain - trees, trees)
    for plain, trees in itertools.product(range(1, 7), range(1, 5))
    if plain + trees < 10
]
_FIRST_SHARE = 0.8  # The packaged model's usual one. It is half that with `_TO_HALVE` cascades.
_TO_HALVE = 1500
_SHARE_DOUBT = 0.25  # The standard deviation of the best share around the usual.
_LEAST_SHARE = 0.05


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
    """[examples] the trees' estimate. They follow the base estimate only above `floor`."""
    return np.maximum(base, floor) + (booster.predict(matrix) if booster else 0.0)


def _usual_share(cascades: int) -> float:
    return _FIRST_SHARE / (1 + cascades / _TO_HALVE)


def _share(dataset: Dataset, own: Estimate, packaged: Estimate, truth: np.ndarray) -> float:
    """The packaged model's: the best on validation, drawn towards the usual as far as that is
    in doubt. A cascade's examples count as one."""
    usual, count = _usual_share(len(dataset)), len(dataset.validation_rows)
    gap, error = packaged.mean - own.mean, truth - own.mean
    best = np.clip(gap @ error / (gap @ gap + 1e-9), 0, 1)
    evidence = count * _SHARE_DOUBT**2 * (gap @ gap) / (np.square(error - best * gap).sum() + 1e-9)
    share = float(usual + (best - usual) * evidence / (evidence + 1))
    return share if share >= _LEAST_SHARE else 0.0


def _mixed(own: Estimate, packaged: Estimate, share: float) -> Estimate:
    """Spreads are on different scales, so that of the larger part is taken."""
    mean = (1 - share) * own.mean + share * packaged.mean
    return Estimate(mean, (packaged if share >= 0.5 else own).spread)


@dataclasses.dataclass(frozen=True)
class Forecaster(Model):
    """`forecaster`. Those stored before format 4 lack the fields from `floor` on.

    Attributes:
        params: The network's.
        booster: None without `model.trees`.
        blend: [3] weights of the plain heads, the encoded heads and the trees.
        floor: The base estimate of the largest training examples. The trees follow it from there
            on, and below it do better without.
        usual: [terms, columns + 1] gives the features and the base estimate of a usual cascade.
        ageing: If too few training cascades had reached the horizon.
        packaged: The packaged model, if it has a `share` of the forecast.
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
    packaged: Pretrained | None = None
    share: float = 0.0

    @classmethod
    def fit(
        cls, config: Config, dataset: Dataset, run: loop.Run, without: Sequence[str] = ()
    ) -> Fit:
        groups = [x for x in extras.offered(dataset) if x not in without]
        if not config.model.context:
            groups = [x for x in groups if x == "links" or extras.is_attribute(x)]
        trainer = Trainer(config, dataset, groups)
        both = dataset.rows[np.isin(dataset.rows, [*dataset.train_rows, *dataset.validation_rows])]
        boosting = _threads.in_background(trainer.boost, both)
        params, history = trainer.train(run.stage("select"), dataset.train_rows)
        outputs = trainer.validate(params, run)
        if not without and (harmful := trainer.harmful(params, run, outputs)):
            logger.info(
                f"Starting again without records that validate badly: {', '.join(harmful)}."
            )
            return cls.fit(config, dataset, run, harmful)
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
        held_out, share = estimate(blend), 0.0
        if config.model.packaged:
            start = trainer.held_out.estimates(Pretrained.of(dataset, dataset.train_rows), dataset)
            share = _share(dataset, held_out, start, truth)
            held_out = _mixed(held_out, start, share)

        def packaged(rows: np.ndarray) -> Pretrained | None:
            return Pretrained.of(dataset, rows) if share else None

        model = cls(config, trainer.summaries, *learnt, packaged(both), share)

        def refit(run: loop.Run) -> Forecaster:
            boosting = _threads.in_background(retrain, dataset.rows)
            params = trainer.train(run.stage(stage), dataset.rows, epochs=epochs)[0]
            less = share * _usual_share(len(dataset.rows)) / _usual_share(len(dataset))
            return dataclasses.replace(
                model,
                params=params,
                booster=boosting.result(),
                ageing=Ageing.of(dataset, dataset.rows),
                packaged=packaged(dataset.rows),
                share=max(less, 0.5 * (share >= 0.5)),  # The calibration is of one part's spread.
            )

        fit = Fit.of(model, dataset, held_out, trainer.held_out, history=history, refit=refit)
        if share >= 0.5 and len(dataset.validation_rows) < FEW_TO_VALIDATE:
            return dataclasses.replace(fit, calibrate=lambda _: {(): Packaged.read().errors})
        return fit

    @property
    def tick(self) -> float:
        return self.summaries.tick

    @property
    def reads(self) -> list[str]:
        return extras.of_context(self.summaries.extras)

    @functools.cached_property
    def _on_device(self) -> Weights:
        return dispatch.placed(Weights(self.params, None))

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
        outputs = dispatch.predict(network, self._on_device, examples)
        boosted = _boosted(self.booster, self.floor, summary.matrix, summary.base)
        found = blender(summary, outputs, boosted)(self.blend)
        if factor is not None:
            found = found._replace(mean=np.log2(1 + factor * found.growth))
        return (
            _mixed(found, self.packaged.predict(cascades), self.share) if self.packaged else found
        )

    def reasons(self, cascades: Cascades) -> Reasons:
        """Explains what reads only the summaries. The plain heads stand in for the others."""
        if self.usual is None:
            raise UserError("This forecaster is too old to give reasons. Train it again.")
        summary, horizon, factor = self._summary(cascades)
        share = self.blend[2] / sum(self.blend)

        def estimate(features: np.ndarray) -> np.ndarray:
            matrix, (base, packaged) = features[:, :-2], features[:, -2:].T
            boosted = _boosted(self.booster, self.floor, matrix, base)
            mean = share * boosted + (1 - share) * (base + plain_residuals(self.params, matrix))
            mean = mean if factor is None else np.log2(1 + factor * as_count(mean))
            return (1 - self.share) * mean + self.share * packaged

        means = [0 * horizon] * 2
        if self.packaged:
            means = [self.packaged.predict(cascades).mean, self.packaged.usual(cascades)]
        actual = np.column_stack([summary.matrix, summary.base, means[0]]).astype(np.float32)
        usual = usual_terms(summary, self.summaries, horizon) @ self.usual
        usual = np.column_stack([usual, means[1]]).astype(np.float32)
        return reasons.attribute(estimate, actual, usual, np.append(summary.groups, [TIMING] * 2))
