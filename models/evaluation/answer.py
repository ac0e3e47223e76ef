"""Answering one question, with the evidence for the answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...graph import Page
from ...storage import ParameterError
from ...storage.files import StrPath
from ...tasks import BLANK, Question
from ...tasks.question import normalize_blank
from ..scoring.base import AttendedFact, ChoiceScorer, SupportsExplanation, SupportsFactAttention
from ..scoring.explanation import Explanation
from ..scoring.prompts import has_blank
from ..scoring.scorer import Scorer, open_scorer
from .evaluate import predict_questions

_BRACKETED_PRONOUN = re.compile(r"\[(?!MASK\]|QW\])(\w+)\]")


class ScoredChoice(NamedTuple):
    """A choice and its score.

    Attributes:
        score: The score. Higher is better.
        choice: The text of the choice.
    """

    score: float
    choice: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    """The result of `answer`.

    Attributes:
        context: The context, as given.
        question: The question, as given.
        choices: The choices, as given.
        scoring: The scoring method that was used.
        scores: One score for each choice.
        prediction: The index of the best choice, or None for a tie.
        truncated: Whether the context was truncated to fit the model.
        explanation: The per-word ratios between the two best choices. None for a question without a blank, a tie,
            `choice` scoring, or a scorer without an `explain` method.
        facts: The facts that the model attended to, by descending weight. Empty without knowledge attention.
    """

    context: str
    question: str
    choices: tuple[str, ...]
    scoring: str
    scores: list[float]
    prediction: int | None
    truncated: bool
    explanation: Explanation | None
    facts: list[AttendedFact]

    @property
    def answer(self) -> str | None:
        """The text of the best choice, or None for a tie."""
        return None if self.prediction is None else self.choices[self.prediction]

    @property
    def ranking(self) -> list[ScoredChoice]:
        """The `(score, choice)` records, by descending score."""
        return [ScoredChoice(self.scores[index], self.choices[index]) for index in _rank_indexes(self.scores)]

    def page(self) -> Page:
        """Build an HTML page of the attended facts if there are any, otherwise of the scores and per-word ratios.

        Returns:
            A page that can be saved, or displayed in a notebook.
        """
        title = f"{self.context} {self.question}".strip() + f"\n{self.answer or 'A tie'}"
        if self.facts:
            from ...retrieval.results import build_facts_page

            return build_facts_page(self.facts, "attention", title)
        page = self.explanation.page(title) if self.explanation else Page(title=title)
        rows = [(round(score, 3), choice) for score, choice in self.ranking]
        return replace(page, columns=["score", "choice"], rows=rows)


def answer(
    question: str,
    choices: Sequence[str],
    model: ChoiceScorer | StrPath,
    *,
    context: str = "",
    scoring: str | None = None,
) -> Answer:
    """Answer one multiple-choice question.

    Args:
        question: A question, a sentence with one blank (`_`), or a sentence with a pronoun in brackets (`[it]`).
        choices: Two or more non-empty choices.
        model: A scorer, or the Hub name or directory of a model for `Scorer.load`.
        context: Text that precedes the question.
        scoring: The scoring method. By default, the scorer selects it.

    Returns:
        The scores and the best choice, with the per-word ratios or the attended facts if they are available.

    Raises:
        ParameterError: `choices` or `scoring` is invalid.
        ModelError: The model cannot be loaded, or cannot score the question.
    """
    if isinstance(choices, str):
        raise ParameterError(f"`choices` must be a sequence of strings, not the single string {choices!r}")
    parsed = _parse_question(question, choices, context)
    with open_scorer(model) as scorer:
        scoring = scorer.select_scoring([parsed], scoring)
        (prediction,) = predict_questions([parsed], scorer, scoring)
        best, runner_up, *_ = _rank_indexes(prediction.scores)
        # A model with a choice head has two scorers. Report only the evidence of the one that produced the scores.
        source = scorer.get_method_scorer(scoring) if isinstance(scorer, Scorer) else scorer
        explanation = None
        if isinstance(source, SupportsExplanation) and prediction.prediction is not None and has_blank(parsed):
            explanation = source.explain(parsed, best, runner_up)
        facts = source.get_attended_facts(parsed, best) if isinstance(source, SupportsFactAttention) else []
    return Answer(
        context=context,
        question=question,
        choices=parsed.choices,
        scoring=scoring,
        scores=prediction.scores,
        prediction=prediction.prediction,
        truncated=prediction.truncated,
        explanation=explanation,
        facts=facts,
    )


def _parse_question(text: str, choices: Sequence[str], context: str) -> Question:
    """Return a `Question` in which the bracketed pronoun or the blank of `text` is replaced by `BLANK`."""
    pronoun = _BRACKETED_PRONOUN.search(text)
    return Question(
        id="0",
        context=context,
        question=_BRACKETED_PRONOUN.sub(BLANK, text, 1) if pronoun else normalize_blank(text),
        choices=tuple(choices),
        evidence={"pronoun": pronoun[1]} if pronoun else None,
    )


def _rank_indexes(scores: Sequence[float]) -> list[int]:
    """Return the indexes of `scores` by descending score."""
    return sorted(range(len(scores)), key=lambda index: -scores[index])
