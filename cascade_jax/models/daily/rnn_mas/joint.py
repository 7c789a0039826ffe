"""The trained RNN-MAS network with its RPP, and the ways to run it.

It forecasts daily views from an observed window, or from a fresh state in which no day has been
observed. What-if questions run it from a fresh state under the promotion in question, and a cold
start under tweets that the RPP simulates.
"""

import dataclasses
import logging
from typing import Any

import numpy as np

from cascade_jax.data.daily import Items, Tweets
from cascade_jax.data.daily.windows import Windows
from cascade_jax.models.daily.rnn_mas.examples import READ_DAYS, Table, TweetDays
from cascade_jax.models.daily.rnn_mas.network import Network
from cascade_jax.processes.rpp.inputs import Scales
from cascade_jax.processes.rpp.network import CLOCKS
from cascade_jax.processes.rpp.process import Rpp
from cascade_jax.processes.rpp.simulation import Plan
from cascade_jax.processes.rpp.streams import Streams
from cascade_jax.training import dispatch
from cascade_jax.training.interface import Weights

SERIES = 200  # Simulated tweet series behind a cold start.
_TWEETS_AT_ONCE = 2**22  # Bounds the memory that their encoding takes.
_LEAST_CAP = 1000
_CASCADE_DAYS = 3.0  # The longest time scale on which one tweet is taken to bring on another.
_STOPPED = -50.0  # Added to a clock's log level.

logger = logging.getLogger("cascade_jax")


def _fresh(items: Items, shares: np.ndarray, tweets: Tweets, date: Any, days: int) -> Windows:
    """New items with nothing observed, whose shares [items, days or 0] and tweets are known."""
    count = len(items)
    return Windows(
        items=items,
        horizon=days,
        skipped=np.zeros(count, np.int64),
        date=np.full(count, date),
        views=np.zeros((count, 0)),
        shares=shares,
        tweets=tweets.take(np.arange(count), days=days),
        tweet_days=days,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Joint:
    """The parameters that all items share.

    Attributes:
        params: `days`, and `rpp` if there are `scales`.
        period: The days that the LSTM ran in training.
        level: log1p of a typical training item's daily views.
        scales: The RPP's; None for a model without tweets.
        tweets_a_day: The most that any training row averaged.
        days: The trained horizon. Shorter windows are padded to it, to share a compiled program.
    """

    params: Any
    width: int
    period: int
    level: float
    reads_shares: bool
    scales: Scales | None
    tweets_a_day: float
    days: int = 0

    @property
    def network(self) -> Network:
        """As it is trained, and as it forecasts from a window."""
        return Network(width=self.width, steps=self.period)

    def table(self, windows: Windows, groups: np.ndarray | None = None) -> Table:
        """Encodes windows."""
        days = max(windows.horizon, self.days)

        def widened(daily: np.ndarray) -> np.ndarray:
            return np.pad(daily.astype(np.float32), [(0, 0), (0, days - daily.shape[1])])

        views = widened(windows.views if windows.future_views is None else windows.all_views)
        shares = widened(windows.shares) if self.reads_shares else None
        tweets = TweetDays.of(windows.tweets, days, self.scales) if self.scales else None
        return Table(windows, self.network, self.level, views, shares, tweets, groups)

    def views(self, windows: Windows, own: np.ndarray) -> np.ndarray:
        """[rows, ahead] each day's forecast, given the rows' `own` parameters [rows, own_size]."""
        read = min(windows.window, READ_DAYS)
        joint = dataclasses.replace(self, period=max(read + windows.ahead, self.period))
        load, outputs = windows.tweets.offsets[:-1] // _TWEETS_AT_ONCE, []
        for rows in np.split(np.arange(len(windows)), np.flatnonzero(np.diff(load)) + 1):
            table = joint.table(windows.take(rows))
            examples = table.examples(np.arange(len(rows)), windows.window, own=own[rows])
            outputs.append(dispatch.predict(joint.network, Weights(self.params, None), examples))
        return np.exp(np.concatenate(outputs)[:, read : read + windows.ahead], dtype=np.float64)

    def spread(self, seeds: Tweets, own: np.ndarray, days: int, draws: np.ndarray) -> Tweets:
        """Simulates `days` days of tweets for each row of `seeds`, and includes those.

        Args:
            own: [rows, own_size].
            draws: [rows]; rows with the same one share their random numbers.
        """
        assert self.scales is not None
        process, cap = Rpp(self.scales, self.params["rpp"]), self._cap(days)
        page, draw = np.divmod(draws, SERIES)
        last = np.append(seeds.time, 0.0)[seeds.offsets[1:] - 1]
        given = Streams(seeds.offsets, seeds.time, seeds.followers, last)
        parts, capped = [(np.zeros(0, np.int64), np.zeros(0), np.zeros(0))], 0
        for number in np.unique(page[seeds.sizes > 0]).tolist():
            rows = np.flatnonzero((page == number) & (seeds.sizes > 0))
            plan = Plan(
                horizon=days,
                max_events=cap,
                samples=SERIES,
                draws=draw[rows],
                seed=number,
                boost=own[rows, :CLOCKS],
            )
            streams, cut_short = process.simulate(given.take(rows), plan)
            parts.append((rows[streams.stream], streams.time, streams.followers))
            capped += cut_short.sum()
        if capped:
            logger.warning(
                f"Warning: {capped:,} of {len(draws):,} simulated tweet series reached the cap of "
                f"{cap:,} tweets, so their views are on the low side."
            )
        return Tweets.of(len(draws), *map(np.concatenate, zip(*parts, strict=True)))

    def _cap(self, days: int) -> int:
        return max(round(5 * self.tweets_a_day * days), _LEAST_CAP)

    def cold_start(self, windows: Windows, own: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        """[rows, horizon] the mean of daily views over simulated tweet series: RNN-MAS-HCh.

        Args:
            own: [rows, own_size].
            seeds: [rows, 3] the chance of any tweet, and the first one's time and followers.
        """
        days, means = windows.horizon, []
        at_once = max(_TWEETS_AT_ONCE // (SERIES * self._cap(days)), 1)
        for rows in np.split(np.arange(len(own)), range(at_once, len(own), at_once)):
            row, draw = np.repeat(rows, SERIES), np.tile(np.arange(SERIES), len(rows))
            chance, time, followers = seeds[row].T
            seeded = np.flatnonzero(draw + 0.5 < chance * SERIES)
            first = Tweets.of(len(row), seeded, time[seeded], followers[seeded])
            tweets = self.spread(first, own[row], days, draw)
            cases = _fresh(windows.items.take(row), np.zeros((len(row), 0)), tweets, np.nan, days)
            means.append(self.views(cases, own[row]).reshape(len(rows), SERIES, days).mean(axis=1))
        return np.concatenate(means)


@dataclasses.dataclass(frozen=True)
class FreshState:
    """Some items, started anew. It meets `interface.Response`.

    Attributes:
        own: [items, own_size].
        scale: [items] factor that fits the response to the views that an item really had.
    """

    joint: Joint
    windows: Windows
    own: np.ndarray
    scale: np.ndarray

    def views(self, rows: np.ndarray, shares: np.ndarray, tweets: Tweets) -> np.ndarray:
        items, date = self.windows.items.take(rows), self.windows.date[rows]
        cases = _fresh(items, shares, tweets, date, shares.shape[1])
        return self.scale[rows, None] * self.joint.views(cases, self.own[rows])


class SpreadingState(FreshState):
    """Those of a model with tweets. It meets `interface.Spreading`."""

    def spread(self, rows: np.ndarray, seeds: Tweets, days: int, draws: np.ndarray) -> Tweets:
        """Simulates the tweets that each case's seeds bring on.

        The RPP learnt from items' whole series, in which its slow clocks stand for the tweets that
        would have come anyway. Those are stopped, or any seed would be credited with them.
        """
        scales, own = self.joint.scales, self.own[rows]
        assert scales is not None
        slow = 1 + np.flatnonzero(scales.unit / scales.rates[1:] > _CASCADE_DAYS)
        own[:, slow] = _STOPPED
        return self.joint.spread(seeds, own, days, draws)
