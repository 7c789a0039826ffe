"""What every model in the registry must do, whether of cascades or of daily series."""

import dataclasses
import functools

import daily_builders
import forecast_builders
import numpy as np
import pandas as pd
import pytest
from builders import own_fields
from forecast_builders import NOW, assert_same

import cascade_jax
from cascade_jax.models.registry import DAILY_MODELS, MODELS

LEARNING = {"train.max_epochs": 20, "train.validations_per_epoch": 1, "train.refit": False}


@functools.cache
def planted(seed):
    """Half the cascades are hot, which shows in their timing, shape, users and fame alike."""
    random, parts = np.random.default_rng(seed), []
    for number in range(200):
        hot = random.integers(2)
        age = np.sort(random.lognormal(np.log(7200), 1.2, random.poisson(60 if hot else 4)))
        users = "named " + (100 * hot + random.permutation(100)[: len(age) + 1]).astype(str)
        parents = users[random.integers(np.arange(1, len(users))) * hot]
        start = pd.Timestamp("2024-01-01", tz="UTC") + pd.Timedelta(hours=3 * number)
        followers = [10 ** (2 + 2 * hot), *random.integers(1000, size=len(age))]
        columns = {"cascade": f"named {seed}-{number}", "user": users, "parent": [None, *parents]}
        columns |= {"time": start + pd.to_timedelta([0, *age.round()], "s")}
        parts.append(pd.DataFrame(columns | {"followers": followers}))
    return pd.concat(parts)


def fading(seed, items):
    """Simulated videos whose views fall by a fifth each day, which last week's cannot tell."""
    daily, tweets = daily_builders.tables(seed, items)
    return daily.assign(views=(daily.views * 1000 * 0.8**daily.number).round()), tweets


class Cascades:
    """A fitted model with new input: `past` is what is known at the forecast, `whole` has more."""

    key, point = "cascade", "growth"
    unlearnt, most = "constant", 0.6  # A model that learns has at most this share of its MSLE.

    def __init__(self, name):
        config = forecast_builders.quick(name) | LEARNING
        self.model = cascade_jax.fit(planted(0), "1h", "24h", model=name, config=config)
        events = forecast_builders.today()
        lone = events[:1].assign(cascade="lone", user="a stranger", time=NOW - pd.Timedelta("2h"))
        started = events[events.groupby("cascade").time.transform("min") <= NOW]
        self.past = past = pd.concat([started[started.time <= NOW], lone])
        # Earlier participants act again, as do the parents of others, and fame grows.
        echoes = past.assign(time=NOW + pd.Timedelta("1s"), followers=10**7, parent="newcomer")
        newcomers = echoes.assign(user="newcomer", parent=past.user.to_numpy())
        self.whole = pd.concat([started[started.time > NOW], newcomers, echoes, past])
        self.complete = planted(1)

    def forecast(self, table, model=None, **options):
        found = (model or self.model).predict(table, threshold=20, now=NOW, **options)
        assert list(found.cascade) == list(table.cascade.astype(str).unique())
        found = found[found.status == "open"].drop(columns="status")
        np.testing.assert_allclose(found["size"], found.observed + found.growth)
        return found


class Daily:
    """Likewise."""

    key, point = "item", "views"
    unlearnt, most = "last_week", 0.95  # Far harder to beat than a constant.

    def __init__(self, name, sharing="auto"):
        (daily, tweets), span = fading(0, 60), (daily_builders.WINDOW, daily_builders.HORIZON)
        config = own_fields(name, daily_builders.QUICK | {"model.sharing": sharing})
        config |= {"train.max_epochs": 2, "train.refit": False}
        self.model = cascade_jax.fit(daily, *span, model=name, tweets=tweets, config=config)
        self.whole, self.tweets = fading(1, 6)
        self.past = self.whole[self.whole.number <= daily_builders.WINDOW]
        self.complete = fading(2, 60)[0]

    def forecast(self, table, model=None, **options):
        tweets = self.tweets[self.tweets.number <= table.number.max()]
        found = (model or self.model).predict(table, threshold=20, tweets=tweets, **options)
        assert list(found.item) == list(table.item.unique())
        return found


@pytest.fixture(scope="module", params=[*MODELS, *DAILY_MODELS, "hip by channel"])
def case(request):
    return (Cascades if request.param in MODELS else Daily)(*request.param.split(" by "))


def test_forecasts_are_sound(case):
    found = case.forecast(case.past)
    point, low, high = (found[case.point + end] for end in ("", "_low", "_high"))
    assert len(found) > 5 and np.isfinite(found.iloc[:, 1:].to_numpy(float)).all()
    assert (low >= 0).all() and point.between(low, high).all()
    assert found.p_exceed.between(0, 1).all()


def test_a_saved_model_can_be_moved_and_forecasts_the_same(case, tmp_path):
    case.model.save(tmp_path / "first")
    loaded = cascade_jax.load((tmp_path / "first").rename(tmp_path / "moved"))
    forecasts = (case.forecast(case.past, model) for model in (loaded, case.model))
    pd.testing.assert_frame_equal(*forecasts, check_exact=True)
    assert loaded.metrics == case.model.metrics


def test_no_name_is_stored_yet_users_are_recognised(case, tmp_path):
    case.model.save(tmp_path)
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert not [x for x in (b"named ", b"video1", b"channel0") if x in stored]
    scores = (x.evaluate(case.complete) for x in (case.model, cascade_jax.load(tmp_path)))
    assert next(scores) == next(scores)


def test_the_future_and_the_order_of_rows_change_nothing(case):
    assert_same(case.forecast(case.whole[::-1]), case.forecast(case.past))


def test_others_in_the_input_change_nothing(case):
    trained = case.model.trained
    if trained.model.reads:  # But for its records, which others are meant to bring up to date.
        memory = dataclasses.replace(trained.scope.memory, timed=False)
        trained = dataclasses.replace(
            trained, scope=dataclasses.replace(trained.scope, memory=memory)
        )
    model = dataclasses.replace(case.model, trained=trained)
    together = case.forecast(case.past, model, adapt=False)
    for row in (together[case.point].argmax(), -1):
        own = case.past[case.key].astype(str) == together[case.key].iloc[row]
        assert_same(case.forecast(case.past[own], model, adapt=False), together.iloc[[row]])


def test_a_model_that_learns_finds_the_planted_signal_in_other_data(case):
    scores = case.model.evaluate(case.complete)
    assert scores["baselines"].keys() == case.model.metrics["baselines"].keys()
    share = scores["test_msle"] / scores["baselines"][case.unlearnt]
    assert share == 1 if scores["model"] == case.unlearnt else share < case.most
