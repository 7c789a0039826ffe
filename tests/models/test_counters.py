"""The forecaster on polled totals that follow a known curve."""

import functools

import numpy as np
import pandas as pd
import pytest
from forecast_builders import assert_same, fitted, today
from hypothesis import given, settings
from hypothesis import strategies as st

import cascade_jax
from cascade_jax import UserError

HOUR, ORIGIN = 3600, 1_700_000_000
CONFIG = {"model.views": 4000, "train.max_epochs": 6, "model.members": 2, "train.refit": False}


@functools.cache
def polled(first=0, count=600):
    """Readings, items, and the totals at 24 hours. They reach billions, and some items are slow."""
    random, number = np.random.default_rng(first), np.arange(first, first + count)
    reach, slow = 10 ** random.uniform(1, 10, count), random.random(count) < 0.5
    memory, start = np.where(slow, 20, 4) * HOUR, ORIGIN + 1200 * number
    age = random.uniform(0.2, 3, (count, 20)).cumsum(axis=1) * HOUR
    total = np.rint(reach[:, None] * -np.expm1(-age / memory[:, None]))
    table = {"cascade": number.repeat(20), "time": (start[:, None] + age).ravel().round()}
    items = pd.DataFrame(
        {"cascade": number, "start": start, "kind": np.where(slow, "slow", "fast")}
    )
    return (
        pd.DataFrame(table | {"total": total.ravel()}),
        items,
        reach * -np.expm1(-24 * HOUR / memory),
    )


def fit(**options):
    table, items, _ = polled()
    return cascade_jax.fit(table, "3h", "24h", items=items, time_unit="s", **options)


@functools.cache
def model():
    return fit(attributes="kind", config=CONFIG)


def forecast(table=None, **options):
    whole, items, _ = polled(1000, 80)
    return model().predict(whole if table is None else table, items=items, **options)


@pytest.mark.parametrize("age", ["1h", "3h", "12h"])
def test_it_follows_the_curve_at_any_size(age):
    found = forecast(age=age, explain=True)
    served, final = found.status == "open", polled(1000, 80)[2]
    assert set(found.status) == ({"open", "too_young"} if age == "1h" else {"open"})
    assert np.median(np.abs(found["size"] / final - 1)[served]) < 0.15
    assert found.reasons[served].str.startswith("Usual").all()


@settings(max_examples=8)
@given(st.integers(0, 60 * HOUR))
def test_later_readings_change_nothing(seconds):
    table, now = polled(1000, 80)[0], ORIGIN + 1200 * 1000 + 4 * HOUR + seconds
    past = forecast(table[table.time <= now], now=now, threshold="2x")
    changed = table.assign(total=table.total * np.where(table.time > now, 7, 1))
    whole = forecast(changed, now=now, threshold="2x")
    assert_same(past, whole[whole.cascade.isin(past.cascade)])
    assert whole.growth[~whole.cascade.isin(past.cascade)].isna().all()


def test_an_item_that_is_no_longer_polled_is_unfinished():
    table = polled(1000, 80)[0].groupby("cascade").head(2)
    soon, late = (forecast(table, age=x, horizon="12h,24h") for x in ("7h", "100h"))
    assert set(late.status) == {"open"}
    assert late.observed[::2].tolist() == table.total[1::2].tolist()
    assert_same(soon.drop(columns="age"), late.drop(columns="age"))


def test_a_total_of_nothing_has_not_doubled():
    assert (
        forecast(polled(1000, 80)[0].assign(total=0), age="3h", threshold="2x").p_exceed.max() < 1
    )


def test_a_saved_model_scores_and_reports(tmp_path):
    model().save(tmp_path)
    table, items, _ = polled(1000, 80)
    items = items.assign(kind=items.kind.mask(items.index < 5))
    scores = cascade_jax.load(tmp_path).evaluate(table, items=items, report=tmp_path / "a.html")
    assert scores["test_msle"] < 0.05 * scores["baselines"]["constant"]
    assert scores["coverage"] > 0.7


def test_a_model_that_cannot_read_totals_says_so():
    with pytest.raises(UserError, match="hawkes needs single events, and cannot read totals"):
        fit(model="hawkes")
    with pytest.raises(UserError, match="learnt from polled totals, and the input holds single"):
        model().predict(today())
    with pytest.raises(UserError, match="learnt from single events, and the input holds polled"):
        fitted("constant").predict(polled()[0], items=polled()[1], time_unit="s")
