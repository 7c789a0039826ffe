"""Hawkes and HawkesN with given parameters, against known answers, quadrature and simulation."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from cascade_jax import UserError, fit_hawkes
from cascade_jax.processes.hawkes.single import Hawkes

TIMES = np.array([0, 0.3, 0.3, 1.1, 2.0, 4.5])
FOLLOWERS = np.array([900, 0, 12, 1, 40, 3])
PROCESSES = [
    Hawkes(kappa=0.3, theta=0.7, beta=0.3),
    Hawkes(kappa=0.2, theta=0.6, c=0.5, beta=0.3),
    Hawkes(kappa=2.0, theta=0.7, population=9.5),
    Hawkes(kappa=0.9, theta=1.0, c=0.5, beta=0.2, population=8),
]


def plain_intensity(process, at, times, followers):
    """Given all of `times`, by the published formula."""
    lag, theta = at - times, process.theta
    kernel = (lag + process.c) ** -(1 + theta) if process.c else theta * np.exp(-theta * lag)
    total = process.kappa * np.maximum(followers, 1.0) ** process.beta @ kernel
    return total * (1 - len(times) / process.population)


@pytest.mark.parametrize("process", PROCESSES)
def test_the_likelihood_agrees_with_quadrature(process):
    def rate(at, count):
        return plain_intensity(process, at, TIMES[:count], FOLLOWERS[:count])

    ends = [*TIMES[1:], 7.0]
    areas = [integrate.quad(rate, TIMES[i], ends[i], args=(i + 1,))[0] for i in range(len(TIMES))]
    expected = sum(math.log(rate(TIMES[i], i)) for i in range(1, len(TIMES))) - sum(areas)
    assert process.log_likelihood(TIMES, FOLLOWERS, window=7) == pytest.approx(expected, abs=1e-6)
    np.testing.assert_allclose(process.rescaled_gaps(TIMES, FOLLOWERS), areas[:-1], atol=1e-6)


@given(st.floats(0.01, 30), st.floats(-4, 3), st.integers(1, 3000), st.integers(0, 99))
def test_the_sum_of_exponentials_is_the_power_law(theta, log_c, count, seed):
    random = np.random.default_rng(seed)
    times = np.append(0, np.sort(random.lognormal(0, 3, count - 1)))
    process = Hawkes(kappa=(10**log_c) ** theta, theta=theta, c=10**log_c)
    ages = times[-1] + np.array([1e-6, 1, 1e4])
    expected = [plain_intensity(process, age, times, np.ones(count)) for age in ages]
    np.testing.assert_allclose(process.intensity(ages, times), expected, rtol=1e-5, atol=1e-200)


def test_hawkesn_tends_to_hawkes():
    shared = {"kappa": 0.2, "theta": 0.6, "c": 0.5, "beta": 0.3}

    def figures(population):
        process = Hawkes(**shared, population=population)
        sizes = [process.expected_size(TIMES, FOLLOWERS, horizon=x) for x in (20, None)]
        return np.array([process.log_likelihood(TIMES, FOLLOWERS), *sizes])

    errors = [np.abs(figures(10.0**power) - figures(math.inf)) for power in (3, 5, 7)]
    assert (np.diff(np.log10(errors), axis=0) < -1.8).all() and errors[-1].max() < 1e-3


@pytest.mark.parametrize("kappa", [0.5, 0.98, 1.3])
def test_size_at_a_horizon_is_the_exponential_kernels_closed_form(kappa):
    process, decay = Hawkes(kappa=kappa, theta=0.7), 0.7 * (1 - kappa)
    growth = process.intensity(5, TIMES) * -math.expm1(-decay * 10) / decay
    assert process.expected_size(TIMES, window=5, horizon=15) == pytest.approx(6 + growth, rel=1e-4)


@pytest.mark.parametrize(("process", "horizon"), [(PROCESSES[0], None), (PROCESSES[1], 30)])
def test_simulations_have_the_expected_size(process, horizon):
    question = {"times": TIMES, "followers": FOLLOWERS, "window": 5, "horizon": horizon}
    sizes = [len(process.simulate(**question, seed=seed).times) for seed in range(1500)]
    assert abs(np.mean(sizes) - process.expected_size(**question)) < 3.5 * stats.sem(sizes)


@pytest.mark.parametrize(
    "process",
    [
        Hawkes(kappa=0.5, theta=0.6, c=0.5, beta=0.3, mark_minimum=3),
        Hawkes(kappa=4, theta=2, population=1500),
    ],
)
def test_simulated_gaps_rescale_to_exponentials(process):
    drawn = process.simulate([0] * 5, max_events=1400)
    assert drawn.capped and len(drawn.times) == 1400 and (np.diff(drawn.times) >= 0).all()
    assert (drawn.parents < np.arange(1400)).all() and (drawn.parents[5:] >= 0).all()
    gaps = process.rescaled_gaps(drawn.times, drawn.followers)[4:]
    assert stats.kstest(gaps, "expon").pvalue > 0.01
    marks = drawn.followers[5:] / process.mark_minimum
    assert stats.kstest(marks, "pareto", (1.016,)).pvalue > 0.01


def test_a_supercritical_process_says_so(caplog):
    process = Hawkes(kappa=1, theta=1, beta=1.5)
    with pytest.raises(UserError, match="supercritical"):
        process.expected_size()
    assert process.simulate([0], [1e9], max_events=50).capped and "cap of 50" in caplog.text
    assert not Hawkes(kappa=50, theta=1, population=50).simulate(max_events=50).capped


def test_times_come_in_any_order_and_as_dates():
    process, order = PROCESSES[1], [5, 1, 0, 2, 4, 3]
    expected = process.log_likelihood(TIMES[:5], FOLLOWERS[:5], window=3)
    dates = pd.Timestamp("2024-05-01T12:00+02:00") + pd.to_timedelta(TIMES, "s")
    table = pd.DataFrame({"time": dates, "followers": FOLLOWERS}).iloc[order]
    assert process.log_likelihood(table, window="3s") == pytest.approx(expected)
    assert process.log_likelihood(table.astype({"time": str}), window=3) == pytest.approx(expected)
    for window in (np.timedelta64(3, "s"), np.timedelta64(3 * 10**9, "ns")):
        found = process.log_likelihood(table.rename(columns=str.title), window=window)
        assert found == pytest.approx(expected)
    assert process.log_likelihood([dates[0].date()] * 2) == process.log_likelihood([0, 0])
    moved = process.log_likelihood(TIMES[order] + 1e6, FOLLOWERS[order], window=3)
    assert moved == pytest.approx(expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Hawkes(kappa=-1, theta=1), "kappa must be a number above 0, not -1"),
        (lambda: Hawkes(kappa=1, theta=1, c=math.nan), "c must be"),
        (lambda: PROCESSES[0].log_likelihood([]), "at least one event"),
        (lambda: PROCESSES[0].log_likelihood([0, math.nan]), "position 1 is nan"),
        (lambda: PROCESSES[0].log_likelihood([0, "soon"]), "must be numbers"),
        (lambda: PROCESSES[0].log_likelihood([0, 1], [5]), "2 times, but 1 follower"),
        (lambda: PROCESSES[0].log_likelihood([0, 1], [5, -2]), "position 1 is -2"),
        (lambda: PROCESSES[0].expected_size(window=5, horizon=2), "before the window"),
        (lambda: PROCESSES[0].expected_size([1.7e9], window=1.8e9), "must be an age"),
        (lambda: PROCESSES[3].log_likelihood(range(9)), "9 events, but a population of 8"),
        (lambda: PROCESSES[0].log_likelihood([[0, 1], [2]]), "one flat list"),
        (lambda: PROCESSES[0].intensity(np.timedelta64(5, "ns"), [0]), "not date-times"),
        (lambda: PROCESSES[0].simulate(seed=-1), "seed must be"),
        (lambda: fit_hawkes(TIMES, prior="none"), "True or False"),
        (lambda: PROCESSES[3].size_distribution(), "simulate"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(UserError, match=message):
        call()


def known(params):
    return Hawkes(**{name.replace("N", "population"): value for name, value in params.items()})


def test_the_known_answers_of_evently(real_data):
    cases = json.loads((real_data("known_answers") / "evently_cases.json").read_text())
    rates, sizes, nll = cases["intensity"], cases["final_size"], cases["nll"]
    checks = [
        (rates["cases"], lambda x: x.intensity(rates["at"], rates["times"], rates["marks"])),
        (cases["branching_factor"], lambda x: x.branching_factor),
        (sizes["cases"], lambda x: x.expected_size(sizes["times"], sizes["marks"], window=10)),
    ]
    for listed, figure in checks:
        for case in listed:
            assert figure(known(case["params"])) == pytest.approx(case["expected"], rel=1e-6)
    for window, name in {math.inf: "window_infinite", 1: "window_1"}.items():
        assert -known(nll["params"]).log_likelihood([0], window=window) == pytest.approx(nll[name])


@pytest.mark.parametrize("kernel", ["power_law", "exponential"])
def test_the_known_answers_of_the_tutorial(real_data, kernel):
    folder = real_data("known_answers")
    answers = json.loads((folder / "hawkes_tutorial.json").read_text())[kernel]
    cascade = pd.read_csv(folder / "hawkes_tutorial_cascade.csv.gz")
    process, expected = known(answers["published"]["params"]), answers["computed_at_printed_params"]
    events = cascade.time, cascade.magnitude
    assert process.branching_factor == pytest.approx(expected["n_star"])
    assert process.direct_children(*events, window=600) == pytest.approx(expected["A1"])
    assert process.expected_size(*events, window=600) == pytest.approx(expected["prediction"])
    for case in expected["nll"]:
        options = {"window": case["T"], "strict_ties": case["ties"] == "strict"}
        assert -process.log_likelihood(*events, **options) == pytest.approx(case["value"], abs=1e-6)
