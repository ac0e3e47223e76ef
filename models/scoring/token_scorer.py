"""The base class of the scorers that sum or average token log-probabilities."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from itertools import islice

from ...storage import ModelError, ParameterError
from ...tasks import Question
from ..backends.language_model import LanguageModel
from ..backends.tokenization import ScoredSpan, Span
from .base import ChoiceScorer, Scores
from .explanation import Explanation, compute_explanation
from .prompts import build_choice_span, has_blank


class TokenScorer(ChoiceScorer):
    """Scores a choice by the log-probabilities that the language model `model` gives to a span of text.

    A subclass sets `scoring_methods` and implements the three abstract methods.
    """

    def __init__(self, model: LanguageModel) -> None:
        self._model = model

    @property
    def name(self) -> str:
        """The name of the language model."""
        return self._model.name

    @abstractmethod
    def select_default_scoring(self, questions: Sequence[Question]) -> str:
        """Return the default method for `questions`."""

    @abstractmethod
    def is_averaged(self, question: Question, scoring: str) -> bool:
        """Return whether `scoring` averages the token log-probabilities of `question` instead of summing them."""

    @abstractmethod
    def score_spans(self, spans: Sequence[Span], scoring: str | None = None) -> list[ScoredSpan]:
        """Return the token log-probabilities of `spans`. The caller holds the model's lock.

        `scoring` is None for an explanation, which needs each token's probability given all of its context.
        """

    def allows_empty_span(self, scoring: str) -> bool:
        """Return whether a span without tokens is valid for `scoring`. Such a span has the score 0."""
        return False

    def select_scoring(self, questions: Sequence[Question], scoring: str | None = None) -> str:
        """Return `scoring`, or the default method for `questions`.

        Raises `ParameterError` if `scoring` is unsupported, or if it is None and most but not all questions have a
        blank, which usually indicates a malformed question.
        """
        if scoring:
            return super().select_scoring(questions, scoring)
        blank_count = sum(map(has_blank, questions))
        if len(questions) / 2 < blank_count < len(questions):
            outlier = next(question for question in questions if not has_blank(question))
            raise ParameterError(
                f"cannot infer `scoring`: {blank_count} of {len(questions)} questions contain one blank (_), "
                f"but question {outlier.id!r} does not; correct it, or set `scoring`"
            )
        return self.select_default_scoring(questions)

    def score(self, questions: Sequence[Question], scoring: str | None = None) -> list[Scores]:
        """Return the scores of `questions` by the method `scoring`. Raises `ModelError` if a choice has no tokens."""
        scoring = self.select_scoring(questions, scoring)
        spans = [build_choice_span(question, choice, scoring) for question in questions for choice in question.choices]
        with self._model.lock:
            scored_spans = iter(self.score_spans(spans, scoring) if spans else ())
        results = []
        for question in questions:
            choices = list(islice(scored_spans, len(question.choices)))
            if not self.allows_empty_span(scoring) and not all(choice.end_offsets for choice in choices):
                raise ModelError(f"the tokenizer of {self.name!r} returned no tokens for a choice of {question.id!r}")
            is_averaged = self.is_averaged(question, scoring)
            values = [
                math.fsum(choice.log_probabilities) / (len(choice.end_offsets) if is_averaged else 1)
                for choice in choices
            ]
            results.append(Scores(values, any(choice.truncated for choice in choices)))
        return results

    def explain(self, question: Question, chosen: int, rival: int) -> Explanation:
        """Return the per-word ratios between the choices of `question` at the indexes `chosen` and `rival`."""
        with self._model.lock:
            return compute_explanation(question, chosen, rival, self.score_spans)
