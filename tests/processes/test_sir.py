"""SIR, its final sizes, and its link to HawkesN."""

import itertools
import json
import math

import numpy as np
import pytest

from cascade_jax import UserError
from cascade_jax.processes.hawkes.single import Hawkes
from cascade_jax.processes.hawkes.single_fit import fit_hawkesn
from cascade_jax.processes.hawkes.sir import SIR


def sir(population, infection_rate=2.0, recovery_rate=1.0):
    return SIR(population=population, infection_rate=infection_rate, recovery_rate=recovery_rate)


def test_worked_cases():
    np.testing.assert_allclose(sir(3).size_distribution(), [0, 3 / 7, 36 / 175, 64 / 175])
    assert sir(100).size_distribution() @ np.arange(101) == pytest.approx(38.3432, abs=1e-4)
    assert sir(100).deterministic_size() == pytest.approx(80.0204, abs=1e-4)
    process = Hawkes(kappa=2, theta=0.7, population=10)
    nll = -process.log_likelihood([0, 0.5, 1.2, 1.5, 3], window=4)
    assert nll == pytest.approx(4.898910, abs=1e-6)
    # One infection at rate 2 * 3/4, one recovery at rate 2, and the rates' integral between.
    expected = math.log(1.5 * 2) - 2.5 * 1 - 4 * 2 - 2 * 1
    assert sir(4).log_likelihood([0, 1], [3], window=4) == pytest.approx(expected)


def test_the_known_final_sizes(real_data):
    cases = json.loads((real_data("known_answers") / "hawkesn_sir.json").read_text())
    for case in cases["sir_final_size"]:
        model = sir(case["N"], case["beta"], case["gamma"])
        start = case["I"], case["N"] - case["S"] - case["I"]
        chances = model.size_distribution(*start)
        assert chances @ np.arange(len(chances)) == pytest.approx(case["mean"])
        assert model.deterministic_size(*start) == pytest.approx(case["deterministic"])
        np.testing.assert_allclose(chances, case.get("pmf_size_0_to_N", chances), atol=1e-12)


def test_the_mapping():
    process = Hawkes.from_sir(sir(100, 1.0, 0.5))
    assert (process.kappa, process.theta, process.population) == (2, 0.5, 100)
    assert process.to_sir() == sir(100, 1.0, 0.5)
    assert process.expected_size() == pytest.approx(process.to_sir().deterministic_size())
    assert process.expected_size(horizon=500) == pytest.approx(process.expected_size(), rel=1e-4)


def test_sizes_given_events_mix_over_who_is_still_infectious():
    process, times = Hawkes(kappa=1.5, theta=0.4, population=20), np.array([0, 1, 2.5])
    chances, expected = np.exp(-0.4 * (3 - times)), np.zeros(21)
    for active in itertools.product([0, 1], repeat=3):
        weight = np.where(active, chances, 1 - chances).prod()
        expected += weight * process.to_sir().size_distribution(sum(active), 3 - sum(active))
    np.testing.assert_allclose(process.size_distribution(times, window=3), expected, atol=1e-12)


def test_simulated_sizes_follow_the_distribution():
    sizes = [len(sir(12).simulate(seed=seed).infections) for seed in range(3000)]
    np.testing.assert_allclose(np.bincount(sizes) / 3000, sir(12).size_distribution(), atol=0.025)


def test_both_models_recover_the_tutorials_epidemic():
    runs = [sir(1300, 1, 0.2).simulate(300, horizon=11, seed=seed) for seed in range(20)]
    whole = [SIR.fit(*run, window=11) for run in runs]
    blind = [fit_hawkesn(run.infections, window=11, prior=False).process.to_sir() for run in runs]
    # Without the recoveries, their rate is the least certain.
    for fits, tolerance in [(whole, [0.01, 0.03, 0.03]), (blind, [0.01, 0.05, 0.2])]:
        median = np.median([list(vars(fit).values()) for fit in fits], axis=0)
        assert (np.abs(median / [1300, 1, 0.2] - 1) < tolerance).all()


def test_bad_input():
    with pytest.raises(UserError, match="nobody is infectious"):
        sir(9).log_likelihood([0, 2], [1])
    with pytest.raises(UserError, match="10 cases, but a population of 9"):
        sir(9).size_distribution(4, 6)
    with pytest.raises(UserError, match="horizon must be a number"):
        sir(9).simulate(horizon="1h")
    with pytest.raises(UserError, match="up to 100,000"):
        sir(1e9).size_distribution()
