"""The scorer protocol, which `evaluate` and `answer` accept, and its optional extensions."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

from ...storage import ParameterError
from ...tasks import Question
from .explanation import Explanation

if TYPE_CHECKING:
    from ...retrieval import RankedFact


class Scores(NamedTuple):
    """The scores of one question's choices.

    Attributes:
        values: One score for each choice, in the order of `Question.choices`. Higher is better.
        truncated: Whether the context was truncated to fit the model.
    """

    values: list[float]
    truncated: bool = False


class AttendedFact(NamedTuple):
    """A retrieved fact and its attention weight.

    Attributes:
        fact: The fact.
        weight: The attention weight, averaged over the tokens of one choice.
    """

    fact: RankedFact
    weight: float


class ChoiceScorer(Protocol):
    """The protocol of an object that scores the choices of multiple-choice questions.

    A subclass needs to implement only `score`. A class that does not inherit from it must define every member.

    Attributes:
        scoring_methods: The valid values of `scoring`. The first is the default, unless `select_scoring` is overridden.
    """

    scoring_methods: tuple[str, ...] = ("custom",)

    @property
    def name(self) -> str:
        """The name in `Evaluation.model` and in error messages. The default is the class name."""
        return type(self).__name__

    def select_scoring(self, questions: Sequence[Question], scoring: str | None = None) -> str:
        """Validate `scoring`, or select the default method. `evaluate` calls this once, with the whole task.

        Args:
            questions: The questions that will be scored.
            scoring: The requested method, or None for the default.

        Returns:
            One of `scoring_methods`.

        Raises:
            ParameterError: `scoring` is not in `scoring_methods`.
        """
        if scoring and scoring not in self.scoring_methods:
            raise ParameterError(
                f"model {self.name!r} does not support `scoring={scoring!r}`; "
                f"expected one of: {', '.join(self.scoring_methods)}"
            )
        return scoring or self.scoring_methods[0]

    def score(self, questions: Sequence[Question], scoring: str | None = None) -> list[Scores]:
        """Score every choice of every question.

        Args:
            questions: The questions. `evaluate` passes at most 2,000 per call.
            scoring: The method. `evaluate` passes the result of `select_scoring`.

        Returns:
            One `Scores` for each question, in the same order.

        Raises:
            NotImplementedError: The subclass does not override this method.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement score(questions, scoring)")


@runtime_checkable
class SupportsExplanation(Protocol):
    """A scorer that can compare two choices word by word. `answer` uses it for a question with a blank."""

    def explain(self, question: Question, chosen: int, rival: int) -> Explanation:
        """Return the per-word probability ratios between the choices at the indexes `chosen` and `rival`."""
        ...


@runtime_checkable
class SupportsFactAttention(Protocol):
    """A scorer that attends to retrieved facts. `answer` reports the facts of the best choice."""

    def get_attended_facts(self, question: Question, choice: int) -> list[AttendedFact]:
        """Return the facts of `question` with their weights for the choice at index `choice`, by descending weight."""
        ...


def validate_choices(questions: Iterable[Question]) -> None:
    """Raise `ParameterError` if one of `questions` has fewer than two choices, or an empty choice."""
    for question in questions:
        if len(question.choices) < 2 or not all(choice.strip() for choice in question.choices):
            raise ParameterError(f"question {question.id!r} needs two or more choices, none of them empty")
