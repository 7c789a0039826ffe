"""Forecasts against cases worked by hand."""

import dataclasses

import builders
import numpy as np
import pandas as pd
import pytest

import cascade_jax
from cascade_jax import UserError
from cascade_jax.models.baselines.constant import Constant


def table(cascades):
    """From each cascade's times, the first being its root's."""
    rows = [
        (name, f"u{i}", "u0" if i else "", time)
        for name, times in cascades.items()
        for i, time in enumerate(times)
    ]
    return pd.DataFrame(rows, columns=["cascade", "user", "parent", "time"])


# With a window of 10 and a horizon of 100, every one has 2 observed and a growth of 3.
HISTORY = table({f"h{i}": 1000 * i + np.array([1, 6, 21, 31, 41]) for i in range(200)})
TODAY = table(
    {
        "done": [800, 805, 850, 899, 900, 990],  # The fifth is at the horizon, so it is out.
        "quiet": [950, 955],
        "busy": [960, 961, 975, 1000],  # Two since the window, the last of them just now.
        "ahead": [970, 981, 982, 983, 984, 985],  # Five since, which is more than was forecast.
        "edge": [990],
        "young": [995, 996],
    }
)


def fit(events=HISTORY, window=10, horizon=100, **options):
    return cascade_jax.fit(events, window, horizon, model="constant", **options)


@pytest.fixture(scope="module")
def constant():
    return fit()


class Spy(Constant):
    """Serves any age up to 30, forecasts a growth of 3, and keeps what it was shown."""

    oldest_age, tick = 30.0, 0.0

    def predict(self, cascades):
        self.shown = cascades
        return super().predict(cascades)


@pytest.fixture
def any_age(constant):
    return dataclasses.replace(
        constant, trained=dataclasses.replace(constant.trained, model=Spy(2.0))
    )


def rows(forecast, *columns):
    return {x[0]: tuple(x[1:]) for x in forecast[["cascade", *columns]].fillna(-1).values.tolist()}


@pytest.mark.parametrize(
    ("tick", "age", "asked", "share"),
    [
        (0, 16, 20, 1),
        (0, 18, 22.5, np.log(20 / 18) / np.log(1.25)),
        (2, 17, 24, np.log(20 / 18) / np.log(24 / 18)),  # The tick at 18 counts, not 20 and 22.
        (2, 19, 26, 0),  # No tick is left.
    ],
)
def test_a_short_span_gets_its_share_of_a_longer_one(any_age, tick, age, asked, share):
    any_age.trained.model.tick = tick
    forecast = any_age.predict(TODAY, age=age, horizon=20)
    assert any_age.trained.model.shown.horizon == pytest.approx(asked)
    assert forecast.growth.to_numpy() == pytest.approx(3 * share, abs=1e-4)


def test_a_model_tied_to_a_window_subtracts_what_has_come_since(constant):
    lost = pd.DataFrame([("lost", "a", "b", 900)], columns=TODAY.columns)
    forecast = constant.predict(pd.concat([TODAY, lost]))
    names = "cascade,status,age,observed,growth,growth_low,growth_high,size,growth_mean"
    assert ",".join(forecast) == names
    assert list(rows(forecast, *forecast.columns[1:-1]).items()) == [
        ("done", ("complete", 200, 4, 0, 0, 0, 4)),
        ("quiet", ("open", 50, 2, 3, 3, 3, 5)),
        ("busy", ("open", 40, 4, 1, 1, 1, 5)),
        ("ahead", ("open", 30, 6, 0, 0, 0, 6)),
        ("edge", ("open", 10, 1, 3, 3, 3, 4)),
        ("young", ("too_young", *[-1] * 6)),
        ("lost", ("no_root", *[-1] * 6)),
    ]


def test_the_chance_of_a_size(constant):
    five, six = (constant.predict(TODAY, threshold=x).p_exceed.tolist()[:5] for x in (5, 6))
    assert five == pytest.approx([0, 1, 1, 1, 0], abs=0.02)
    assert six == pytest.approx([0, 0, 0, 1, 0], abs=0.01)
    assert six[0] == 0 < six[1] and five[1] < five[3] == 1  # Only what has happened is certain.


def test_now_includes_its_own_events_and_age_does_not(constant):
    assert rows(constant.predict(TODAY, now=975), "observed")["busy"] == (3,)
    assert rows(constant.predict(TODAY, age=15), "observed")["busy"] == (2,)
    assert rows(constant.predict(TODAY, now=900), "status")["done"] == ("complete",)
    assert set(constant.predict(TODAY, now=5).status) == {"too_young"}


def test_a_stated_end_limits_the_age(constant):
    assert rows(constant.predict(TODAY, now=2000, end=975), "age", "observed")["busy"] == (15, 3)


def test_a_model_for_any_age_sees_all_that_it_can(any_age):
    forecast = any_age.predict(TODAY, now=990, horizon=100)
    assert rows(forecast, "status", "age", "observed", "growth") == {
        "done": ("complete", 190, 4, 0),
        "quiet": ("open", 40, 2, 3),
        "busy": ("open", 30, 3, 3),
        "ahead": ("open", 20, 6, 3),
        "edge": ("open", 0, 1, 3),
        "young": ("too_young", -1, -1, -1),
    }
    shown = any_age.trained.model.shown
    assert shown.window.tolist() == [30, 30, np.nextafter(20, 21), np.nextafter(0, 1)]
    assert set(shown.horizon) == {100} and not shown.growth.any()
    assert rows(any_age.predict(TODAY), "observed", "growth")["busy"] == (4, 2)
    assert set(any_age.predict(TODAY, age=0).observed) == {1}


def test_times_from_each_start_need_an_age(constant):
    relative = table({"a": [0, 5, 12, 30], "b": [0]})
    with pytest.raises(UserError, match="--age"):
        constant.predict(relative)
    assert rows(constant.predict(relative, age=20), "observed", "growth")["a"] == (3, 2)


def test_another_unit_is_converted_and_bare_numbers_are_in_the_inputs():
    model = fit(window="10min", horizon="100min", time_unit="min")
    expected = model.predict(TODAY, age=20)
    seconds = model.predict(TODAY.assign(time=TODAY.time * 60), time_unit="s", age=1200)
    dated = TODAY.assign(time=pd.to_datetime(TODAY.time, unit="m"))
    assert set(seconds.age) == {1200}
    for other in (seconds, model.predict(dated, age=pd.Timedelta(minutes=20), horizon=6000)):
        pd.testing.assert_frame_equal(other.drop(columns="age"), expected.drop(columns="age"))
    with pytest.raises(UserError, match="seem not to be"):
        model.predict(TODAY.assign(time=TODAY.time + 1_700_000_000_000))


def test_an_unknown_unit_is_never_guessed(constant):
    dated = TODAY.assign(time=pd.to_datetime(TODAY.time, unit="s"))
    with pytest.raises(UserError, match="unknown unit"):
        constant.predict(dated)
    with pytest.raises(UserError, match="--time_unit"):
        fit(HISTORY.assign(time=pd.to_datetime(HISTORY.time, unit="s"))).predict(TODAY)
    later = constant.predict(TODAY.assign(time=TODAY.time + 40_000))  # Not day numbers, here.
    pd.testing.assert_frame_equal(later, constant.predict(TODAY))


def test_the_training_columns_are_tried_before_the_standard_ones(constant):
    names = {"cascade": "id", "user": "by", "parent": "user", "time": "at"}
    model = fit(HISTORY.rename(columns=names), columns=names)
    expected = constant.predict(TODAY)
    for events in (TODAY, TODAY.rename(columns=names), TODAY.rename(columns={"time": "at"})):
        pd.testing.assert_frame_equal(model.predict(events), expected)
    other = TODAY.rename(columns=names | {"time": "when"})
    pd.testing.assert_frame_equal(model.predict(other, columns="time=when"), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 50}, "only from its own window to its own horizon, not to 50"),
        ({"curve": True}, "not along a curve"),
        ({"ahead": 5}, "not 5 ahead"),
        ({"ahead": 5, "horizon": 100}, "not both"),
        ({"explain": True}, "needs forecaster or trees"),
        ({"quantiles": [0.5, 95]}, "between 0 and 1"),
        ({"quantiles": "median"}, "between 0 and 1"),
        ({"now": 990, "age": 10}, "not both"),
        ({"coverage": 80}, "between 0 and 1"),
        ({"threshold": float("nan")}, "threshold"),
        ({"age": "1h"}, "unknown unit"),
        ({"now": "teatime"}, "teatime"),
    ],
)
def test_bad_questions(constant, options, message):
    with pytest.raises(UserError, match=message):
        constant.predict(TODAY, **options)


def test_a_shorter_horizon_is_served_where_training_had_sizes(any_age):
    found = rows(any_age.predict(TODAY, now=990, horizon=25), "status", "observed")
    assert (found["busy"], found["ahead"]) == (("complete", 3), ("open", 6))
    with pytest.raises(UserError, match="no sizes between age 30"):
        any_age.predict(TODAY, horizon=50)


def test_a_few_cascades_give_wide_intervals_and_a_warning(caplog):
    forecast = fit(HISTORY[:100]).predict(TODAY).set_index("cascade").loc["quiet"]
    assert forecast.growth_low < forecast.growth == 3 < forecast.growth_high
    assert "only 3 cascades to validate on" in caplog.text


def test_without_a_horizon_cascades_younger_than_the_window_stay_out(caplog):
    newborn = table({"new": [HISTORY.time.max() - 5]})
    model = fit(pd.concat([HISTORY, newborn]), horizon=None)
    assert model.metrics["removed"]["window not yet passed"] == 1
    assert "there is no horizon" in caplog.text


def test_a_longer_horizon_is_refused(any_age):
    with pytest.raises(UserError, match=r"longer than the model's horizon \(100\)"):
        any_age.predict(TODAY, horizon=101)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"events": TODAY}, "Too few complete cascades.*shorten the horizon"),
        ({"horizon": 10}, "must be later than the window"),
        ({"events": HISTORY.rename(columns={"time": "at"})}, "no column 'time'.*--columns time="),
        ({"window": "1h", "horizon": "2h"}, "unknown unit. Name it with --time_unit"),
        ({"time_unit": "fortnights"}, "Unknown unit of time 'fortnights'. Use one of"),
        ({"config": {"data.splt": "time"}}, "Did you mean data.split"),
    ],
)
def test_fitting_says_what_to_do(options, message):
    with pytest.raises(UserError, match=message):
        fit(**options)


def test_the_command(tmp_path):
    HISTORY.to_csv(tmp_path / "history.csv", index=False)
    fit(tmp_path / "history.csv").save(tmp_path / "run")
    TODAY.replace({"busy": "\x1b[2Jbusy"}).to_csv(tmp_path / "today.csv", index=False)
    flags = ["--workdir=run", "--input=today.csv", "--threshold=6", "--top=4"]
    printed = builders.run("predict", *flags, "--output=out.csv", cwd=tmp_path)
    assert "6 (4 open, 1 complete, 1 too_young)" in printed and "\x1b" not in printed
    _, listed, reached = (x.splitlines() for x in printed.split("Chance\n"))
    assert listed[3:5] == ["", "Already reached 6 (1):"]
    assert reached[0].split() == ["ahead", "30", "6", "0", "0", "to", "0", "6", "reached"]
    assert any(line.startswith(r"\x1b[2Jbusy") for line in listed)
    written = (tmp_path / "out.csv").read_text().splitlines()
    assert written[3].startswith("\x1b[2Jbusy,open,40,4,1,1,1,5,")
    assert written[6] == "young,too_young,,,,,,,,"
    refusal = builders.run("predict", *flags, "--output=history.csv", cwd=tmp_path, status=1)
    assert "also an input" in refusal
