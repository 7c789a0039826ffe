"""The forecaster and the trees on cascades whose size is planted in attributes and authors."""

import functools
import re

import numpy as np
import pandas as pd
import pytest
from forecast_builders import assert_same
from hypothesis import given, settings
from hypothesis import strategies as st

import cascade_jax
from cascade_jax import UserError
from cascade_jax.models.features import reasons

HOUR, SPACING = 3600, 900
CONFIG = {"model.views": 4000, "train.max_epochs": 8, "model.encoders": False, "model.members": 2}
BOTH = pytest.mark.parametrize("name", ["forecaster", "trees"])


@functools.cache
def planted(first=0, count=1500):
    """Events and items. Growth is in proportion to a site's, a length's and an author's effect.

    Few events come within the first hour, so they tell little.
    """
    effects = np.random.default_rng(0).normal(size=(2, 60))
    random, number = np.random.default_rng(first + 1), np.arange(first, first + count)
    site, author, length = *random.integers(60, size=(2, count)), random.uniform(0, 2, count)
    sizes = 1 + random.poisson(3 * 2 ** (effects[0, site] + effects[1, author] + length))
    cascade, is_root = np.repeat(number, sizes), np.diff(np.repeat(number, sizes), prepend=-1) > 0
    age = random.lognormal(np.log(5 * HOUR), 0.7, len(cascade)).round() * ~is_root
    authors = np.repeat([f"author {x}" for x in author], sizes)
    user = np.where(is_root, authors, random.integers(4000, size=len(cascade)).astype(str))
    events = {"cascade": cascade, "user": user, "parent": np.where(is_root, None, authors)}
    events["time"] = 1_700_000_000 + SPACING * cascade + age
    items = {"cascade": number, "site": [f"site{x}.org" for x in site], "length": length}
    return pd.DataFrame(events), pd.DataFrame(items)


def fit(events, items, name="forecaster", attributes=("site", "length"), **options):
    own = {"model": name, "config": CONFIG if name == "forecaster" else None, "time_unit": "s"}
    return cascade_jax.fit(events, "1h", "24h", items=items, attributes=attributes, **own | options)


@functools.cache
def fitted(name="forecaster"):
    return fit(*planted(), name)


def later():
    return planted(2000, 200)


def forecast(events=None, name="forecaster", **options):
    options = {"items": later()[1], "age": "1h"} | options
    return fitted(name).predict(later()[0] if events is None else events, **options)


def error(found):
    whole = cascade_jax.describe_events(later()[0], "1h", "24h", time_unit="s")
    return np.mean(np.log2((found.growth + 1) / (whole.growth + 1)) ** 2)


@BOTH
def test_attributes_and_authors_each_lower_the_error(name, caplog):
    events = later()[0]
    strangers = events.assign(
        **{x: events[x] + events.cascade.astype(str) for x in ("user", "parent")}
    )
    whole = error(forecast(name=name))
    assert whole < 0.6 * min(
        error(forecast(name=name, items=None)), error(forecast(strangers, name))
    )
    assert "attributes that this input lacks" in caplog.text


@BOTH
def test_values_never_seen_and_blanks_give_ordinary_forecasts(name):
    usual = forecast(name=name).growth
    for change in ({"site": "new.org", "length": 1e9}, {"site": None, "length": None}):
        found = forecast(name=name, items=later()[1].assign(**change))
        assert found.growth.between(usual.min() / 4, usual.max() * 20).all()


@settings(max_examples=12)
@given(
    st.integers(0, 199), st.sampled_from([1, 600, HOUR, 9 * HOUR]), st.sampled_from(["age", "now"])
)
def test_nothing_later_than_its_moment_changes_a_forecast(row, age, way):
    events = later()[0]
    moment = events.time[events.cascade == 2000 + row].min() + age
    past = events[events.time < moment + (way == "now")]
    echoes = past.assign(time=moment + 1, user="newcomer")
    options = {"age": age} if way == "age" else {"age": None, "now": moment}
    found = (forecast(x, threshold=20, **options) for x in (past, pd.concat([events, echoes])))
    assert_same(*(x[x.cascade == str(2000 + row)] for x in found))


def test_the_training_data_given_again_counts_once():
    model = fit(*planted(), "trees", end=1_700_000_000 + 1800 * SPACING)
    events, items = (pd.concat(x) for x in zip(planted(), later(), strict=True))
    both = model.predict(events, items=items, age="1h")[-200:]
    assert_same(both, model.predict(later()[0], items=items, age="1h"))


def test_the_input_tells_of_an_author_that_training_never_saw():
    def last_post(earlier_size):
        rows = [(k, "new", None, k * 30 * HOUR) for k in range(6)]
        rows += [
            (k, f"u{i}", "new", (k * 30 + 5) * HOUR) for k in range(5) for i in range(earlier_size)
        ]
        events = pd.DataFrame(rows, columns=["cascade", "user", "parent", "time"])
        return forecast(events.assign(time=events.time + 1_710_000_000), items=None).growth[5]

    assert last_post(40) > 2 * last_post(1)


def test_cascades_cut_at_the_age_are_not_taken_to_have_died():
    events = later()[0]
    young = events[events.time - events.groupby("cascade").time.transform("min") < HOUR]
    assert error(forecast(young)) < 1.15 * error(forecast())


def test_categories_are_learnt_without_a_clock():
    def relative(events):
        return events.assign(time=events.time - events.groupby("cascade").time.transform("min"))

    model = fit(relative(planted()[0]), planted()[1], "trees", end="30d")
    events, items = relative(later()[0]), later()[1]
    found = (model.predict(events, items=x, age="1h") for x in (items, items.assign(site="new")))
    assert error(next(found)) < 0.75 * error(next(found))


def test_a_total_under_any_name_is_refused():
    events, items = planted()
    items = items.assign(heat=events.groupby("cascade").user.nunique().to_numpy() - 1)
    with pytest.raises(UserError, match="'heat' is a total at collection"):
        fit(events, items, attributes="site,heat")


def test_no_author_or_category_is_stored_by_name(tmp_path):
    fitted().save(tmp_path)
    assert not re.search(rb"author \d|site\d", (tmp_path / "model.npz").read_bytes())
    assert_same(
        cascade_jax.load(tmp_path).predict(later()[0], items=later()[1], age="1h"), forecast()
    )


@pytest.mark.parametrize(("hours", "name"), [(8, "forecaster"), (30, "trees")])
def test_training_needs_few_complete_cascades_or_none(hours, name, caplog):
    """All 1,500 start within so many hours, and the events stop then."""
    events, items = planted()
    time = events.time - events.cascade * (SPACING - hours * HOUR // 1500)
    events = events.assign(time=time)[time < 1_700_000_000 + hours * HOUR]
    model = fit(events, items, name)
    assert bool(re.search(r"older than 7.\d+h, so forecasts to 24h", caplog.text)) == (hours == 8)
    found = model.predict(later()[0], items=later()[1], age="1h")
    truth = cascade_jax.describe_events(later()[0], "1h", "24h", time_unit="s").growth
    assert error(found) < 0.75 * np.log2(truth + 1).var()
    assert truth.between(found.growth_low, found.growth_high).mean() > 0.7
    with pytest.raises(UserError, match="Too few complete cascades"):
        fit(events, items, "hawkes", end=1_700_000_000 + 8 * HOUR)


FIGURES = ["growth", "growth_low", "growth_high", "size", "p_exceed", "growth_mean", "growth_q0.05"]


@pytest.mark.parametrize("options", [{"curve": True}, {"ahead": ["1s", "10min", "3h", "24h"]}])
def test_figures_never_fall_with_the_horizon(options):
    now = 1_700_000_000 + 2199 * SPACING
    found = forecast(age=None, now=now, threshold=20, quantiles=[0.05], **options)
    steps = found.groupby("cascade")[["horizon", *FIGURES]].diff().dropna()
    assert len(steps) >= 600 and (steps >= 0).all(axis=None) and (steps.growth > 0).any()
    last = found.groupby("cascade").tail(1)
    assert set(last.horizon) == {24 * HOUR}
    np.testing.assert_allclose(last.growth, forecast(age=None, now=now).growth, atol=1e-3)


def test_one_call_answers_as_separate_ones_do():
    both, ahead = forecast(horizon=["24h", "6h"]), forecast(ahead="5h")
    assert both.horizon[:2].tolist() == [6 * HOUR, 24 * HOUR] and set(ahead.horizon) == {6 * HOUR}
    for rows, alone in [
        (both[::2], forecast(horizon="6h")),
        (both[1::2], forecast()),
        (ahead, both[::2]),
    ]:
        np.testing.assert_allclose(rows.growth, alone.growth, atol=1e-3)


def test_quantiles_chances_and_means_are_of_one_distribution():
    found = forecast(threshold=15, quantiles=[0.1, 0.5, 0.9]).query("observed < 15 and growth > 1")
    assert (found["growth_q0.1"] == found.growth_low).all()
    assert (found["growth_q0.9"] == found.growth_high).all()
    for level in (0.1, 0.5, 0.9):
        reaches = found.observed + found[f"growth_q{level}"] >= 15
        assert (reaches == (found.p_exceed > 1 - level)).all()
    truth = cascade_jax.describe_events(later()[0], "1h", "24h", time_unit="s").growth
    assert forecast().growth_mean.sum() == pytest.approx(truth.sum(), rel=0.2)


@pytest.mark.parametrize(("name", "options"), [("trees", {}), ("forecaster", {"horizon": "2h,9h"})])
def test_reasons_multiply_out_and_name_what_was_planted(name, options):
    found = forecast(name=name, explain=True, **options)
    numbers = found.reasons.str.findall(r"(?:: |; x)([\d.]+)").map(lambda x: np.prod(np.double(x)))
    np.testing.assert_allclose(numbers, found.growth.clip(0.01), rtol=0.02)
    longest = later()[1].length.nlargest(10).index * (len(found) // 200)
    assert found.reasons[longest].str.contains(r"x(?:1\.[2-9]|2)[\d.]* for length 1\.").mean() > 0.6
    assert found.reasons.str.contains(r"for site site\d+\.org").mean() > 0.5


def test_attribution_gives_the_shapley_values_of_a_worked_case():
    def estimate(x):
        return np.log2(1 + np.exp(x[:, 0] + 2 * x[:, 1] * x[:, 2]))

    found = reasons.attribute(estimate, np.ones((1, 3)), np.zeros((1, 3)), np.array([*"abc"]))
    assert found.usual == 1
    assert np.log([*found.factors.values()]).ravel() == pytest.approx([1, 1, 1], abs=1e-3)


def test_evaluate_by_age_and_size():
    events, items = later()
    scores = fitted().evaluate(events, items=items, end=events.time.max() + 24 * HOUR, age="4h")
    found = forecast(age="4h")
    truth = cascade_jax.describe_events(events, "4h", "24h", time_unit="s").growth
    assert scores["test_msle"] == pytest.approx(
        np.mean(np.log2((found.growth + 1) / (truth + 1)) ** 2), rel=1e-3
    )
    assert scores["coverage"] == truth.between(found.growth_low, found.growth_high).mean()
    by_age = {x["label"]: x for x in scores["by_age"]}
    assert list(by_age) == ["3.75min", "15min", "1h", "4h", "16h"]
    assert by_age["4h"]["crps"] == scores["crps"] and scores["baselines"] == {}
    assert sum(x["cascades"] for x in scores["by_size"]) == 200
    with pytest.raises(UserError, match="only from its own window"):
        fitted("trees").evaluate(events, items=items, age="4h")
    with pytest.raises(UserError, match="must be below 24h"):
        fitted().evaluate(events, items=items, age="24h")
