"""Small fitted models and their inputs, made once for all the tests of forecasts."""

import functools

from builders import TINY

import cascade_jax
from cascade_jax.data import simulator

QUICK = {name: value for name, value in TINY.items() if name != "model.name"}
QUICK |= {"model.views": 600, "train.max_epochs": 1, "data.max_observed": 30}
QUICK |= {"model.continuations": 8}


def export(seed, last=simulator.SPAN, cascades=200):
    return simulator.export(simulator.simulate(cascades=cascades, users=600, seed=seed), last)


@functools.cache
def fitted(name):
    return cascade_jax.fit(export(0), "1h", "24h", model=name, config=QUICK)


@functools.cache
def today():
    """Cascades of many ages that no model has seen. Copy it before changing it."""
    return export(1, last=30 * 3600, cascades=600)
