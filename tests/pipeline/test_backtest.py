"""Replays against plain forecasts at each moment, and against cases worked by hand."""

import dataclasses
import functools
import io
import json
import pathlib
import shutil
import time

import numpy as np
import pandas as pd
import pytest
from forecast_builders import export

import cascade_jax
from cascade_jax import UserError
from cascade_jax.pipeline import packaged
from cascade_jax.pipeline.kinds import interface
from cascade_jax.pipeline.question import Question
from cascade_jax.storage.workdir import Workdir

TESTS = pathlib.Path(__file__).parents[1]
HOUR, DAY = 3600, 86400
EPOCH = 1_704_067_200  # 2024-01-01.


def events(cascades):
    """From each cascade's times in hours since EPOCH, the first being its root's."""
    rows = [
        (name, f"u{i}", "u0" if i else "", EPOCH + round(HOUR * hours))
        for name, times in cascades.items()
        for i, hours in enumerate(times)
    ]
    return pd.DataFrame(rows, columns=["cascade", "user", "parent", "time"])


def history(days=40, seed=0):
    """Three cascades a day. The more of a cascade's events come early, the more follow."""
    random, cascades = np.random.default_rng(seed), {}
    for k in range(3 * days):
        early = random.integers(1, 6)
        ages = [*random.uniform(0, 1, early), *random.uniform(1, 5, random.poisson(early))]
        cascades[f"{seed}-{k}"] = 8 * k + np.array([0, *sorted(ages)])
    return events(cascades)


@functools.cache
def constant():
    """From an age of 1 hour, it expects about 3 more by 6 hours."""
    return cascade_jax.fit(history(), "1h", "6h", model="constant", time_unit="s")


@pytest.fixture
def workdir(tmp_path):
    history().to_csv(tmp_path / "history.csv", index=False)
    fields = {"model": "constant", "time_unit": "s"}
    cascade_jax.fit(tmp_path / "history.csv", "1h", "6h", **fields).save(tmp_path / "run")
    history(seed=1).to_csv(tmp_path / "later.csv", index=False)
    return tmp_path / "run"


def replayed(model, table, tmp_path, **options):
    scores = model.backtest(table, output=tmp_path / "alerts.parquet", **options)
    return scores, pd.read_parquet(tmp_path / "alerts.parquet").set_index("cascade")


def assert_matches(scores, checks, reached_at):
    """`checks` has `cascade,moment,model,size` from plain forecasts, before the threshold."""
    assert scores["reached"] == reached_at.count() > 0
    assert scores["cascades"] == len(reached_at) > scores["reached"]
    checks = checks[checks.cascade.isin(reached_at.index)]
    for rule in {"model", "size"} & set(checks):
        for found in scores["rules"][rule]:
            # Other neighbours in a batch may change a chance in its last digits.
            ways = [found["cutoff"] + x * (rule == "model") for x in (0, -2e-5, 2e-5)]
            expected = []
            for cutoff in ways:
                alerts = checks[checks[rule] >= cutoff].groupby("cascade").moment.min()
                leads = (reached_at - alerts).dropna()
                lead = leads.median() if len(leads) else None
                expected.append((len(leads), len(alerts) - len(leads), lead))
            assert (found["caught"], found["false_alarms"], found["median_lead"]) in expected


class Packaged:
    """Has the methods of a fitted model."""

    predict = staticmethod(cascade_jax.forecast)

    def backtest(self, table, **options):
        question = Question(**{x: str(options.get(x, "")) for x in ("horizon", "ahead")})
        trained, data = packaged.model_for(table, question)
        return cascade_jax.FittedModel(trained, {}).backtest(data, **options)


@pytest.mark.parametrize("name", ["forecaster", "packaged"])
def test_events_match_forecasts_from_files_that_stop_at_each_moment(monkeypatch, name):
    monkeypatch.setattr(interface, "_ENTRIES_AT_ONCE", 5000)  # So that there are several parts.
    model = Packaged() if name == "packaged" else cascade_jax.load(TESTS / "format_4" / name)
    table = export(3, last=30 * HOUR, cascades=500)
    table["at"] = (table.time - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    scores = model.backtest(table.drop(columns="at"), threshold=20, every="2h", horizon="8h")

    checks = []
    for now in np.arange(table["at"].min() // 7200 + 1, table["at"].max() / 7200) * 7200:
        past = table[table["at"] <= now].drop(columns="at")
        found = model.predict(
            past, now=pd.Timestamp(now, unit="s", tz="UTC"), threshold=20, horizon="8h"
        )
        found = found[(found.status == "open") & (found.observed < 20)]
        checks.append(found.assign(moment=now, model=found.p_exceed, size=found.observed))
    start = table.groupby("cascade")["at"].min()
    in_time = table[table["at"] < table.cascade.map(start) + 8 * HOUR].sort_values("at")
    reached_at = in_time.groupby("cascade").nth(19).set_index("cascade")["at"].reindex(start.index)
    is_known = reached_at.notna() | (start + 8 * HOUR <= table["at"].max())
    assert scores["unknown"] == (~is_known).sum() > 0
    assert_matches(scores, pd.concat(checks), reached_at[is_known])


def readings(seed, items):
    """Counters that start an hour apart, and are read every 40 minutes for 8 hours."""
    random, ages = np.random.default_rng(seed), np.arange(1, 13) * 2400
    totals = random.poisson(random.uniform(0, 6, (items, 1)), (items, 12)).cumsum(axis=1)
    start = EPOCH + HOUR * np.arange(items) + 60
    columns = {"cascade": [f"{seed}-{k}" for k in range(items)], "start": start}
    table = pd.DataFrame({name: np.repeat(x, 12) for name, x in columns.items()})
    return table.assign(time=table.start + np.tile(ages, items), total=totals.ravel())


@pytest.mark.parametrize("name", ["trees", "packaged"])
def test_totals_match_forecasts(name):
    model, table, checks = Packaged(), readings(1, 8), []
    if name == "trees":
        model = cascade_jax.fit(readings(0, 60), "1h", "6h", model=name, time_unit="s")
    scores = model.backtest(table, threshold=25, every=HOUR, horizon=6 * HOUR)
    for now in EPOCH + HOUR * np.arange(1, 14):
        found = model.predict(table[table.time <= now], now=now, threshold=25, horizon=6 * HOUR)
        found = found[(found.status == "open") & (found.observed < 25) & (found.age < 6 * HOUR)]
        checks.append(
            found.assign(moment=now, model=found.p_exceed)[["cascade", "moment", "model"]]
        )
    enough = table[(table.total >= 25) & (table.time <= table.start + 6 * HOUR)]
    reached_at = enough.groupby("cascade").time.min().reindex(table.cascade.unique())
    assert_matches(scores, pd.concat(checks), reached_at)


def videos(seed, items, days):
    random = np.random.default_rng(seed)
    views = random.poisson(20 * np.exp(random.normal(0, 0.15, (items, days)).cumsum(axis=1)))
    item, day = np.divmod(np.arange(views.size), days)
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(day + item % 3, "D")
    return pd.DataFrame(
        {"item": [f"{seed}-{x}" for x in item], "day": dates, "views": views.ravel()}
    )


@functools.cache
def daily():
    return cascade_jax.fit(videos(0, 30, 12), 7, 12, model="last_week")


@pytest.mark.parametrize("days_needed", [7, 1])
def test_daily_series_match_forecasts(tmp_path, days_needed):
    model, table = daily() if days_needed == 7 else Packaged(), videos(1, 12, 20)
    scores, alerts = replayed(model, table, tmp_path, threshold=100, ahead=5)
    table["number"] = (table.day - pd.Timestamp(0)).dt.days
    counted = table[table.groupby("item").cumcount() >= days_needed]
    recent = counted.groupby("item").views.transform(lambda x: x.rolling(5, 1).sum())
    last = table.groupby("item").number.max()
    reached_at = counted[recent >= 100].groupby("item").number.min().reindex(last.index)

    checks = []
    for now, day in sorted({*zip(table.number, table.day, strict=True)})[days_needed - 1 :]:
        past = table[table.day <= day].drop(columns="number")
        found = model.predict(
            past, now=day.date(), threshold=100, ahead=5, columns="last_day=whole"
        )
        is_open = now < found.item.map(reached_at).fillna(found.item.map(last) - 4)
        checks.append(found.assign(cascade=found.item, moment=now, model=found.p_exceed)[is_open])
    assert_matches(scores, pd.concat(checks), reached_at)
    dates = pd.to_datetime(reached_at, unit="D").dt.strftime("%Y-%m-%d")
    assert alerts.reached_at.dropna().to_dict() == dates.dropna().to_dict()


def test_daily_items_are_replayed_only_after_the_days_that_were_learnt(tmp_path):
    learnt = videos(0, 30, 12)
    with pytest.raises(UserError, match="learnt from all"):
        daily().backtest(learnt[learnt.item < "0-2"], threshold=150)
    later = learnt.assign(day=learnt.day + pd.Timedelta(days=12), views=1)
    scores = daily().backtest(pd.concat([learnt, later]), threshold=6)
    assert (scores["reached"], scores["forecasts"]) == (0, 30 * 8)  # After 12 to 19 days.


CASE = {
    "slow": [0.5, 0.6, 1.9, 2, 4.25],  # It reaches 5 at 4.25; the check at 2 sees that moment's.
    "sudden": [1.1, 1.2, 1.3, 1.4, 1.5],  # Between two checks.
    "fizzles": [2, 2.1, 2.2, 3.5],
    "late": [3, 3.5, 8, 8.5, 9],  # The fifth is at the horizon, so it is out.
    "unfinished": [8, 8.1, 8.2, 8.3],
    "unfinished_but_there": [8.5, 8.6, 9.2, 9.3, 10],
}


def test_a_case_by_hand(tmp_path):
    scores, alerts = replayed(constant(), events(CASE), tmp_path, threshold=5, every="1h")
    assert [scores[x] for x in ("cascades", "reached", "unknown", "forecasts")] == [5, 3, 1, 17]

    def listed(rule):
        return {x["cutoff"]: tuple(x.values())[1:] for x in scores["rules"][rule]}

    assert listed("size") == {  # Caught, missed, false alarms and the lead.
        1: (2, 1, 2, (3.25 + 1) / 2 * HOUR),
        2: (2, 1, 2, (3.25 + 1) / 2 * HOUR),
        3: (1, 2, 2, 2.25 * HOUR),
        4: (1, 2, 1, 2.25 * HOUR),
        5: (0, 3, 0, None),
    }
    assert listed("rate")[2] == (2, 1, 1, (3.25 + 1) / 2 * HOUR)
    hours = ((alerts.reached_at - EPOCH) / HOUR).dropna().to_dict()
    assert hours == {"slow": 4.25, "sudden": 1.5, "unfinished_but_there": 10}
    assert ("sudden", 0) in [(x["cascade"], x["forecasts"]) for x in scores["misses"]]


def test_the_cutoff_keeps_to_its_budget_and_knows_nothing_of_later(tmp_path):
    table, options = history(seed=1), {"threshold": 9, "every": "30min", "false_alarms": 0.25}
    scores, alerts = replayed(constant(), table, tmp_path, **options)
    advice, start = scores["recommended"], table.groupby("cascade").time.min()
    split = pd.Timestamp(advice["split"], tz="UTC").timestamp()
    assert advice["earlier"]["days"] == pytest.approx(20, abs=0.5)
    for part, some in (("earlier", start + 6 * HOUR <= split), ("later", start >= split)):
        own, found = alerts[some[alerts.index]].notna(), advice[part]["rules"]["model"]
        assert found["false_alarms"] == (own.alerted_at & ~own.reached_at).sum()
        assert found["caught"] == (own.alerted_at & own.reached_at).sum() > 0
    assert 0 < advice["earlier"]["rules"]["model"]["false_alarms"] <= 5

    fewer = table[(table.time <= split) | (table.groupby("cascade").cumcount() < 7)]
    other = constant().backtest(fewer, **options)["recommended"]
    assert other["earlier"] == advice["earlier"] and other["later"]["reached"] == 0


def test_drift_shows():
    table = history(seed=1)
    table = table[(table.time < EPOCH + 20 * DAY) | (table.time % (8 * HOUR) < HOUR)]
    before, after = constant().backtest(table, threshold=50, every="1h")["over_time"]
    assert before["forecasts"] == 60 and before["to"] < "2024-01-21" < after["from"]
    assert before["msle"] < 2 < after["msle"] and before["coverage"] > 0.7 > after["coverage"]


def test_without_a_calendar_nothing_is_recommended():
    table = history(days=3, seed=1)
    table["time"] -= table.groupby("cascade").time.transform("min")
    scores = constant().backtest(table, threshold=9, every="1h", end="6h")
    assert (scores["recommended"], scores["cutoff"], scores["cascades"]) == (None, 0.5, 9)


def test_what_was_learnt_is_not_replayed(workdir):
    model, learnt = cascade_jax.load(workdir), history()
    own = model.backtest(threshold=9)
    assert own["cascades"] == model.metrics["test_cascades"] + (own["unknown"] == 0)
    assert model.backtest(learnt, threshold=9)["rules"] == own["rules"]
    both = model.backtest(pd.concat([learnt, history(days=41, seed=1)]), threshold=9)
    assert both["seen_in_training"] == 119 and both["cascades"] + both["unknown"] == 124
    with pytest.raises(UserError, match="learnt from all"):
        model.backtest(learnt[:300], threshold=9)


def test_predict_applies_the_cutoff_only_to_its_own_question_and_model(workdir, command):
    flags = "--workdir=run --input=later.csv"
    printed = command(
        f"backtest {flags} --threshold=9 --every=30min --false_alarms=0.5 --output=a.csv"
    )
    cutoff = json.loads((workdir / "backtest.json").read_text())["cutoff"]
    assert "alerts would have caught" in printed and (workdir / "backtest.html").exists()
    alerts = pd.read_csv("a.csv").dropna(subset="alerted_at").iloc[0]

    def forecast(now, threshold=9):
        command(f"predict {flags} --now={now} --threshold={threshold} --output=f.json")
        return pd.read_json("f.json", dtype=False).set_index("cascade")

    found = forecast(alerts.alerted_at)
    assert found.index[found.alert.eq(True)].tolist() == [alerts.cascade]
    assert found.p_exceed[alerts.cascade] >= cutoff
    assert not forecast(alerts.alerted_at - 1800).alert.any()
    assert "alert" not in forecast(alerts.alerted_at, threshold=10)

    model = cascade_jax.load(workdir)
    assert "alert" in model.predict("later.csv", threshold=9, horizon="6h")
    assert "alert" in model.predict("later.csv", threshold=10, cutoff=0.3)
    other = dataclasses.replace(model.trained, calibrations=model.trained.scored.calibrations)
    assert "alert" not in type(model)(other, {}).predict("later.csv", threshold=9)
    Workdir(workdir).write_results(other.to_tree(), {})
    assert not list(workdir.glob("backtest.*"))


def test_among_several_horizons_only_the_backtests_has_alerts(tmp_path, command):
    shutil.copytree(TESTS / "format_4/forecaster", tmp_path / "run")
    export(3, last=60 * HOUR, cascades=200).to_csv("new.csv", index=False)
    command("backtest --workdir=run --input=new.csv --threshold=20 --horizon=8h --every=2h")
    model = cascade_jax.load("run")
    found = model.predict("new.csv", threshold=20, horizon=["8h", "24h"])
    assert found.alert.notna().tolist() == (found.horizon == 8 * HOUR).tolist()
    assert "alert" not in model.predict("new.csv", threshold=20)


def test_without_a_workdir_only_the_named_files_are_written(command, tmp_path):
    history(days=10).to_csv("history.csv", index=False)
    flags = "--input=history.csv --time_unit=s --horizon=6h --threshold=9"
    printed = command(f"backtest {flags} --scores=scores.json")
    assert sorted(x.name for x in tmp_path.iterdir()) == ["history.csv", "scores.json"]
    cutoff = json.loads((tmp_path / "scores.json").read_text())["cutoff"]
    assert f"--cutoff={cutoff}." in printed
    assert "Alerts, from a chance of" in command(f"predict {flags} --cutoff={cutoff}")
    assert "--workdir, or a history" in command("backtest --threshold=9", 1)


def test_a_scheduled_job_gets_a_clean_table_for_the_present(workdir, command, capsys, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: EPOCH + 10.5 * HOUR)
    events(CASE).to_csv("case.csv", index=False)
    printed, read = [], capsys.readouterr
    monkeypatch.setattr(capsys, "readouterr", lambda: printed.append(read()) or printed[-1])
    command("predict --workdir=run --input=case.csv --now=now --output=-")
    table = pd.read_csv(io.StringIO(printed[0].out))
    assert (table.age / HOUR).tolist() == [10, 9.4, 8.5, 7.5, 2.5, 2]
    assert "Cascades: 6" in printed[0].err

    monkeypatch.setattr(time, "time", lambda: EPOCH + 10.5 * DAY)
    assert set(daily().predict(videos(1, 2, 10), now="now").first_day) == {"2024-01-11"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--threshold=2x", "fixed size"),
        ("--every=6h", "shorter than the horizon"),
        ("--every=1ms", "the limit is 20,000,000"),
        ("--false_alarms=few", "a number a day"),
        ("--horizon=1h,2h", "one horizon"),
        ("--ahead=1h", "takes --horizon"),
        ("--output=history.csv", "also an input"),
        ("--output=run/backtest.json", "also an input"),
        ("--output=x.json --scores=x.json", "also an input"),
        ("--output=later.csv", "also an input"),
        ("--report=page.txt", "must end in"),
    ],
)
def test_the_command_refuses(workdir, command, flags, message):
    assert message in command(f"backtest --workdir=run --input=later.csv --threshold=9 {flags}", 1)
    assert not list(workdir.glob("backtest.*"))


_READING = ["columns", "items", "time_unit", "end"]
_ARGUMENTS = {
    "predict": ["threshold", "horizon", "ahead", "curve", "quantiles", "explain", "now", "age"],
    "backtest": ["threshold", "every", "false_alarms", "horizon", "ahead", "output", "report"],
    "evaluate": ["threshold", "observed", "age", "report"],
}
_ARGUMENTS["predict"] += ["coverage", "cutoff", "adapt", "report", "promotion"]


@pytest.mark.parametrize("method", _ARGUMENTS)
def test_a_wrong_type_is_a_user_error(method):
    table = events(CASE)
    for name in ["events", *_ARGUMENTS[method], *_READING]:
        for wrong in ([0.5, -1], {"a": 1}, np.array([0.5, -1]), object()):
            with pytest.raises(UserError):
                getattr(constant(), method)(**{"events": table, "threshold": 5, name: wrong})
