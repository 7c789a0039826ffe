"""What a model learns from: everything once it is scored, and young cascades of every size."""

import numpy as np
import pandas as pd
import pytest
from builders import tiny_config
from daily_builders import HORIZON, tables
from forecast_builders import assert_same, export, fitted, quick, today

import cascade_jax
from cascade_jax.data.dataset import load_dataset
from cascade_jax.models.features import questions
from cascade_jax.pipeline import experiment

HELD_OUT = {"train.refit": False}


def steps(growths):
    """A cascade a day, each a root with so many reposts two hours later."""
    rows = [
        (
            f"c{day}",
            f"u{user}",
            "u0" * bool(user),
            1_700_000_000 + 86400 * day + (7200 + user) * bool(user),
        )
        for day, growth in enumerate(growths)
        for user in range(growth + 1)
    ]
    return pd.DataFrame(rows, columns=["cascade", "user", "parent", "time"])


def test_the_kept_model_knows_the_latest_cascades_but_is_scored_without_them(tmp_path):
    steps([1] * 85 + [15] * 15).to_csv(path := tmp_path / "events.csv", index=False)
    cascade_jax.fit(path, "1h", "24h", model="constant", time_unit="s", end="24h").save(
        tmp_path / "run"
    )
    model = cascade_jax.load(tmp_path / "run")
    growth = model.predict(steps([0]), age="1h").growth[0]
    assert np.log2(growth + 1) == pytest.approx(0.85 * 1 + 0.15 * 4, abs=1e-3)
    for scores in (model.metrics, model.evaluate(), model.evaluate(path, end="24h")):
        assert scores["test_msle"] == pytest.approx((4 - 1) ** 2)


@pytest.mark.parametrize("name", ["forecaster", "trees", "vtemporal"])
def test_the_model_that_was_scored_is_the_one_without_a_refit(name):
    whole, held_out = (
        cascade_jax.fit(export(0), "1h", "24h", model=name, config=quick(name) | x)
        for x in ({}, HELD_OUT)
    )
    assert whole.metrics["test_msle"] == pytest.approx(held_out.metrics["test_msle"])
    assert whole.evaluate(export(0))["test_msle"] == pytest.approx(held_out.metrics["test_msle"])
    with pytest.raises(AssertionError):
        assert_same(whole.predict(today()), held_out.predict(today()))


def test_a_daily_model_learns_from_the_latest_items_too():
    table = tables()[0].drop(columns="shares")
    whole, held_out = (
        cascade_jax.fit(table, 0, HORIZON, model="last_week", config=x) for x in ({}, HELD_OUT)
    )
    assert whole.metrics["settings"] == held_out.metrics["settings"]
    assert whole.evaluate(table)["settings"] == held_out.metrics["settings"]
    median = table.groupby("item").views.sum().median()
    assert whole.predict(table).views[0] == pytest.approx(median, abs=1)
    assert held_out.predict(table).views[0] != pytest.approx(median, abs=1)


@pytest.mark.parametrize("change", ["to the minute", "in local time", "through pandas"])
def test_cascades_are_known_again_in_another_export(change):
    table = export(0).assign(time=lambda x: pd.to_datetime(x.time, utc=True))
    table = {
        "to the minute": table.assign(time=table.time.dt.floor("min")),
        "in local time": table.assign(time=table.time.dt.tz_convert("+09:00").dt.tz_localize(None)),
        "through pandas": table.assign(cascade=table.cascade.astype(int)),
    }[change]
    model = fitted("trees")
    assert model.evaluate(table)["test_cascades"] == model.metrics["test_cascades"]


def test_days_are_known_again_in_a_revised_or_rolling_export():
    table = tables(days=35)[0].drop(columns="start")
    model = cascade_jax.fit(table[table.number <= 28], 14, 21, model="ridge")
    later = model.evaluate(table.assign(views=table.views + 1))
    assert (later["seen_in_training"], later["test_windows"]) == (120, 60)  # Only days 29 to 35.
    rolling = model.evaluate(table[table.number.between(2, 28)])
    assert rolling["test_windows"] == model.metrics["test_windows"] // 2


def test_a_question_before_the_window_is_scored_on_cascades_of_every_size():
    reached = [
        cascade_jax.fit(
            export(0), "1h", "24h", model="features", config={"data.min_observed": x}
        ).evaluate(export(2), threshold="2x", observed=5)["threshold"]["majority_accuracy"]
        for x in (1, 10)
    ]
    assert reached[0] == reached[1] < 1


def test_a_published_protocol_keeps_its_test_set_unseen(tmp_path):
    scores = experiment.train(tiny_config(model__name="constant", data__max_observed=0), tmp_path)
    learnt = cascade_jax.load(tmp_path).trained.scope.learnt
    assert len(learnt.ids) == scores["cascades"] - scores["test_cascades"]


def test_a_size_filter_does_not_choose_the_examples_of_earlier_ages():
    def early_growth(least):
        fields = {"data__simulation__cascades": 1500, "data__max_observed": 0}
        dataset = load_dataset(tiny_config(data__min_observed=least, **fields))
        random = np.random.default_rng(0)
        _, window, _, growth = questions.draw(
            dataset, dataset.train_rows, 20_000, random, recency=1.0
        )
        return growth[window < dataset.window / 2].mean()

    assert early_growth(10) == pytest.approx(early_growth(1), abs=0.1)
