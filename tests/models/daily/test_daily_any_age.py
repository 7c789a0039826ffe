"""One model of daily series for every age and span, on videos with a known pattern."""

import datetime
import functools

import daily_builders
import numpy as np
import openpyxl
import pandas as pd
import pytest

import cascade_jax
from cascade_jax import UserError

DAYS, WEEKEND = 56, 1.8


@functools.cache
def videos(seed=0, count=300):
    """Days and items. The budget sets the level, which fades. Every other item is noisy."""
    random, day = np.random.default_rng(seed), np.arange(DAYS)
    budget, noisy = random.uniform(0, 5, count), np.arange(count) % 2 == 1
    date = np.datetime64("2024-01-01") + (random.integers(200, size=(count, 1)) + day[None]).astype(
        "m8[D]"
    )
    drift = np.where(noisy, 0.2, 0.02)[:, None] * random.normal(size=(count, DAYS)).cumsum(axis=1)
    views = 500 * np.exp(budget[:, None] + drift) / np.sqrt(1 + day)[None]
    views *= np.where(np.is_busday(date), 1, WEEKEND)
    items = pd.DataFrame({"item": [f"v{seed}-{x}" for x in range(count)], "budget": budget})
    table = {"item": items.item.repeat(DAYS), "day": date.ravel(), "views": views.ravel().round()}
    return pd.DataFrame(table | {"age": np.tile(day, count)}).reset_index(drop=True), items


@functools.cache
def model():
    """With no window given, it shrinks to 42 days, and the horizon to 56."""
    table, items = videos()
    config = {"train.max_epochs": 8, "train.refit": False, "model.lstm_width": 16}
    return cascade_jax.fit(table, items=items, attributes="budget", config=config)


def forecast(table=None, **options):
    whole, items = videos(1, 120)
    return model().predict(whole if table is None else table, **{"items": items} | options)


def truth(age, ahead):
    table = videos(1, 120)[0]
    return (
        table[table.age.between(age, age + ahead - 1)]
        .groupby("item", sort=False)
        .views.sum()
        .to_numpy()
    )


@pytest.mark.parametrize("age", [0, 1, 7, 20])
def test_every_age_and_span_is_served(age):
    found = forecast(age=age, ahead=[3, 14, 30])
    assert found.ahead[:3].tolist() == [3, 14, 30] and found.horizon[0] == age + 3
    for step, ahead in enumerate([3, 14, 30]):
        calm = (found.views[step::3] / truth(age, ahead))[::2]
        assert np.median(np.abs(np.log(calm))) < 0.2


def test_a_cold_start_rests_on_the_attributes(caplog):
    items = videos(1, 120)[1]
    known, blind = model().predict(items, ahead=14), forecast(age=0, ahead=14, items=None)
    errors = [np.abs(np.log(x.views / truth(0, 14))).mean() for x in (known, blind)]
    assert errors[0] < 0.4 * errors[1] and "attributes that this input lacks" in caplog.text


def test_items_of_all_ages_in_one_call_get_what_they_would_alone():
    table = videos(1, 120)[0]
    young = table[table.age <= table.index // DAYS % 50]
    found = forecast(young, now="latest")
    assert found.views.notna().all()
    for age in (1, 9, 50):
        assert found.views[age - 1] == pytest.approx(forecast(age=age).views[age - 1], rel=1e-3)


def test_a_curve_rises_by_day_with_the_weekly_cycle():
    curve = forecast(age=28, ahead=28, curve=True, quantiles=0.9)
    daily = (
        curve.groupby("item")[["views", "views_low", "views_high", "views_mean"]].diff().dropna()
    )
    assert len(curve) == 120 * 28 and (daily >= 0).all(axis=None)
    weekend = pd.to_datetime(curve.last_day).dt.day_of_week >= 5
    shares = daily.views / curve.groupby("item").views.transform("max")
    assert shares[weekend].mean() / shares[~weekend].mean() == pytest.approx(WEEKEND, rel=0.2)
    np.testing.assert_allclose(curve.views[13::28], forecast(age=28).views, rtol=1e-3)
    np.testing.assert_allclose(curve.views[6::28], forecast(age=28, horizon=35).views, rtol=1e-3)


def test_a_horizon_that_has_passed_has_no_views_to_come():
    found = forecast(age=10, horizon=[3, 7, 12])[:3]
    assert found.horizon.tolist() == [3, 7, 12] and found.ahead.tolist() == [0, 0, 2]
    assert (found.views > 0).tolist() == [False, False, True]


def test_intervals_belong_to_the_item():
    found, true = forecast(), truth(42, 14)
    held, width = (
        (found.views_low <= true) & (true <= found.views_high),
        np.log(found.views_high / found.views_low),
    )
    assert width[1::2].mean() > 1.5 * width[::2].mean()
    assert min(held[::2].mean(), held[1::2].mean()) > 0.6


def test_scores_are_given_by_age():
    table, items = videos(1, 120)
    bands = {x["label"]: x for x in model().evaluate(table, items=items)["by_age"]}
    assert list(bands) == ["0 days", "2 days", "7 days", "30 days", "42 days"]
    misses = np.abs(forecast(age=7).views / truth(7, 14) - 1)
    assert bands["7 days"]["median_are"] == pytest.approx(misses.median(), rel=1e-3)
    at_seven = model().evaluate(table, items=items, age=7)
    assert at_seven["coverage"] == bands["7 days"]["coverage"]


def test_a_model_with_one_window_reports_later_ages_apart():
    scores = cascade_jax.fit(videos()[0], 3, 10, model="last_week").metrics
    assert [x["label"] for x in scores["by_age"]] == [
        "3 days",
        "4\N{EN DASH}30 days",
        "31\N{EN DASH}90 days",
    ]


def test_a_plan_counts_at_a_young_age():
    daily, tweets = daily_builders.new()
    plans = (daily[daily.number > 3].assign(shares=x) for x in (0, 500))
    fitted = daily_builders.fitted("rnn_mas")
    none, many = (
        fitted.predict(daily, tweets=tweets, age=3, ahead="2,12", promotion=x) for x in plans
    )
    assert (many.views > none.views).all()


@pytest.mark.parametrize(
    "options", [{"ahead": 57}, {"ahead": 0}, {"ahead": "36h"}, {"explain": True}]
)
def test_bad_questions(options):
    with pytest.raises(
        UserError, match=r"model's horizon \(56\)|whole number of days|for cascades"
    ):
        forecast(**options)


def test_spreadsheets_get_dates_and_whole_counts(command):
    model().save("run")
    videos(1, 120)[0].to_csv("new.csv")
    command("predict --workdir=run --input=new.csv --now=latest --ahead=7,30 --output=plan.xlsx")
    header, row = list(openpyxl.load_workbook("plan.xlsx").active.values)[:2]
    cells = dict(zip(header, row, strict=True))
    assert cells["last_day"] - cells["first_day"] == datetime.timedelta(days=6)
    assert all(isinstance(cells[x], int) for x in ("views", "views_low", "views_mean"))
