"""What every model must do, and that nothing unknown at a forecast's moment can change it."""

import numpy as np
import pandas as pd
import pytest
from forecast_builders import QUICK, export, fitted, today

import cascade_jax
from cascade_jax.models import registry

NOW = pd.Timestamp("2024-01-28T18:00:00Z")
LINKS = ("user", "parent")
ANY_AGE = ("forecaster", "hawkes", "hawkesn", "rpp", "features", "hybrid")


def is_finite(forecast):
    return np.isfinite(forecast.iloc[:, 2:].astype(float)).all(axis=None)


def assert_same(ours, theirs):
    """Other neighbours in a batch may change the order of float32 sums."""
    ours, theirs = (x.set_index("cascade").sort_index() for x in (ours, theirs))
    pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, rtol=1e-4, atol=2e-4)


@pytest.mark.parametrize("name", registry.MODELS)
def test_every_model(name, tmp_path):
    model = fitted(name)
    lone = today()[:1].assign(cascade="lone", user="a stranger")
    events = pd.concat([today(), lone.assign(time=NOW)])
    forecast = model.predict(events, threshold=20)
    live = forecast[forecast.status == "open"]
    assert len(live) > 10 and live.cascade.iloc[-1] == "lone"
    assert is_finite(live)
    assert (live.growth_low >= 0).all() and live.p_exceed.between(0, 1).all()
    assert live.growth.between(live.growth_low, live.growth_high).all()
    np.testing.assert_allclose(live["size"], live.observed + live.growth)

    model.save(tmp_path / "first")
    (tmp_path / "first").rename(tmp_path / "moved")
    loaded = cascade_jax.load(tmp_path / "moved")
    pd.testing.assert_frame_equal(loaded.predict(events, threshold=20), forecast, check_exact=True)
    assert loaded.metrics == model.metrics


def forecast(events, name="forecaster", **options):
    return fitted(name).predict(events, threshold=20, **(options or {"now": NOW}))


@pytest.mark.parametrize("name", registry.MODELS)
def test_later_events_and_other_cascades_change_nothing(name):
    events = today()
    started = events[events.groupby("cascade").time.transform("min") <= NOW]
    past, future = started[started.time <= NOW], started[started.time > NOW]
    assert len(future) > 10
    # Earlier participants act again, as do the parents of others, and fame grows.
    echoes = past.assign(time=NOW + pd.Timedelta("1s"), followers=10**7, parent="newcomer")
    newcomers = echoes.assign(user="newcomer", parent=past.user.to_numpy())
    together = forecast(past, name)
    assert_same(forecast(pd.concat([future, newcomers, echoes, past[::-1]]), name), together)

    live = together[together.status == "open"]
    for row in (live.observed.argmax(), -1):
        alone = forecast(past[past.cascade == live.cascade.iloc[row]], name)
        assert_same(alone, live.iloc[[row]])


def test_nothing_after_the_age_matters():
    events = today()
    age = events.time - events.groupby("cascade").time.transform("min")
    assert_same(forecast(events[age < "10min"], age="10min"), forecast(events, age="10min"))


def test_the_order_of_rows_does_not_matter():
    assert_same(forecast(today().sample(frac=1, random_state=0)), forecast(today()))


def test_the_names_of_unseen_users_do_not_matter():
    def renamed(name):
        rename = {column: today()[column].map(name, na_action="ignore") for column in LINKS}
        return today().assign(**rename)

    ascending, descending = renamed(lambda x: f"a{x}"), renamed(lambda x: f"b{999 - int(x):03}")
    assert_same(forecast(ascending), forecast(descending))


@pytest.mark.parametrize("name", ANY_AGE)
@pytest.mark.parametrize("options", [{"age": 0}, {"age": 0, "horizon": 1}, {"age": "23.999h"}])
def test_models_for_any_age_serve_the_extremes(name, options):
    assert is_finite(forecast(today(), name, **options))


@pytest.mark.parametrize("column", ["followers", "parent"])
def test_the_forecaster_serves_input_that_lacks_what_it_learnt_from(column):
    whole, bare = (forecast(x, age="1h") for x in (today(), today().drop(columns=column)))
    change = np.abs(np.log2(bare.growth + 1) - np.log2(whole.growth + 1))
    assert 0 < change.mean() < 1


def test_links_mean_nothing_to_a_forecaster_that_never_saw_any():
    model = cascade_jax.fit(export(0).drop(columns="parent"), "1h", "24h", config=QUICK)
    assert_same(model.predict(today()), model.predict(today().drop(columns="parent")))
