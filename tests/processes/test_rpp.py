"""The recurrent point process, against quadrature, its own simulations and a true Hawkes model."""

import dataclasses
import functools

import hypothesis
import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st
from scipy import integrate, linalg, stats

from cascade_jax import settings
from cascade_jax.data import dataset
from cascade_jax.data.events import observe, reading
from cascade_jax.data.ragged import offsets_of
from cascade_jax.errors import UserError
from cascade_jax.evaluation.likelihood import HeldOut
from cascade_jax.layers import lanes
from cascade_jax.models.point_process.rpp import RppModel
from cascade_jax.processes.rpp import network, simulation
from cascade_jax.processes.rpp.inputs import Runs, memories
from cascade_jax.processes.rpp.network import CLOCKS, PIECE, Clocks
from cascade_jax.processes.rpp.process import Rpp
from cascade_jax.processes.rpp.simulation import Plan
from cascade_jax.processes.rpp.streams import Streams
from cascade_jax.training.loop import Run

HORIZON, DECAY = 200.0, 0.2


def fertility(followers):
    return 0.3 * followers**0.4


def read(table):
    return reading.read_events(table, end=str(HORIZON))


def hawkes(count, seed):
    """Cascades of a marked Hawkes process with an exponential kernel, a generation at a time."""
    random, generations = np.random.default_rng(seed), []
    cascade, time, followers = np.arange(count), np.zeros(count), 10 ** random.uniform(0, 4, count)
    while len(time):
        generations.append(pd.DataFrame({"cascade": cascade, "time": time, "followers": followers}))
        parent = np.repeat(np.arange(len(time)), random.poisson(fertility(followers)))
        cascade, time = cascade[parent], time[parent] + random.exponential(1 / DECAY, len(parent))
        followers = 10 ** random.uniform(0, 1.5, len(parent))
    return read(pd.concat(generations).query("time < @HORIZON"))


def true_nll(events):
    total = 0.0
    for part in np.split(np.arange(len(events.age)), events.offsets[1:-1]):
        time, weight = events.age[part], fertility(events.followers[part])
        kernel = np.tril(DECAY * np.exp(-DECAY * np.abs(time[:, None] - time)), -1)
        total += weight @ -np.expm1(-DECAY * (HORIZON - time)) - np.log(kernel[1:] @ weight).sum()
    return total


@functools.cache
def trained():
    fields = {"model.name": "rpp", "data.window": 10, "data.horizon": HORIZON}
    config = settings.read("events", fields | {"train.max_epochs": 12})
    return RppModel.fit(config, dataset.make_dataset(hawkes(1500, 0), config), Run()).model


def held_out(model, events):
    return HeldOut.of(model, events, np.arange(len(events)), 1e-9, HORIZON)


def streams_of(sizes, seed=0):
    random = np.random.default_rng(seed)
    time = np.concatenate([np.sort(random.uniform(0, 50, size)) for size in sizes])
    followers = 10 ** random.uniform(0, 3, len(time))
    return Streams(offsets_of(np.asarray(sizes)), time, followers, np.full(len(sizes), 60.0))


def test_the_compensator_agrees_with_quadrature():
    clocks = trained().process.clocks(streams_of([5]))
    for event, wait in enumerate([1e-3, 0.3, 7.0, 150.0, np.inf]):
        one = Clocks(*(x[event] for x in clocks))
        area = integrate.quad(lambda x, one=one: np.exp(one.log_intensity(np.array(x))), 0, wait)
        assert one.compensator(np.array(wait)) == pytest.approx(area[0], rel=1e-6)


def test_memories_are_decayed_sums():
    streams, scales = streams_of([3, 9000]), trained().process.scales  # Longer than one scan.
    time, weight = streams.time[3:], scales.weight(streams.followers[3:])
    decay = np.exp(-np.outer(scales.rates, (time[-1] - time) / scales.unit))
    expected = [*decay.sum(axis=1), *decay @ weight, 9000, 1 + (time[-1] - time[0]) / scales.unit]
    # Thousands of float32 roundings add up.
    np.testing.assert_allclose(memories(streams, scales)[-1, : 2 * CLOCKS + 2], expected, rtol=2e-3)


def test_held_out_likelihood_approaches_the_true_models():
    model, events = trained(), hawkes(500, 1)
    untrained = Rpp.initial(Streams.of(events, np.full(500, HORIZON)), width=16, seed=0)
    before, after = (
        (held_out(x, events).nll.sum() - true_nll(events)) / (len(events.age) - len(events))
        for x in (dataclasses.replace(model, process=untrained), model)
    )
    assert -0.005 < after < 0.02 < before / 5


@pytest.mark.parametrize("method", ["exact", "thinning"])
def test_rescaled_gaps_of_simulations_are_exponential(method):
    """Simulation steps the LSTM itself, so this also ties it to the likelihood's reading."""
    model = trained()
    table = model.simulate(10**4, cascades=200, method=method).drop(columns="capped")
    gaps = held_out(model, read(table)).completed_gaps()
    assert len(gaps) > 3000 and stats.kstest(gaps, "expon").pvalue > 0.001


def test_simulation_goes_on_across_the_end_of_a_piece():
    process, given = trained().process, streams_of([PIECE - 3])
    given = dataclasses.replace(given, end=given.time[-1:])
    runs = process.simulate(given, Plan(horizon=HORIZON, max_events=1000, samples=200))[0]
    rescaled = process.clocks(runs).compensator(runs.wait)
    around = rescaled[runs.has_next & (np.abs(runs.position - PIECE) < 4)]
    assert len(around) > 1000 and stats.kstest(around, "expon").pvalue > 0.001


def test_thinning_agrees_with_exact_sampling():
    exact, thinned = (
        trained().simulate(1000, cascades=2000, method=method, seed=seed).groupby("cascade").time
        for seed, method in enumerate(["exact", "thinning"])
    )
    assert stats.ks_2samp(exact.size(), thinned.size()).pvalue > 0.001
    assert stats.ks_2samp(exact.max(), thinned.max()).pvalue > 0.001


def test_a_seeds_magnitude_gives_the_true_mean_size():
    later = fertility(10 ** np.linspace(0, 1.5, 1000)).mean()
    for followers in (30, 3000):
        size = len(trained().simulate(followers, cascades=2000)) / 2000
        assert size == pytest.approx(1 + fertility(followers) / (1 - later), rel=0.2)


def test_leaps_keep_the_growth_of_a_linear_hawkes_process(monkeypatch):
    """With zero weights the network is one, and its mean solves a linear differential equation."""
    scales, given = dataclasses.replace(trained().process.scales, unit=1.0), streams_of([80_000])
    scales = dataclasses.replace(scales, marks=np.zeros(0))
    process = Rpp(scales, jax.tree.map(np.zeros_like, trained().process.params))
    rates, counted = scales.rates.astype(float), np.append(np.ones(CLOCKS), 1)
    system = np.outer(counted, [*rates / (2 * CLOCKS), 0]) - np.diag([*rates, 0])
    start = np.exp(-np.outer(rates, 60 - given.time)).sum(axis=1)
    expected = (linalg.expm(system * 500) @ [*start, 0])[-1]

    blocks, usual = [], simulation._draw
    monkeypatch.setattr(simulation, "_draw", lambda *x: blocks.append(x[2]) or usual(*x))
    plan = Plan(horizon=560.0, max_events=10**6, samples=64, leap=True)
    growth = process.growth(given, plan)[0]
    assert growth.mean() == pytest.approx(expected, rel=0.01)
    assert sum(blocks) < expected / 2


def test_the_layer_corrects_a_process_that_strays():
    model, data = trained(), dataset.make_dataset(hawkes(400, 2), trained().config)
    params = jax.tree.map(np.array, model.process.params)
    params["head"]["gain"]["bias"] -= 1
    raw = dataclasses.replace(model, process=Rpp(model.process.scales, params), layer=None)
    fitted = raw.fit_layer(model.config, data, views=300).model
    before, after = (
        (x.predict(data.test).mean - data.test.log2_growth).mean() for x in (raw, fitted)
    )
    assert before < -0.5 and abs(after) < 0.25


def test_a_coarse_clocks_ties_are_spread_as_in_training():
    def seen(times):
        return observe(read(pd.DataFrame({"cascade": "a", "time": times})), 10.0, HORIZON)

    coarse = dataclasses.replace(trained(), tick=6.0)
    spread = trained().predict(seen([0, 2, 4, 7, 8, 9])).mean
    assert coarse.predict(seen([0, 0, 0, 6, 6, 6])).mean == spread
    assert trained().predict(seen([0, 0, 0, 6, 6, 6])).mean != spread


def test_the_cap_is_kept_and_reported(caplog):
    table = trained().simulate(10**4, cascades=200, max_events=20)
    runs = table.groupby("cascade").capped
    assert runs.size().max() == 21 and (runs.size()[runs.any()] == 21).all()
    assert f"{runs.any().sum()} of 200 simulated cascades reached the cap" in caplog.text


@pytest.mark.parametrize(
    "fields",
    [{"followers": -1}, {"cascades": 0}, {"method": "other"}, {"horizon": "1h"}, {"seed": -1}],
)
def test_bad_simulations_are_refused(fields):
    with pytest.raises(UserError):
        trained().simulate(**fields)


@hypothesis.settings(max_examples=10)
@hypothesis.given(st.lists(st.integers(1, 3 * PIECE), min_size=2, max_size=5))
def test_other_streams_change_nothing(sizes):
    process, streams = trained().process, streams_of(sizes)
    plan, last = Plan(horizon=70.0, max_events=200, samples=64), np.array([len(sizes) - 1])
    together, alone = (process.growth(x, plan)[0][-1] for x in (streams, streams.take(last)))
    np.testing.assert_array_equal(together, alone)


def test_sharing_runs_among_threads_changes_nothing(monkeypatch):
    process, streams = trained().process, streams_of([3, 40, 1, 9, 200])
    plan = Plan(horizon=70.0, max_events=5, samples=64)
    counts, capped = process.growth(streams, plan)
    assert counts.any() and capped.any()
    monkeypatch.setattr(simulation, "_RUNS_AT_ONCE", 50)
    np.testing.assert_array_equal(process.growth(streams, plan), (counts, capped))
    simulated = process.simulate(streams, plan)[0].sizes.reshape(counts.shape)
    np.testing.assert_array_equal(simulated - streams.sizes[:, None], counts)


@pytest.mark.parametrize("one_lane", [True, False])
def test_the_training_loss_is_the_likelihood_in_either_layout(one_lane, monkeypatch):
    process, streams = trained().process, streams_of([4, 1, 7])
    clocks, wait = process.clocks(streams), streams.wait
    # The loss is in the process's unit of time.
    log_rates = clocks.log_intensity(wait) + np.log(process.scales.unit)
    expected = np.bincount(streams.stream, clocks.compensator(wait) - log_rates * streams.has_next)
    monkeypatch.setattr(lanes, "one_lane", lambda: one_lane)
    batch = Runs.pieces(streams, process.scales).pack(np.array([0, 1, 2, -1]), 16)[0]
    losses = jax.jit(network.Likelihood().outputs)(process.params, None, batch)
    np.testing.assert_allclose(losses, [*expected, 0], rtol=1e-4)


@pytest.mark.parametrize("followers", [0, np.nan, 10**15, None])
def test_ties_lone_events_and_odd_followers_get_finite_answers(followers):
    table = pd.DataFrame({"cascade": [0] * 300 + [1], "time": 0.0})
    events = read(table if followers is None else table.assign(followers=followers))
    estimate, columns = trained().explain(observe(events, 1e-300, np.inf))
    assert np.isfinite(estimate).all() and columns["capped"].shape == (2,)
    assert np.isfinite(held_out(trained(), events).nll).all()
