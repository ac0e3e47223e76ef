"""Accuracies and their differences, each with a 95% confidence interval."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean, variance
from typing import NamedTuple

import msgspec

_Z_SCORE = 1.959964  # the 97.5th percentile of the standard normal distribution
CreditsBySeed = Sequence[Sequence[float]]
"""For each seed, the credit on each question."""


class Interval(NamedTuple):
    """A 95% confidence interval.

    Attributes:
        low: The lower bound.
        high: The upper bound.
    """

    low: float
    high: float

    def __repr__(self) -> str:
        return repr(tuple(self))  # printed as a plain pair


class Accuracy(msgspec.Struct, frozen=True):
    """An accuracy with its confidence interval.

    Attributes:
        n: The number of questions.
        accuracy: The mean credit, from 0 to 1.
        interval: The 95% confidence interval.
    """

    n: int
    accuracy: float
    interval: Interval

    @classmethod
    def from_credits(cls, credits: Iterable[float]) -> Accuracy:
        """Return the mean of `credits`, with the Wilson score interval.

        `scipy.stats.binomtest` accepts only an integer success count, but ties and means over seeds are fractional.
        """
        credits = list(credits)
        n, mean = len(credits), math.fsum(credits) / len(credits)
        center = (mean + _Z_SCORE**2 / (2 * n)) / (1 + _Z_SCORE**2 / n)
        margin = _Z_SCORE * math.sqrt(mean * (1 - mean) / n + _Z_SCORE**2 / (4 * n**2)) / (1 + _Z_SCORE**2 / n)
        return cls(n, mean, Interval(max(center - margin, 0.0), min(center + margin, 1.0)))


class AccuracyDifference(msgspec.Struct, frozen=True):
    """The difference between two accuracies, with its confidence interval.

    Attributes:
        gap: The first accuracy minus the second, from -1 to 1.
        interval: The 95% confidence interval.
    """

    gap: float
    interval: Interval

    @classmethod
    def from_independent(cls, first: Accuracy, second: Accuracy) -> AccuracyDifference:
        """Return `first` minus `second`, with Newcombe's interval, which is conservative for matched sentences."""
        difference = first.accuracy - second.accuracy
        lower_margin = math.hypot(first.accuracy - first.interval.low, second.interval.high - second.accuracy)
        upper_margin = math.hypot(first.interval.high - first.accuracy, second.accuracy - second.interval.low)
        return cls(difference, Interval(difference - lower_margin, difference + upper_margin))

    @classmethod
    def from_paired(cls, first: CreditsBySeed, second: CreditsBySeed) -> AccuracyDifference:
        """Return the mean of `first` minus that of `second`, two methods that answered the same questions.

        The Student's t margins over the questions and over the seeds are added in quadrature. A method with one seed
        adds no seed variance, so the interval then applies to that run and not to the method.
        """
        question_means = zip(_compute_question_means(first), _compute_question_means(second), strict=True)
        differences = [first_mean - second_mean for first_mean, second_mean in question_means]
        difference = fmean(differences)
        seed_margin = _compute_margin(_compute_seed_means(first), _compute_seed_means(second))
        margin = math.hypot(_compute_margin(differences), seed_margin)
        return cls(difference, Interval(difference - margin, difference + margin))


def average_over_seeds(credits: CreditsBySeed) -> Accuracy:
    """Return the mean of `credits`, with the Wilson interval widened by the Student's t margin over the seeds.

    With one seed, the seed variance cannot be estimated, so the result is the Wilson interval over the questions.
    """
    pooled = Accuracy.from_credits(_compute_question_means(credits))
    seed_margin = _compute_margin(_compute_seed_means(credits))
    lower_margin, upper_margin = (math.hypot(pooled.accuracy - bound, seed_margin) for bound in pooled.interval)
    interval = Interval(max(pooled.accuracy - lower_margin, 0), min(pooled.accuracy + upper_margin, 1))
    return Accuracy(pooled.n, pooled.accuracy, interval)


def _compute_question_means(credits: CreditsBySeed) -> list[float]:
    return [fmean(question_credits) for question_credits in zip(*credits, strict=True)]


def _compute_seed_means(credits: CreditsBySeed) -> list[float]:
    return [fmean(seed_credits) for seed_credits in credits]


def _compute_margin(*samples: Sequence[float]) -> float:
    """Return Welch's 95% margin for a sum or difference of the means of independent `samples`.

    Do not pass the questions and the seeds in one call. If a few seeds agree by chance, the questions dominate the
    degrees of freedom, and coverage falls to 92% with three seeds and 88% with two.
    """
    terms = [(variance(sample) / len(sample), len(sample) - 1) for sample in samples if len(sample) > 1]
    if not (total_variance := math.fsum(term for term, _ in terms)):
        return 0.0
    from scipy.special import stdtrit  # the quantile function behind `scipy.stats.t`, at half of its import time

    degrees_of_freedom = 1 / math.fsum((term / total_variance) ** 2 / degrees for term, degrees in terms)
    return float(stdtrit(degrees_of_freedom, 0.975)) * math.sqrt(total_variance)
