"""HIP against its authors' numbers, a plain loop, and series that it generated."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from cascade_jax.models.daily.hip import curves as hip_curves
from cascade_jax.models.daily.hip import fitting
from cascade_jax.models.daily.hip.curves import Parameters

NAMES = ("gamma", "eta", "mu", "C", "c", "theta")


def one(gamma, eta, mu, C, c, theta):
    return Parameters(*(np.array([x], float) for x in (gamma, eta, np.atleast_1d(mu), C, c, theta)))


def by_loop(gamma, eta, mu, C, c, theta, promotion, observed=()):
    views = list(observed)
    for t in range(len(views), promotion.shape[1]):
        echo = sum(C * (k + c) ** -(1 + theta) * views[t - k] for k in range(1, t + 1))
        views.append((eta if t else gamma) + np.dot(mu, promotion[:, t]) + echo)
    return np.array(views)


def fit(views, promotion):
    return fitting.fit_each(views, promotion, np.ones_like(views), steps=20, max_branching=0.9999)


@pytest.fixture
def tutorial(real_data):
    return json.loads((real_data("known_answers") / "hip_tutorial.json").read_text())


@pytest.mark.parametrize("observed", [(), (5.0, 900.0, 7.0)])
def test_a_run_is_the_recursion(observed):
    values, promotion = (90, 4, [3, 0.5], 1.2, 1.5, 0.8), np.random.default_rng(0).random((2, 25))
    found = hip_curves.run(one(*values), promotion[None], np.array([observed]))
    np.testing.assert_allclose(found[0], by_loop(*values, promotion, observed), rtol=1e-12)


def test_measures_of_a_kernel_with_one_lag():
    # Each view brings half a view the next day: 1, 1/2, 1/4, ..., 95% of 2 by the fifth day.
    found = hip_curves.measures(one(0, 0, 3, 0.5, 0, 60))
    expected = {"endogenous_response": 2, "exogenous_sensitivity": 3, "virality": 6, "maturity": 5}
    assert {name: x[0] for name, x in found.items()} == pytest.approx(expected)


def test_a_fit_recovers_the_series_that_made_it():
    promotion = np.random.default_rng(1).poisson(3.0, (1, 2, 80)).astype(float)
    views = hip_curves.run(one(5000, 40, [30, 8], 0.8, 1.3, 0.7), promotion)
    fitted = fit(views[:, :60], promotion[..., :60])
    np.testing.assert_allclose(hip_curves.run(fitted, promotion), views, rtol=1e-4)
    np.testing.assert_allclose(fitted.mu[0], [30, 8], rtol=1e-3)


def test_the_linear_part_is_scipys_non_negative_least_squares():
    random = np.random.default_rng(2)
    design, target = random.normal(size=(30, 12, 4)), random.normal(size=(30, 12))
    gram, moment = design.transpose(0, 2, 1) @ design, np.einsum("rdk,rd->rk", design, target)
    expected = [optimize.nnls(*pair)[0] for pair in zip(design, target, strict=True)]
    np.testing.assert_allclose(fitting._non_negative(gram, moment)[0], expected, atol=1e-8)


def test_a_steps_jacobian_equals_differences_of_the_recursion(monkeypatch):
    random = np.random.default_rng(4)
    promotion, shape = random.poisson(3.0, (1, 1, 40)).astype(float), np.array([[0.3, -0.5, 0.6]])
    views = hip_curves.run(one(500, 40, 30, 0.8, 1.3, 0.7), promotion) + 9 * random.random((1, 40))
    start = views, promotion, np.ones_like(views), shape
    point = np.hstack(fitting._refine(*start, 0, np.full(3, 9.0)))

    def curve(point):
        return hip_curves.run(fitting._parameters(point[:, :3], point[:, 3:]), promotion)[0]

    jacobian = np.array([curve(point + x) - curve(point - x) for x in 1e-5 * np.eye(6)]) / 2e-5
    systems, solve = [], fitting._solve
    monkeypatch.setattr(fitting, "_solve", lambda *given: systems.append(given) or solve(*given))
    fitting._refine(*start, 1, np.full(3, 9.0))
    gram, descent = (x[..., 0] for x in next(x for x in systems if len(x[0]) == 6))
    apart = ~np.eye(6, dtype=bool)  # The diagonal is damped.
    np.testing.assert_allclose(gram[apart], (jacobian @ jacobian.T)[apart], rtol=1e-4)
    np.testing.assert_allclose(descent[:3], jacobian[:3] @ (views[0] - curve(point)), rtol=1e-3)


def test_a_group_is_fitted_to_all_its_members():
    promotion = np.random.default_rng(3).poisson(3.0, (4, 1, 30)).astype(float)
    views = promotion[:, 0] * np.array([[10], [10], [50], [50]])
    memberships = np.array([[0, 0, 0, 0], [1, 1, 2, -1]])
    fitted = fitting.fit_groups(views, promotion, np.ones_like(views), memberships)
    np.testing.assert_allclose(fitted.mu[1:, 0], [10, 50], rtol=1e-4)
    assert 15 < fitted.mu[0, 0] < 45


def test_the_tutorials_known_answers(tutorial):
    published, computed = tutorial["published"], tutorial["computed"]
    parameters = one(*((published["params"] | computed)[name] for name in NAMES))
    views, shares = np.array([tutorial["views"]], float), np.array([[tutorial["shares"]]], float)
    free = hip_curves.run(parameters, shares)[0]
    np.testing.assert_allclose(free[:90], published["fitted_1_90"], rtol=1e-5)
    assert free[90:120].sum() == pytest.approx(computed["free_run_91_120"])
    conditioned = hip_curves.run(parameters, shares, views[:, :90])[0, 90:120].sum()
    assert conditioned == pytest.approx(computed["conditioned_91_120"])
    assert parameters.branching_factor[0] == pytest.approx(computed["branching_discrete"])
    measures = hip_curves.measures(parameters)
    assert measures["endogenous_response"][0] == pytest.approx(computed["endo_10000_days"])
    assert measures["virality"][0] == pytest.approx(published["virality"], abs=0.005)
    assert measures["maturity"][0] == published["maturity_days"]
    refitted = hip_curves.run(fit(views[:, :90], shares[..., :90]), shares)
    assert np.square(refitted - views)[0, :90].sum() <= computed["sse_1_90"]


def test_the_stored_pyhip_curves_and_their_errors(real_data):
    stored, views, shares = (
        pd.read_csv(real_data("active") / f"{name}.csv.gz", index_col=0)
        for name in ("pyhip_fits", "views", "shares")
    )
    views, shares = views.to_numpy(float)[:, :90], shares.to_numpy(float)[:, None]
    parameters = Parameters(*(stored[name].to_numpy() for name in NAMES))
    curves = hip_curves.run(parameters._replace(mu=parameters.mu[:, None]), shares)
    np.testing.assert_allclose(curves[:, 90:].sum(axis=1), stored.forecast_91_120, rtol=1e-6)
    error = np.square(curves[:, :90] - views).sum(axis=1)
    np.testing.assert_allclose(error, stored.sse_1_90, rtol=1e-6)
    some = slice(None, None, 25)
    refitted = hip_curves.run(fit(views[some], shares[some, :, :90]), shares[some, :, :90])
    assert np.median(np.square(refitted - views[some]).sum(axis=1) / error[some]) <= 1
