"""The predictive distribution against known ones, and scores against cases worked by hand."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special, stats

from cascade_jax.evaluation import metrics
from cascade_jax.evaluation.calibration import ErrorModel, ErrorTable, Examples
from cascade_jax.evaluation.distribution import Distribution, Estimate, Knots
from cascade_jax.evaluation.scored import Scored


def tabled(estimate, deviation=1.0, **fields):
    """Normal errors, as a workdir before format 4 would hold them."""
    errors = deviation * stats.norm.ppf(special.expit(np.linspace(-4, 4, 33)))
    table = ErrorTable(np.zeros(1), errors[None])
    return Distribution(estimate, table.knots(estimate, SimpleNamespace(known=(0, 0))), **fields)


def logistic(location, slope):
    """Its distribution, and draws from it."""
    log_odds = np.array([-20.0, 0, 20])
    knots = Knots(location + slope * log_odds[:, None], log_odds)
    draws = np.rint(2 ** np.random.default_rng(0).logistic(location, slope, 400_000) - 1).clip(0)
    return Distribution(Estimate.of(knots.mean_log()), knots), draws


def test_a_table_of_errors_gives_its_distribution():
    new = tabled(Estimate(np.full(3, 8.0), np.full(3, 0.5)), deviation=2)  # N(8, 1).
    low, high = new.interval(0.8)
    np.testing.assert_allclose(np.log2([low[0] + 1, high[0] + 1]), [6.718, 9.282], atol=0.07)
    chances = new.chance_of_reaching(np.array([0, 255, 511]))
    np.testing.assert_allclose(chances, [1, 0.5, 0.159], atol=0.02)


@pytest.mark.parametrize(("location", "slope"), [(-1, 0.6), (0.5, 0.3), (2, 0.7), (9, 0.5)])
def test_every_figure_agrees_with_draws_from_the_distribution(location, slope):
    found, draws = logistic(location, slope)
    assert found.estimate.mean[0] == pytest.approx(np.log2(draws + 1).mean(), rel=0.02)
    assert found.mean[0] == pytest.approx(draws.mean(), rel=0.05)
    for level in (0.05, 0.5, 0.9):
        assert found.quantile(level)[0] == pytest.approx(np.quantile(draws, level), rel=0.01)
    wanted = np.quantile(draws, 0.95)
    assert found.chance_of_reaching(np.array([wanted]))[0] == pytest.approx(
        np.mean(draws >= wanted), rel=0.03
    )
    logs, truth = np.log2(draws + 1), np.log2(wanted + 1)
    energy = np.abs(logs - truth).mean() - np.abs(logs - logs[::-1]).mean() / 2
    assert found.crps(np.array([wanted]))[0] == pytest.approx(energy, rel=0.02)


@pytest.mark.parametrize("slope", [0.05, 0.6, 2])
def test_centring_gives_the_mean_that_was_asked_for(slope):
    mean, log_odds = np.array([1e-4, 0.01, 0.3, 1, 2.5, 12]), np.array([-20.0, 0, 20])
    centred = Knots(mean + slope * log_odds[:, None], log_odds).centred(mean)
    np.testing.assert_allclose(centred.mean_log(), mean, rtol=0.03)


def test_calibration_follows_age_and_size():
    """Young cascades and small ones are made far less predictable, which no estimate says."""
    random, count = np.random.default_rng(0), 12_000
    age, size = np.exp(random.uniform(-3, 3, count)), np.rint(np.exp(random.uniform(0, 6, count)))
    estimate, examples = Estimate.of(random.uniform(8, 11, count)), Examples(age, age * 9, size)
    errors = random.normal(size=count) * age**-0.25 * size**-0.15
    truth = np.log2(np.rint(2 ** (estimate.mean + errors) - 1).clip(0) + 1)
    knots = ErrorModel.fit(estimate, examples, truth, count, window=1.0).knots(estimate, examples)
    low, high = np.log2(np.add(Distribution(estimate, knots).interval(), 1))
    for some in (age < 0.1, age > 10, size < 3, size > 150):
        assert ((low <= truth) & (truth <= high))[some].mean() == pytest.approx(0.82, abs=0.03)


def test_an_interval_is_two_quantiles_unless_the_point_lies_beyond():
    rare, common = logistic(-1.5, 0.6)[0], logistic(3, 0.6)[0]
    assert rare.interval() == (0, rare.point) and 0 < rare.point < 0.1
    assert common.interval() == (common.quantile(0.1), common.quantile(0.9))


def test_the_interval_score_of_a_worked_case():
    low, high, growth = np.array([1, 1]), np.array([7, 7]), np.array([3, 15])
    assert metrics.interval_score(low, high, growth) == pytest.approx((2 + 2 + 10) / 2)


def test_growth_that_has_come_already_shifts_the_whole_distribution():
    estimate = Estimate.of(np.full(2, 6.0))
    whole, rest = (tabled(estimate, since=np.array(x)) for x in ([0, 0], [10, 1000]))
    assert rest.mean == pytest.approx([whole.mean[0] - 10, 0], abs=0.1)
    assert rest.point.tolist() == [53, 0]
    np.testing.assert_equal(
        rest.interval(), np.maximum(np.subtract(whole.interval(), [10, 1000]), 0)
    )
    np.testing.assert_equal(
        rest.chance_of_reaching(np.array([50, 1])), whole.chance_of_reaching(np.array([60, 1001]))
    )


def test_male_pearson_and_the_top_tenth_of_a_worked_case():
    truth = np.arange(20.0)
    mean = np.concatenate(
        [truth[:17], [30, 18, 16]]
    )  # Off by 13 and 3, and 19 drops out of the top.
    examples = SimpleNamespace(growth=2**truth - 1, log2_growth=truth)
    distribution = tabled(Estimate.of(mean))
    scores = Scored(name="ours", examples=examples, distribution=distribution, baselines={}).scores
    assert scores["test_male"] == pytest.approx(16 / 20)
    assert scores["test_msle"] == pytest.approx((169 + 9) / 20)
    assert scores["test_pearson"] == pytest.approx(stats.pearsonr(mean, truth).statistic)
    assert scores["test_top_tenth"] == 0.5
    assert metrics.pearson(np.ones(20), truth) is None


def test_ties_for_the_top_tenth_score_their_mean_over_all_orders():
    growth = np.array([5, 5, 5, *[0] * 17])
    predicted = np.array([9, 1, 0, 1, 1, *[0] * 15])
    overlaps = [
        len({0, second} & set(true)) / 2
        for second, true in itertools.product([1, 3, 4], itertools.combinations(range(3), 2))
    ]
    assert metrics.top_tenth(predicted, growth) == pytest.approx(np.mean(overlaps))
    assert metrics.top_tenth(np.ones(20), np.arange(20)) == pytest.approx(0.1)
