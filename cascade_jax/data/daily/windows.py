"""What a model may see of daily series: a window of days, and promotion as far as it is known."""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cascade_jax.data.daily import Items, Series, Tweets
from cascade_jax.data.ragged import Batch, select


class Known(NamedTuple):
    """For how many days each kind of promotion is known.

    Each is 0 (the stream is absent), the window (its past) or the horizon (its future too).
    """

    share_days: int
    tweet_days: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Windows(Batch):
    """Dense rows, each `window` days of one item. No array holds NaN unless it says so.

    Attributes:
        items: [rows]; an item with a long series may have several rows.
        horizon: The forecast is the total of days `window` to `horizon - 1`, counting from 0.
        skipped: [rows] int64 days of the item's life before the row's first; 0 for its first days.
        date: [rows] float64 of the row's first day, in days since 1970; NaN where unknown.
        views: [rows, window] float64. A window of 0 is a cold start.
        shares: [rows, known.share_days] float64.
        tweets: Those of the first `tweet_days` days.
        future_views: [rows, horizon - window] float64 labels; None when forecasting.
    """

    PER_ROW = ("items", "skipped", "date", "views", "shares", "tweets", "future_views")

    items: Items
    horizon: int
    skipped: np.ndarray
    date: np.ndarray
    views: np.ndarray
    shares: np.ndarray
    tweets: Tweets
    tweet_days: int
    future_views: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.views)

    @property
    def ids(self) -> pa.Array:
        return self.items.ids

    @property
    def weekday(self) -> np.ndarray:
        """[rows] int64 of the row's first day, Monday being 0; -1 where unknown."""
        return np.nan_to_num((self.date + 3) % 7, nan=-1).astype(np.int64)  # From a Thursday.

    @property
    def window(self) -> int:
        return self.views.shape[1]

    @property
    def ahead(self) -> int:
        """The number of days that are forecast."""
        return self.horizon - self.window

    @property
    def known(self) -> Known:
        return Known(self.shares.shape[1], self.tweet_days)

    @property
    def past(self) -> Known:
        """What is known of these rows without any future promotion."""
        return Known(*(min(days, self.window) for days in self.known))

    @property
    def settings(self) -> list[Known]:
        """Every way to know as much or less; `known` is the last."""
        levels = (sorted({0, min(days, self.window), days}) for days in self.known)
        return list(itertools.starmap(Known, itertools.product(*levels)))

    @property
    def all_views(self) -> np.ndarray:
        """[rows, horizon] views, labels included."""
        assert self.future_views is not None
        return np.concatenate([self.views, self.future_views], axis=1)

    @property
    def growth(self) -> np.ndarray:
        """[rows] the label: views from the window to the horizon."""
        assert self.future_views is not None
        return self.future_views.sum(axis=1)

    @property
    def log2_growth(self) -> np.ndarray:
        """[rows] log2(growth + 1), the scale of an `Estimate`."""
        return np.log2(self.growth + 1.0)

    def limited(self, known: Known) -> Windows:
        """Forgets the promotion beyond `known`."""
        tweet_days = min(known.tweet_days, self.tweet_days)
        return dataclasses.replace(
            self,
            shares=self.shares[:, : known.share_days],
            tweets=self.tweets.take(np.arange(len(self)), days=tweet_days),
            tweet_days=tweet_days,
        )

    def question(self, known: Known) -> Windows:
        """What `predict` is given: no labels, and no promotion beyond `known`."""
        return dataclasses.replace(self.limited(known), future_views=None)

    def as_for(self, known: Known, other: Windows) -> Known:
        """What is `known` of these windows, in the days of some `other` ones."""
        return self.in_days(known, other.window, other.horizon)

    def in_days(self, known: Known, window: int, horizon: int) -> Known:
        """The same for another window and horizon."""
        return Known(*(x and (horizon if x == self.horizon else window) for x in known))

    def recut(self, window: int, ahead: int) -> Windows:
        """The same labelled rows from another age, and for a span that still ends within them."""
        sooner, views = (
            self.limited(self.in_days(self.known, window, window + ahead)),
            self.all_views,
        )
        future = views[:, window : window + ahead]
        return dataclasses.replace(
            sooner, horizon=window + ahead, views=views[:, :window], future_views=future
        )

    def sooner(self, ahead: int) -> Windows:
        """The same question about a span that is no longer."""
        known = self.in_days(self.known, self.window, self.window + ahead)
        return dataclasses.replace(self.question(known), horizon=self.window + ahead)

    def earlier(self, days: int) -> Windows:
        """The same labelled rows, forecast as far ahead but `days` sooner: a shorter window."""
        window, horizon = self.window - days, self.horizon - days
        sooner = self.limited(Known(*(max(known - days, 0) for known in self.known)))
        views = self.all_views
        return dataclasses.replace(
            sooner, horizon=horizon, views=views[:, :window], future_views=views[:, window:horizon]
        )


def cut(
    series: Series, rows: np.ndarray, skipped: np.ndarray, window: int, horizon: int
) -> Windows:
    """Cuts items [rows] from day `skipped` [rows] on, with labels and all their promotion.

    Days that are not on record come out as NaN, so the caller must leave out such rows. The
    attributes of the series join those of its items.
    """
    views = series.block(series.views, rows, skipped, horizon)
    shares, tweets = series.shares, series.tweets
    items = series.items.take(rows)
    attributes = {**items.attributes, **select(series.attributes, rows)}
    return Windows(
        items=dataclasses.replace(items, attributes=attributes),
        horizon=horizon,
        skipped=skipped.astype(np.int64),
        date=series.first_date[rows] + skipped,
        views=views[:, :window],
        shares=views[:, :0] if shares is None else series.block(shares, rows, skipped, horizon),
        tweets=Tweets.none(len(rows)) if tweets is None else tweets.take(rows, skipped, horizon),
        tweet_days=0 if tweets is None else horizon,
        future_views=views[:, window:],
    )
