"""The predictive distribution against known ones, and scores against cases worked by hand."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from cascade_jax.evaluation import metrics
from cascade_jax.evaluation.calibration import Calibration, Estimate
from cascade_jax.evaluation.distribution import Distribution
from cascade_jax.evaluation.scored import Scored


def test_calibration_recovers_a_known_distribution():
    random = np.random.default_rng(0)
    mean, spread = random.uniform(6, 9, 40_000), random.uniform(0.2, 0.8, 40_000)
    calibration = Calibration.fit(Estimate(mean, spread), random.normal(mean, 2 * spread), 40_000)
    new = Estimate(np.full(3, 8.0), np.full(3, 0.5))  # N(8, 1).
    low, high = Distribution(new, calibration).interval(0.8)
    np.testing.assert_allclose(np.log2([low[0] + 1, high[0] + 1]), [6.718, 9.282], atol=0.07)
    chances = Distribution(new, calibration).chance_of_reaching(np.array([0, 255, 511]))
    np.testing.assert_allclose(chances, [1, 0.5, 0.159], atol=0.02)


@pytest.mark.parametrize("share", [0.001, 0.05, 0.5, 0.999])
def test_a_share_of_growth_has_the_distribution_of_binomial_draws(share):
    random, count = np.random.default_rng(0), 400_000
    truth = random.logistic(6, 0.5, count).clip(0)
    calibration = Calibration.fit(Estimate.of(np.full(count, 6.0)), truth, count)
    kept = random.binomial(np.round(2**truth - 1).astype(int), share)
    new, shares = Estimate.of(np.full(3, 6.0)), np.full(3, share)
    wanted = np.array([1, *np.quantile(kept, [0.6, 0.95]).round().clip(1)])
    chances = Distribution(new, calibration, shares).chance_of_reaching(wanted)
    np.testing.assert_allclose(chances, (kept >= wanted[:, None]).mean(axis=1), rtol=0.1)
    low, high = (x[0] for x in Distribution(new, calibration, shares).interval(0.8))
    np.testing.assert_allclose([low, high], np.quantile(kept, [0.1, 0.9]), atol=1, rtol=0.05)


def test_the_interval_score_of_a_worked_case():
    low, high, growth = np.array([1, 1]), np.array([7, 7]), np.array([3, 15])
    assert metrics.interval_score(low, high, growth) == pytest.approx((2 + 2 + 10) / 2)


def test_growth_that_has_come_already_shifts_the_whole_distribution():
    truth = np.random.default_rng(0).normal(6, 1, 2000)
    calibration = Calibration.fit(Estimate.of(np.full(2000, 6.0)), truth, 2000)
    whole, rest = (
        Distribution(Estimate.of(np.full(2, 6.0)), calibration, since=np.array(x))
        for x in ([0, 0], [10, 1000])
    )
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
    distribution = Distribution(Estimate.of(mean), Calibration.fit(Estimate.of(mean), truth, 20))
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
