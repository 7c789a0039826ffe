"""Seven real data sets with facts about each post, each cut at a moment as a user's would be.

Of a set's latest 25,000 cascades, the last fifth of the complete ones are the test set. The cut-off
is the start of the first of those, and training sees only the events before it.
"""

import math
import os
from typing import NamedTuple

import pandas as pd

from cascade_jax.data.tabular import units


class Case(NamedTuple):
    """`rival` is the test MSLE of a day's work with LightGBM; docs/benchmarks.md describes it."""

    window: str
    horizon: str
    attributes: str
    rival: float


CASES = {
    "reddit_college": Case(
        "1h", "1d", "subreddit,title_chars,title_words,title_question,text_chars,over_18", 1.332
    ),
    "r_mailing_lists": Case("2h", "7d", "list,subject_chars,subject_question,body_bytes", 0.613),
    "news_shares": Case("3h", "7d", "collection,site", 3.092),
    "memetracker": Case("2h", "3d", "", 0.476),
    "twitter_url": Case("3h", "2d", "", 5.954),
    "movietweetings": Case("7d", "60d", "year", 0.688),
    "aftershocks": Case("6h", "7d", "catalogue,magnitude,latitude,longitude", 0.822),
}


class Backtest(NamedTuple):
    """All `events` and `items`, the ids of the `test` cascades, and the `cutoff` in Unix time."""

    events: pd.DataFrame
    items: pd.DataFrame
    test: pd.Index
    cutoff: int

    @property
    def past(self) -> pd.DataFrame:
        return self.events[self.events.time < self.cutoff]


def seconds(duration: str) -> float:
    return units.parse_duration(duration, 1.0, "duration")


def backtest(name: str, *, rehearsal: bool = False) -> Backtest:
    """A `rehearsal` does the same within the past alone, for choosing defaults."""
    folder = f"{os.environ['CASCADE_JAX_DATA']}/{name}"
    items = pd.read_csv(f"{folder}/cascades.csv.gz").tail(25_000)
    events = pd.read_csv(f"{folder}/events.csv.gz", dtype={"user": str, "parent": str})
    events = events[events.cascade.isin(items.cascade)]

    def cut(events: pd.DataFrame, horizon: float) -> Backtest:
        complete = items[items.published + horizon <= events.time.max()]
        test = complete.tail(math.ceil(len(complete) / 5))
        facts = items.drop(columns="published")
        return Backtest(events, facts, pd.Index(test.cascade), int(test.published.min()))

    horizon = seconds(CASES[name].horizon)
    found = cut(events, horizon)
    return cut(found.past, horizon) if rehearsal else found
