"""From windows of daily series to the batches that RNN-MAS reads."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np

from cascade_jax.data.daily import Tweets
from cascade_jax.data.daily.windows import Windows
from cascade_jax.models.daily.last_week import WEEK
from cascade_jax.models.daily.rnn_mas.network import DayBatch, Labels, Network, TweetBatch, own_size
from cascade_jax.processes.rpp.inputs import Runs, Scales
from cascade_jax.processes.rpp.streams import Streams
from cascade_jax.training import batching
from cascade_jax.training.interface import NO_ROW, Batch

READ_DAYS = 14  # Observed days that the LSTM steps through. Summaries stand for earlier ones.


def streams_of(tweets: Tweets, days: int) -> Streams:
    """The RPP's view of tweets that are recorded for `days` days."""
    return Streams(tweets.offsets, tweets.time, tweets.followers, np.full(len(tweets.sizes), days))


class TweetDays(NamedTuple):
    """Encoded tweets.

    Attributes:
        time: [tweets] in days.
        so_far: [rows, days] how many a row has by each day's end.
    """

    scales: Scales
    runs: Runs
    time: np.ndarray
    so_far: np.ndarray

    @classmethod
    def of(cls, tweets: Tweets, days: int, scales: Scales) -> Self:
        """Encodes tweets, all of which fall in the first `days` days."""
        so_far = tweets.by_day(days).cumsum(axis=1).astype(np.int32)
        return cls(scales, Runs.whole(streams_of(tweets, days), scales), tweets.time, so_far)

    def pack(self, rows: np.ndarray, max_nodes: int) -> TweetBatch:
        """Lays out rows [..., slots], of which some may be EMPTY."""
        events, event = self.runs.pack(rows, max_nodes)
        times = np.append(self.time, 0.0)  # Padding reads the last.
        day, phase = np.divmod(times[event], 1)
        back = np.where(rows[..., None] == batching.EMPTY, 0, self.so_far[rows]) - 1
        latest = np.where(back < 0, -1, self.runs.starts[rows][..., None] + back)
        return TweetBatch(
            events,
            day.astype(np.int32),
            phase.astype(np.float32),
            np.where(back < 0, -1, events.lanes.places(back)).astype(np.int32),
            self.scales.duration(1.0 + np.arange(back.shape[-1]) - times[latest]),
            self.scales.duration(np.ones(rows.shape)),
        )


@dataclasses.dataclass(frozen=True)
class Table:
    """Windows as the network reads them: all `horizon` days wide, with zeros for the unknown.

    Attributes:
        level: log1p of the daily views that a fresh state starts from.
        views: [rows, horizon] float32, labels included if there are any.
        shares: [rows, horizon] float32, or None for a model without them. Likewise `tweets`.
    """

    windows: Windows
    level: float
    views: np.ndarray
    shares: np.ndarray | None
    tweets: TweetDays | None

    @classmethod
    def of(cls, windows: Windows, *, level: float, shares: bool, scales: Scales | None) -> Self:
        """Encodes windows for a model that reads `shares` or not, and tweets if it has `scales`."""

        def widened(daily: np.ndarray) -> np.ndarray:
            return np.pad(daily.astype(np.float32), [(0, 0), (0, windows.horizon - daily.shape[1])])

        return cls(
            windows,
            level,
            widened(windows.views if windows.future_views is None else windows.all_views),
            widened(windows.shares) if shares else None,
            TweetDays.of(windows.tweets, windows.horizon, scales) if scales else None,
        )

    def anchor(self, rows: np.ndarray, cut: np.ndarray) -> np.ndarray:
        """log1p of the median of the week before `cut`, or `level` at a cut of 0; both [...]."""
        week = np.maximum(cut[..., None] - 1 - np.arange(WEEK), 0)
        median = np.median(self.views[rows[..., None], week], axis=-1)
        return np.where(cut == 0, self.level, np.log1p(median)).astype(np.float32)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Examples:
    """Questions about the rows of a table. Arrays are [examples] unless they say otherwise.

    Attributes:
        cut: Days observed.
        first: The day of the LSTM's first step.
        weekday: Of the row's day 0; -1 where unknown or hidden.
        labelled: Days from this one on are not scored.
        weights: [examples, 2] as in `Labels`.
        groups: [examples, 2] embedding rows of the category and the channel, or NO_ROW. None where
            there is no embedding.
        own: [examples, own_size] parameters, in place of `groups`; None for zeros.
    """

    table: Table
    network: Network
    rows: np.ndarray
    cut: np.ndarray
    first: np.ndarray
    share_days: np.ndarray
    tweet_days: np.ndarray
    weekday: np.ndarray
    labelled: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None = None
    own: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        table: Table,
        network: Network,
        rows: np.ndarray | None = None,
        cut: np.ndarray | None = None,
    ) -> Self:
        """Asks about rows, or all, at a cut, or their window, with all the promotion they have."""
        windows = table.windows
        rows = np.arange(len(windows)) if rows is None else rows
        cut = np.full(len(rows), windows.window) if cut is None else cut
        return cls(
            table=table,
            network=network,
            rows=rows,
            cut=cut,
            first=np.maximum(cut - READ_DAYS, 0),
            share_days=np.full(len(rows), windows.known.share_days),
            tweet_days=np.full(len(rows), windows.known.tweet_days),
            weekday=windows.weekday[rows],
            labelled=np.full(len(rows), windows.horizon),
            weights=np.tile([1.0, 0.0], (len(rows), 1)),
        )

    @property
    def sizes(self) -> np.ndarray:
        """[examples] one more than the number of tweets."""
        tweets = self.table.tweets
        return 1 + (np.zeros_like(self.rows) if tweets is None else tweets.runs.sizes[self.rows])

    def labels(self, index: np.ndarray) -> Labels:
        """Those of examples [...]."""
        day = self.first[index][..., None] + np.arange(self.network.steps)
        since, days = day - self.cut[index][..., None], self.table.views.shape[1]
        scored = (since >= 0) & (day < self.labelled[index][..., None])
        return Labels(
            self.table.views[self.rows[index][..., None], np.minimum(day, days - 1)],
            scored,
            scored
            & ((since < self.table.windows.ahead) | (self.first > self.cut)[index][..., None]),
            self.weights[index].astype(np.float32),
        )

    def totals(self, outputs: np.ndarray) -> np.ndarray:
        """[examples] forecast views, from the network's outputs [examples, steps + 1]."""
        summed = self.labels(np.arange(len(self.rows))).summed
        return np.where(summed, np.exp(outputs[:, :-1], dtype=np.float64), 0).sum(axis=1)

    def collate(self, plan: np.ndarray, max_nodes: int) -> Batch:
        """Builds the batches of a plan [..., slots]."""
        table, rows, real = self.table, self.rows[plan], plan != batching.EMPTY
        own = np.zeros((*plan.shape, own_size(self.network.width)), np.float32)
        inputs = DayBatch(
            views=table.views[rows],
            cut=self.cut[plan].astype(np.int32),
            anchor=table.anchor(rows, self.cut[plan]),
            first=self.first[plan].astype(np.int32),
            skipped=table.windows.skipped[rows].astype(np.int32),
            weekday=self.weekday[plan].astype(np.int32),
            shares=None if table.shares is None else table.shares[rows],
            share_days=self.share_days[plan].astype(np.int32),
            tweets=table.tweets and table.tweets.pack(np.where(real, rows, plan), max_nodes),
            tweet_days=self.tweet_days[plan].astype(np.int32),
            own=own if self.own is None else self.own[plan],
        )
        users = None
        if self.groups is not None:
            both = [np.where(real, level[plan], NO_ROW) for level in self.groups.T]
            users = np.concatenate(both, axis=-1, dtype=np.int32)
        return Batch(inputs, users, self.labels(plan), real)
