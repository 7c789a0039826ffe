"""The evidence for rpp and rnn_mas. It is simulated, but for `drift`, which reads Twitter 15/16.

python -m benchmarks.recurrent [likelihood] [speed] [drift] [tweets] [loudness]
"""

import dataclasses
import functools
import logging
import sys
import time

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks import honest
from cascade_jax import runtime, settings
from cascade_jax.data import daily_dataset, dataset
from cascade_jax.data.daily import Tweets
from cascade_jax.data.events import observe, reading
from cascade_jax.data.simulation import daily_simulator, simulator
from cascade_jax.evaluation.likelihood import HeldOut
from cascade_jax.evaluation.metrics import percentile_errors
from cascade_jax.models.daily import effects
from cascade_jax.models.daily.rnn_mas.model import RnnMas
from cascade_jax.models.point_process.rpp import RppModel
from cascade_jax.processes.hawkes.single import Hawkes
from cascade_jax.reporting.tables import format_table
from cascade_jax.training.loop import Run

TRUE = Hawkes(kappa=2.0, theta=0.6, c=30.0, beta=0.4)
HORIZON = 86_400.0


def hawkes_cascades(count, first_seed):
    """Cascades of TRUE from roots of 10 to 100,000 followers, and their log-likelihood."""
    tables, likelihood = [], 0.0
    for seed in range(first_seed, first_seed + count):
        root = 10 ** np.random.default_rng([seed, 1]).uniform(1, 5)
        run = TRUE.simulate([0.0], [root], horizon=HORIZON, seed=seed)
        likelihood += TRUE.log_likelihood(run.times, run.followers, window=HORIZON)
        tables.append(
            pd.DataFrame({"cascade": seed, "time": run.times, "followers": run.followers})
        )
    return reading.read_events(pd.concat(tables), end=str(HORIZON)), likelihood


def likelihood():
    """rpp's held-out likelihood as its training set grows, beside the true model's."""
    test, true = hawkes_cascades(500, 10**6)
    rows, later = [], len(test.age) - len(test)
    fields = {"model.name": "rpp", "data.window": 600, "data.horizon": HORIZON}
    config = settings.read("events", fields | {"model.continuations": 2})
    for count in (20, 200, 2000):
        data = dataset.make_dataset(hawkes_cascades(count, 0)[0], config)
        model = RppModel.fit(config, data, Run()).model
        found = HeldOut.of(model, test, np.arange(len(test)), 1e-9, HORIZON).scores()
        rows.append([count, f"{found['nll_per_event']:.4f}", f"{found['rescaling_distance']:.4f}"])
    rows.append(["true model", f"{-true / later:.4f}", ""])
    print(f"{later:,} held-out events")
    print(format_table(["Cascades", "NLL an event", "KS distance from Exp(1)"], rows))


def speed():
    """rpp's simulations of many cascades and of giant ones, with every event and with leaps."""
    fields = {"model.name": "rpp", "data.window": "1h", "data.horizon": "24h"}
    config = settings.read("events", fields | {"train.max_epochs": 2})
    old, new = (simulator.simulate(cascades=10**x, reach=7.0, seed=x) for x in (3, 4))
    model = RppModel.fit(config, dataset.make_dataset(old, config), Run()).model
    share = np.linspace(0, 1, 100_000, endpoint=False)
    table = {"cascade": np.repeat([0, 1], len(share)), "time": 3600 * np.append(share, share**2)}
    giants, rows = reading.read_events(pd.DataFrame(table), time_unit="s"), []
    # By 24 hours the giants would reach the cap, which would hide any difference.
    cases = {"10,000 cascades": (new, HORIZON), "Two of 100,000 events, to 2 h": (giants, 7200.0)}
    for name, (events, horizon) in cases.items():
        for leaps in (False, True):
            raw = dataclasses.replace(model, layer=None, leaps=leaps)
            seen, began = observe(events, 3600.0, horizon), time.process_time()
            mean = raw.predict(seen).mean.mean()
            rows.append([name, leaps, f"{time.process_time() - began:.1f}", f"{mean:.3f}"])
    print(format_table(["Input", "Leaps", "CPU seconds", "Mean log2(growth + 1)"], rows))


def _redrawn(events, every=16):
    """Keeps the time of one event in `every`, and draws those between them uniformly."""
    index, last = np.arange(len(events.age)), events.offsets[1:][events.row] - 1
    before = index - events.position % every
    after = np.where(before == index, index, np.minimum(before + every, last))
    age = np.random.default_rng(0).uniform(events.age[before], events.age[after])
    return dataclasses.replace(events, age=age[np.lexsort([age, events.row])])


def drift():
    """How far rpp's simulations stray on Twitter 15/16, many of whose gaps halve the one before."""
    fields = {"model.name": "rpp", "data.window": "20min", "data.horizon": "6h"}
    config, rows = honest.config_for("twitter15_16", fields), []
    recorded = dataset.load_events(config.data)
    for name, events in {"As recorded": recorded, "Redrawn": _redrawn(recorded)}.items():
        data = dataset.make_dataset(events, config)
        raw = dataclasses.replace(RppModel.fit(config, data, Run()).model, layer=None)
        gap = np.diff(events.age)
        halved = (np.abs(gap[1:] - gap[:-1] / 2) < 0.02)[gap[:-1] > 1].mean()
        train, held_out = (
            raw.predict(x).mean - x.log2_growth for x in (data.train, data.validation)
        )
        found = halved, train.mean(), held_out.mean(), np.mean(held_out**2)
        rows.append([name, *(f"{x:.3f}" for x in found)])
    header = ["Times", "Gaps over a minute then halved", "Bias", "On validation", "Its MSLE"]
    print(format_table(header, rows))


def _binned(series):
    """Each day's tweets as a bare count: all at noon, and of unknown fame."""
    tweets = series.tweets
    noon, unknown = np.floor(tweets.time) + 0.5, np.full_like(tweets.followers, np.nan)
    binned = dataclasses.replace(tweets, time=noon, followers=unknown)
    return dataclasses.replace(series, tweets=binned)


STREAMS = {
    "shares": lambda series: dataclasses.replace(series, tweets=None),
    "shares, daily tweet counts": _binned,
    "shares, single tweets": lambda series: series,
}


@functools.cache
def _fitted(streams):
    """The network alone on 400 videos, and the windows of 400 others."""
    config = settings.read("videos", {"model.trees": False})
    old, new = (
        daily_dataset.make_dataset(STREAMS[streams](daily_simulator.simulate(seed=seed)), config)
        for seed in (0, 1)
    )
    return RnnMas.fit(config, old, Run()).model, new.windows


def tweets():
    """What single tweets add to their daily counts."""
    rows = []
    for streams in STREAMS:
        model, new = _fitted(streams)
        totals = [model.daily_views(new.question(x)).sum(axis=1) for x in (new.known, new.past)]
        rows.append([streams, *(f"{percentile_errors(x, new.growth).mean():.2f}" for x in totals)])
    print(format_table(["Input", "Promotion given: mean APE", "Past alone"], rows))


def _planted(followers, days):
    """The views that the simulator gives a tweet and its retweets, for the mean audience."""
    users = daily_simulator.followers_of_users()
    retweets = followers**0.4 / np.mean(users**0.4)  # In all generations, at a branching of 0.5.
    pull = daily_simulator.pull(followers) + retweets * daily_simulator.pull(users).mean()
    audience = np.exp(2.5 * np.linspace(0, 1, 12) + 0.25**2 / 2).mean()
    return 25 * audience * pull * daily_simulator._echo(days).sum()


def loudness():
    """The order of 40 users from the least followed to the most, beside the planted one."""
    model, new = _fitted("shares, single tweets")
    followers = daily_simulator.followers_of_users()[np.linspace(0, 1999, 40).astype(int)]
    voices = Tweets.of(40, np.arange(40), np.zeros(40), followers)
    response = model.response(new.take(np.arange(20)).question(new.past))
    found = effects.loudness(response, 20, voices, days=30, simulations=200)
    planted = _planted(followers, 30)
    agreement = stats.spearmanr(found.views, planted).statistic
    print(f"Rank correlation {agreement:.3f}")
    rows = [[f"{x:,.0f}" for x in row] for row in zip(followers, *found, planted, strict=True)]
    print(format_table(["Followers", "Views", "Error", "Planted"], rows[::13]))


if __name__ == "__main__":
    runtime.configure()
    logging.getLogger("cascade_jax").setLevel(logging.ERROR)
    parts = {x.__name__: x for x in (likelihood, speed, drift, tweets, loudness)}
    for name in sys.argv[1:] or parts:
        parts[name]()
