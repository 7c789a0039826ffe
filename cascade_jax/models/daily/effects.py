"""What-if measures: a model's views under some promotion, less those under none.

The measures are Mishra, Rizoiu and Xie's (ICWSM 2018); the formulas are a reconstruction.
"""

from typing import NamedTuple

import numpy as np

from cascade_jax.data.daily import Tweets
from cascade_jax.models.daily.interface import Response, Spreading

_CASES_AT_ONCE = 2000


class Loudness(NamedTuple):
    """Each [voices]: the mean gain in `views`, and the standard `error` of that mean."""

    views: np.ndarray
    error: np.ndarray

    @property
    def level(self) -> np.ndarray:
        """[voices] on a logarithmic scale."""
        return np.log10(np.maximum(self.views, 1.0))


def _parts(count: int) -> list[np.ndarray]:
    return np.split(np.arange(count), np.arange(_CASES_AT_ONCE, count, _CASES_AT_ONCE))


def daily_views(response: Response, shares: np.ndarray, tweets: Tweets | None = None) -> np.ndarray:
    """[items, days] under `shares` [items, days] and any `tweets` about each item."""
    given = Tweets.none(len(shares)) if tweets is None else tweets
    parts = _parts(len(shares))
    return np.concatenate([response.views(rows, shares[rows], given.take(rows)) for rows in parts])


def loudness(
    response: Spreading, num_items: int, voices: Tweets, days: int, simulations: int
) -> Loudness:
    """The views that each row of `voices` brings over `days`, with the tweets that follow from it.

    Simulation k of every voice is about the same item and has the same random numbers, so voices
    can be compared more closely than their errors suggest.
    """
    silence = daily_views(response, np.zeros((num_items, days))).sum(axis=1)
    gains = []
    for cases in _parts(len(voices.sizes) * simulations):
        voice, draw = np.divmod(cases, simulations)
        rows = draw * num_items // simulations
        tweets = response.spread(rows, voices.take(voice), days, draw)
        views = response.views(rows, np.zeros((len(cases), days)), tweets)
        gains.append(views.sum(axis=1) - silence[rows])
    gain = np.concatenate(gains).reshape(-1, simulations)
    return Loudness(gain.mean(axis=1), gain.std(axis=1, ddof=1) / np.sqrt(simulations))
