"""The default model of daily series.

The forecast is a weighted mean, on the log scale, of three parts: the RNN-MAS network, boosted
trees, and a plain median. Validation chooses the weights, for each way that promotion may be known.
"""

import dataclasses
import itertools
from typing import Any, Self

import numpy as np

from cascade_jax import _threads
from cascade_jax.config import Config
from cascade_jax.config.models import RnnMasConfig
from cascade_jax.data.daily.windows import Known, Windows
from cascade_jax.data.daily_dataset import DailyDataset
from cascade_jax.evaluation.distribution import Estimate
from cascade_jax.models.daily import features
from cascade_jax.models.daily.gboost import RatioTrees
from cascade_jax.models.daily.groups import Groups, sharing_of
from cascade_jax.models.daily.interface import DailyModel, daily_fit, estimate_of
from cascade_jax.models.daily.rnn_mas.joint import FreshState, Joint, SpreadingState
from cascade_jax.models.daily.rnn_mas.network import own_size
from cascade_jax.models.daily.rnn_mas.training import Trainer, embedding_rows, fit_items
from cascade_jax.models.interface import Fit
from cascade_jax.training import loop
from cascade_jax.training.interface import Weights

# Weights to choose from, in the order of `RnnMas.parts`. The network's is never zero.
_BLENDS = np.array([(*x, 10 - sum(x)) for x in itertools.product(range(1, 11), range(10))]) / 10
_BLENDS = _BLENDS[_BLENDS[:, 2] >= 0]
_ROWS_TO_LEARN = 10  # With this many training rows, what was learnt is half trusted.
_ROWS_TO_CHOOSE = 30  # With this many validation rows, their choice is half trusted.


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
        trees: None in a cold start, and without `model.trees`.
        blends: For each way that promotion may be known, the weights [3] of `parts`.
    """

    section = RnnMasConfig
    joint: Joint
    groups: Groups
    per_item: bool
    embedding: np.ndarray
    medians: np.ndarray
    first_tweets: np.ndarray
    trees: RatioTrees | None
    blends: dict[Known, np.ndarray]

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
        boosted = config.model.trees and window > 0
        boosting = _threads.in_background(RatioTrees.fit, dataset, config.seed) if boosted else None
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
                trees=trees,
                blends={},
            )

        trial = assemble(chosen, seen, dataset.train, trial_trees)
        final = assemble(finished, groups, dataset.both, final_trees)
        blends = {x: trial._blend(dataset, x, start is not None) for x in dataset.train.settings}
        final, trial = (dataclasses.replace(x, blends=blends) for x in (final, trial))
        return daily_fit(dataset, final, trial, history=history)

    def _blend(self, dataset: DailyDataset, known: Known, pretrained: bool) -> np.ndarray:
        """[3] the best weights on validation, drawn towards the usual ones if it is small."""
        learnt = len(dataset.train) / (len(dataset.train) + _ROWS_TO_LEARN)
        boosted = learnt / 2 if self.trees else 0.0
        network = (1.0 if pretrained else learnt) - boosted
        usual = np.array([network, boosted, 1 - network - boosted])
        if not dataset.test_rows.size:  # Nothing is held out.
            return usual
        held_out = dataset.validation
        choices = _BLENDS if self.trees else _BLENDS[_BLENDS[:, 1] == 0]
        errors = np.abs(choices @ self.parts(held_out.question(known)) - np.log1p(held_out.growth))
        trust = len(held_out) / (len(held_out) + _ROWS_TO_CHOOSE)
        return trust * choices[errors.mean(axis=1).argmin()] + (1 - trust) * usual

    def own(self, windows: Windows) -> np.ndarray:
        """[rows, own_size] the parameters that are each row's or its groups' alone."""
        if self.per_item:
            return fit_items(self.joint.table(windows.question(windows.past)), self.joint.params)
        return self.embedding.take(embedding_rows(self.groups, windows), 0, mode="clip").sum(axis=1)

    def daily_views(self, windows: Windows) -> np.ndarray:
        """[rows, ahead] the network's forecast for each day, which nothing later affects."""
        own = self.own(windows)
        if windows.window or any(windows.known) or self.joint.scales is None:
            return self.joint.views(windows, own)
        kinds = embedding_rows(self.groups, windows)  # New items of one kind share a forecast.
        _, rows, kind = np.unique(kinds, axis=0, return_index=True, return_inverse=True)
        seeds = self.first_tweets[self.groups.of(windows.items)[rows]]
        return self.joint.cold_start(windows.take(rows), own[rows], seeds)[kind.ravel()]

    def parts(self, windows: Windows) -> np.ndarray:
        """[3, rows] log1p of the total by the network, by the trees, and by a plain median.

        The median is the last week's or, in a cold start, the group's.
        """
        if windows.window:
            plain = features.log_base(windows)
        else:
            plain = np.log1p(self.medians[self.groups.of(windows.items)])
        boosted = self.trees.log_total(windows) if self.trees else plain
        return np.stack([np.log1p(self.daily_views(windows).sum(axis=1)), boosted, plain])

    def predict(self, windows: Windows) -> Estimate:
        return estimate_of(np.expm1(self.blends[windows.known] @ self.parts(windows)))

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
