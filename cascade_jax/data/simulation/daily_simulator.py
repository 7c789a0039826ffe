"""Simulated videos: marked Hawkes tweets and daily shares drive views through a HIP kernel.

A tweet's pull on viewers grows with its author's followers and fades within hours, so single
tweets say more than their daily counts do. Each channel has its own audience and its own kind of
first tweeter. Users and channels are the same for every seed; the videos differ.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax.data.daily import Items, Series, Tweets
from cascade_jax.data.tabular import arrow, times, units
from cascade_jax.errors import UserError

CATEGORIES = ("Gaming", "Howto", "Music")
_USERS = 2000
_FIRST_DATE = 19_723  # 1 January 2024.
_FADE_DAYS = 0.4  # Of a tweet's pull.
_RETWEET_DAYS = 0.15  # Mean delay.
_BRANCHING = 0.5
_WEEKLY = np.array([0.95, 0.92, 0.93, 0.97, 1.03, 1.12, 1.08])


def followers_of_users() -> np.ndarray:
    """[users] follower counts, ascending from about 10 to about a million."""
    return np.sort(np.round(10 ** (1 + 5 * np.random.default_rng(0).beta(1.6, 3.0, _USERS))))


def pull(followers: np.ndarray) -> np.ndarray:
    """[tweets] the viewers that each sends directly, up to the item's factor."""
    return (followers / 1000) ** 0.6


def simulate(*, items: int = 400, channels: int = 12, days: int = 120, seed: int = 0) -> Series:
    """Simulates `items` videos, uploaded over a year, for `days` days each."""
    if min(items, channels, days) < 1 or seed < 0:
        raise UserError("Simulate at least one video, channel and day, from a seed of 0 or more.")
    world, random = np.random.default_rng([1, channels]), np.random.default_rng([2, seed])
    popularity = world.permutation(np.linspace(0.0, 1.0, channels))
    channel = random.integers(channels, size=items)
    uploaded = np.sort(_FIRST_DATE + 365 * (seed + random.random(items)))
    first_date = np.floor(uploaded)

    tweets = _tweets(random, popularity[channel], uploaded - first_date, days)
    day = np.arange(days)
    pushes = (random.random((items, days)) < 0.02) * random.lognormal(2.0, 0.8, (items, days))
    interest = random.lognormal(0.0, 0.5, (items, 1)) * (0.5 + 12 / (1.0 + day))
    shares = random.poisson(interest + pushes @ _convolution(0.6**day)).astype(np.float64)

    audience = np.exp(2.5 * popularity[channel] + random.normal(0, 0.25, items))[:, None]
    unseen = np.where(day == 0, 60.0, 2.0)
    drive = audience * (unseen + 1.5 * shares + 25 * _exposure(tweets, days))
    weekly = _WEEKLY[(first_date.astype(int)[:, None] + 3 + day) % 7]
    mean = drive @ _convolution(_echo(days)) * weekly
    views = random.poisson(mean * random.lognormal(0, 0.08, mean.shape)).astype(np.float64)
    return Series(
        items=Items(
            ids=_names("video", seed * 10**6 + np.arange(items), 4),
            channel=_names("channel", channel, 2),
            category=pa.array(CATEGORIES, pa.string()).take(channel % len(CATEGORIES)),
            uploaded=np.round(uploaded * units.DAY),
        ),
        offsets=np.arange(items + 1, dtype=np.int64) * days,
        views=views.ravel(),
        shares=shares.ravel(),
        tweets=tweets,
        first_date=first_date,
        dated=True,
    )


def export(series: Series) -> tuple[pa.Table, pa.Table]:
    """The daily table and the table of tweets that would be read as simulated `series`."""
    assert series.shares is not None and series.tweets is not None
    items, tweets = series.items.take(series.row), series.tweets
    date = series.first_date[series.row] + series.position
    daily = {
        "item": items.ids,
        "day": pa.array(date.astype(np.int32)).cast(pa.date32()).cast(pa.string()),
        "views": series.views.astype(np.int64),
        "shares": series.shares.astype(np.int64),
        "channel": items.channel,
        "category": items.category,
        "start": times.to_timestamps(items.uploaded),
    }
    seconds = np.round((series.first_date[tweets.row] + tweets.time) * units.DAY)
    single = {
        "item": series.items.ids.take(tweets.row),
        "time": times.to_timestamps(seconds),
        "user": tweets.users.take(tweets.user),
        "followers": tweets.followers.astype(np.int64),
    }
    return pa.table(daily), pa.table(single)


def _names(prefix: str, numbers: np.ndarray, digits: int) -> pa.Array:
    return pc.utf8_replace_slice(arrow.numbered(numbers, digits), 0, 0, prefix)


def _tweets(
    random: np.random.Generator, popularity: np.ndarray, upload: np.ndarray, days: int
) -> Tweets:
    """A first tweet at the time of `upload` [items], others at a falling rate, and retweets."""
    followers, count = followers_of_users(), len(popularity)
    rank = np.clip(0.45 + 0.5 * popularity + random.normal(0, 0.05, count), 0, 0.999)
    later = np.repeat(np.arange(count), random.poisson((0.2 + 0.3 * popularity) * days))
    row = np.concatenate([np.arange(count), later])
    time = upload[row] + np.append(np.zeros(count), days * random.random(len(later)) ** 1.5)
    user = np.append((rank * _USERS).astype(int), random.integers(_USERS, size=len(later)))
    fertility = _BRANCHING * followers**0.4 / np.mean(followers**0.4)
    generations = []
    while len(row):
        generations.append((row, time, user))
        parent = np.repeat(np.arange(len(row)), random.poisson(fertility[user]))
        row, time = row[parent], time[parent] + random.exponential(_RETWEET_DAYS, len(parent))
        user = random.integers(_USERS, size=len(parent))
    row, time, user = map(np.concatenate, zip(*generations, strict=True))
    time = np.round(time * units.DAY) / units.DAY
    users = _names("user", np.arange(_USERS), 4)
    return Tweets.of(count, row, time, followers[user], user, users).take(np.arange(count), 0, days)


def _exposure(tweets: Tweets, days: int) -> np.ndarray:
    """[items, days] the tweets' pull, of which a late tweet's falls mostly on the next day."""
    strength = pull(tweets.followers.astype(np.float64))
    left = strength * np.exp(-(1 - tweets.time % 1) / _FADE_DAYS)
    kept = np.exp(-1 / _FADE_DAYS)
    afterwards = _convolution(np.append(0.0, (1 - kept) * kept ** np.arange(days - 1)))
    return tweets.by_day(days, strength - left) + tweets.by_day(days, left) @ afterwards


def _echo(days: int) -> np.ndarray:
    """[days] the impulse response: views that follow from one, as viewers bring others."""
    kernel, echo = 0.9 * (np.arange(1, days) + 1.0) ** -2.0, np.ones(days)
    for day in range(1, days):
        echo[day] = kernel[:day] @ echo[day - 1 :: -1]
    return echo


def _convolution(response: np.ndarray) -> np.ndarray:
    """[days, days] that convolves rows with `response` [days]."""
    lag = np.arange(len(response))[None] - np.arange(len(response))[:, None]
    return np.where(lag >= 0, response[lag], 0.0)
