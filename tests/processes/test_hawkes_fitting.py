"""Fitting Hawkes and HawkesN to one cascade and to many."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from cascade_jax import UserError
from cascade_jax.data.ragged import offsets_of
from cascade_jax.processes.hawkes import exponentials, fitting, growth, newton
from cascade_jax.processes.hawkes.histories import Histories, Marks
from cascade_jax.processes.hawkes.objective import Family, Objective
from cascade_jax.processes.hawkes.single import Hawkes
from cascade_jax.processes.hawkes.single_fit import fit_hawkes, fit_hawkesn

MARKED = Family(marks=Marks())
POWER_LAW = Hawkes(kappa=0.55 * 0.8 * 2**0.8, theta=0.8, c=2, beta=0.4)


def histories(runs, window):
    return Histories(
        offsets_of(np.array([len(run.times) for run in runs])),
        np.concatenate([run.times for run in runs]),
        np.log(np.concatenate([run.followers for run in runs])),
        np.full(len(runs), float(window)),
    )


def simulated(count, fame=1e3):
    return [POWER_LAW.simulate([0], [fame], horizon=100, seed=seed) for seed in range(count)]


def exact_nll(family, point, run):
    process = Hawkes.of(family.processes(point[None], np.array([len(run.times)])))
    return -process.log_likelihood(run.times, run.followers, window=100)


def plain_nll(point, family, run):
    """The sum over all pairs of events, for JAX to differentiate."""
    own, count = family.processes(point, len(run.times)), len(run.times)
    weights = own.fertility * run.followers**own.beta
    lag = np.maximum(np.append(run.times, 100)[:, None] - run.times[None], 0) / own.scale
    power = family.kernel == "power_law"
    unborn = (1 + lag) ** -own.shape if power else jnp.exp(-lag)
    density = unborn * (own.shape / (1 + lag) if power else 1) / own.scale
    left = 1 - np.arange(1, count + 1) / own.population
    rates = jnp.tril(density, -1)[1:-1] @ weights * left[:-1]
    return left @ (-jnp.diff(unborn, axis=0) @ weights) - jnp.log(rates).sum()


@pytest.mark.parametrize(
    "family",
    [MARKED, Family(marks=Marks(7.0), finite=True), Family(kernel="exponential", finite=True)],
)
def test_values_and_derivatives_are_those_of_plain_autodiff(family):
    runs, point, flat = simulated(2), np.array([0.4, -0.3, 1.0, -0.5, 2.0]), np.zeros((2, 5))
    both = histories(runs, 100)
    objective = Objective(
        family, both, fitting.Fitter(family=family, reference=100).bounds(both), flat, flat
    )
    found = objective(np.array([1]), point[None])
    assert found.value[0] == pytest.approx(exact_nll(family, point, runs[1]), abs=1e-3)
    lower = jax.value_and_grad(lambda x: plain_nll(x, family, runs[1]))
    with exponentials.double_precision():
        (_, hessian), rest = jax.jit(jax.jacfwd(lambda x: (lower(x),) * 2, has_aux=True))(point)
    tolerance = 1e-3 if family.kernel == "power_law" else 1e-9  # That of the sum of exponentials.
    for ours, theirs in zip(found[:3], (*rest, hessian), strict=True):
        np.testing.assert_allclose(ours[0], theirs, rtol=tolerance, atol=tolerance)


def test_newton_respects_bounds_and_takes_the_best_start():
    def objective(problems, points):  # Two wells in x, the left one deeper; y slopes without end.
        x, y = points.T
        hessians = np.zeros((len(x), 2, 2))
        hessians[:, 0, 0] = 12 * x**2 - 16
        return (x**2 - 4) ** 2 + x - y, np.stack([4 * x**3 - 16 * x + 1, -1 + 0 * y], 1), hessians

    low, high = np.array([[-9.0, 0], [0, 0]]), np.array([[9.0, 30], [1, 5]])
    found = newton.minimise(objective, np.tile([[3.0, 0], [-0.1, 1]], (2, 1, 1)), low, high)
    np.testing.assert_allclose(found, [[np.roots([4, 0, -16, 1]).min(), 30], [1, 5]], atol=1e-3)


def test_no_other_search_finds_a_better_likelihood():
    runs = simulated(3)
    fitter = fitting.Fitter(family=MARKED, prior=fitting.FLAT, reference=100)
    fits, (low, high) = fitter.fit(histories(runs, 100)), fitter.bounds(histories(runs, 100))
    for row, run in enumerate(runs):
        found = optimize.minimize(
            lambda x, run=run: exact_nll(MARKED, x, run),
            np.zeros(5),
            bounds=optimize.Bounds(low[row], high[row]),
        )
        assert exact_nll(MARKED, fits.points[row], run) < found.fun + 1e-3


def test_fits_recover_the_parameters_and_ignore_their_neighbours():
    truth = Hawkes(kappa=0.4 * 1.5 * 2**1.5, theta=1.5, c=2, beta=0.4)
    runs = [truth.simulate([0], [1e10], horizon=100, seed=seed) for seed in range(7)]
    cascades, fitter = histories(runs, 100), fitting.Fitter(family=MARKED, reference=100)
    fits = fitter.fit(cascades)
    found = fits.processes.published() | {"branching_factor": fits.processes.branching_factor}
    for name in ("beta", "c", "theta", "branching_factor"):
        assert np.median(found[name]) == pytest.approx(getattr(truth, name), rel=0.15), name
    assert not fits.at_bound.any()
    np.testing.assert_allclose(fitter.fit(cascades.take(np.array([3]))).points[0], fits.points[3])


def test_a_learnt_prior_and_the_batchs_coarse_steps():
    cascades, fitter = histories(simulated(60), 100), fitting.Fitter(family=MARKED, reference=100)
    fits = fitter.fit(cascades)
    learnt = fitter.with_learnt_prior(cascades).prior
    assert (learnt.deviation[:4] < fitting.WEAK.deviation[:4] * 0.7).all()
    assert 100 * math.exp(learnt.mean[2]) == pytest.approx(POWER_LAW.c, rel=0.3)
    assert 1 / (1 + math.exp(-learnt.mean[0])) == pytest.approx(0.907, abs=0.04)

    coarse = growth.expected_growth(fits.processes, cascades, np.full(60, 3000.0))
    fine = growth.expected_growth(fits.processes, cascades, np.full(60, 3000.0), steps=200)
    np.testing.assert_allclose(coarse, fine, rtol=0.01)


def test_an_exponential_kernel_is_recovered_in_any_unit():
    def fit(seed, unit=1):
        run = Hawkes(kappa=0.4, theta=3, beta=0.4).simulate([0], [1e9], horizon=50, seed=seed)
        options = {"window": 50 / unit, "kernel": "exponential", "prior": False}
        found = fit_hawkes(run.times / unit, run.followers, **options).process
        return found.kappa, found.theta / unit, found.beta

    fits = [fit(seed) for seed in range(7)]
    np.testing.assert_allclose(np.median(fits, axis=0), [0.4, 3, 0.4], rtol=0.1)
    np.testing.assert_allclose(fit(0, unit=3600), fits[0], rtol=1e-3)


def test_the_diagnostic_says_whether_events_tell_the_population():
    process = Hawkes(kappa=3, theta=1, population=400)
    times = process.simulate([0] * 3, seed=1).times
    fit = fit_hawkesn(times, window=30)
    assert fit.population_known and fit.process.population == pytest.approx(400, rel=0.1)
    assert fit.size_distribution().argmax() == len(times)

    quickening = np.cumsum(1 / np.arange(1, 60) ** 1.5)
    fit = fit_hawkesn(quickening, prior=False)
    assert not fit.population_known and "population" in fit.at_bound
    nearer = dataclasses.replace(fit.process, population=fit.process.population / 2)
    loss = fit.log_likelihood - nearer.log_likelihood(quickening)  # The slope in 1 / N is -D.
    assert loss * fit.process.population == pytest.approx(fit.diagnostic, rel=0.02)


def test_a_supercritical_cascade_is_flagged_and_finite():
    times = Hawkes(kappa=1.5, theta=1, c=1).simulate([0] * 2, max_events=300, seed=3).times
    sane, bare = fit_hawkes(times), fit_hawkes(times, prior=False)
    assert sane.supercritical and bare.supercritical and "branching_factor" in bare.at_bound
    assert 300 < sane.expected_size() < bare.expected_size() / 10 < 1e5


@pytest.mark.parametrize("prior", [True, False])
@pytest.mark.parametrize(
    ("times", "followers"),
    [
        ([5], None),
        ([5], [0]),
        ([0, 0, 0, 0], [0, 0, 0, 0]),
        ([0, 0, 3, 3, 3, 9], [1e12, 0, math.nan, 5, 5, 1]),
        ([0, 1e-9, 2e-9, 9.99], None),
    ],
)
def test_awkward_cascades_have_finite_answers(times, followers, prior):
    for fit in (x(times, followers, window=10, prior=prior) for x in (fit_hawkes, fit_hawkesn)):
        sizes = [fit.expected_size(horizon) for horizon in (10, 100, None)]
        assert np.isfinite([fit.log_likelihood, fit.branching_factor, *sizes]).all()
        assert len(times) == sizes[0] <= sizes[1] <= sizes[2] * 1.001


def test_bad_input():
    with pytest.raises(UserError, match="needs a window"):
        fit_hawkes([3])
    with pytest.raises(UserError, match="Unknown kernel"):
        fit_hawkes([0, 1], kernel="gaussian")
    with pytest.raises(UserError, match="holds 2 cascades"):
        fit_hawkes(pd.DataFrame({"cascade": ["a", "b"], "time": [0, 1]}))


def test_the_tutorials_likelihood_is_reached(real_data):
    cascade = pd.read_csv(real_data("known_answers") / "hawkes_tutorial_cascade.csv.gz")
    published = {"window": 590, "prior": False, "mark_minimum": 1, "strict_ties": True}
    fit = fit_hawkes(cascade.time, cascade.magnitude, **published, max_kappa=1)
    assert -fit.log_likelihood == pytest.approx(147.9215, abs=2e-3) and "kappa" in fit.at_bound
    fit = fit_hawkes(cascade.time, cascade.magnitude, **published, kernel="exponential")
    assert -fit.log_likelihood < 147.87303 + 2e-3
