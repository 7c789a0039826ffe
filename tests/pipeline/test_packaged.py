"""Forecasts with no training, and a stored model that meets unfamiliar input."""

import subprocess
import sys

import forecast_builders
import numpy as np
import pandas as pd
import pytest
from forecast_builders import NOW, assert_same

import cascade_jax
from cascade_jax import UserError
from cascade_jax.data.simulation import simulator

HOUR, DAY, BEGIN = 3600, 86400, 1_700_000_000


def threads(lasting, count=150, span=DAY, seed=0, first=BEGIN):
    """All bring about 10 replies in their first hour. `lasting` ones then bring about 60 more."""
    random, parts = np.random.default_rng(seed), []
    for number, start in enumerate(np.sort(random.uniform(0, span, count))):
        early = random.uniform(0, HOUR, random.poisson(10))
        late = HOUR * 24 ** random.random(random.poisson(60 if lasting else 0.5))
        time = first + start + np.concatenate([[0], early, late])
        parts.append(pd.DataFrame({"cascade": f"{seed}-{number}", "time": time}))
    return pd.concat(parts).assign(start=lambda x: x.groupby("cascade").time.transform("min"))


def export(lasting):
    """One horizon long, so that no cascade is complete. The last is an hour old."""
    last = pd.DataFrame({"cascade": "new", "time": BEGIN + 23 * HOUR + 340.0 * np.arange(11)})
    table = pd.concat([threads(lasting), last.assign(start=last.time[0])])
    return table[table.time <= BEGIN + DAY]


def newest(predict, table, **options):
    return predict(table, now=BEGIN + DAY, time_unit="s", **options).iloc[-1]


def test_unfinished_cascades_show_how_a_domain_ages():
    alone, dying, lasting = (
        newest(cascade_jax.forecast, x, horizon="24h")
        for x in (export(True).query("cascade == 'new'"), export(False), export(True))
    )
    assert dying.growth < 3 < 10 < alone.growth and 45 < lasting.growth < 80
    widths = [np.log((x.growth_high + 1) / (x.growth_low + 1)) for x in (alone, lasting)]
    assert widths[0] > 1.3 * widths[1]


def test_cascades_that_were_cut_at_an_age_are_not_taken_to_have_died():
    table = threads(True, span=10 * DAY).query("time < start + 3600")
    for asked in ({"age": "1h"}, {"now": table.start.max() + HOUR}):
        found = cascade_jax.forecast(table, "24h", time_unit="s", **asked)
        assert found.growth.iloc[-1] > 8


@pytest.mark.parametrize("asked", [{"horizon": ["6h", "24h"]}, {"ahead": "1h"}])
def test_the_future_and_the_order_of_rows_change_nothing(asked):
    events = forecast_builders.export(2, last=3 * DAY, cascades=600)
    past, whole = (
        cascade_jax.forecast(x, now=NOW, threshold=50, explain=True, **asked).dropna()
        for x in (events[events.time <= NOW], events[::-1])
    )
    past, whole = (x.sort_values(["cascade", "horizon"]) for x in (past, whole))
    past, whole = (x.reset_index(drop=True) for x in (past, whole))
    pd.testing.assert_frame_equal(past, whole, check_dtype=False, atol=2e-4)
    assert len(past) > 10 and past.reasons.str.contains("recent cascades").any()


def test_at_an_age_each_forecast_is_the_one_of_its_own_moment():
    table = threads(True, count=60, span=2 * DAY)
    together = cascade_jax.forecast(table, "24h", age="2h", time_unit="s")
    for row in (5, 40):
        now = table.start.unique()[row] + 2 * HOUR
        then = cascade_jax.forecast(table[table.time < now], "24h", now=now, time_unit="s")
        assert then.growth[row] == pytest.approx(together.growth[row], rel=0.02)


def test_one_cascade_at_a_time_beats_doubling_and_its_intervals_hold():
    """On the branching process of `simulate`, which it was not trained on."""
    events, found = simulator.simulate(cascades=90, users=3000, seed=4), []
    for _, table in simulator.to_table(events).groupby("cascade"):
        found.append(cascade_jax.forecast(table, "24h", age="1h", time_unit="s"))
    found = pd.concat(found).assign(truth=lambda x: events.sizes - x.observed).query("observed > 4")
    ours, doubling = (np.log2((found[x] + 1) / (found.truth + 1)) for x in ("growth", "observed"))
    assert np.mean(ours**2) < 0.8 * np.mean(doubling**2)
    assert found.truth.between(found.growth_low, found.growth_high).mean() > 0.7


def test_counters_and_daily_series_of_any_size_and_age():
    hours = np.arange(1, 13)
    polled = pd.DataFrame({"cascade": "a", "time": hours * HOUR, "total": hours * 10**7})
    found = cascade_jax.forecast(polled, ahead="1h", age="12h", time_unit="s")
    assert 0.6e7 < found.growth[0] < 1.3e7
    for days in (20, 3000):
        steady = pd.DataFrame({"item": "a", "day": np.arange(1, days + 1), "views": 1000})
        found = cascade_jax.forecast(steady, ahead=[7, 30])
        assert found.first_day.tolist() == [days + 1] * 2
        assert (found.views / found.ahead).between(750, 1150).all()


def test_a_daily_forecast_reads_no_later_day_of_any_item():
    random, day = np.random.default_rng(0), np.tile(np.arange(60), 12)
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(day + np.repeat(np.arange(12), 60), "D")
    table = pd.DataFrame({"item": np.repeat(list("abcdefghijkl"), 60), "day": dates})
    table["views"] = random.poisson(1e6 * 0.9**day)
    options = {"ahead": 14, "now": "2024-02-10", "columns": "last_day=whole"}
    whole, past, alone = (
        cascade_jax.forecast(x, **options)
        for x in (table, table[dates <= "2024-02-10"], table[table.item == "l"])
    )
    assert_same(whole, past)
    truth = table.query("item == 'l'").views[30:44].sum()
    assert abs(whole.views.iloc[-1] - truth) < abs(alone.views[0] - truth)


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "--horizon=24h"), ({"horizon": "1h"}, "steps of"), ({"horizon": "soon"}, "'soon'")],
)
def test_a_question_that_cannot_be_answered_is_refused(options, message):
    table = pd.DataFrame({"cascade": "a", "time": ["2024-01-01", "2024-01-03", "2024-01-09"]})
    with pytest.raises(UserError, match=message):
        cascade_jax.forecast(table, **options)


def test_the_command_needs_neither_jax_nor_lightgbm(tmp_path):
    export(True).to_csv(tmp_path / "today.csv", index=False)
    flags = ["--input=today.csv", "--horizon=24h", "--time_unit=s", "--output=out.csv"]
    line = [sys.executable, "-X", "importtime", "-m", "cascade_jax.predict", *flags]
    imports = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert not {"jax", "lightgbm", "matplotlib"} & set(imports.split())
    assert len(pd.read_csv(tmp_path / "out.csv")) == 151


@pytest.mark.parametrize("name", ["pretrained", "constant"])
def test_a_stored_model_that_is_far_off_gives_way_and_says_so(name, caplog, tmp_path):
    history = threads(True, span=30 * DAY, seed=1)
    model = cascade_jax.fit(history, "1h", "24h", model=name, time_unit="s")
    familiar, own = (
        newest(model.predict, x, adapt=y) for x, y in ((export(True), True), (export(False), False))
    )
    assert min(familiar.growth, own.growth) > 45 and "unlike" not in caplog.text
    older = pd.concat([threads(False, span=9 * DAY, seed=2, first=BEGIN - 10 * DAY), export(False)])
    assert newest(model.predict, older, report=tmp_path / "today.html").growth < 3
    assert all(
        "unlike the training" in x for x in (caplog.text, (tmp_path / "today.html").read_text())
    )
    # Nothing had shown that by the moment of the first cascades' forecasts.
    by_age = model.predict(older, age="1h", time_unit="s").growth
    assert by_age.iloc[0] > 30 and by_age.iloc[-1] < 3
    scores = model.backtest(older, threshold=15, every="1h", time_unit="s")
    errors = [x["msle"] for x in scores["over_time"]]
    assert "unlike" in scores["warning"] and errors[0] > 5 * errors[-1]


def test_a_short_history_is_added_to_but_never_counts_twice():
    history = threads(True, 8, 90 * DAY, seed=1, first=BEGIN - 100 * DAY)
    model = cascade_jax.fit(history, "1h", "24h", model="pretrained", time_unit="s", end=BEGIN)
    new, others = export(False).query("cascade == 'new'"), export(False)[:60]
    alone, again, more = (
        newest(model.predict, pd.concat([*x, new])).growth for x in ([], [history], [others])
    )
    assert again == alone > 1.1 * more > 10


def test_a_few_cascades_already_help_the_forecaster():
    config = forecast_builders.quick() | {"model.encoders": False}
    model = cascade_jax.fit(threads(True, 12, 90 * DAY), "1h", "24h", time_unit="s", config=config)
    new = export(True).query("cascade == 'new'")
    trained, packaged = (
        newest(x, new, horizon="24h") for x in (model.predict, cascade_jax.forecast)
    )
    assert abs(trained.growth - 60) < min(abs(packaged.growth - 60), 15)
    assert set(model.metrics["baselines"]) == {"trees", "constant", "pretrained"}
