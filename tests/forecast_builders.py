"""Small fitted models and their inputs, made once for all the tests of forecasts."""

import functools

import pandas as pd
from builders import TINY, own_fields

import cascade_jax
from cascade_jax.data.simulation import simulator

NOW = pd.Timestamp("2024-01-28T18:00:00Z")  # While the cascades of `today` are under way.
_QUICK = {name: value for name, value in TINY.items() if name != "model.name"}
_QUICK |= {"model.views": 600, "train.max_epochs": 1, "data.max_observed": 30}
_QUICK |= {"model.continuations": 8}


def quick(model="forecaster"):
    return own_fields(model, _QUICK)


def export(seed, last=simulator.SPAN, cascades=200):
    return simulator.export(simulator.simulate(cascades=cascades, users=600, seed=seed), last)


@functools.cache
def fitted(name):
    return cascade_jax.fit(export(0), "1h", "24h", model=name, config=quick(name))


@functools.cache
def today():
    """Cascades of many ages that no model has seen. Copy it before changing it."""
    return export(1, last=30 * 3600, cascades=600)


def assert_same(ours, theirs):
    """Other neighbours in a batch may change the order of float32 sums."""
    ours, theirs = (x.set_index(x.columns[0]).sort_index() for x in (ours, theirs))
    pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, rtol=1e-4, atol=2e-4)
