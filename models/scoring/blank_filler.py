"""Filling ATOMIC's `___` with a masked language model."""

import threading
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from ...storage import ModelError
from ...text.lexicon import STOP_WORDS, get_pos_tag, load_pos_tags
from ..backends.loading import load_language_model

if TYPE_CHECKING:
    from ..backends.language_model import LanguageModel

_DEFAULT_MODEL = "google-bert/bert-base-uncased"
_model_loading_lock = threading.Lock()


class MaskedBlankFiller:
    """Fills each `___` with the noun that a masked language model finds most probable in its sentence.

    Pass it to a generator as `fill_blanks`. The model is loaded on the first call. It is thread-safe.

    Args:
        model: The Hub name or directory of a masked language model. The default is `google-bert/bert-base-uncased`.
        device: A torch device. The default is CUDA if it is available, otherwise the CPU.
    """

    def __init__(self, model: str | None = None, *, device: str | None = None) -> None:
        self._name, self._device = model or _DEFAULT_MODEL, device

    @cached_property
    def _model(self) -> LanguageModel:
        model = load_language_model(self._name, self._device)
        if model.kind != "masked":
            raise ModelError(f"model {self._name!r} is not a masked language model, so it cannot fill blanks")
        return model

    @cached_property
    def _nouns_by_token_id(self) -> dict[int, str]:
        """The single-token nouns. Without this restriction, the model predicts pronouns and commas."""
        tokenizer = self._model.tokenizer
        nouns = [
            word for word in load_pos_tags() if word.isalpha() and word.islower() and get_pos_tag(word) in ("NN", "NNS")
        ]
        nouns = [word for word in nouns if word not in STOP_WORDS and len(word) > 2]
        encoded = tokenizer([f" {word}" for word in nouns], add_special_tokens=False)["input_ids"]
        return {
            ids[0]: word
            for word, ids in zip(nouns, encoded, strict=True)
            if len(ids) == 1 and ids[0] != tokenizer.unk_token_id
        }

    def __call__(self, sentences: Sequence[str]) -> list[list[str]]:
        """Predict a noun for each blank.

        Args:
            sentences: Sentences in which each blank is written as `___`.

        Returns:
            For each sentence, one noun for each blank, in text order.

        Raises:
            DependencyError: The `models` extra is not installed.
            ModelError: The model cannot be loaded or is not masked, or a sentence exceeds its maximum length.
        """
        with _model_loading_lock:  # `cached_property` has no lock, so each thread could load its own model
            model = self._model
        with model.lock:
            return self._fill_blanks(model, sentences)

    def _fill_blanks(self, model: LanguageModel, sentences: Sequence[str]) -> list[list[str]]:
        from ..backends.language_model import BatchPosition

        noun_ids, nouns = zip(*self._nouns_by_token_id.items(), strict=True)
        mask, mask_id = model.tokenizer.mask_token, model.tokenizer.mask_token_id
        rows = model.tokenizer([text.replace(mask, "").replace("___", mask) for text in sentences])["input_ids"]
        if (token_count := max(map(len, rows))) > model.max_length:
            raise ModelError(
                f"a sentence with a blank has {token_count} tokens; the maximum of {model.name!r} is {model.max_length}"
            )
        results: list[list[str]] = [[] for _ in sentences]
        for batch in model.iter_batches(range(len(rows)), lambda index: len(rows[index])):
            blanks = [
                BatchPosition(row, position)
                for row, index in enumerate(batch)
                for position, token_id in enumerate(rows[index])
                if token_id == mask_id
            ]
            inputs = model.build_padded_inputs([rows[index] for index in batch])
            noun_indexes = model.compute_log_probabilities(inputs, blanks)[:, list(noun_ids)].argmax(1).tolist()
            for blank, noun_index in zip(blanks, noun_indexes, strict=True):
                results[batch[blank.row]].append(nouns[noun_index])
        return results
