"""The point-process and feature-driven models through fit, predict and evaluate."""

import dataclasses
import math

import numpy as np
import pandas as pd
import pytest
from builders import random_cascades
from forecast_builders import export, fitted, quick, today
from hypothesis import given
from hypothesis import strategies as st

import cascade_jax
from cascade_jax import UserError, settings
from cascade_jax.data import dataset
from cascade_jax.data.events import observe, reading
from cascade_jax.data.ragged import offsets_of
from cascade_jax.evaluation import metrics
from cascade_jax.evaluation.likelihood import HeldOut, Rates
from cascade_jax.models.features.prefixes import five_points
from cascade_jax.models.point_process.feature_driven import PastSuccess
from cascade_jax.models.point_process.feature_table import fit_features
from cascade_jax.processes import clock
from cascade_jax.processes.hawkes.histories import Histories
from cascade_jax.processes.hawkes.single import Hawkes

PARAMETERS = ["kappa", "beta", "c", "theta"]


def test_the_fields_other_errors():
    found = metrics.published_errors(np.array([1.0, 1, 20]), np.array([0, 3, 10]))
    np.testing.assert_allclose(
        list(found.values()), [1.170702, 0.230299, 0.382094, 0.968097], atol=1e-6
    )
    assert set(metrics.published_errors(np.zeros(2), np.zeros(2)).values()) == {0}
    errors = metrics.are(np.array([15, 10, 100, np.inf]), np.array([10, 10, 40, 5]))
    assert errors == {"mean": pytest.approx(2 / 3), "median": 0.5, "not_finite": 1}


def test_raw_forecasts_are_those_of_the_printed_parameters():
    config = quick("hawkes") | {"model.layer": False, "model.mark_minimum": 1}
    model = cascade_jax.fit(export(0), "1h", "24h", model="hawkes", config=config)
    forecast = model.predict(today(), age="2h")
    assert list(forecast)[9:] == ["branching_factor", *PARAMETERS, "at_bound", "supercritical"]
    for _, row in forecast.nlargest(3, "observed").iterrows():
        process, events = Hawkes(**row[PARAMETERS]), today()[today().cascade == row.cascade]
        events = events.sort_values("time").drop_duplicates("user")
        assert process.branching_factor == pytest.approx(row.branching_factor)
        size = process.expected_size(events, window="2h", horizon="24h")
        assert size == pytest.approx(row["size"], rel=2e-3)
    assert fitted("hawkes").metrics["validation_msle"] < model.metrics["validation_msle"]


@pytest.mark.parametrize("name", ["hawkes", "hawkesn", "features", "hybrid"])
def test_they_beat_the_constant_and_serve_bare_input(name):
    model = fitted(name)
    assert model.metrics["test_msle"] < model.metrics["baselines"]["constant"]
    assert ("held_out" in model.metrics) == (name != "features")
    for events in (today()[["cascade", "time"]], today().assign(followers=0)):
        forecast = model.predict(events)
        assert "complete" in set(forecast.status) and forecast.notna().all(axis=None)


def test_a_post_with_no_follower_count_is_as_fertile_as_the_average():
    roots = observe(reading.read_events(today()[["cascade", "time"]]), 1e-6, 86400.0)
    fitter = fitted("hawkesn").trained.model.fitter
    fits = fitter.fit(histories := Histories.of(roots.events, roots.window, fitter.blank))
    children = fits.processes.weights(histories)[histories.offsets[:-1]]
    lone = histories.sizes == 1
    assert lone.any() and fits.processes.beta.min() > 0.1
    np.testing.assert_allclose(children[lone], fits.processes.branching_factor[lone], rtol=1e-3)


def test_a_lone_post_does_not_tell_its_population():
    model, roots = fitted("hawkesn"), today()[today().parent.isna()]
    assert model.predict(today(), age="1h").population_known.any()
    assert not model.predict(roots, age="1h").population_known.any()


def test_doubling():
    model, events = fitted("hybrid"), export(2)
    doubling = model.predict(today(), age="1h", threshold="2x")
    size = int(doubling.observed.median())
    fixed = model.predict(today(), age="1h", threshold=2 * size)
    assert (same := doubling.observed == size).any()
    assert doubling.p_exceed[same].tolist() == fixed.p_exceed[same].tolist()

    truth = cascade_jax.describe_events(events, "1h", "24h").query("status == 'complete'")
    final = truth.observed + truth.growth  # Of any size: the filter looks at a later age.
    scores = model.evaluate(events, threshold="2x", observed=5)
    assert scores["threshold"]["cascades"] == (final >= 5).sum()
    assert scores["threshold"]["reached_share"] == (final >= 10).sum() / (final >= 5).sum()
    final = final[truth.observed <= 30]
    chance = model.predict(events, age="1h", threshold="2x").p_exceed[final.index]
    right = (chance >= 0.5) == (final >= 2 * truth.observed[final.index])
    assert scores["doubling"]["accuracy"] == pytest.approx(right.mean())
    for wrong in ("x", "1x", "-2x", "twice"):
        with pytest.raises(UserError, match="as in 2x"):
            model.predict(events, threshold=wrong)
    with pytest.raises(UserError, match="only from its own window"):
        fitted("constant").evaluate(events, threshold="2x", observed=5)


def test_the_report_shows_the_process(tmp_path):
    events = export(2)
    events["cascade"] = '"><script>' + events.cascade
    fitted("hawkes").evaluate(events, report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.count("<figcaption>The intensity of") == 2 and "time-rescaling" in page
    assert "<script" not in page


def test_a_daily_models_name_points_to_its_config():
    with pytest.raises(UserError, match="--config=views"):
        cascade_jax.fit(export(0), "1h", "24h", model="hip")


@dataclasses.dataclass
class Poisson:
    rate: float

    def rates(self, events, window, latest, age):
        return Rates(np.full(len(age), math.log(self.rate)), self.rate * (age - events.age[latest]))


def test_the_held_out_likelihood_of_a_poisson_process():
    sizes = 1 + np.random.default_rng(0).poisson(3, 2000)  # A rate of 0.3 up to age 10.
    events, rows = random_cascades(sizes).events, np.arange(2000)
    right, wrong = (HeldOut.of(Poisson(rate), events, rows, 4, 9) for rate in (0.3, 0.6))
    counts = events.count_before(9) - events.count_before(4)
    np.testing.assert_allclose(right.nll, 0.3 * 5 - counts * math.log(0.3))
    distances = [x.scores()["rescaling_distance"] * counts.sum() ** 0.5 for x in (right, wrong)]
    assert distances[0] < 1.36 < distances[1]  # The 5% point of the KS test.


def test_dithering_parts_ties_within_their_tick():
    events = random_cascades([40, 30]).events
    events = dataclasses.replace(events, age=np.floor(events.age))
    moved = clock.dither(events, clock.tick_of(events), np.full(2, 4.0), np.full(2, 10.0), seed=0)
    assert (np.floor(moved.age) == events.age).all()
    assert ((moved.age > events.age) == (events.age >= 4)).all()


@given(st.lists(st.lists(st.floats(0, 1e9) | st.just(math.nan), max_size=9), min_size=1))
def test_five_points(runs):
    offsets = offsets_of(np.array([len(run) for run in runs]))
    found = np.transpose(list(five_points("x", np.concatenate(runs), offsets).values()))
    expected = [pd.Series(run, dtype=float).quantile([0, 0.25, 0.5, 0.75, 1]) for run in runs]
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-30)


def test_past_success_is_what_was_known_at_the_forecast():
    config = settings.read("events", {"data.window": "1h", "data.horizon": "24h"})
    parts = dataset.make_dataset(reading.read_events(export(0)), config)
    events, known = parts.events, np.concatenate([parts.train_rows, parts.validation_rows])
    cascades = observe(events, 3600.0, 86400.0)
    starter, size = events.user[events.offsets[known]], events.count_before(86400.0, known)
    expected = []
    for user, start in zip(
        cascades.events.user, np.repeat(events.start, cascades.observed), strict=True
    ):
        theirs = size[(starter == user) & (events.start[known] + 86400 < start + 3600)]
        expected.append(theirs.mean() if len(theirs) else 0)
    assert np.count_nonzero(expected) > 20
    np.testing.assert_allclose(PastSuccess.of(parts).at_forecast(cascades), expected)
    undated = dataclasses.replace(events, start=np.full(len(events), np.nan))
    assert PastSuccess.of(dataclasses.replace(parts, events=undated)) is None


def test_a_table_of_features(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["a", "b"])
    table = table.assign(cascade="x", final_size=10 + 90 * table.a, b=table.b.where(table.b < 0.9))
    table.to_csv(tmp_path / "table.csv", index=False)
    model = fit_features(tmp_path / "table.csv")
    assert model.metrics["are"]["mean"] < model.metrics["median_size_are"]["mean"] / 2
    assert np.corrcoef(model.predict(table[["a"]]), table.final_size)[0, 1] > 0.95
    with pytest.raises(UserError, match="Row 1: the b 'many' is not a number"):
        fit_features(table.assign(b="many"))


def test_tables_of_features_as_people_save_them(tmp_path, caplog):
    path, a = tmp_path / "table.csv", np.arange(40) / 4
    table = pd.DataFrame({"Cascade": range(40), "a": a, "b": -a, "final_size": 5 + 4 * a})
    model = fit_features(table)
    for text in (table.to_csv(sep=";", decimal=","), table.to_csv().replace(",", ", ")):
        path.write_text(text)
        assert (found := fit_features(path)).columns == ("a", "b")
        assert found.predict(path).tolist() == model.predict(table).tolist()
    model.predict(table[["a"]])
    assert "median stands in: b" in caplog.text
    path.write_text("")
    with pytest.raises(UserError, match="at least 5 rows"):
        fit_features(path)


def test_the_news_features(real_data):
    model = fit_features(real_data("known_answers") / "news_features_10min.csv.gz")
    assert model.metrics["are"]["mean"] == pytest.approx(0.199, abs=0.004)
    assert model.metrics["median_size_are"]["mean"] == pytest.approx(0.234, abs=0.001)
