"""Converting scores to a prediction that does not depend on the order of the choices."""

import msgspec

from ...tasks import Question
from ..scoring.base import Scores

_TIE_TOLERANCE = 1e-6


class Prediction(msgspec.Struct, frozen=True):
    """The result for one question.

    Attributes:
        id: The ID of the question.
        scores: One score for each choice. Higher is better.
        prediction: The index of the best choice, or None if distinct choices share the best score.
        best: The indexes of the choices within 1e-6 of the best score. Choices with the same text appear once: as
            `label` if the text is correct, otherwise as the first duplicate.
        label: The index of the correct choice, or None if the question has no label.
        truncated: Whether the context was truncated to fit the model.
    """

    id: str
    scores: list[float]
    prediction: int | None
    best: list[int]
    label: int | None
    truncated: bool

    @classmethod
    def from_scores(cls, question: Question, scores: Scores) -> Prediction:
        """Select the best choices of a question. Choices with the same text count as one.

        Args:
            question: The question.
            scores: The scores of its choices.

        Returns:
            The prediction.
        """
        texts = [choice.split() for choice in question.choices]
        correct_text = next((text for index, text in enumerate(texts) if index == question.label), None)
        threshold = max(scores.values) - _TIE_TOLERANCE
        best_texts = (text for text, value in zip(texts, scores.values, strict=True) if value >= threshold)
        best = sorted({(question.label or 0) if text == correct_text else texts.index(text) for text in best_texts})
        return cls(
            question.id, scores.values, best[0] if len(best) == 1 else None, best, question.label, scores.truncated
        )

    @property
    def credit(self) -> float:
        """The probability of a correct answer if ties are broken uniformly at random."""
        return (self.label in self.best) / len(self.best)
