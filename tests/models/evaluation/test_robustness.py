"""The robustness reports, computed from fixed predictions."""

import pytest

from sensegraph.models import Prediction, Scores
from sensegraph.models.evaluation.intervals import AccuracyDifference
from sensegraph.models.evaluation.robustness import AnsweredQuestion, build_robustness_reports
from sensegraph.tasks import Question


def make_answered_question(label, predicted, **evidence):
    question = Question(choices=("a", "b"), label=label, evidence=evidence)
    return AnsweredQuestion(question, Prediction.from_scores(question, Scores([predicted == 0, predicted == 1])))


def get_report_values(report):
    return {name: item.gap if isinstance(item, AccuracyDifference) else item.accuracy for name, item in report.items()}


def test_reports_group_accuracies_by_evidence():
    items = [
        make_answered_question(0, 0, twin=1, gender="male", template=1, associative="associative", switched="x"),
        make_answered_question(1, 1, twin=1, gender="female", template=1, associative="non-associative", switched="y"),
        make_answered_question(0, 0, twin=2, gender="male", template=2, associative="non-associative"),
        make_answered_question(1, 0, twin=2, gender="female", template=2, associative="non-associative"),
        make_answered_question(1, 0, twin=3),
    ]
    reports = build_robustness_reports(
        items, lambda questions: [make_answered_question(question.label, 1).prediction for question in questions]
    )
    assert {name: get_report_values(report) for name, report in reports.items()} == {
        "twins": {"all of a pair right": 0.5},
        "switched": {"as written": 1, "switched": 0.5, "consistent": 0.5},
        "associative": pytest.approx(
            {"associative": 1, "non-associative": 2 / 3, "associative - non-associative": 1 / 3}
        ),
        "gender": {"male": 1, "female": 0.5, "male - female": 0.5, "same answer for he and she": 0.5},
    }
