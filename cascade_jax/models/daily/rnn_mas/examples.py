"""From windows of daily series to the batches that RNN-MAS reads.

A `Table` encodes each window once. An example is one of its rows, cut after some day, with some of
its promotion known. Training draws the cuts and hides promotion at random, so that one network
serves every setting, and also items with no observed day (the fresh state).
"""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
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
_EPOCH_EXAMPLES = (2048, 16384)  # The least and the most.
_EPOCH_TWEETS = 2**19
_FRESH_FRACTION = 0.12  # Of examples, which see no views. What-if questions are of this kind.
_YOUNG_FRACTION = 0.33  # Of examples, whose cuts are spread evenly in log age.
_FRESH_WEIGHT = 0.3
_KNOWN = (0.08, 0.37, 0.55)  # Chances that a stream is absent, known so far, or known ahead.
_FALL_BACK = (0.1, 0.2)  # Chances of hiding the category and channel, and the channel alone.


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
    """Windows as a network reads them: all `horizon` days wide, with zeros for the unknown.

    Attributes:
        level: log1p of the daily views that a fresh state starts from.
        views: [rows, horizon] float32, labels included if there are any.
        shares: [rows, horizon] float32, or None for a model without them. Likewise `tweets`.
        groups: [rows, 2] embedding rows of the category and the channel, or NO_ROW. None where
            there is no embedding.
    """

    windows: Windows
    network: Network
    level: float
    views: np.ndarray
    shares: np.ndarray | None
    tweets: TweetDays | None
    groups: np.ndarray | None

    def examples(self, rows: np.ndarray, cut: Any, **changes: np.ndarray) -> Examples:
        """Rows [examples] with `cut` days observed, a scalar or [examples].

        Args:
            changes: Fields of `DayBatch`. Without any, all the rows' promotion is known.
        """
        windows, cut = self.windows, np.broadcast_to(cut, rows.shape)
        week = np.maximum(cut[:, None] - 1 - np.arange(WEEK), 0)
        median = np.median(self.views[rows[:, None], week], axis=1)
        days = DayBatch(
            cut=cut,
            anchor=np.where(cut == 0, self.level, np.log1p(median)),
            first=np.maximum(cut - READ_DAYS, 0),
            skipped=windows.skipped[rows],
            weekday=windows.weekday[rows],
            share_days=np.full(len(rows), windows.known.share_days),
            tweet_days=np.full(len(rows), windows.known.tweet_days),
            own=np.broadcast_to(np.float32(0), (len(rows), own_size(self.network.width))),
        )._replace(**changes)
        days = jax.tree.map(lambda x: np.asarray(x, "f4" if x.dtype.kind == "f" else "i4"), days)
        return Examples(self, rows, days, None if self.groups is None else self.groups[rows])

    def draw_epoch(self, random: np.random.Generator, *, tweet_weight: float) -> Examples:
        """Training examples: rows at random cuts, with random parts of what is known hidden."""
        windows, steps = self.windows, self.network.steps
        window, tweets = windows.window, max(windows.tweets.sizes.mean(), 1)
        count = int(min(np.clip(len(windows), *_EPOCH_EXAMPLES), max(_EPOCH_TWEETS / tweets, 64)))
        rows = np.resize(random.permutation(len(windows)), count)
        cut = window - (random.random(count) ** 1.5 * 0.7 * window).astype(int)
        young = random.random(count) < _YOUNG_FRACTION
        cut = np.where(
            young, np.rint(window ** random.random(count)).astype(int).clip(0, window), cut
        )
        fresh = random.random(count) < (_FRESH_FRACTION if window else 0)
        periods, groups = random.integers(windows.horizon, size=count) // steps, None
        if self.groups is not None:
            shown = random.random((count, 1)) >= np.cumsum(_FALL_BACK)[None]
            groups = np.where(shown, self.groups[rows], NO_ROW)

        def hidden(known_days: int) -> np.ndarray:
            choices = [0, np.where(fresh, known_days, cut), known_days]
            return np.minimum(known_days, np.choose(random.choice(3, count, p=_KNOWN), choices))

        examples = self.examples(
            rows,
            np.where(fresh, 0, cut),
            first=np.where(fresh, periods * steps, np.maximum(cut - READ_DAYS, 0)),
            share_days=hidden(windows.known.share_days),
            tweet_days=hidden(windows.known.tweet_days),
            weekday=np.where(random.random(count) < _KNOWN[0], -1, windows.weekday[rows]),
        )
        return dataclasses.replace(examples, groups=groups, tweet_weight=tweet_weight / tweets)


@dataclasses.dataclass(frozen=True)
class Examples:
    """Some `rows` [examples] of a table.

    Attributes:
        days: Fields [examples, ...], without those that `collate` takes from the table.
        groups: [examples, 2], as in `Table`.
        tweet_weight: Of the tweets' negative log-likelihood in the loss.
    """

    table: Table
    rows: np.ndarray
    days: DayBatch
    groups: np.ndarray | None
    tweet_weight: float = 0.0

    @property
    def sizes(self) -> np.ndarray:
        """[examples] one more than the number of tweets."""
        tweets = self.table.tweets
        return 1 + (np.zeros_like(self.rows) if tweets is None else tweets.runs.sizes[self.rows])

    def labels(self, index: np.ndarray) -> Labels:
        """Those of examples [...]. Where the future is not given, the window's days are scored."""
        table, windows = self.table, self.table.windows
        first, cut = self.days.first[index][..., None], self.days.cut[index][..., None]
        day = first + np.arange(table.network.steps)
        labelled = windows.window if windows.future_views is None else windows.horizon
        scored = (cut <= day) & (day < labelled)
        weight = np.where((cut == 0) & (windows.window > 0), _FRESH_WEIGHT, 1.0)
        return Labels(
            table.views[self.rows[index][..., None], np.minimum(day, windows.horizon - 1)],
            scored,
            scored & ((day - cut < windows.ahead) | (first > cut)),
            np.insert(weight, 1, self.tweet_weight, axis=-1).astype(np.float32),
        )

    def totals(self, outputs: np.ndarray) -> np.ndarray:
        """[examples] forecast views, from the network's outputs [examples, steps + 1]."""
        summed = self.labels(np.arange(len(self.rows))).summed
        return np.where(summed, np.exp(outputs[:, :-1], dtype=np.float64), 0).sum(axis=1)

    def collate(self, plan: np.ndarray, max_nodes: int) -> Batch:
        """Builds the batches of a plan [..., slots]."""
        table, rows, real = self.table, self.rows[plan], plan != batching.EMPTY
        inputs = jax.tree.map(lambda x: x[plan], self.days)._replace(
            views=table.views[rows],
            shares=None if table.shares is None else table.shares[rows],
            tweets=table.tweets and table.tweets.pack(np.where(real, rows, plan), max_nodes),
        )
        users = None
        if self.groups is not None:
            both = [np.where(real, level[plan], NO_ROW) for level in self.groups.T]
            users = np.concatenate(both, axis=-1, dtype=np.int32)
        return Batch(inputs, users, self.labels(plan), real)
