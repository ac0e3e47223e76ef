"""Evaluating a scorer on a task."""

import math
from collections.abc import Iterable, Sequence
from functools import partial

import msgspec

from ...storage import ModelError, NoDataError
from ...storage.files import StrPath
from ...tasks import Question
from ..scoring.base import ChoiceScorer, Scores, validate_choices
from ..scoring.scorer import open_scorer
from .intervals import Accuracy, Interval
from .predictions import Prediction
from .robustness import AnsweredQuestion, Report, build_robustness_reports

_QUESTIONS_PER_CHUNK = 2_000  # bounds the memory for token IDs and their masked copies


class Evaluation(msgspec.Struct, frozen=True, kw_only=True):
    """The result of `evaluate`.

    Attributes:
        model: The name of the scorer.
        scoring: The scoring method that was used.
        n: The number of questions.
        labelled: The number of questions with a label.
        accuracy: The mean credit over the labeled questions, from 0 to 1, or None if there are none. A tie among m
            choices that includes the correct one has credit 1/m.
        interval: The 95% Wilson interval of `accuracy`, or None if there are no labels.
        ties: The number of questions on which distinct choices share the best score.
        truncated: The number of questions whose context was truncated.
        reports: The robustness reports that the questions' `evidence` supports, by name.
        predictions: One prediction for each question, in input order.
    """

    model: str
    scoring: str
    n: int
    labelled: int
    accuracy: float | None
    interval: Interval | None
    ties: int
    truncated: int
    reports: dict[str, Report]
    predictions: list[Prediction]


def evaluate(questions: Iterable[Question], model: ChoiceScorer | StrPath, scoring: str | None = None) -> Evaluation:
    """Score every question, and compute the accuracy and the robustness reports.

    Args:
        questions: The questions, with or without labels.
        model: A `Scorer`, your own `ChoiceScorer`, or the Hub name or directory of a model for `Scorer.load`.
        scoring: The scoring method. By default, the scorer selects one for the whole task.

    Returns:
        The predictions and their summary statistics.

    Raises:
        NoDataError: `questions` is empty.
        ParameterError: A question has invalid choices, or `scoring` is invalid.
        ModelError: The model cannot be loaded, or the scorer did not return one number for each choice.
    """
    questions = list(questions)
    if not questions:
        raise NoDataError("there are no questions to evaluate")
    with open_scorer(model) as scorer:
        scoring = scorer.select_scoring(questions, scoring)
        predict = partial(predict_questions, scorer=scorer, scoring=scoring)
        predictions = predict(questions)
        answered = map(AnsweredQuestion, questions, predictions, strict=True)
        labeled = [item for item in answered if item.question.label is not None]
        reports = build_robustness_reports(labeled, predict)
    overall = Accuracy.from_credits(item.prediction.credit for item in labeled) if labeled else None
    return Evaluation(
        model=scorer.name,
        scoring=scoring,
        n=len(questions),
        labelled=len(labeled),
        accuracy=overall.accuracy if overall else None,
        interval=overall.interval if overall else None,
        ties=sum(prediction.prediction is None for prediction in predictions),
        truncated=sum(prediction.truncated for prediction in predictions),
        reports=reports,
        predictions=predictions,
    )


def predict_questions(questions: Sequence[Question], scorer: ChoiceScorer, scoring: str) -> list[Prediction]:
    """Score `questions` in chunks with the method `scoring` of `scorer`, and return their predictions.

    Raises `ParameterError` for invalid choices, and `ModelError` unless `scorer` returns one number for each choice.
    """
    validate_choices(questions)
    predictions = []
    for start in range(0, len(questions), _QUESTIONS_PER_CHUNK):
        chunk = questions[start : start + _QUESTIONS_PER_CHUNK]
        results = list(scorer.score(chunk, scoring))
        if len(results) != len(chunk):
            raise ModelError(f"scorer {scorer.name!r} returned {len(results)} results for {len(chunk)} questions")
        for question, scores in zip(chunk, results, strict=True):
            predictions.append(Prediction.from_scores(question, _validate_scores(scores, question, scorer.name)))
    return predictions


def _validate_scores(scores: object, question: Question, scorer_name: str) -> Scores:
    """Return `scores` with built-in floats. Raises `ModelError` unless it has a number for each choice."""
    if not isinstance(scores, Scores):
        raise ModelError(f"scorer {scorer_name!r} returned a {type(scores).__name__} for a question; expected Scores")
    values = [float(value) for value in scores.values]
    if len(values) != len(question.choices) or any(map(math.isnan, values)):
        raise ModelError(
            f"scorer {scorer_name!r} returned {values} for question {question.id!r}; "
            f"expected {len(question.choices)} numbers, none of them NaN"
        )
    return Scores(values, bool(scores.truncated))
