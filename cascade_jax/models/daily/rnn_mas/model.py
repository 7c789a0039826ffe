"""The default model of daily series.

The forecast is a weighted mean, on the log scale, of three parts: the RNN-MAS network, boosted
trees, and a plain median. Validation chooses the weights, for each way that promotion may be known
and for each stage of life. It serves any age, and any span up to the trained horizon.
With few items to learn from, a forecast from the past alone is averaged with the packaged model.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from cascade_jax import _threads
from cascade_jax.config import Config
from cascade_jax.config.models import RnnMasConfig
from cascade_jax.data.daily.windows import Known, Windows
from cascade_jax.data.daily_dataset import DailyDataset
from cascade_jax.evaluation.distribution import Estimate
from cascade_jax.models.daily import features
from cascade_jax.models.daily.any_age import STAGES, AnyAgeTrees, stage_of
from cascade_jax.models.daily.gboost import RatioTrees
from cascade_jax.models.daily.groups import Groups, sharing_of
from cascade_jax.models.daily.interface import DailyModel, at_several_ages, daily_fit, estimate_of
from cascade_jax.models.daily.last_week import WEEK
from cascade_jax.models.daily.pretrained import PretrainedDaily
from cascade_jax.models.daily.rnn_mas.joint import FreshState, Joint, SpreadingState
from cascade_jax.models.daily.rnn_mas.network import own_size
from cascade_jax.models.daily.rnn_mas.training import Trainer, embedding_rows, fit_items
from cascade_jax.models.interface import Fit
from cascade_jax.training import loop
from cascade_jax.training.interface import Weights

# Weights to choose from, in the order of `RnnMas.parts`.
_BLENDS = np.array([(*x, 10 - sum(x)) for x in itertools.product(range(11), range(11))]) / 10
_BLENDS = _BLENDS[_BLENDS[:, 2] >= 0]
_CURVE_DAYS = (1, 3, 7, 14, 30, 60, 90, 180, 365)  # Spans at which a daily curve is anchored.
_MOST_TRUST = 0.6  # Once days are observed, the parts are so close that validation chooses by luck.
_ROWS_TO_LEARN = 10  # With this many training rows, what was learnt is half trusted.
_ROWS_TO_CHOOSE = 30  # With this many validation rows, their choice is half trusted.
_FIRST_SHARE = 0.7  # The packaged model's. It is half that with `_TO_HALVE` training rows.
_TO_HALVE, _LEAST_SHARE = 200, 0.1


def _first_tweets(groups: Groups, windows: Windows) -> np.ndarray:
    """[groups, 3] the fraction of items with a tweet, and the first's mean time and followers."""
    tweets = windows.tweets
    first = np.where(tweets.sizes > 0, tweets.offsets[:-1], -1)
    values = np.column_stack([tweets.time, tweets.followers])
    values = np.pad(values, [(0, 1), (0, 0)], constant_values=np.nan)[first]
    known = groups.means(windows.items, np.isfinite(values))
    means = groups.means(windows.items, np.nan_to_num(values)) / np.where(known > 0, known, np.nan)
    return np.column_stack([known[:, 0], means])


@dataclasses.dataclass(frozen=True, kw_only=True)
class RnnMas(DailyModel):
    """`rnn_mas`.

    Attributes:
        per_item: Whether each item tunes its own parameters on its window, when it is forecast.
        embedding: [groups + 1, own_size] the groups' own parameters, then zeros.
        medians: [groups] of the training totals.
        first_tweets: [groups, 3] the seeds of a cold start; see `Joint.cold_start`.
        blends: For each way that promotion may be known, the weights [stages, 3] of `parts`.
        span: The trained window and horizon. Models stored before format 4 lack it. They serve only
            those, with one stage, and have `trees` in place of `any_age`.
        any_age: None without `model.trees`.
        packaged: The packaged model, if it has a `share` of the forecast.
    """

    section = RnnMasConfig
    joint: Joint
    groups: Groups
    per_item: bool
    embedding: np.ndarray
    medians: np.ndarray
    first_tweets: np.ndarray
    blends: dict[Known, np.ndarray]
    span: tuple[int, int] | None = None
    any_age: AnyAgeTrees | None = None
    trees: RatioTrees | None = None
    packaged: PretrainedDaily | None = None
    share: float = 0.0

    @classmethod
    def fit(
        cls, config: Config, dataset: DailyDataset, run: loop.Run, start: Self | None = None
    ) -> Fit:
        """Chooses on validation how long to train and how to blend, then learns from that too.

        Args:
            start: The model that `model.pretrained` names.
        """
        window = dataset.train.window
        sharing = sharing_of(config, window, usual="all")
        groups = Groups.fit(dataset.both.items, sharing)
        cases, boosting = at_several_ages(dataset.validation), None
        if config.model.trees:
            boosting = _threads.in_background(AnyAgeTrees.fit, dataset, cases, config.seed)
        seen = Groups.fit(dataset.train.items, sharing)
        trainer = Trainer(config, dataset, groups, run, start.joint if start else None)
        chosen, history = trainer.select()
        finished = trainer.finish(chosen, history)
        final_trees, trial_trees = boosting.result() if boosting else (None, None)

        def assemble(weights: Weights, known: Groups, windows: Windows, trees: Any) -> RnnMas:
            embedding = np.zeros((len(known) + 1, own_size(trainer.joint.width)), np.float32)
            if weights.embedding is not None:
                ours, theirs = (x.members(windows.items)[0] for x in (known, groups))
                embedding[ours] = weights.embedding[theirs]
            return cls(
                joint=dataclasses.replace(trainer.joint, params=weights.params),
                groups=known,
                per_item=sharing == "item",
                embedding=embedding,
                medians=known.medians(windows.items, windows.growth),
                first_tweets=_first_tweets(known, windows),
                blends={},
                span=(window, dataset.train.horizon),
                any_age=trees,
            )

        trial = assemble(chosen, seen, dataset.train, trial_trees)
        final = assemble(finished, groups, dataset.both, final_trees)
        blends = {
            x: trial._blend(dataset, cases, x, start is not None) for x in dataset.train.settings
        }
        final, trial = (dataclasses.replace(x, blends=blends) for x in (final, trial))
        share = _FIRST_SHARE / (1 + len(dataset.train) / _TO_HALVE)
        if config.model.packaged and window and not start and share >= _LEAST_SHARE:
            both = np.union1d(dataset.train_rows, dataset.validation_rows)
            final, trial = (
                dataclasses.replace(x, packaged=PretrainedDaily.of(dataset, rows), share=share)
                for x, rows in ((final, both), (trial, dataset.train_rows))
            )
        return daily_fit(dataset, final, trial, cases, history=history)

    def _blend(
        self, dataset: DailyDataset, cases: list[Windows], known: Known, pretrained: bool
    ) -> np.ndarray:
        """[stages, 3] the best weights on validation, drawn towards the usual if it is small."""
        learnt = len(dataset.train) / (len(dataset.train) + _ROWS_TO_LEARN)
        boosted = learnt / 2 if self.any_age else 0.0
        network = (1.0 if pretrained else learnt) - boosted
        usual = np.tile([network, boosted, 1 - network - boosted], (STAGES, 1))
        if self.any_age:  # In a cold start only the trees know the attributes.
            usual[0] = 0, learnt, 1 - learnt
        choices = _BLENDS if self.any_age else _BLENDS[_BLENDS[:, 1] == 0]
        errors, count = np.zeros((STAGES, len(choices))), np.zeros((STAGES, 1))
        for case in cases if dataset.test_rows.size else ():  # Else nothing is held out.
            parts = self.parts(case.question(dataset.train.as_for(known, case)))
            errors[stage := self._stage(case)] += np.abs(
                choices @ parts - np.log1p(case.growth)
            ).sum(axis=1)
            count[stage] = np.maximum(count[stage], len(case))
        errors[bool(self.any_age) :, choices[:, 0] == 0] = (
            np.inf
        )  # Elsewhere the network has a say.
        trust = count / (count + _ROWS_TO_CHOOSE)
        trust[1:] *= _MOST_TRUST
        return trust * choices[errors.argmin(axis=1)] + (1 - trust) * usual

    def _stage(self, windows: Windows) -> int:
        return stage_of(windows.window, self.span[0]) if self.span else 0

    def _setting(self, windows: Windows) -> Known:
        return windows.in_days(windows.known, *self.span) if self.span else windows.known

    @property
    def reads(self) -> list[str]:
        return list(self.any_age.record.facts) if self.any_age else []

    def own(self, windows: Windows) -> np.ndarray:
        """[rows, own_size] the parameters that are each row's or its groups' alone."""
        if self.per_item:
            return fit_items(self.joint.table(windows.question(windows.past)), self.joint.params)
        return self.embedding.take(embedding_rows(self.groups, windows), 0, mode="clip").sum(axis=1)

    def daily_views(self, windows: Windows) -> np.ndarray:
        """[rows, ahead] the network's forecast for each day, which nothing later affects."""
        own = self.own(windows)
        is_cold = (self.span[0] if self.span else windows.window) == 0
        if not is_cold or any(windows.known) or self.joint.scales is None:
            return self.joint.views(windows, own)
        kinds = embedding_rows(self.groups, windows)  # New items of one kind share a forecast.
        _, rows, kind = np.unique(kinds, axis=0, return_index=True, return_inverse=True)
        seeds = self.first_tweets[self.groups.of(windows.items)[rows]]
        return self.joint.cold_start(windows.take(rows), own[rows], seeds)[kind.ravel()]

    def _medians(self, windows: Windows) -> np.ndarray:
        """[2, rows] log1p of the total by the trees, and by a plain median."""
        if windows.window:
            plain = features.log_base(windows)
        else:
            share = windows.ahead / (self.span[1] - self.span[0]) if self.span else 1
            plain = np.log1p(self.medians[self.groups.of(windows.items)] * share)
        if self.any_age:
            return np.stack([self.any_age.log_total(windows, self._setting(windows)), plain])
        return np.stack([self.trees.log_total(windows) if self.trees else plain, plain])

    def _within_reach(self, windows: Windows) -> Windows:
        """The network runs only for as many days as it did in training."""
        return (
            windows.sooner(min(windows.ahead, self.span[1] - self.span[0]))
            if self.span
            else windows
        )

    def parts(self, windows: Windows, daily: np.ndarray | None = None) -> np.ndarray:
        """[3, rows] log1p of the total by the network, by the trees, and by a plain median.

        Beyond its reach the network's total grows as the trees' does.

        Args:
            daily: The network's `daily_views` that far, if they are at hand.
        """
        near, others = self._within_reach(windows), self._medians(windows)
        daily = self.daily_views(near) if daily is None else daily[:, : near.ahead]
        network = np.log1p(daily.sum(axis=1))
        if near.ahead < windows.ahead:
            network += others[0] - self._medians(near)[0]
        return np.vstack([network, others])

    def predict(self, windows: Windows) -> Estimate:
        return self.along(windows, [windows.ahead])[0]

    def along(self, windows: Windows, spans: Sequence[int]) -> list[Estimate]:
        """The totals of several ascending spans, the last being that of the windows.

        Among many, a few are forecast in full, and the network's days share out what lies between.
        """
        daily = self.daily_views(self._within_reach(windows))
        anchors = list(spans)
        if len(spans) > len(_CURVE_DAYS):
            anchors = sorted(
                {*(x for x in _CURVE_DAYS if x < spans[-1]), daily.shape[1], spans[-1]}
            )
        weights = np.atleast_2d(self.blends[self._setting(windows)])[self._stage(windows)]
        logs = [weights @ self.parts(windows.sooner(x), daily) for x in anchors]
        if self.packaged and windows.window and windows.known == windows.past:
            theirs = np.log(2) * np.array([x.mean for x in self.packaged.along(windows, anchors)])
            logs = list((1 - self.share) * np.array(logs) + self.share * theirs)
        totals = np.maximum.accumulate(np.expm1([np.zeros(len(windows)), *logs]))
        # Beyond the network's days, its last week repeats, and goes on rising or falling.
        week = min(WEEK, daily.shape[1])
        weeks, day = np.divmod(np.arange(spans[-1] - daily.shape[1]), week)
        last, before = daily[:, -week:], daily[:, -2 * week :][:, :week]
        trend = np.clip((last.sum(axis=1) + 1) / (before.sum(axis=1) + 1), 0.7, 1.1)
        later = last[:, day] * trend[:, None] ** (weeks[None] + 1)
        so_far = np.cumulative_sum(np.hstack([daily, later]).T + 1e-9, axis=0, include_initial=True)
        ends, after = np.array([0, *anchors]), np.searchsorted(anchors, spans) + 1
        low, high = so_far[ends[after - 1]], so_far[ends[after]]
        part = (so_far[list(spans)] - low) / (high - low)
        return list(map(estimate_of, totals[after - 1] * (1 - part) + totals[after] * part))

    def response(self, windows: Windows) -> FreshState:
        """The network alone, scaled so that a replay of each window gives its real views."""
        own, scale = self.own(windows), np.ones(len(windows))
        if windows.window:
            past = windows.question(windows.past)
            # It runs on to the horizon, as most questions do, to share their compiled program.
            replay = self.joint.views(dataclasses.replace(past, views=past.views[:, :0]), own)
            scale = (past.views.sum(axis=1) + 1) / (replay[:, : past.window].sum(axis=1) + 1)
        kind = FreshState if self.joint.scales is None else SpreadingState
        return kind(self.joint, windows, own, scale)
