"""Forecasts, scores and what-if questions about daily series, as users ask for them."""

import json

import numpy as np
import pandas as pd
import pytest
from daily_builders import HORIZON, WINDOW, fitted, new, tables

import cascade_jax
from cascade_jax import UserError, settings
from cascade_jax.data.daily import Tweets
from cascade_jax.data.daily_dataset import load_dataset
from cascade_jax.evaluation.metrics import percentile_errors
from cascade_jax.models.daily import effects
from cascade_jax.pipeline import experiment
from cascade_jax.training.loop import Run


def series(**views):
    rows = [(item, day, x) for item, own in views.items() for day, x in enumerate(own, 1)]
    return pd.DataFrame(rows, columns=["item", "day", "views"])


def linear(items="abc", days=HORIZON):
    """Views are 100 a day and 7 for each share."""
    table = series(**{item: [0] * days for item in items})
    table["shares"] = np.random.default_rng(0).poisson(5, len(table))
    return table.assign(views=100 + 7 * table.shares)


def test_ape_by_hand():
    errors = percentile_errors(np.array([25, 20, 5, 100]), np.array([10, 20, 30, 40]))
    assert errors.tolist() == [37.5, 0, 62.5, 12.5]


def test_from_simulation_to_report(command, tmp_path):
    command("simulate --videos=20 --days=21 --output=daily.csv --tweets=tweets.csv")
    train = "train --config=views --config.data.window=2w --config.data.horizon=21 --workdir=run"
    printed = command(f"{train} --config.data.path=daily.csv --config.model.name=hip")
    assert all(
        x in printed for x in ("From the past alone", "promotion given", "last_week", "ridge")
    )
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert {"cascades", "validation_msle", "test_msle", "epoch_seconds", "baselines"} <= set(
        metrics
    )
    command("evaluate --workdir=run")
    assert (
        json.loads((tmp_path / "run/evaluation.json").read_text())["settings"]
        == metrics["settings"]
    )
    assert "With future promotion given" in (tmp_path / "run/report.html").read_text()
    assert "learnt from them: 17 of" in command("evaluate --workdir=run --input=daily.csv")

    predict = "predict --workdir=run --input=daily.csv"
    command(f"{predict} --output=views.csv --promotion=daily.csv")
    expected = cascade_jax.load("run").predict("daily.csv", promotion="daily.csv")
    pd.testing.assert_frame_equal(pd.read_csv("views.csv"), expected, check_dtype=False)
    assert "also an input" in command(f"{predict} --promotion=views.csv --output=views.csv", 1)
    assert "--config=views" in command(
        f"{train} --config.data.path=daily.csv --config.model.name=trees --workdir=other", 1
    )

    assert "correlation, not cause" in command(
        "whatif --workdir=run --measure=unseen --output=u.csv"
    )
    assert len(pd.read_csv("u.csv")) == 20 * HORIZON
    assert (tmp_path / "u.png").read_bytes().startswith(b"\x89PNG")
    assert "rnn_mas" in command("whatif --workdir=run --measure=loudness", 1)
    command("simulate --videos=5 --days=21 --output=daily.csv --overwrite")
    assert "has changed since training" in command("whatif --workdir=run --measure=unseen", 1)
    (tmp_path / "daily.csv").unlink()
    assert "name data with --input" in command("whatif --workdir=run --measure=unseen", 1)


def test_young_and_gapped_items_get_no_figures_and_a_reason(caplog):
    table = series(old=range(40), young=[5] * 9, gapped=[1, None, *[1] * 14])
    forecast = fitted("last_week").predict(table)
    np.testing.assert_array_equal(forecast.views, [7 * 10, np.nan, np.nan])
    assert "('young'): the model needs the 14 days" in caplog.text
    assert "('gapped'): some of the 14 days" in caplog.text


@pytest.mark.parametrize(
    ("moved", "views", "first_day"),
    [
        ({"now": "latest"}, [36, 1], [41, 21]),
        ({"now": 20}, [16, 1], [21, 21]),
        ({"age": 30}, [26, np.nan], [31, np.nan]),
    ],
)
def test_the_forecast_can_begin_on_a_later_day(moved, views, first_day):
    forecast = fitted("last_week").predict(series(old=range(40), other=[1] * 20), **moved)
    np.testing.assert_array_equal(forecast.views, 7 * np.array(views))
    np.testing.assert_array_equal(forecast.first_day, first_day)


def test_a_date_moves_the_forecast_and_places_the_plan():
    table = linear("a", 40).assign(day=pd.date_range("2024-01-01", periods=40))
    plan = pd.DataFrame({"day": ["2024-02-01", "2024-02-02"], "shares": [1000, 10]})
    model = cascade_jax.fit(linear(), WINDOW, HORIZON, model="hip")
    forecast = model.predict(table, now="2024-02-01", promotion=plan).iloc[0]
    assert (forecast.first_day, forecast.last_day) == ("2024-02-02", "2024-02-08")
    assert forecast.views == pytest.approx(700 + 70, rel=1e-3)


def test_a_plan_counts_only_for_its_items():
    model, (daily, _) = fitted("ridge"), new()
    plan = daily[daily.item == daily.item[0]]
    past, mixed, planned = (model.predict(daily, promotion=x).views for x in (None, plan, daily))
    assert mixed[0] == pytest.approx(planned[0]) != past[0]
    np.testing.assert_allclose(mixed[1:], past[1:])


def test_predict_and_evaluate_agree_on_what_a_plan_is():
    model, (daily, tweets) = fitted("gboost"), new()
    forecast = model.predict(daily, tweets=tweets, promotion=[daily, tweets])
    true = daily[daily.number > WINDOW].groupby("item").views.sum().to_numpy()
    scored = model.evaluate(daily, tweets=tweets)["settings"]["promoted"]["models"]["gboost"]
    assert scored["msle"] == pytest.approx(np.mean(np.log2((forecast.views + 1) / (true + 1)) ** 2))


def test_intervals_hold_what_they_state():
    model = cascade_jax.fit(tables(3, 1000)[0], WINDOW, HORIZON, model="ridge")
    for found in model.evaluate(tables(4, 1000)[0])["settings"].values():
        assert found["coverage"] == pytest.approx(0.8, abs=0.08)  # Of 150 to calibrate on.


def test_one_video_trains_without_pretending_to_a_score():
    model = cascade_jax.fit(linear("a"), WINDOW, HORIZON, model="hip")
    assert model.metrics["test_msle"] is None
    assert model.predict(linear("a")).exogenous_sensitivity[0] == pytest.approx(7, rel=1e-3)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"promotion": pd.DataFrame({"day": [1], "shares": [5]})}, "begin with day 15"),
        ({"promotion": pd.DataFrame({"item": ["a"], "time": [15.0]})}, "trained without any"),
        ({"age": "1e30"}, "at most 20,000 days"),
        ({"promotions": linear()}, "no option 'promotions'"),
        ({"horizon": 30}, "only its own horizon"),
        ({"threshold": "2x"}, "a number of views"),
        ({"now": "2024-01-01"}, "days are numbered"),
    ],
)
def test_questions_that_cannot_be_answered_are_refused(fields, message):
    with pytest.raises(UserError, match=message):
        cascade_jax.fit(linear(), WINDOW, HORIZON, model="ridge").predict(linear(), **fields)


def test_whatif_on_a_linear_world():
    model = cascade_jax.fit(linear(), WINDOW, HORIZON, model="hip")
    np.testing.assert_allclose(model.whatif("unseen").views, 100, rtol=1e-3)
    np.testing.assert_allclose(model.whatif("promotion").groupby("item").views.sum(), 7, rtol=1e-3)
    plan = pd.DataFrame({"item": "b", "day": [2, 30], "shares": [10, 20]})
    gain = model.whatif("promotion", promotion=plan, baseline=3).set_index(["item", "day"]).views
    assert gain[gain > 0.1].to_dict() == pytest.approx({("b", 2): 70, ("b", 30): 140}, rel=1e-3)


def test_loudness_is_the_mean_gain_with_its_standard_error():
    class World:
        """A tweet brings a view for each follower. In odd draws one user of 100 retweets."""

        def spread(self, rows, seeds, days, draws):
            odd = np.flatnonzero(draws % 2)
            return seeds.plus(Tweets.of(len(rows), odd, np.ones(len(odd)), np.full(len(odd), 100)))

        def views(self, rows, shares, tweets):
            return rows[:, None] + tweets.by_day(shares.shape[1], tweets.followers)

    voices = Tweets.of(2, np.array([0, 1, 1]), np.zeros(3), np.array([950, 20, 30]))
    found = effects.loudness(World(), 7, voices, days=3, simulations=2000)
    np.testing.assert_allclose(found.views, [1000, 100])
    np.testing.assert_allclose(found.level, [3, 2])
    np.testing.assert_allclose(found.error, 50 / np.sqrt(1999))


def test_loudness_of_users_and_cohorts(tmp_path):
    users = pd.DataFrame({"user": ["$a$", "b", "_c"], "followers": [5, 5, 9e5]})
    users["cohort"] = ["pair", "pair", None]
    found = fitted("rnn_mas").whatif("loudness", users=users, plot=tmp_path / "loud.svg")
    found = found.set_index("user")
    assert found.members.to_dict() == {"$a$": 1, "b": 1, "_c": 1, "pair": 2}
    assert found.views["$a$"] == pytest.approx(found.views["b"])  # The same random numbers.
    assert found.views.is_monotonic_decreasing and (found.error > 0).all()
    assert "correlation, not cause" in (tmp_path / "loud.svg").read_text()


def test_a_users_text_stays_text_in_the_report(tmp_path):
    table = linear(["<script>a</script>", "b", "c"])
    fitted("last_week").evaluate(table, report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;a" in page and "<script" not in page


def test_fit_tells_a_daily_table_by_its_columns_or_its_folder(tmp_path):
    linear().to_csv(tmp_path / "daily.csv")
    for source in (linear(), tmp_path):
        with pytest.raises(UserError, match="No item has 120 days"):
            cascade_jax.fit(source, 90, 120)
    with pytest.raises(UserError, match="no column 'views'"):
        cascade_jax.fit(linear().rename(columns={"views": "plays"}), 90, 120)


def test_the_baselines_on_active_are_the_published_ones(real_data):
    published = json.loads((real_data("active") / "baselines.json").read_text())["results"]
    config = settings.read("active", {"model.name": "ridge"})
    found = experiment.fit_and_score(config, load_dataset(config), Run())[1]
    assert (found["items"], found["test_windows"]) == (13_606, 2722)
    promoted = found["settings"]["promoted"]["models"]
    for name, key in [("last_week", "last_week_median"), ("ridge", "ridge_views_all_shares")]:
        assert promoted[name]["ape"] == pytest.approx(published[key]["mean"], abs=0.15)  # One fold.


def test_blank_shares_cost_few_items_or_else_are_not_used():
    some, most = (
        linear("abcde").assign(shares=lambda x, blank=blank: x.shares.mask(x.item.isin(blank)))
        for blank in (["a"], list("abcd"))
    )
    with_shares, without = (
        cascade_jax.fit(x, WINDOW, HORIZON, model="ridge") for x in (some, most)
    )
    assert (with_shares.metrics["items"], with_shares.metrics["removed"]["blank shares"]) == (4, 1)
    assert (without.metrics["items"], list(without.metrics["settings"])) == (5, ["past"])
    assert without.evaluate(some.assign(item="new " + some.item))["test_windows"] == 5


def test_a_launch_plan_may_count_from_day_0():
    model, upload = fitted("ridge", window=0), pd.DataFrame({"item": ["new"]})
    plans = (pd.DataFrame({"day": [x, x + 1], "shares": [900, 5]}) for x in (0, 1))
    pd.testing.assert_frame_equal(*(model.predict(upload, promotion=x) for x in plans))


def test_a_fallback_from_the_channel_is_reported(caplog):
    uploads = pd.DataFrame({"item": list("abc"), "channel": ["channel01", "Channel 1", None]})
    fitted("ridge", window=0).predict(uploads)
    assert "No channel that the model knows for 'b', 'c'," in caplog.text


def test_an_upload_that_has_no_views_yet():
    dates = pd.date_range("2024-01-01", periods=WINDOW).strftime("%F")
    wide = pd.DataFrame(
        [[3] * WINDOW, [None] * WINDOW], pd.Index(["old", "new"], name="item"), dates
    )
    np.testing.assert_array_equal(
        fitted("last_week").predict(wide, now=dates[-1]).views, [21, np.nan]
    )
    assert fitted("ridge", window=0).predict(series(new=[None])).views[0] > 0


def test_planned_tweets_without_items_are_every_items(caplog):
    model, (daily, tweets) = fitted("ridge"), new()
    plan = pd.DataFrame({"time": [15.5, 17.0], "followers": [100, 9000]})
    each = plan.merge(daily[["item"]].drop_duplicates(), how="cross")
    found = [model.predict(daily, tweets=tweets, promotion=x) for x in (plan, each)]
    pd.testing.assert_frame_equal(*found)
    assert caplog.text.count("taken as every item's") == 1


@pytest.mark.parametrize("fields", [{"doses": 100}, {"days": 5.5}])
def test_whatif_ignores_no_slip(fields):
    with pytest.raises(UserError, match=min(fields)):
        fitted("hip").whatif("promotion", **fields)
