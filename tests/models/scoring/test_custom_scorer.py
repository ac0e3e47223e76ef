"""`evaluate` and `answer` with user-defined scorers."""

import math

import msgspec
import numpy as np
import pytest

from sensegraph.models import ChoiceScorer, Scores, answer, evaluate
from sensegraph.storage import ModelError, ParameterError
from sensegraph.tasks import Question

QUESTIONS = [
    Question(id="a", question="Which is longer?", choices=("ox", "giraffe"), label=1),
    Question(id="b", question="Which is shorter?", choices=("ox", "giraffe"), label=0),
    Question(id="c", question="Which is longer?", choices=("cat", "dog"), label=0),
    Question(id="d", question="Which is longer?", choices=("zebra", "ox"), label=0),
]


class LengthScorer(ChoiceScorer):
    scoring_methods = ("longest", "shortest")

    def score(self, questions, scoring=None):
        sign = 1 if scoring == "longest" else -1
        return [Scores([sign * len(choice) for choice in question.choices]) for question in questions]


class FixedScorer(ChoiceScorer):
    def __init__(self, results):
        self._results = results

    def score(self, questions, scoring=None):
        return self._results


def test_evaluate_uses_first_method_by_default():
    result = evaluate(QUESTIONS, LengthScorer())
    assert (result.model, result.scoring, result.accuracy, result.ties) == ("LengthScorer", "longest", 2.5 / 4, 1)


def test_evaluate_validates_and_passes_scoring():
    assert evaluate(QUESTIONS, LengthScorer(), "shortest").accuracy == 1.5 / 4
    with pytest.raises(ParameterError, match=r"`scoring='pll'`.*longest, shortest"):
        evaluate(QUESTIONS, LengthScorer(), "pll")


def test_scorer_need_not_inherit_from_protocol():
    class StructuralScorer:
        name, scoring_methods = "structural", ("first",)

        def select_scoring(self, questions, scoring=None):
            return "first"

        def score(self, questions, scoring=None):
            return [Scores([1, 0]) for _ in questions]

    result = evaluate(QUESTIONS, StructuralScorer())
    assert (result.model, result.accuracy) == ("structural", 0.75)


def test_numpy_scores_are_serializable():
    result = evaluate(QUESTIONS[:1], FixedScorer([Scores(np.array([1, 2], dtype=np.float32))]))
    assert msgspec.json.decode(msgspec.json.encode(result))["predictions"][0]["scores"] == [1, 2]


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ([], "0 results for 1 questions"),
        ([[1, 2]], "expected Scores"),
        ([Scores([1])], "expected 2 numbers"),
        ([Scores([1, math.nan])], "NaN"),
    ],
)
def test_evaluate_rejects_malformed_scores(results, message):
    with pytest.raises(ModelError, match=message):
        evaluate(QUESTIONS[:1], FixedScorer(results))


def test_answer_accepts_scorer_without_explain():
    result = answer("The _ is tall.", ["ox", "giraffe"], LengthScorer())
    assert (result.answer, result.explanation, result.facts) == ("giraffe", None, [])
    assert result.page().rows == [(7, "giraffe"), (2, "ox")]


def test_answer_returns_none_for_tie():
    result = answer("Which?", ["cat", "dog"], LengthScorer())
    assert (result.answer, result.prediction, result.page().title) == (None, None, "Which?\nA tie")
