"""Boosted trees on all that the forecaster reads, at the window: the baseline to beat."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from cascade_jax.config import Config
from cascade_jax.config.models import TreesConfig
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades
from cascade_jax.errors import UserError
from cascade_jax.evaluation.distribution import Estimate
from cascade_jax.models._lightgbm import lightgbm
from cascade_jax.models.ensembles import Rows, boost
from cascade_jax.models.features import extras, reasons
from cascade_jax.models.features.prefixes import as_matrix, prefixes_of
from cascade_jax.models.features.reasons import Reasons
from cascade_jax.models.features.summaries import TIMING
from cascade_jax.models.interface import Fit, Model

_GRID = [
    {"num_leaves": leaves, "min_data_in_leaf": least, "extra_trees": extra}
    for (leaves, least), extra in itertools.product([(4, 20), (12, 40), (31, 20)], [False, True])
]
_MANY = 25_000  # Cascades, with which only the largest trees are tried.
_REACH = "reach"  # The age that an example is labelled to, which differs if it is unfinished.


def _features(cascades: Cascades, groups: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """[cascades, columns], and the group of each column [columns]."""
    totals = extras.totals(cascades.events, groups)
    window = np.where(cascades.window > 0, cascades.window, 1.0)  # A reading may be at the start.
    prefixes = prefixes_of(totals, np.arange(len(cascades)), window, cascades.window)
    blocks = [as_matrix(prefixes.timing()), as_matrix(prefixes.shape())]
    reach = as_matrix({_REACH: np.minimum(cascades.horizon / window, 1e9)})
    blocks += [
        reach if x == _REACH else extras.columns(x, prefixes, cascades.window) for x in groups
    ]
    return np.hstack(blocks), np.repeat([TIMING, "links", *groups], [x.shape[1] for x in blocks])


def _terms(cascades: Cascades) -> np.ndarray:
    return reasons.terms(cascades.observed, *np.ones((2, len(cascades))))


@dataclasses.dataclass(frozen=True)
class Trees(Model):
    """LightGBM, tuned on validation. Those stored before format 4 have only the `booster`.

    Attributes:
        groups: What it reads beside the timing and the shape.
        usual: [terms, columns] gives the features of a usual cascade.
        polled: Whether it learnt from totals. It then corrects the log of their recent growth.
    """

    section = TreesConfig
    booster: lightgbm.Booster
    groups: Sequence[str] = ()
    usual: np.ndarray | None = None
    polled: bool = False

    @classmethod
    def fit(cls, config: Config, dataset: Dataset, run: object, *, plain: bool = False) -> Fit:
        """`plain` trees read only the timing and the shape."""
        groups = [] if plain else [_REACH, *(x for x in extras.offered(dataset) if x != "links")]

        polled = dataset.events.total is not None

        def rows(cascades: Cascades) -> Rows:
            features = _features(cascades, groups)[0]
            return Rows(features, cascades.log2_growth - polled * features[:, 0])

        parts = [rows(dataset.train), rows(dataset.validation)]
        grid = _GRID if len(dataset.train_rows) < _MANY else _GRID[-1:]
        trial, retrain = boost(parts[0], parts[1], grid, config.seed)
        usual = reasons.usual_weights(_terms(dataset.train), parts[0].features)
        return Fit.of(
            cls(
                retrain(Rows(*map(np.concatenate, zip(*parts, strict=True)))), groups, usual, polled
            ),
            dataset,
            Estimate.of(cls(trial, polled=polled)._estimate(parts[1].features)),
            refit=lambda _: cls(retrain(rows(dataset.unsplit().train)), groups, usual, polled),
        )

    @property
    def reads(self) -> list[str]:
        return extras.of_context(self.groups[1:])

    def predict(self, cascades: Cascades) -> Estimate:
        return Estimate.of(self._estimate(_features(cascades, self.groups)[0]))

    def _estimate(self, features: np.ndarray) -> np.ndarray:
        return np.asarray(self.booster.predict(features)) + self.polled * features[:, 0]

    def reasons(self, cascades: Cascades) -> Reasons:
        if self.usual is None:
            raise UserError("These trees are too old to give reasons. Train them again.")
        actual, groups = _features(cascades, self.groups)
        usual = np.where(groups == _REACH, actual, _terms(cascades) @ self.usual)
        return reasons.attribute(
            self._estimate, actual, usual, np.where(groups == _REACH, TIMING, groups)
        )
