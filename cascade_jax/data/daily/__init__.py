"""Daily series: the containers here, and their readers in the modules beside them.

`Series` is all that was recorded of some items: their views and shares by day, what was known of
them beforehand (`Items`), and single tweets about them (`Tweets`). `windows` cuts it into what a
model may see. `reading` runs the readers: `cells` parses the daily table, `table` lays it out by
item, `sides` adds the other tables, `totals` turns a counter's readings into days, and `checks`
refuses counts that are not daily ones.
"""

import dataclasses
import functools
from typing import Any, Self

import numpy as np
import pyarrow as pa

from cascade_jax.data.events import ANONYMOUS
from cascade_jax.data.ragged import Batch, Named, Ragged, offsets_of, select
from cascade_jax.data.tabular import units


def blank_texts(count: int) -> pa.Array:
    """[count] empty strings."""
    return pa.repeat("", count)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tweets(Ragged):
    """Single tweets about some rows (items, or windows of them), in order of time within each.

    Attributes:
        time: [tweets] float64 days since its row's first day began; never negative.
        followers: [tweets] float32, NaN where unknown.
        user: [tweets] int32 index into `users`, or ANONYMOUS.
        users: [users] text.
    """

    PER_ENTRY = ("time", "followers", "user")

    time: np.ndarray
    followers: np.ndarray
    user: np.ndarray
    users: pa.Array

    @classmethod
    def of(
        cls,
        num_rows: int,
        row: np.ndarray,
        time: np.ndarray,
        followers: np.ndarray,
        user: np.ndarray | None = None,
        users: pa.Array | None = None,
        columns: Named | None = None,
    ) -> Self:
        """Sorts columns [tweets] that are in any order."""
        order = np.lexsort([followers, time, row])
        return cls(
            offsets=offsets_of(np.bincount(row, minlength=num_rows)),
            time=time[order].astype(np.float64),
            followers=followers[order].astype(np.float32),
            user=(np.full(len(row), ANONYMOUS) if user is None else user[order]).astype(np.int32),
            users=blank_texts(0) if users is None else users,
            columns=select(columns or {}, order),
        )

    @classmethod
    def none(cls, num_rows: int) -> Self:
        """No tweets about any row."""
        return cls.of(num_rows, np.zeros(0, np.int64), np.zeros(0), np.zeros(0))

    def take(  # type: ignore[override]
        self, rows: np.ndarray, first: float | np.ndarray = 0.0, days: float | np.ndarray = np.inf
    ) -> Self:
        """Selects by time, not by position: the tweets of rows [rows] in the `days` from `first`.

        Both are whole days, scalar or [rows]. Times then count from `first`.
        """
        first = np.broadcast_to(first, len(rows))
        span = np.floor(self.time.max(initial=0)) + 2
        keys = self.row * span + np.floor(self.time)  # Sorted, so that a search finds each range.
        low, high = (
            np.searchsorted(keys, rows * span + np.clip(edge, 0, span - 1))
            for edge in (first, first + days)
        )
        kept = super().take(rows, high - low, low - self.offsets[rows])
        return dataclasses.replace(kept, time=kept.time - np.repeat(first, kept.sizes))

    def plus(self, other: Tweets, delay: float = 0.0) -> Tweets:
        """Adds those of `other` to the same rows, `delay` days later. Keeps times and followers."""
        pairs = [(self.row, other.row), (self.time, other.time + delay)]
        row, time, followers = map(np.concatenate, [*pairs, (self.followers, other.followers)])
        return Tweets.of(len(self), row, time, followers)

    def by_day(self, days: int, weights: np.ndarray | None = None) -> np.ndarray:
        """[rows, days] float64 count of each day's tweets, or sum of their `weights` [tweets]."""
        inside, num_rows = self.time < days, len(self)
        cell = self.row[inside] * days + self.time[inside].astype(np.int64)
        totals = np.bincount(cell, None if weights is None else weights[inside], num_rows * days)
        return totals.reshape(num_rows, days).astype(np.float64)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Items(Batch):
    """What is known of items before their first day.

    Attributes:
        ids: [items] text.
        channel: [items] text, empty where unknown.
        category: [items] text, empty where unknown.
        uploaded: [items] float64 Unix seconds, NaN where unknown.
        attributes: Further arrays [items, ...] by name.
    """

    PER_ROW = ("ids", "channel", "category", "uploaded", "attributes")

    ids: pa.Array
    channel: pa.Array
    category: pa.Array
    uploaded: np.ndarray
    attributes: Named = dataclasses.field(default_factory=dict)

    @classmethod
    def named(cls, ids: pa.Array) -> Self:
        """Items of which only the ids [items] are known."""
        blank = blank_texts(len(ids))
        return cls(ids=ids, channel=blank, category=blank, uploaded=np.full(len(ids), np.nan))

    def __len__(self) -> int:
        return len(self.ids)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Series(Ragged):
    """Each item's days, from its first to its last on record. Days count from 0.

    Attributes:
        items: In order of first appearance.
        views: [days] float64, NaN where a day is missing.
        shares: Likewise, or None when the source has none.
        tweets: A row for each item, or None when the source has none.
        first_date: [items] float64 date of day 0, in days since 1970; NaN where unknown.
        first_number: What the source calls day 0, where it numbers days.
        dated: Whether the source wrote its days as dates, as outputs then do.
    """

    PER_ROW = ("items", "first_date")
    PER_ENTRY = ("views", "shares")

    items: Items
    views: np.ndarray
    shares: np.ndarray | None = None
    tweets: Tweets | None = None
    first_date: np.ndarray
    first_number: int = 1
    dated: bool = False

    @classmethod
    def unstarted(cls, items: Items) -> Self:
        """Items that have no days yet."""
        offsets, first_date = np.zeros(len(items) + 1, np.int64), items.uploaded // units.DAY
        return cls(items=items, offsets=offsets, views=np.zeros(0), first_date=first_date)

    @functools.cached_property
    def recorded(self) -> np.ndarray:
        """[2, items] the first day that has views, and the day after the last; 0 without any."""
        filled = np.append(np.flatnonzero(~np.isnan(self.views)), 0)
        edges = np.searchsorted(filled[:-1], self.offsets)
        ends = np.stack([filled[edges[:-1]], filled[edges[1:] - 1] + 1]) - self.offsets[:-1]
        return np.where(np.diff(edges) > 0, ends, 0)

    def take(
        self, rows: np.ndarray, sizes: np.ndarray | None = None, skip: np.ndarray | int = 0
    ) -> Self:
        """As in `Ragged`, with the tweets of the days that are kept; without `sizes`, later too."""
        kept = super().take(rows, sizes, skip)
        days = np.inf if sizes is None else sizes
        tweets = None if self.tweets is None else self.tweets.take(rows, skip, days)
        return dataclasses.replace(kept, tweets=tweets, first_date=kept.first_date + skip)

    def day_name(self, row: int, day: int) -> str:
        """An item's day as its source would write it."""
        if self.dated:
            return str(np.datetime64(int(self.first_date[row] + day), "D"))
        return f"day {day + self.first_number}"

    def days(self, day: np.ndarray, blank: np.ndarray, rows: Any = slice(None)) -> pa.Array:
        """[rows] a `day` of each item, as the source would write it; null where `blank`."""
        if not self.dated:
            return pa.array(day + self.first_number, mask=blank)
        dates = np.nan_to_num(self.first_date[rows] + day).astype(np.int32)
        return pa.array(dates, mask=blank).cast(pa.date32()).cast(pa.string())

    def block(
        self, values: np.ndarray, rows: np.ndarray, first: np.ndarray, days: int
    ) -> np.ndarray:
        """[rows, days] of `values` [days] from day `first` [rows] on; NaN where there are none."""
        day = first[:, None] + np.arange(days)
        inside = (day >= 0) & (day < self.sizes[rows, None])
        found = np.full(day.shape, np.nan)
        found[inside] = values[(self.offsets[rows, None] + day)[inside]]
        return found
