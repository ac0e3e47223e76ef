"""Scoring choices with a trained head."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import torch
from safetensors.torch import load_file

from ...storage.pretrained import guard_model_loading
from ...tasks import Question
from ..backends.language_model import LanguageModel
from ..metadata import HEAD_FILE, KNOWLEDGE_DIRECTORY, ModelMetadata
from ..nn.choice_head import ChoiceHead
from ..nn.network import Example, Network, Outputs
from .base import AttendedFact, ChoiceScorer, Scores
from .choice_encoding import build_choice_example, encode_choices

if TYPE_CHECKING:
    from ...retrieval import RankedFact
    from ..knowledge.store import KnowledgeStore


class _EncodedQuestions(NamedTuple):
    """For each question: the network's input, whether it was truncated, and its retrieved facts, if any."""

    examples: list[Example]
    truncated: list[bool]
    facts: list[list[RankedFact]]


class ChoiceHeadScorer(ChoiceScorer):
    """Scores choices with the trained `head` on the encoder `model`, attending to facts from `knowledge` if given."""

    scoring_methods = ("choice",)

    def __init__(self, model: LanguageModel, head: ChoiceHead, knowledge: KnowledgeStore | None = None) -> None:
        self._model, self._head, self._knowledge = model, head, knowledge
        self._network = Network(model.model, head).eval()

    @classmethod
    def load(cls, model: LanguageModel, directory: Path, metadata: ModelMetadata) -> ChoiceHeadScorer:
        """Load the head and the facts that `metadata` describes from `directory`. Raises `ModelError` on failure."""
        knowledge, settings = None, metadata.settings
        if settings.attention:
            from ..knowledge.store import KnowledgeStore

            knowledge = KnowledgeStore(
                directory / KNOWLEDGE_DIRECTORY, settings, str(model.model.device), is_legacy_format=metadata.format < 3
            )
        head = ChoiceHead(settings.head, model.model.config.hidden_size, knowledge.encoder.size if knowledge else None)
        with guard_model_loading(directory):
            head.load_state_dict(load_file(directory / HEAD_FILE))
        return cls(model, head.to(model.model.device, model.model.dtype), knowledge)

    @property
    def name(self) -> str:
        """The name of the language model."""
        return self._model.name

    def close(self) -> None:
        """Close the knowledge store, if there is one."""
        if self._knowledge:
            self._knowledge.close()

    def score(self, questions: Sequence[Question], scoring: str | None = None) -> list[Scores]:
        """Return the head's scores for `questions`. `scoring` is `choice` or None. Raises `ModelError` for NaN."""
        self.select_scoring(questions, scoring)
        values: dict[int, list[float]] = {}
        with self._model.lock:
            examples, truncated, _ = self._encode_questions(questions)
            token_counts = [example.token_count for example in examples]
            # `run_rows` groups rows by length itself if padding affects the encoder's output.
            for batch in self._model.iter_batches(range(len(examples)), token_counts.__getitem__, mix_lengths=True):
                outputs = self._run_network([examples[index] for index in batch])
                values.update(zip(batch, outputs.scores.tolist(), strict=True))
        return [
            Scores(values[index][: len(example.choices)], truncated[index]) for index, example in enumerate(examples)
        ]

    def get_attended_facts(self, question: Question, choice: int) -> list[AttendedFact]:
        """Return the facts of `question` with their weights for the choice at index `choice`, by descending weight."""
        with self._model.lock:
            encoded = self._encode_questions([question])
            attention = self._run_network(encoded.examples).attention
        if attention is None:
            return []
        facts = map(AttendedFact, encoded.facts[0], attention[choice].tolist(), strict=False)
        return sorted(facts, key=lambda fact: -fact.weight)

    def _encode_questions(self, questions: Sequence[Question]) -> _EncodedQuestions:
        """Tokenize `questions`, retrieve their facts, and set the network's `fact_vectors`."""
        encoded = [encode_choices(self._model, question) for question in questions]
        examples = [build_choice_example(self._model, self._head, rows) for rows, _ in encoded]
        facts = []
        if self._knowledge:
            facts = self._knowledge.retrieve_facts(questions)
            vectors, indexes_by_question = self._knowledge.encoder.build_table(facts)
            self._network.fact_vectors = vectors.to(self._model.model.device)
            for example, fact_indexes in zip(examples, indexes_by_question, strict=True):
                example.facts = fact_indexes
        return _EncodedQuestions(examples, [truncated for _, truncated in encoded], facts)

    @torch.inference_mode()
    def _run_network(self, examples: Sequence[Example]) -> Outputs:
        outputs = self._network(examples)
        self._model.check_no_nan(outputs.scores)
        return outputs
