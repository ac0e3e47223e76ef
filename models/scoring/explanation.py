"""Per-word probability ratios between two choices (Trinh and Le 2018)."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...graph import Page
from ...storage import ParameterError
from ...tasks import Question
from ..backends.tokenization import ScoredSpan, Span
from .prompts import POSSESSIVE_SUFFIX, has_blank, substitute_choice

_WORD = re.compile(r"\s*(\w+(?:['’-]\w+)*|[^\w\s]+)")


class WordRatio(NamedTuple):
    """A word after the blank, and its probability ratio.

    Attributes:
        word: The word or punctuation mark.
        ratio: Its probability given the chosen choice, divided by its probability given the other choice.
    """

    word: str
    ratio: float


@dataclass(frozen=True, slots=True)
class Explanation:
    """A word-by-word comparison of two choices for a blank.

    Attributes:
        chosen: The text of the choice in the numerator of each ratio.
        rival: The text of the choice in the denominator.
        ratios: A `(word, ratio)` record for each word after the blank, in text order.
    """

    chosen: str
    rival: str
    ratios: list[WordRatio]

    @property
    def deciding_word(self) -> str | None:
        """The word with the largest ratio, excluding punctuation. None if no word has a ratio above 1."""
        candidates = [item for item in self.ratios if item.word[0].isalnum() and item.ratio > 1]
        return max(candidates, key=lambda item: (item.ratio, item.word)).word if candidates else None

    def page(self, title: str = "") -> Page:
        """Build an HTML page that shades each word by its ratio.

        Args:
            title: The title of the page.

        Returns:
            A page that can be saved, or displayed in a notebook.
        """
        caption = f'How much likelier each word is after "{self.chosen}" than after "{self.rival}".'
        return Page(title=title, caption=caption, ratios=self.ratios)


def compute_explanation(
    question: Question, chosen: int, rival: int, score_spans: Callable[[Sequence[Span]], list[ScoredSpan]]
) -> Explanation:
    """Compare the choices at the indexes `chosen` and `rival`, with token log-probabilities from `score_spans`.

    Raises `ParameterError` if `question` has no blank.
    """
    if not has_blank(question):
        raise ParameterError(f"per-word ratios require a blank (_), but question {question.id!r} has none")
    chosen_span, rival_span = (_build_suffix_span(question, question.choices[index]) for index in (chosen, rival))
    chosen_scores, rival_scores = score_spans([chosen_span, rival_span])
    ratios = []
    for word in _WORD.finditer(chosen_span.text[chosen_span.start :]):
        chosen_total = _sum_log_probabilities(chosen_span, chosen_scores, word)
        rival_total = _sum_log_probabilities(rival_span, rival_scores, word)
        ratios.append(WordRatio(word[1], math.exp(chosen_total - rival_total)))
    return Explanation(question.choices[chosen], question.choices[rival], ratios)


def _build_suffix_span(question: Question, choice: str) -> Span:
    """Return the span of the text that follows `choice` and its possessive suffix in `question`."""
    parts = substitute_choice(question, choice)
    text = "".join(parts)
    possessive = POSSESSIVE_SUFFIX.match(parts.after)
    return Span(text, len(text) - len(parts.after) + (possessive.end() if possessive else 0), len(text))


def _sum_log_probabilities(span: Span, scores: ScoredSpan, word: re.Match[str]) -> float:
    """Sum the `scores` of the tokens that end inside `word`, whose offsets are relative to `span.start`."""
    tokens = zip(scores.end_offsets, scores.log_probabilities, strict=True)
    return sum(value for end, value in tokens if word.start() < end - span.start <= word.end())
