"""The 95% intervals, compared with published values, with SciPy and with a simulation."""

import math

import numpy as np
import pytest
from scipy import stats

from sensegraph.models.evaluation.intervals import Accuracy, AccuracyDifference, average_over_seeds

QUESTION_COUNT, TRIAL_COUNT = 200, 600
MIN_COVERAGE = 0.935  # 95% minus 1.7 standard errors of the simulation


def test_paired_interval_matches_t_table():
    # The differences are 1, 0, 0.5 and 0: mean 0.375, variance 11/48. The seeds score 1 and 0.75: variance 1/32.
    difference = AccuracyDifference.from_paired([[1, 1, 1, 1], [1, 1, 0, 1]], [[0, 1, 0, 1]])
    margin = math.sqrt(3.182**2 * 11 / 48 / 4 + 12.706**2 / 32 / 2)
    assert (difference.gap, *difference.interval) == pytest.approx((0.375, 0.375 - margin, 0.375 + margin), abs=1e-3)


def test_zero_seed_variance_gives_wilson_interval():
    for seed_count in (1, 3):
        assert average_over_seeds([[1] * 8 + [0] * 2] * seed_count).interval == pytest.approx(
            (0.4902, 0.9433), abs=1e-4
        )


def test_intervals_match_newcombe_examples():
    assert Accuracy.from_credits([1] * 81 + [0] * 182).interval == pytest.approx((0.2553, 0.3662), abs=1e-4)
    first, second = Accuracy.from_credits([1] * 56 + [0] * 14), Accuracy.from_credits([1] * 48 + [0] * 32)
    difference = AccuracyDifference.from_independent(first, second)
    assert (difference.gap, *difference.interval) == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)


@pytest.mark.parametrize("correct_count", [0, 2, 19, 20])
def test_wilson_interval_matches_scipy_for_integer_counts(correct_count):
    expected = stats.binomtest(correct_count, 20).proportion_ci(method="wilson")
    accuracy = Accuracy.from_credits([1] * correct_count + [0] * (20 - correct_count))
    assert accuracy.interval == pytest.approx(expected, abs=1e-7)


def test_wilson_interval_does_not_round_fractional_credits():
    lower, fractional, upper = (Accuracy.from_credits([1, 0, credit]).interval for credit in (0, 0.5, 1))
    assert lower.low < fractional.low < upper.low
    assert fractional == pytest.approx((0.1253, 0.8747), abs=1e-4)


def test_paired_interval_matches_scipy_t_tests():
    first, second = np.random.default_rng(0).choice([0, 0.5, 1], (2, 3, 40))
    over_questions = stats.ttest_rel(first.mean(0), second.mean(0)).confidence_interval()
    over_seeds = stats.ttest_ind(first.mean(1), second.mean(1), equal_var=False).confidence_interval()
    interval = AccuracyDifference.from_paired(first.tolist(), second.tolist()).interval
    assert interval.high - interval.low == pytest.approx(math.hypot(np.ptp(over_questions), np.ptp(over_seeds)))


def simulate_credits(rng, difficulties, accuracy, seed_deviation, seed_count):
    """Return credits by seed. A question is correct if its difficulty is below a threshold with the mean `accuracy`."""
    thresholds = rng.normal(accuracy, seed_deviation, (seed_count, 1))
    return (difficulties < thresholds).astype(float).tolist()


@pytest.mark.parametrize("seed_count", [2, 3])
@pytest.mark.parametrize("seed_deviations", [(0.005, 0.005), (0.1, 0.005), (0.1, 0.1)])
def test_intervals_reach_nominal_coverage(seed_count, seed_deviations):
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(TRIAL_COUNT):
        difficulties = rng.random(QUESTION_COUNT)
        other_difficulties = np.where(rng.random(QUESTION_COUNT) < 0.3, rng.random(QUESTION_COUNT), difficulties)
        method = simulate_credits(rng, difficulties, 0.55, seed_deviations[0], seed_count)
        baseline = simulate_credits(rng, other_difficulties, 0.5, seed_deviations[1], seed_count)
        mean, gain = average_over_seeds(method).interval, AccuracyDifference.from_paired(method, baseline).interval
        covered.append((mean[0] <= 0.55 <= mean[1], gain[0] <= 0.05 <= gain[1]))
    assert np.mean(covered, axis=0).min() >= MIN_COVERAGE
