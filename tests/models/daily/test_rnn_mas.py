"""RNN-MAS on simulated videos. test_daily_models.py has what all daily models must do."""

import dataclasses
import functools
import json

import hypothesis
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from daily_builders import HORIZON, QUICK, WINDOW
from hypothesis import strategies as st

import cascade_jax
from cascade_jax import settings
from cascade_jax.config import resolve
from cascade_jax.data import daily_dataset
from cascade_jax.data.daily import Tweets
from cascade_jax.data.daily.windows import Known
from cascade_jax.data.simulation import daily_simulator
from cascade_jax.errors import UserError
from cascade_jax.evaluation.metrics import percentile_errors
from cascade_jax.models.daily import effects
from cascade_jax.models.daily.rnn_mas.model import RnnMas
from cascade_jax.training.loop import Run


def prepared(window, *, items=300, seed=0, tweets=True, **fields):
    config = {"data.window": window, "data.horizon": HORIZON, "model.trees": False}
    config = settings.read("videos", config | {"train.max_epochs": 8} | fields)
    series = daily_simulator.simulate(items=items, channels=6, days=HORIZON, seed=seed)
    series = series if tweets else dataclasses.replace(series, tweets=None)
    return config, daily_dataset.make_dataset(series, config)


@functools.cache
def cold():
    """Trained with nothing observed, by channel, on shares and tweets."""
    return RnnMas.fit(*prepared(0), Run()).model


@functools.cache
def warm():
    """Trained on views and shares, for all channels at once."""
    return RnnMas.fit(*prepared(WINDOW, tweets=False), Run()).model


@functools.cache
def new(window):
    return prepared(window, items=100, seed=1, tweets=window == 0)[1].windows


def error(totals, windows):
    return percentile_errors(totals, windows.growth).mean()


def totals(model, windows, known=None):
    return model.daily_views(windows.question(known or windows.known)).sum(axis=1)


def test_future_shares_help_and_the_last_week_is_beaten():
    windows = new(WINDOW)
    given, past = (error(totals(warm(), windows, x), windows) for x in (None, windows.past))
    assert given < past < error(7 * np.median(windows.views[:, -7:], axis=1), windows)


@pytest.mark.slow
def test_single_tweets_say_more_than_their_daily_counts():
    windows, tweets = new(0), new(0).tweets
    counted = Tweets.of(100, tweets.row, tweets.time // 1 + 0.5, np.nan * tweets.followers)
    binned = dataclasses.replace(windows, tweets=counted)
    assert error(totals(cold(), windows), windows) < 0.8 * error(totals(cold(), binned), windows)


def test_a_cold_start_beats_the_overall_median():
    windows = new(0)
    overall = error(np.full(100, np.median(windows.growth)), windows)
    assert error(totals(cold(), windows, Known(0, 0)), windows) < 0.6 * overall


def test_a_cold_start_falls_back_from_channel_to_category_to_all():
    windows = new(0).take(np.zeros(5, int))
    channel = pa.array(["channel00", "new", "newer", "new", ""])
    category = pa.array(["Gaming", "Gaming", "Gaming", "new", ""])
    items = dataclasses.replace(windows.items, channel=channel, category=category)
    found = totals(cold(), dataclasses.replace(windows, items=items), Known(0, 0))
    assert np.isfinite(found).all() and len(set(found)) == 3
    assert found[1] == found[2] and found[3] == found[4]


def test_loudness_recovers_the_planted_order():
    followers = np.array([30.0, 1e3, 3e4, 1e6])
    voices = Tweets.of(4, np.arange(4), np.zeros(4), followers)
    response = cold().response(new(0).take(np.arange(4)).question(Known(0, 0)))
    found = effects.loudness(response, 4, voices, HORIZON, 200)
    assert found.views[0] > 0 and (np.diff(found.views) > 2 * found.error[1:]).all()


def test_more_shares_never_mean_fewer_views():
    shares = np.zeros((5, HORIZON))
    shares[:, 3] = 0, 1, 10, 1e3, 1e6
    response = cold().response(new(0).question(Known(0, 0)))
    views = response.views(np.zeros(5, int), shares, Tweets.none(5))
    assert (np.diff(views[:, 3:], axis=0) > 0).all()


@pytest.mark.parametrize("window", [0, WINDOW])
def test_nothing_after_a_day_changes_it(window):
    model, windows, day = warm() if window else cold(), new(window), 17
    tweets, more = windows.tweets, np.arange(100)
    later = Tweets.of(
        100,
        np.append(tweets.row, more),
        np.append(tweets.time, np.full(100, float(day))),
        np.append(np.where(tweets.time < day, tweets.followers, 7), np.full(100, 1e6)),
    )
    shares = windows.shares + 50 * (np.arange(HORIZON) >= day)
    changed = dataclasses.replace(windows, shares=shares, tweets=later)
    changed = dataclasses.replace(changed, future_views=windows.future_views + 1000)
    before, after = (np.split(model.daily_views(x), [day - window], 1) for x in (windows, changed))
    np.testing.assert_allclose(after[0], before[0], rtol=1e-5)
    assert (after[1][:, 0] > before[1][:, 0]).all()


@hypothesis.settings(max_examples=10)
@hypothesis.given(st.lists(st.integers(0, 99), min_size=1, max_size=5))
def test_padding_and_neighbours_change_nothing(rows):
    """Batches have one shape, so a few rows are mostly padding, and many rows hardly any."""
    rows, windows = np.array(rows), new(0)
    few, many = cold().daily_views(windows.take(rows)), cold().daily_views(windows)
    np.testing.assert_allclose(few, many[rows], rtol=1e-4)


def test_an_items_own_parameters_come_from_its_window_alone():
    model, windows = dataclasses.replace(warm(), per_item=True), new(WINDOW).take(np.arange(20))
    own = model.own(windows)
    other = dataclasses.replace(windows, future_views=0 * windows.future_views)
    np.testing.assert_allclose(model.own(other.take(np.array([18, 2]))), own[[18, 2]], atol=1e-4)
    first_days = dataclasses.replace(windows, views=windows.views[:, :0], future_views=None)
    residuals = [
        np.log(model.joint.views(first_days, x)[:, :WINDOW].sum(1) / windows.views.sum(1))
        for x in (own, 0 * own)
    ]
    assert np.abs(residuals[0]).mean() < np.abs(residuals[1]).mean()


def test_a_pretrained_start_serves_one_item():
    config, one = prepared(WINDOW, items=1, seed=2, tweets=False)
    alone, started = (RnnMas.fit(config, one, Run(), x).model for x in (None, warm()))
    windows = new(WINDOW)
    errors = [error(x.predict(windows).growth, windows) for x in (alone, started, warm())]
    assert errors[1] < 1.1 * errors[2] < errors[0]
    with pytest.raises(UserError, match="lstm_width=32"):
        RnnMas.fit(resolve(config, {"model.lstm_width": 8}), one, Run(), warm())


def test_silent_items_get_small_finite_forecasts():
    windows = new(WINDOW)
    silent = dataclasses.replace(windows, views=0 * windows.views, shares=0 * windows.shares)
    assert (warm().predict(silent).growth < 10).all()


@pytest.mark.slow
def test_one_real_video_with_tweets(real_data):
    video = json.loads((real_data("active") / "video_with_tweets.json").read_text())
    daily = pd.DataFrame(
        {"item": "a", "day": range(1, 121)} | {x: video[x] for x in ("views", "shares")}
    )
    tweets = pd.DataFrame({"item": "a", "time": np.array(video["tweet_seconds"]) / 86_400})
    fields = {"tweets": tweets, "promotion": [daily[90:], tweets], "now": "latest"}
    model = cascade_jax.fit(daily[:90], 30, 60, model="rnn_mas", tweets=tweets, config=QUICK)
    assert 0.5 < model.predict(daily[:90], **fields).views.item() / daily.views[90:].sum() < 2
