"""HIP as a forecaster of daily views.

Views are modelled as promotion passed through a power-law memory; see `curves`. The parameters are
fitted to each item's own days when it is forecast, or else in training to each group of items. The
forecast runs the process on to the horizon.
"""

import dataclasses
from typing import Self

import numpy as np

from cascade_jax.config import Config
from cascade_jax.config.models import HipConfig
from cascade_jax.data.daily import Tweets
from cascade_jax.data.daily.windows import Known, Windows
from cascade_jax.data.daily_dataset import DailyDataset
from cascade_jax.evaluation.distribution import Estimate
from cascade_jax.models.daily.groups import Groups, sharing_of
from cascade_jax.models.daily.hip import curves, fitting
from cascade_jax.models.daily.hip.curves import Parameters
from cascade_jax.models.daily.interface import DailyModel, daily_fit, estimate_of
from cascade_jax.models.interface import Fit

_HALF_LIVES = (7.0, 10.0, 14.0, 28.0)
_USUAL_HALF_LIFE = 14.0
_FEWEST_TO_CHOOSE, _MOST_TO_CHOOSE = 30, 1000
_RECENT_DAYS = 14
# Steps of refinement and the cap on the branching factor. Recent days alone cannot tell a factor
# near 1 from a constant inflow, and the measures would explode.
_SEARCH = {"recent": (8, 0.97), "published": (20, 0.9999)}


def _promotion(shares: np.ndarray, tweets: Tweets, known: Known, days: int) -> np.ndarray:
    """[rows, streams, days] shares and counts of tweets, those that are known; NaN beyond that."""
    streams = [shares[:, : known.share_days], tweets.by_day(known.tweet_days)]
    streams = [x[:, :days] for x in streams if x.shape[1]]
    promotion = np.full((len(shares), len(streams), days), np.nan)
    for index, stream in enumerate(streams):
        promotion[:, index, : stream.shape[1]] = stream
    return promotion


def _past(windows: Windows) -> np.ndarray:
    return _promotion(windows.shares, windows.tweets, windows.past, windows.window)


@dataclasses.dataclass(frozen=True)
class _Response:
    """An `interface.Response`: the free run of `parameters` that were fitted to those `streams`."""

    parameters: Parameters
    streams: Known

    def views(self, rows: np.ndarray, shares: np.ndarray, tweets: Tweets) -> np.ndarray:
        days = shares.shape[1]
        known = Known(*(days * bool(x) for x in self.streams))
        return curves.run(self.parameters.take(rows), _promotion(shares, tweets, known, days))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hip(DailyModel):
    """HIP, driven by shares and by daily counts of tweets.

    Attributes:
        half_life: In days, of the weights under the "recent" loss.
        groups: Who shares parameters; None if each item is fitted by itself.
        shared: [groups] parameters for each past that may be known, in units of an item's mean
            day. In a cold start there is one set, in views.
        usual: [groups, streams, horizon] mean promotion, which drives a cold start.
    """

    section = HipConfig
    config: Config
    half_life: float
    groups: Groups | None = None
    shared: dict[Known, Parameters] = dataclasses.field(default_factory=dict)
    usual: np.ndarray | None = None

    @classmethod
    def fit(cls, config: Config, dataset: DailyDataset, run: object) -> Fit:
        """Chooses the half-life on the training windows, and fits what groups share."""
        fields, train = config.model, dataset.train
        model = cls(config=config, half_life=fields.half_life or _USUAL_HALF_LIFE)
        sharing = sharing_of(config, train.window, "item")
        if sharing != "item":
            final, trial = (model._sharing(x, sharing) for x in (dataset.both, train))
            return daily_fit(dataset, final, trial)
        if fields.hip_loss == "recent" and not fields.half_life and len(train) >= _FEWEST_TO_CHOOSE:
            some = train.take(np.arange(0, len(train), -(-len(train) // _MOST_TO_CHOOSE)))

            def error(tried: Hip) -> float:
                estimate = tried._estimate(some, tried.parameters(some, refine=False))
                return np.abs(estimate.mean - some.log2_growth).mean()

            model = min((dataclasses.replace(model, half_life=x) for x in _HALF_LIVES), key=error)
        return daily_fit(dataset, model, model)

    def _weights(self, views: np.ndarray) -> np.ndarray:
        """[rows, days] of the squared errors. A count's variance grows with its size."""
        if self.config.model.hip_loss == "published":
            return np.ones_like(views)
        floor = 1 + 0.3 * np.median(views[:, -_RECENT_DAYS:], axis=1, keepdims=True)
        return 0.5 ** (np.arange(views.shape[1])[::-1] / self.half_life) / (views + floor)

    def _units(self, windows: Windows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The weights [rows, days], and by them the mean views [rows, 1] and promotion."""
        weights = self._weights(windows.views)
        weights /= weights.sum(axis=1, keepdims=True)
        views = (weights * windows.views).sum(axis=1, keepdims=True) + 1e-3
        return weights, views, np.einsum("rd,rsd->rs", weights, _past(windows)) + 1.0

    def _sharing(self, windows: Windows, sharing: str) -> Self:
        groups = Groups.fit(windows.items, sharing)
        memberships = groups.memberships(windows.items)
        if windows.window == 0:
            promotion = _promotion(windows.shares, windows.tweets, windows.known, windows.horizon)
            views = windows.all_views
            fitted = fitting.fit_groups(views, promotion, np.ones_like(views), memberships)
            shared, usual = {windows.known: fitted}, groups.means(windows.items, promotion)
            return dataclasses.replace(self, groups=groups, shared=shared, usual=usual)
        shared = {}
        for known in windows.limited(windows.past).settings:
            seen = windows.limited(known)
            weights, view_unit, unit = self._units(seen)
            scaled = seen.views / view_unit, _past(seen) / unit[..., None]
            shared[known] = fitting.fit_groups(*scaled, weights, memberships)
        return dataclasses.replace(self, groups=groups, shared=shared)

    def parameters(self, windows: Windows, *, refine: bool = True) -> Parameters:
        """[rows] in views, from the days of the window alone."""
        if self.groups is None:
            steps, cap = _SEARCH[self.config.model.hip_loss]
            own = windows.views, _past(windows), self._weights(windows.views)
            return fitting.fit_each(*own, steps=steps * refine, max_branching=cap)
        found = self.shared[self._streams(windows)].take(self.groups.of(windows.items))
        if windows.window == 0:
            return found
        _, view_unit, unit = self._units(windows)
        gamma, eta = found.gamma * view_unit[:, 0], found.eta * view_unit[:, 0]
        return found._replace(gamma=gamma, eta=eta, mu=found.mu * view_unit / unit)

    def _streams(self, windows: Windows) -> Known:
        """Those that the parameters for `windows` respond to."""
        return windows.past if windows.window else next(iter(self.shared))

    def _estimate(self, windows: Windows, parameters: Parameters) -> Estimate:
        """Where its future is not known, promotion goes on at its recent or its group's pace."""
        promotion = _promotion(windows.shares, windows.tweets, windows.known, windows.horizon)
        if self.groups is not None and self.usual is not None:
            streams = zip(windows.known, self._streams(windows), strict=True)
            given, promotion = promotion, self.usual[self.groups.of(windows.items)]
            promotion[:, np.flatnonzero([days for days, trained in streams if trained])] = given
        else:
            recent = _past(windows)[..., -_RECENT_DAYS:].mean(axis=-1, keepdims=True)
            promotion = np.where(np.isnan(promotion), recent, promotion)
        observed = windows.views if self.config.model.hip_forecast == "conditioned" else None
        views = curves.run(parameters, promotion, observed)
        return estimate_of(views[:, windows.window :].sum(axis=1))

    def predict(self, windows: Windows) -> Estimate:
        """Fits the windows, unless parameters are shared, and runs on to the horizon."""
        return self._estimate(windows, self.parameters(windows))

    def explain(self, windows: Windows) -> tuple[Estimate, dict[str, np.ndarray]]:
        """Also endogenous response, exogenous sensitivity, virality and maturity."""
        parameters = self.parameters(windows)
        return self._estimate(windows, parameters), curves.measures(parameters)

    def response(self, windows: Windows) -> _Response:
        return _Response(self.parameters(windows), self._streams(windows))
