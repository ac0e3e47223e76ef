"""`Scorer`: loads a Hugging Face model, and delegates to the scorer class for its kind."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ...storage import ParameterError
from ...storage.files import StrPath
from ...tasks import Question
from ..backends.loading import load_language_model
from ..metadata import read_metadata
from .base import AttendedFact, ChoiceScorer, Scores, validate_choices
from .explanation import Explanation

if TYPE_CHECKING:
    from ..backends.language_model import LanguageModel, Precision
    from .choice_head import ChoiceHeadScorer
    from .token_scorer import TokenScorer


def _create_token_scorer(model: LanguageModel) -> TokenScorer:
    """Return the scorer for `model.kind`. The imports are local because they load torch."""
    from .causal import CausalScorer
    from .masked import MaskedScorer

    return {"causal": CausalScorer, "masked": MaskedScorer}[model.kind](model)


class Scorer(ChoiceScorer):
    """Scores choices with a causal, masked or trained Hugging Face model. Create one with `load` or `wrap`.

    It is thread-safe: concurrent calls run one at a time.

    Args:
        model: The language model.
        head_scorer: The scorer for the model's trained choice head, if it has one. Its method is then the default.

    Attributes:
        model: The language model. `model.model` and `model.tokenizer` are the Hugging Face objects.
        scoring_methods: The values of `scoring` that the model supports.
    """

    def __init__(self, model: LanguageModel, head_scorer: ChoiceHeadScorer | None = None) -> None:
        self.model = model
        self._head_scorer, self._token_scorer = head_scorer, _create_token_scorer(model)
        self._default_scorer: ChoiceScorer = head_scorer or self._token_scorer
        self._scorers_by_method = {
            method: scorer for scorer in (self._default_scorer, self._token_scorer) for method in scorer.scoring_methods
        }
        self.scoring_methods = tuple(self._scorers_by_method)

    @classmethod
    def load(cls, name: StrPath, *, device: str | None = None, precision: Precision = "fp32") -> Self:
        """Load a model, with its choice head if it was trained with the choice loss.

        Args:
            name: A model name on the Hugging Face Hub, or a model directory.
            device: A torch device. The default is CUDA if it is available, otherwise the CPU.
            precision: `fp32`, `bf16` or `fp16`.

        Returns:
            A scorer for the model.

        Raises:
            DependencyError: The `models` extra is not installed.
            InputError: The model's `sensegraph.json` is corrupt.
            ModelError: The model cannot be loaded, is neither causal nor masked, or has no trained head.
        """
        model, metadata = load_language_model(name, device, precision), read_metadata(name)
        if not metadata or metadata.settings.loss != "choice":
            model.check_language_model_head()
            return cls(model)
        from .choice_head import ChoiceHeadScorer

        return cls(model, ChoiceHeadScorer.load(model, Path(name), metadata))

    @classmethod
    def wrap(cls, model: Any, tokenizer: Any) -> Self:
        """Create a scorer for a model that is already in memory.

        Args:
            model: A causal or masked Hugging Face language model. It is put in evaluation mode.
            tokenizer: Its fast tokenizer.

        Returns:
            A scorer that shares `model`'s weights and device.

        Raises:
            ModelError: `model` is neither causal nor masked.
        """
        from ..backends.language_model import LanguageModel

        return cls(LanguageModel(model, tokenizer))

    @property
    def name(self) -> str:
        """The Hub name or the directory of the model."""
        return self.model.name

    def close(self) -> None:
        """Close the graph of a model with knowledge attention. For other models, this does nothing."""
        if self._head_scorer:
            self._head_scorer.close()

    def select_scoring(self, questions: Sequence[Question], scoring: str | None = None) -> str:
        """Validate `scoring`, or select the default method for the model and the questions.

        Args:
            questions: The questions that will be scored.
            scoring: The requested method, or None for the default.

        Returns:
            One of `scoring_methods`.

        Raises:
            ParameterError: The model or the questions do not support `scoring`, or there is no unambiguous default.
        """
        return self.get_method_scorer(scoring).select_scoring(questions, scoring)

    def score(self, questions: Sequence[Question], scoring: str | None = None) -> list[Scores]:
        """Score every choice of every question.

        Args:
            questions: The questions, each with two or more non-empty choices.
            scoring: One of `scoring_methods`. The default is the result of `select_scoring`.

        Returns:
            One `Scores` for each question, in the same order.

        Raises:
            ParameterError: A question has invalid choices, or `scoring` is invalid.
            ModelError: A scored span exceeds the model's maximum length, or the model returned NaN.
        """
        validate_choices(questions)
        return self.get_method_scorer(scoring).score(questions, scoring)

    def explain(self, question: Question, chosen: int, rival: int) -> Explanation:
        """Compare two choices by the probability of each word after the blank (Trinh and Le 2018).

        Args:
            question: A question with a blank.
            chosen: The index of the choice in the numerator of each ratio.
            rival: The index of the choice in the denominator.

        Returns:
            The ratio for each word, and the deciding word.

        Raises:
            ParameterError: `question` has no blank.
            ModelError: The model has no trained language-model head, or the text exceeds its maximum length.
        """
        return self._token_scorer.explain(question, chosen, rival)

    def get_attended_facts(self, question: Question, choice: int) -> list[AttendedFact]:
        """Return the facts that a model with knowledge attention retrieves for a question.

        Args:
            question: The question.
            choice: The index of the choice over whose tokens the attention weights are averaged.

        Returns:
            `(fact, weight)` records by descending weight. The list is empty for a model without knowledge attention.
        """
        return self._head_scorer.get_attended_facts(question, choice) if self._head_scorer else []

    def get_method_scorer(self, scoring: str | None) -> ChoiceScorer:
        """Return the underlying causal, masked or choice-head scorer that implements a method.

        Args:
            scoring: One of `scoring_methods`, or None for the scorer of the default method.

        Returns:
            The underlying scorer.

        Raises:
            ParameterError: The model does not support `scoring`.
        """
        if not scoring:
            return self._default_scorer
        if scoring == "choice" and not self._head_scorer:
            raise ParameterError(f"model {self.name!r} has no choice head, which `scoring='choice'` requires; train it")
        return self._scorers_by_method[super().select_scoring((), scoring)]


@contextmanager
def open_scorer(model: ChoiceScorer | StrPath) -> Iterator[ChoiceScorer]:
    """Yield `model` if it is a scorer. If it is a name or a path, load a `Scorer`, and close it on exit."""
    if isinstance(model, str | os.PathLike):
        with closing(Scorer.load(model)) as scorer:
            yield scorer
    else:
        yield model
