"""The packaged model's parts: its curves, its evidence and its regression."""

import dataclasses

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cascade_jax.data.daily import Items, Series
from cascade_jax.data.events import observe
from cascade_jax.data.simulation import domains
from cascade_jax.models.pretrained import curves, evidence, model, network
from cascade_jax.models.pretrained.model import Packaged, Pretrained

kinds = st.sampled_from(["events", "totals", "daily"])


def domain(seed, kind="events", count=40):
    return domains.simulate(domains.Dice(np.random.PCG64(seed)), kind, count)


def shown(events, horizon):
    rows = evidence.in_order(events, np.arange(len(events)))
    rungs = evidence.ladder(events, len(rows), horizon)
    return evidence.gather(events, rows, rungs, horizon, np.full(len(rows), np.inf))


@settings(max_examples=25)
@given(st.integers(0, 999), kinds, st.floats(0.1, 0.9))
def test_nothing_after_a_moment_changes_the_evidence_or_the_features_known_by_then(seed, kind, part):
    events, horizon = domain(seed, kind)
    now = np.quantile(events.start, part) + horizon / 3
    rows = np.flatnonzero(events.start + events.known_from(0.0, np.arange(40)) <= now)
    then = events.take(rows, events.count_before(now - events.start[rows], rows))
    whole, early = (x.take(x.moment <= now) for x in (shown(y, horizon) for y in (events, then)))
    np.testing.assert_array_equal(whole.rows, rows[early.rows])
    np.testing.assert_array_equal(whole[1:], early[1:])
    np.testing.assert_array_equal(
        curves.features(events, *whole[:3]), curves.features(then, *early[:3])
    )


def test_evidence_is_the_growth_that_a_loop_counts():
    events, horizon = domain(3)
    found = shown(events, horizon)
    for row, age, end, log2_growth, moment in zip(*found.take(slice(0, None, 7)), strict=True):
        own = events.age[events.offsets[row] : events.offsets[row + 1]]
        assert 2**log2_growth - 1 == pytest.approx(sum(age <= x < end for x in own))
        assert moment == events.start[row] + end
    assert len(found.rows) > 500 and (np.diff(found.moment) >= 0).all()


def test_a_daily_series_becomes_totals_with_a_missing_day_like_the_one_before():
    views = np.array([np.nan, 5, np.nan, 2, 7, 1, np.nan])
    items, first_date = Items.named(pa.array(["late", "short"])), np.array([10.0, 20])
    series = Series(items=items, offsets=np.array([0, 4, 7]), views=views, first_date=first_date)
    totals = curves.as_totals(series)
    assert totals.age.tolist() == [1, 2, 3, 4, 0, 1, 2]
    assert totals.total.tolist() == [0, 5, 10, 12, 0, 7, 8]


def test_the_regression_is_that_of_a_gaussian_process():
    random = np.random.default_rng(0)
    seen, asked = (
        network.Outputs(*random.uniform(0.5, 2, (3, n)), random.normal(size=(n, 4))) for n in (9, 5)
    )
    truth = random.normal(size=9)
    mean, spread = asked.adapted(network.posterior(seen.products(truth)))
    gain = asked.basis @ seen.basis.T @ np.linalg.inv(
        seen.basis @ seen.basis.T + np.diag(1 / seen.weight)
    )
    doubt = asked.basis @ asked.basis.T - gain @ seen.basis @ asked.basis.T
    np.testing.assert_allclose(mean, asked.mean + gain @ (truth - seen.mean))
    np.testing.assert_allclose(spread**2, asked.noise**2 + np.diag(doubt))


def test_each_moment_gets_the_fit_that_it_would_alone(monkeypatch):
    monkeypatch.setattr(model, "_LATEST", 100)  # So that old evidence is dropped too.
    events, horizon = domain(5)
    found, start = shown(events, horizon), Pretrained.packaged(horizon, events.tick)
    rows = np.array([0, 3, 4, 20, 39])
    seen = observe(events, horizon / 5, horizon, rows)
    moments = events.start[rows] + seen.window
    together = start.adapted(events, found, moments).predict(seen).mean
    for k, moment in enumerate(moments):
        known = found.take(found.moment <= moment)
        alone = start.settled(events, known).predict(seen.take(np.array([k]))).mean
        assert together[k] == pytest.approx(alone[0])
    assert np.ptp(together - start.predict(seen).mean) > 0.05


def test_the_unit_of_time_changes_nothing():
    events, horizon = domain(7)
    events = dataclasses.replace(events, unit_seconds=1.0, tick=0.0)
    scaled = {name: getattr(events, name) / 64 for name in ("start", "age")}
    other = dataclasses.replace(events, unit_seconds=64.0, **scaled)
    first, second = (
        Pretrained.packaged(end, 0.0).predict(observe(x, end / 9, end)).mean
        for x, end in ((events, horizon), (other, horizon / 64))
    )
    np.testing.assert_allclose(first, second, atol=1e-5)


def test_the_command_that_rebuilds_it_learns_and_its_simulations_are_seeded(command, tmp_path):
    printed = command("pretrain --output=new.npz --domains=2 --steps=30")
    losses = [float(x.split()[-1][:-1]) for x in printed.splitlines() if x.startswith("Step")]
    assert losses[-1] < losses[0] - 0.2
    rebuilt, shipped = Packaged.read(tmp_path / "new.npz"), Packaged.read()
    assert {k: x.shape for k, x in rebuilt.params.items()} == {
        k: x.shape for k, x in shipped.params.items()
    }
    assert model.WEIGHTS.stat().st_size < 3e6
    np.testing.assert_array_equal(domain(1)[0].age, domain(1)[0].age)
