"""Small simulated videos and the models fitted to them, made once for all the daily tests."""

import functools

from builders import own_fields

import cascade_jax
from cascade_jax.data.simulation import daily_simulator

WINDOW, HORIZON = 14, 21
QUICK = {"train.max_epochs": 1, "model.trees": False}


@functools.cache
def tables(seed=0, items=60, days=HORIZON):
    """The daily table and the tweets, with `number` for each row's day. Copy before changing."""
    series = daily_simulator.simulate(items=items, channels=6, days=days, seed=seed)
    daily, tweets = (x.to_pandas() for x in daily_simulator.export(series))
    daily["number"] = daily.groupby("item").cumcount() + 1
    tweets["number"] = series.tweets.time.astype(int) + 1
    return daily, tweets


def new():
    """Videos that no model has seen."""
    return tables(seed=1, items=6)


@functools.cache
def fitted(name, window=WINDOW, sharing="auto"):
    daily, tweets = tables()
    config = own_fields(name, QUICK | {"model.sharing": sharing})
    return cascade_jax.fit(daily, window, HORIZON, model=name, tweets=tweets, config=config)
