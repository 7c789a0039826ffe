"""Features for a cold start: how the training items of the same channel and category did."""

import dataclasses
from collections.abc import Mapping
from typing import Self

import numpy as np

from cascade_jax.data import names
from cascade_jax.data.context.encodings import Encoding, as_categories
from cascade_jax.data.daily.windows import Known, Windows
from cascade_jax.data.events.attributes import Values
from cascade_jax.data.ragged import offsets_of
from cascade_jax.data.tabular import arrow, units
from cascade_jax.models.daily.groups import Groups

_FOLDS = 10
_QUARTILES = np.linspace(0, 1, 5)


def _five_points(row: np.ndarray, values: np.ndarray, num_rows: int) -> np.ndarray:
    """[rows, 5] least, quartiles and most of `values` [values] by their `row`; 0 without any."""
    sizes = np.bincount(row, minlength=num_rows)
    places = offsets_of(sizes)[:-1, None] + np.outer(sizes - 1, _QUARTILES).round().astype(int)
    ordered = np.append(values[np.lexsort([values, row])], np.float64(0))
    return ordered[np.where(sizes[:, None] > 0, places, -1)]


def _promotion(windows: Windows) -> np.ndarray:
    """[rows, 2] log(1 + all shares) and log(1 + all tweets)."""
    return np.log1p(np.stack([windows.shares.sum(axis=1), windows.tweets.sizes], axis=1))


@dataclasses.dataclass(frozen=True)
class Fact:
    """An attribute. For categories, `effects` [keys + 1] says how far each was above the mean."""

    encoding: Encoding
    keys: names.Names
    effects: np.ndarray

    @classmethod
    def fit(cls, encoding: Encoding, values: Values, surprise: np.ndarray) -> Self:
        keys, (key,) = arrow.encode(as_categories(values[: len(values) * encoding.has_record]))
        sums, counts = (
            np.bincount(key[key >= 0], x, len(keys)) for x in (surprise[: len(key)][key >= 0], None)
        )
        return cls(encoding, keys, np.append(sums / (counts + 1), np.nan))

    def columns(self, values: Values) -> np.ndarray:
        """[rows, columns]."""
        effect = self.effects[names.find(as_categories(values), self.keys)]
        return np.column_stack([self.encoding.columns(values), effect])


@dataclasses.dataclass(frozen=True)
class TrackRecord:
    """Summaries of training items, by group.

    Attributes:
        median: [groups] of log(1 + total views).
        means: [groups, summaries] of the two `_promotion` features, of that logarithm, and of
            five-point summaries of the tweeters' followers and of the gaps between tweets.
        facts: By attribute.
    """

    groups: Groups
    median: np.ndarray
    means: np.ndarray
    facts: dict[str, Fact] = dataclasses.field(default_factory=dict)

    @classmethod
    def fit(cls, windows: Windows, encodings: Mapping[str, Encoding] = frozendict()) -> Self:
        """From labelled windows with all their promotion."""
        groups, tweets = Groups.fit(windows.items, "channel"), windows.tweets
        row, total = tweets.row, np.log1p(windows.growth)
        counted, follows = ~np.isnan(tweets.followers), np.diff(row) == 0
        summaries = [
            _promotion(windows),
            total[:, None],
            _five_points(row[counted], np.log1p(tweets.followers[counted]), len(windows)),
            _five_points(row[1:][follows], np.diff(tweets.time)[follows], len(windows)),
        ]
        means = groups.means(windows.items, np.concatenate(summaries, axis=1))
        given, surprise = windows.items.attributes, total - total.mean()
        facts = {name: Fact.fit(x, given[name], surprise) for name, x in encodings.items()}
        return cls(groups, groups.medians(windows.items, total), means, facts)

    def features(self, windows: Windows) -> np.ndarray:
        """[rows, features], of which the first is the narrowest group's `median`."""
        _, category, channel = self.groups.memberships(windows.items)
        group, uploaded = self.groups.of(windows.items), windows.items.uploaded
        columns = [self.median[group], self.median[np.maximum(category, 0)], channel >= 0]
        columns += [windows.weekday, np.nan_to_num(uploaded % units.DAY / units.HOUR, nan=-1)]
        columns += list(self.means[group].T)
        promotion = zip(windows.known, _promotion(windows).T, self.means.T, strict=False)
        for days, own, usual in promotion:
            columns += [own, own - usual[group]] if days else []
        for name, fact in self.facts.items():
            values = windows.items.attributes.get(name, fact.encoding.blank(len(windows)))
            columns += list(fact.columns(values).T)
        return np.stack(columns, axis=1)

    @classmethod
    def out_of_fold(cls, windows: Windows, known: Known) -> np.ndarray:
        """`features` of labelled windows, given what is `known`. None sees its own label."""
        inputs, fold = windows.question(known), np.arange(len(windows)) % _FOLDS
        if len(windows) == 1:
            return cls.fit(windows).features(inputs)
        parts = []
        for each in np.unique(fold):
            record = cls.fit(windows.take(np.flatnonzero(fold != each)))
            parts.append(record.features(inputs.take(np.flatnonzero(fold == each))))
        return np.concatenate(parts)[np.argsort(np.argsort(fold, kind="stable"))]
