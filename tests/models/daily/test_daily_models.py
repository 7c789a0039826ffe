"""What the models of daily series must do beyond test_contract.py."""

import numpy as np
import pandas as pd
import pytest
from daily_builders import HORIZON, WINDOW, fitted, new, tables

import cascade_jax
from cascade_jax.models.registry import DAILY_MODELS

COLUMNS = ["views", "views_low", "views_high"]
# rnn_mas's cold start compiles programs of its own, and is covered with the model.
COLD = [name for name in DAILY_MODELS if name != "rnn_mas"]


@pytest.fixture(
    params=[*((name, WINDOW, "auto") for name in DAILY_MODELS), ("hip", WINDOW, "channel")], ids=str
)
def model(request):
    return fitted(*request.param)


def assert_sound(forecast):
    assert list(forecast.columns[:4]) == ["item", *COLUMNS]
    assert np.isfinite(forecast.iloc[:, 1:].to_numpy(float)).all()
    assert (forecast.views_low >= 0).all()
    assert forecast.views.between(forecast.views_low, forecast.views_high).all()


def test_serves_whatever_is_known_of_promotion(model):
    daily, tweets = new()
    plan = daily[["item", "day", "shares"]]
    for table, fields in [
        (daily.drop(columns="shares"), {}),
        (daily, {}),
        (daily, {"tweets": tweets}),
        (daily, {"promotion": plan}),
        (daily, {"tweets": tweets, "promotion": [plan, tweets]}),
    ]:
        forecast = model.predict(table, **fields)
        assert_sound(forecast)
        assert list(forecast.item) == list(daily.item.unique())


def test_a_plan_reveals_no_views(model):
    daily, tweets = new()
    altered = daily.assign(views=daily.views.where(daily.number <= WINDOW, 10**7))
    pd.testing.assert_frame_equal(
        model.predict(altered, tweets=tweets, promotion=altered),
        model.predict(daily, tweets=tweets, promotion=daily),
    )


def test_silence_and_strangers_get_an_answer(model):
    daily, tweets = new()
    silent = daily.assign(views=0, shares=0, channel="new", category="new")
    forecast = model.predict(silent, tweets=tweets[:0], promotion=silent)
    assert_sound(forecast)
    assert forecast.views.max() < tables()[0].views.median()


def test_a_saved_model_answers_a_plan_the_same(model, tmp_path):
    daily, tweets = new()
    model.save(tmp_path)
    loaded = cascade_jax.load(tmp_path)
    fields = {"tweets": tweets, "promotion": daily}
    pd.testing.assert_frame_equal(loaded.predict(daily, **fields), model.predict(daily, **fields))


def test_the_two_settings_are_scored_apart_beside_the_baselines(model):
    settings = model.metrics["settings"]
    assert list(settings) == ["past", "promoted"]
    for found in settings.values():
        assert {model.metrics["model"], "last_week", "ridge", "pretrained_daily"} == set(
            found["models"]
        )
    assert model.metrics["test_ape"] == settings["past"]["models"][model.metrics["model"]]["ape"]


@pytest.mark.parametrize("name", COLD)
def test_a_cold_start_needs_only_the_items(name, tmp_path):
    fitted(name, window=0).save(tmp_path)
    model, (daily, _) = cascade_jax.load(tmp_path), new()
    forecast = model.predict(daily[["item", "channel", "category", "start"]].drop_duplicates())
    assert_sound(forecast)
    pd.testing.assert_frame_equal(forecast, model.predict(daily))
    assert_sound(model.predict(daily, promotion=daily))
    assert_sound(model.predict(pd.DataFrame({"item": ["a"], "channel": ["unheard of"]})))


@pytest.mark.parametrize("name", ["hip", "gboost", "ridge"])
def test_a_cold_start_beats_the_overall_median(name):
    scores = fitted(name, window=0).evaluate(tables(seed=2, items=150)[0])
    assert scores["test_ape"] < 0.7 * scores["baseline_ape"]["last_week"]


@pytest.mark.parametrize("name", ["hip", "gboost"])
def test_a_cold_start_falls_back_from_channel_to_category_to_all(name):
    sizes = {("big", "music"): 1000, ("small", "music"): 100, ("tiny", "news"): 1}
    rows = [
        (f"{channel}{number}", day, views, channel, category)
        for number in range(8)
        for (channel, category), views in sizes.items()
        for day in range(1, 6)
    ]
    table = pd.DataFrame(rows, columns=["item", "day", "views", "channel", "category"])
    asked = {"channel": ["big", "other", "other"], "category": ["news", "news", "other"]}
    model = cascade_jax.fit(table, 0, 5, model=name)
    channel, category, everyone = model.predict(pd.DataFrame({"item": [1, 2, 3], **asked})).views
    assert (channel, category) == pytest.approx((5000, 5), rel=0.05)
    assert 100 < everyone < 2500


@pytest.mark.parametrize("name", ["hip", "rnn_mas"])
def test_a_later_dose_changes_no_earlier_day(name):
    found = fitted(name).whatif("promotion", new()[0], tweets=new()[1], dose=50, day=9)
    assert found.day.max() == HORIZON
    assert (found.views[found.day < 9] == 0).all()
    assert found.views[found.day >= 9].abs().max() > 0
