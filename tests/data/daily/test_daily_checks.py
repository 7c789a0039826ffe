"""Daily tables that are not what they seem."""

import datetime

import numpy as np
import pandas as pd
import pytest
from daily_builders import fitted, tables

from cascade_jax import UserError
from cascade_jax.data.daily.reading import read_series


def one_item(views, **columns):
    return pd.DataFrame({"item": "a", "day": np.arange(len(views)) + 1, "views": views} | columns)


def test_running_totals_are_refused_however_few():
    daily = [500, 320, 410, 150, 170, 90, 60]
    with pytest.raises(UserError, match="running totals"):
        read_series(one_item(np.cumsum(daily)))
    assert read_series(one_item(daily)).views.tolist() == daily
    vouched = read_series(one_item(np.cumsum(daily)), columns="daily_views=views")
    assert vouched.views[-1] == sum(daily)


def test_and_among_other_items_or_with_a_day_reported_as_zero():
    table = tables(days=40)[0]
    totals = table.groupby("item").views.cumsum()
    first = table["item"] == table["item"][0]
    for views in (table.views.mask(first, totals), totals.mask(table.number == 20, 0)):
        with pytest.raises(UserError, match=f"views of '{table['item'][0]}'.*running totals"):
            read_series(table.assign(views=views))


def test_a_video_that_takes_off_is_no_total():
    shares = [0] * 35 + [1, 3, 8, 9, 15]
    assert read_series(one_item([9, 8] * 20, shares=shares)).shares.tolist() == shares


def test_rows_by_country_are_not_dropped_as_repeats():
    table = pd.concat(one_item([7, 3, 5], country=x) for x in ("DE", "FR"))
    with pytest.raises(UserError, match="country"):
        read_series(table)
    assert read_series(table.assign(country="DE", tags=[["a"]] * 6)).views.tolist() == [7, 3, 5]


def test_an_unfinished_last_day_does_not_lower_the_forecast():
    table = tables(1, 40, 30)[0]
    cut_short = table.assign(views=table.views.mask(table.number == 30, table.views * 2 // 5))
    model = fitted("ridge")
    pd.testing.assert_frame_equal(
        model.predict(cut_short, now="latest"),
        model.predict(table[table.number < 30], now="latest"),
    )
    assert set(read_series(table).sizes) == {30}
    assert set(read_series(cut_short, columns="last_day=whole").sizes) == {30}


def test_today_is_never_over():
    today = datetime.datetime.now(datetime.UTC).date()
    table = one_item([9, 8, 9, 8], day=pd.date_range(end=today, periods=4))
    assert read_series(table).views.tolist() == [9, 8, 9]


def test_a_simulation_may_run_past_today():
    today = datetime.datetime.now(datetime.UTC).date() - datetime.timedelta(20)
    assert len(read_series(one_item([9, 8] * 30, day=pd.date_range(today, periods=60))).views) == 60


def test_tweets_in_hours_are_not_taken_for_days():
    table, tweets = tables()
    start = pd.to_datetime(table.groupby("item").day.min(), utc=True)
    hours = (tweets.time - tweets["item"].map(start)) / pd.Timedelta("1h")
    table = table.drop(columns=["day", "start"]).rename(columns={"number": "day"})
    with pytest.raises(UserError, match="hours"):
        read_series(table, tweets=tweets.assign(time=hours))
    for fields in (
        {"tweets": tweets.assign(time=hours / 24)},
        {"tweets": tweets.assign(time=hours), "time_unit": "h"},
    ):
        np.testing.assert_allclose(
            np.sort(read_series(table, **fields).tweets.time), np.sort(hours / 24)
        )
