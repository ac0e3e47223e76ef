"""Measure how well retrieved facts cover the correct answers, to compare rankers."""

from typing import NamedTuple

from ..graph.fact import normalize_concept_name
from ..tasks import Question
from ..text.words import get_content_stems
from .results import Facts


class WordCoverage(NamedTuple):
    """The mean fraction of a choice's content words that occur in the facts, for `correct` and `incorrect` choices."""

    correct: float
    incorrect: float


class AnswerRecall:
    """Accumulates recall and word overlap over labeled questions. `str()` gives a summary.

    The metrics raise `ZeroDivisionError` until a labeled question has been added.

    Args:
        with_overlap: Also compute `overlap` and `coverage`. They are meaningful only for facts that were retrieved with
            `choices=False`.

    Attributes:
        questions: The number of labeled questions added.
    """

    def __init__(self, *, with_overlap: bool = True) -> None:
        self._with_overlap = with_overlap
        self.questions = 0
        self._hit_count = 0
        self._overlap_credit = self._correct_coverage_sum = self._incorrect_coverage_sum = 0.0

    def add(self, question: Question, facts: Facts) -> None:
        """Update the metrics with one question.

        Args:
            question: The question. It is ignored if it has no label.
            facts: The facts that were retrieved for it.
        """
        if question.label is None:
            return
        names = {fact.head for fact in facts} | {fact.tail for fact in facts}
        self.questions += 1
        self._hit_count += normalize_concept_name(question.choices[question.label]) in names
        if self._with_overlap:
            fact_stems = set().union(*map(get_content_stems, names))
            choice_stems = [set(get_content_stems(choice)) for choice in question.choices]
            overlaps = [len(stems & fact_stems) / max(len(stems), 1) for stems in choice_stems]
            correct_overlap = overlaps[question.label]
            self._overlap_credit += (correct_overlap == max(overlaps)) / overlaps.count(max(overlaps))
            self._correct_coverage_sum += correct_overlap
            self._incorrect_coverage_sum += (sum(overlaps) - correct_overlap) / max(len(overlaps) - 1, 1)

    @property
    def recall(self) -> float:
        """The fraction of questions whose correct answer is the head or the tail of a fact."""
        return self._hit_count / self.questions

    @property
    def overlap(self) -> float:
        """The accuracy of picking the choice with the highest word coverage. A tie among m choices earns 1/m."""
        return self._overlap_credit / self.questions

    @property
    def coverage(self) -> WordCoverage:
        """The mean word coverage of the correct choice and of an incorrect choice."""
        return WordCoverage(self._correct_coverage_sum / self.questions, self._incorrect_coverage_sum / self.questions)

    def __str__(self) -> str:
        text = f"Of {self.questions:,} labeled questions, a fact names the right answer in {self.recall:.1%}"
        if not self._with_overlap:
            return f"{text}."
        coverage = "The facts contain {:.1%} of its words, against {:.1%} of a wrong choice's.".format(*self.coverage)
        return f"{text}, and word overlap with the facts picks it in {self.overlap:.1%}. {coverage}"
