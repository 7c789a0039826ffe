"""The models of cascades that serve any age, and above all the forecaster."""

import numpy as np
import pytest
from forecast_builders import NOW, assert_same, export, fitted, quick, today

import cascade_jax

LINKS = ("user", "parent")
LIGHT = {"model.encoders": False, "train.refit": False}
ANY_AGE = ("forecaster", "hawkes", "hawkesn", "rpp", "features", "hybrid")


def is_finite(forecast):
    return np.isfinite(forecast.iloc[:, 2:].astype(float)).all(axis=None)


def forecast(events, name="forecaster", **options):
    return fitted(name).predict(events, threshold=20, **(options or {"now": NOW}))


def test_nothing_after_the_age_matters_without_records_or_adapting():
    config = quick() | LIGHT | {"model.context": False}
    model, events = cascade_jax.fit(export(0), "1h", "24h", config=config), today()
    age = events.time - events.groupby("cascade").time.transform("min")
    inputs = events[age < "10min"], events
    assert_same(*(model.predict(x, age="10min", adapt=False) for x in inputs))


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


@pytest.mark.parametrize("name", ANY_AGE)
def test_nothing_is_expected_in_the_last_second(name):
    found = forecast(today(), name, age=86399).query("observed < 20")
    assert 0 < found.p_exceed.max() < 1e-3 and found.growth.max() < 0.01


@pytest.mark.parametrize("column", ["followers", "parent"])
def test_the_forecaster_serves_input_that_lacks_what_it_learnt_from(column):
    whole, bare = (forecast(x, age="1h") for x in (today(), today().drop(columns=column)))
    change = np.abs(np.log2(bare.growth + 1) - np.log2(whole.growth + 1))
    assert 0 < change.mean() < 1


def test_links_mean_nothing_to_a_forecaster_that_never_saw_any():
    model = cascade_jax.fit(export(0).drop(columns="parent"), "1h", "24h", config=quick() | LIGHT)
    assert_same(model.predict(today()), model.predict(today().drop(columns="parent")))
