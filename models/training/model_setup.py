"""Load a pretrained encoder, build the network and the objective for a training method, and save the result."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file, save_file

from ...storage import Home
from ...storage.errors import ModelError
from ...storage.files import StrPath
from ...storage.pretrained import suppress_transformers_logging
from ...tasks import QUESTION_WORD, Question
from ..backends.language_model import LanguageModel
from ..config import Settings
from ..knowledge.encoders import FactTable
from ..knowledge.store import have_same_encoder, load_training_facts, read_table_metrics
from ..metadata import HEAD_FILE, KNOWLEDGE_DIRECTORY, read_metadata
from ..nn.choice_head import ChoiceHead
from ..nn.network import Network
from .objectives import MaskedEntity, MultipleChoice, Objective, Winograd

log = logging.getLogger(__name__)


class TrainingInputs(NamedTuple):
    """The `network` to train and its training `objective`."""

    network: Network
    objective: Objective[Any]


class EvaluationInputs(NamedTuple):
    """The `objective` over the evaluation questions, and the `fact_vectors` that its examples index."""

    objective: Objective[Any]
    fact_vectors: torch.Tensor


class ModelSetup:
    """Loads the model `name` on `device` for training on `items` with `settings`.

    Attributes:
        metrics: The fact encoder's metrics under the key `encoder`, after `prepare_training`.

    Raises:
        ModelError: The model cannot be loaded, is not a masked language model, or lacks a head that the loss needs.
    """

    def __init__(self, name: StrPath, settings: Settings, items: Sequence[Any], device: str) -> None:
        torch.manual_seed(settings.seed)
        self._name, self._settings, self._items = name, settings, items
        self._model = LanguageModel.load(str(name), device=device)
        self._head: ChoiceHead | None = None
        self.metrics: dict[str, Any] = {}
        if self._model.kind != "masked":
            raise ModelError(f"`model={name}` is a causal model; training requires a masked language model")
        if settings.loss != "choice":
            self._model.check_language_model_head()
        elif any(QUESTION_WORD in question.question for question in items):
            self._add_question_word_token()

    def _add_question_word_token(self) -> None:
        """Add `[QW]` with the embedding of "what". It is a regular token, because special tokens are split in input."""
        from tokenizers import AddedToken

        model, tokenizer = self._model.model, self._model.tokenizer
        initial_ids = tokenizer.encode(" what", add_special_tokens=False)
        if not tokenizer.add_tokens([AddedToken(QUESTION_WORD, lstrip=True, normalized=False)]):
            return
        token_id = tokenizer.convert_tokens_to_ids(QUESTION_WORD)
        if token_id >= model.get_input_embeddings().num_embeddings:
            with suppress_transformers_logging():
                model.resize_token_embeddings(token_id + 1, mean_resizing=False)
        embeddings = model.get_input_embeddings().weight.data
        embeddings[token_id] = embeddings[initial_ids].mean(0)

    def prepare_training(self, knowledge_directory: Path, home: Home) -> TrainingInputs:
        """Return the network and its objective. Attention reads `knowledge_directory` and caches facts in `home`."""
        settings, model = self._settings, self._model
        if settings.loss == "entity":
            return TrainingInputs(Network(model.model), MaskedEntity(model, self._items))
        if settings.loss == "winograd":
            return TrainingInputs(Network(model.model), Winograd(model, self._items, settings.alpha, settings.beta))
        facts = self._load_facts(self._items, knowledge_directory, home)
        if settings.attention and (metrics := read_table_metrics(knowledge_directory)):
            self.metrics["encoder"] = metrics
            log.info("%s: %s", settings.attention, ", ".join(f"{name} {value:.4g}" for name, value in metrics.items()))
        self._head = self._create_head(facts.vectors.shape[1] if settings.attention else None, knowledge_directory)
        network = Network(model.model, self._head)
        network.fact_vectors = facts.vectors
        if model.missing_weights and settings.mlm_weight:
            log.warning("%s has no trained language-model head, so the masked-LM loss is disabled.", self._name)
        mlm_weight = 0 if model.missing_weights else settings.mlm_weight
        objective = MultipleChoice(model, self._items, self._head, mlm_weight, facts.rows)
        return TrainingInputs(network.to(model.model.device), objective)

    def prepare_evaluation(
        self, questions: Sequence[Question], knowledge_directory: Path, home: Home
    ) -> EvaluationInputs:
        """Return the inputs for evaluating on `questions`, without the masked-LM loss. Call `prepare_training` first.

        Attention reads `knowledge_directory` and caches facts in `home`.
        """
        settings, facts = self._settings, self._load_facts(questions, knowledge_directory, home)
        if self._head:
            return EvaluationInputs(MultipleChoice(self._model, questions, self._head, 0, facts.rows), facts.vectors)
        return EvaluationInputs(Winograd(self._model, questions, settings.alpha, settings.beta), facts.vectors)

    def _load_facts(self, questions: Sequence[Question], knowledge_directory: Path, home: Home) -> FactTable:
        if not self._settings.attention:
            return FactTable(torch.empty(0), [])
        return load_training_facts(knowledge_directory, self._settings, questions, home, str(self._model.model.device))

    def _create_head(self, fact_size: int | None, knowledge_directory: Path) -> ChoiceHead:
        """Return a head with the initial model's weights if they are compatible, or else with seeded random weights."""
        settings = self._settings
        torch.manual_seed(settings.seed)
        head = ChoiceHead(settings.head, self._model.model.config.hidden_size, fact_size)
        if (initial := read_metadata(self._name)) and initial.settings.loss == "choice":
            is_same_kind = (initial.settings.head, initial.settings.attention) == (settings.head, settings.attention)
            if is_same_kind and have_same_encoder(Path(self._name, KNOWLEDGE_DIRECTORY), knowledge_directory):
                head.load_state_dict(load_file(Path(self._name, HEAD_FILE)))
            else:
                log.info("%s has a different head type or fact encoder, so a new head is initialized.", self._name)
        return head

    def save_model(self, directory: Path) -> None:
        """Write the model, tokenizer and head to `directory`. An untrained language-model head is omitted."""
        model = self._model.model
        untrained = {key for key in self._model.missing_weights if not key.startswith(f"{model.base_model_prefix}.")}
        state = {key: value for key, value in model.state_dict().items() if key not in untrained}
        with suppress_transformers_logging():
            model.save_pretrained(directory, state_dict=state)
        self._model.tokenizer.save_pretrained(directory)
        if self._head:
            save_file(self._head.state_dict(), directory / HEAD_FILE)
        for path in directory.rglob("*.safetensors"):  # safetensors ignores the umask and writes owner-only files
            shutil.copymode(directory / "config.json", path)
