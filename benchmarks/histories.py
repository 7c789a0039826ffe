"""Ten real sets of events, each with its test cascades and what was known before those began.

The split is that of `backtests`. On the three other sets, as in `honest`, the earlier cascades are
known whole. `barrapunto` has no dates, so its threads are taken to start two hours apart.
"""

import dataclasses
import math
import os
from typing import NamedTuple

import numpy as np

from benchmarks import backtests, honest
from cascade_jax import settings
from cascade_jax.config import Config
from cascade_jax.data import dataset, selection
from cascade_jax.data.events import Cascades, Events, moments, observe, reading
from cascade_jax.models.baselines.trees import Trees

SPANS = {name: (case.window, case.horizon) for name, case in backtests.CASES.items()}
SPANS |= {"hepph_2y": ("2y", "4y"), "weibo_ced": ("1h", "24h"), "barrapunto": ("2h", "7d")}
SHAPED_THE_PRIOR = ("reddit_college", "memetracker", "aftershocks", "hepph_2y", "weibo_ced")


def until(events: Events, rows: np.ndarray, moment: float) -> Events:
    """Cascades [rows] as they were just before a moment, without those that began later."""
    rows = rows[events.start[rows] < moment]
    age = np.minimum(moment - events.start[rows], events.followed[rows])
    return dataclasses.replace(events.take(rows, events.count_before(age, rows)), followed=age)


class History(NamedTuple):
    """All `events` in order of start, and the rows of those to `test` on."""

    name: str
    events: Events
    window: float
    horizon: float
    test: np.ndarray

    @property
    def past(self) -> Events:
        earlier = np.arange(self.test[0])
        if self.name not in backtests.CASES:
            return self.events.take(earlier)
        return until(self.events, earlier, self.events.start[self.test[0]])

    @property
    def truth(self) -> Cascades:
        return observe(self.events, self.window, self.horizon, self.test)

    def config(self, **fields: object) -> Config:
        window, horizon = SPANS[self.name]
        return settings.read("events", {"data.window": window, "data.horizon": horizon} | fields)

    def trees(self) -> np.ndarray:
        """[test] the estimates of trees on timing and shape, from all that was complete."""
        config = self.config(**{"model.name": "trees", "data.unfinished": False})
        fit = Trees.fit(config, dataset.make_dataset(self.past, config), None, plain=True)
        return fit.refit(None).predict(self.truth).mean


def read(name: str) -> Events:
    if name in backtests.CASES:
        table = backtests.backtest(name).events
        return reading.read_events(table, time_unit="s", columns="roots=first")
    if name != "barrapunto":
        return dataset.load_events(honest.config_for(name).data)
    path = f"{os.environ['CASCADE_JAX_DATA']}/barrapunto/events.csv.gz"
    events = reading.read_events(path, time_unit="s", end="365d")
    return dataclasses.replace(events, start=7200.0 * np.arange(len(events)))


def history(name: str, *, rehearsal: bool = False) -> History:
    """A `rehearsal` does the same within the past alone, for choosing defaults."""
    events, window, horizon = moments.with_span(read(name), *SPANS[name])
    rows = np.flatnonzero(events.sizes > 0)
    events = events.take(rows[np.argsort(events.start[rows], kind="stable")][-25_000:])

    def split(events: Events) -> History:
        complete = np.flatnonzero(selection.is_complete(events, horizon))
        return History(name, events, window, horizon, complete[-math.ceil(len(complete) / 5) :])

    return split(split(events).past) if rehearsal else split(events)
