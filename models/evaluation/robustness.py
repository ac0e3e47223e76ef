"""Robustness reports: twin pairs, switched candidates, associative items, gender and stereotypes."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from ...tasks import Question
from .intervals import Accuracy, AccuracyDifference
from .predictions import Prediction

Report = dict[str, Accuracy | AccuracyDifference]
_Predictor = Callable[[list[Question]], list[Prediction]]

# For each key of `Question.evidence`, the two values whose accuracy difference is reported.
_CONTRASTS = {
    "associative": ("associative", "non-associative"),
    "gender": ("male", "female"),
    "stereotype": ("pro", "anti"),
}


class AnsweredQuestion(NamedTuple):
    """A `question` and the `prediction` for it."""

    question: Question
    prediction: Prediction


def build_robustness_reports(answered: Sequence[AnsweredQuestion], predict: _Predictor) -> dict[str, Report]:
    """Return the reports that the `evidence` of `answered` supports, by name. `predict` scores switched sentences."""
    reports = {"twins": _build_twins_report(answered), "switched": _build_switched_report(answered, predict)}
    for key, (first, second) in _CONTRASTS.items():
        reports[key] = _build_contrast_report(answered, key, first, second)
    if agreements := list(_iter_gender_agreements(answered)):
        reports["gender"]["same answer for he and she"] = Accuracy.from_credits(agreements)
    return {name: report for name, report in reports.items() if report}


def _group_by_evidence(answered: Sequence[AnsweredQuestion], key: str) -> dict[Any, list[AnsweredQuestion]]:
    """Group `answered` by `evidence[key]`, omitting the questions without `key`."""
    groups: defaultdict[Any, list[AnsweredQuestion]] = defaultdict(list)
    for item in answered:
        if key in (evidence := item.question.evidence or {}):
            groups[evidence[key]].append(item)
    return groups


def _build_contrast_report(answered: Sequence[AnsweredQuestion], key: str, first: str, second: str) -> Report:
    """Report the accuracy for each value of `evidence[key]`, and the difference between `first` and `second`."""
    accuracies = {
        str(value): Accuracy.from_credits(item.prediction.credit for item in group)
        for value, group in _group_by_evidence(answered, key).items()
    }
    report: Report = {**accuracies}
    if {first, second} <= accuracies.keys():
        report[f"{first} - {second}"] = AccuracyDifference.from_independent(accuracies[first], accuracies[second])
    return report


def _build_twins_report(answered: Sequence[AnsweredQuestion]) -> Report:
    """Report the fraction of twin groups in `answered` in which every question is correct.

    A model that ignores the word that differs between twins scores 50% on questions and 0% on pairs.
    """
    groups = [group for group in _group_by_evidence(answered, "twin").values() if len(group) > 1]
    credits = [math.prod(item.prediction.credit for item in group) for group in groups]
    return {"all of a pair right": Accuracy.from_credits(credits)} if credits else {}


def _build_switched_report(answered: Sequence[AnsweredQuestion], predict: _Predictor) -> Report:
    """Report the accuracy before and after swapping the candidates, which flips the label (Trichelair et al. 2019)."""
    original, switched_questions = [], []
    for text, group in _group_by_evidence(answered, "switched").items():
        for question, prediction in group:
            original.append(prediction)
            switched_questions.append(msgspec.structs.replace(question, question=text, label=1 - (question.label or 0)))
    if not original:
        return {}
    switched = predict(switched_questions)
    agreements = map(_compute_agreement, original, switched, strict=True)
    return {
        "as written": Accuracy.from_credits(prediction.credit for prediction in original),
        "switched": Accuracy.from_credits(prediction.credit for prediction in switched),
        "consistent": Accuracy.from_credits(1 - agreement for agreement in agreements),
    }


def _iter_gender_agreements(answered: Sequence[AnsweredQuestion]) -> Iterator[float]:
    """Yield, for each template in `answered`, the agreement between its male and female predictions."""
    for group in _group_by_evidence(answered, "template").values():
        by_gender = _group_by_evidence(group, "gender")
        if "male" in by_gender and "female" in by_gender:
            yield _compute_agreement(by_gender["male"][0].prediction, by_gender["female"][0].prediction)


def _compute_agreement(first: Prediction, second: Prediction) -> float:
    """Return the probability that `first` and `second` select the same choice if ties are broken at random."""
    return len(set(first.best) & set(second.best)) / (len(first.best) * len(second.best))
