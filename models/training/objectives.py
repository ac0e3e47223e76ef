"""Training objectives. Each builds the network's input for an item, and computes a loss per example."""

import math
import random
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch

from ...storage.errors import InputError
from ...tasks import FactSentence, Question
from ..backends.language_model import LanguageModel
from ..backends.tokenization import Span, tokenize
from ..nn.choice_head import ChoiceHead
from ..nn.network import Example, Outputs, Target
from ..nn.packing import Row
from ..scoring.choice_encoding import build_choice_example, encode_choices
from ..scoring.prompts import build_choice_span

_MASKED_FRACTION = 0.15


class Objective[Item](ABC):
    """The base class of objectives over `items`, which are tokenized for `model`."""

    def __init__(self, model: LanguageModel, items: Sequence[Item]) -> None:
        self._model, self.items = model, items

    @abstractmethod
    def build_example(self, index: int, rng: random.Random) -> Example:
        """Return the example for `items[index]`. `rng` is the only source of randomness."""

    @abstractmethod
    def compute_losses(self, outputs: Outputs, labels: torch.Tensor) -> torch.Tensor:
        """Return one loss per example, given the network's `outputs` and the correct choice indices `labels`."""

    def get_choice_scores(self, outputs: Outputs) -> torch.Tensor:
        """Return the scores in `outputs` that rank the choices, with shape (examples, choices)."""
        return outputs.log_probabilities

    def _build_masked_example(self, item_id: str, spans: Sequence[Span], label: int = 0) -> Example:
        """Return an example with one fully masked target group per span. Identical masked inputs share a row."""
        tokenizer = self._model.tokenizer
        rows: dict[tuple[int, ...], int] = {}
        groups = []
        for tokens in tokenize(tokenizer, spans, self._model.max_length):
            if not tokens.scored_indexes:
                raise InputError("the data", "the span to predict has no tokens", f"item {item_id!r}")
            masked = (
                tokenizer.mask_token_id if index in tokens.scored_indexes else token
                for index, token in enumerate(tokens.ids)
            )
            row = rows.setdefault(tuple(masked), len(rows))
            groups.append([Target(row, position, tokens.ids[position]) for position in tokens.scored_indexes])
        return Example(list(map(Row, rows)), label=label, targets=groups)


class MultipleChoice(Objective[Question]):
    """Cross-entropy over the choices, plus an optional masked-LM loss (Chang et al. 2020, section 2).

    The masked-LM input (context, question and correct choice) is a separate row, so it cannot leak the label.

    Args:
        model: The language model, for tokenization.
        items: The labeled questions.
        head: The head that scores the choices.
        mlm_weight: The weight of the masked-LM loss, or 0 to omit it.
        facts: For each question, its row indices in `Network.fact_vectors`. Empty without attention.
    """

    def __init__(
        self,
        model: LanguageModel,
        items: Sequence[Question],
        head: ChoiceHead,
        mlm_weight: float,
        facts: Sequence[Sequence[int]] = (),
    ) -> None:
        super().__init__(model, items)
        self._head, self._mlm_weight, self._facts = head, mlm_weight, facts
        self._unmaskable_ids = {*model.tokenizer.all_special_ids, *model.tokenizer.get_added_vocab().values()}
        self._vocabulary_size = len(model.tokenizer)

    def build_example(self, index: int, rng: random.Random) -> Example:
        """Return the example for `items[index]`. `rng` selects the masked tokens."""
        question = self.items[index]
        rows = encode_choices(self._model, question).rows
        example = build_choice_example(self._model, self._head, rows)
        example.label, example.facts = question.label or 0, self._facts[index] if self._facts else ()
        if self._mlm_weight:
            self._add_masked_copy(example, rows[example.label], rng)
        return example

    def _add_masked_copy(self, example: Example, correct_row: Row, rng: random.Random) -> None:
        """Append a masked copy of `correct_row`. As in BERT, 80% of targets are masked, 10% random, 10% unchanged."""
        ids = list(correct_row.ids)
        positions = [position for position, token in enumerate(ids) if token not in self._unmaskable_ids] or [0]
        count = max(1, int(_MASKED_FRACTION * len(positions) + rng.random()))
        targets = [Target(len(example.rows), position, ids[position]) for position in rng.sample(positions, count)]
        for target in targets:
            if (draw := rng.random()) < 0.8:
                ids[target.position] = self._model.tokenizer.mask_token_id
            elif draw < 0.9:
                ids[target.position] = rng.randrange(self._vocabulary_size)
        example.rows.append(Row(ids, correct_row.types))
        example.targets.append(targets)

    def get_choice_scores(self, outputs: Outputs) -> torch.Tensor:
        """Return the head's logits in `outputs`."""
        return outputs.scores

    def compute_losses(self, outputs: Outputs, labels: torch.Tensor) -> torch.Tensor:
        """Return the cross-entropy of `outputs` against `labels`, plus the weighted masked-LM loss."""
        losses = torch.nn.functional.cross_entropy(outputs.scores, labels, reduction="none")
        return losses - self._mlm_weight * outputs.log_probabilities[:, 0] if self._mlm_weight else losses


class MaskedEntity(Objective[FactSentence]):
    """Masked-LM loss on the entire head or tail of a fact's sentence (Chang et al. 2020, section 3.2)."""

    def build_example(self, index: int, rng: random.Random) -> Example:
        """Return `items[index]` with its head or its tail masked, as `rng` selects."""
        sentence = self.items[index]
        span = rng.choice([sentence.head_span, sentence.tail_span])
        return self._build_masked_example(sentence.id, [Span(sentence.text, *span)])

    def compute_losses(self, outputs: Outputs, labels: torch.Tensor) -> torch.Tensor:
        """Return the mean negative log-probability of the masked tokens in `outputs`. `labels` is unused."""
        return -outputs.log_probabilities[:, 0]


class Winograd(Objective[Question]):
    """-log P(correct) + alpha * max(0, log P(incorrect) - log P(correct) + beta) (Kocijan et al. 2019).

    log P is the mean over a candidate's masked tokens, as in `mask` scoring. With several incorrect choices, the
    most probable one is used. `model` tokenizes `items`, and `alpha` and `beta` are the constants above.
    """

    def __init__(self, model: LanguageModel, items: Sequence[Question], alpha: float, beta: float) -> None:
        super().__init__(model, items)
        self._alpha, self._beta = alpha, beta

    def build_example(self, index: int, rng: random.Random) -> Example:
        """Return `items[index]` with one masked target group per choice. `rng` is unused."""
        question = self.items[index]
        spans = [build_choice_span(question, choice, "mask") for choice in question.choices]
        return self._build_masked_example(question.id, spans, question.label or 0)

    def compute_losses(self, outputs: Outputs, labels: torch.Tensor) -> torch.Tensor:
        """Return the margin loss of `outputs`, where `labels` are the correct choices."""
        correct = outputs.log_probabilities.gather(1, labels[:, None])[:, 0]
        incorrect = outputs.log_probabilities.scatter(1, labels[:, None], -math.inf).amax(1)
        return -correct + self._alpha * (incorrect - correct + self._beta).clamp(min=0)
