"""A masked language model with an optional head that scores choices. All training objectives use it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import nn

from .choice_head import ChoiceHead
from .knowledge_attention import KnowledgeAttention, max_pool
from .packing import Packing, Row, enable_packed_attention, run_rows


class Target(NamedTuple):
    """A masked token: the ID `token` is to be predicted at `position` of the example's row with index `row`."""

    row: int
    position: int
    token: int


class Choice(NamedTuple):
    """The token `positions` that the head pools for one choice, in the example's row with index `row`."""

    row: int
    positions: range


@dataclass(slots=True)
class Example:
    """The network's input for one question or sentence.

    Attributes:
        rows: The token sequences.
        choices: The tokens to pool for each choice.
        label: The index of the correct choice or target group.
        targets: Groups of masked tokens.
        facts: Row indices into `Network.fact_vectors`.
    """

    rows: list[Row]
    choices: Sequence[Choice] = ()
    label: int = 0
    targets: list[list[Target]] = field(default_factory=list)
    facts: Sequence[int] = ()

    @property
    def token_count(self) -> int:
        """The number of tokens in all rows."""
        return sum(len(row.ids) for row in self.rows)


class Outputs(NamedTuple):
    """The network's output for a batch.

    Attributes:
        scores: Choice logits of shape (examples, choices), padded with -inf.
        log_probabilities: The mean over each target group, of shape (examples, groups), padded with -inf.
        attention: Attention weights averaged over each choice's tokens, of shape (all choices, facts), or None.
    """

    scores: torch.Tensor
    log_probabilities: torch.Tensor
    attention: torch.Tensor | None


class Network(nn.Module):
    """Combines the Hugging Face masked `language_model` with an optional `head`, and enables packed attention on it."""

    def __init__(self, language_model: Any, head: ChoiceHead | None = None) -> None:
        super().__init__()
        enable_packed_attention(language_model)
        self.language_model, self.head = language_model, head
        self.fact_vectors: torch.Tensor
        self.register_buffer("fact_vectors", torch.empty(0), persistent=False)

    def forward(self, examples: Sequence[Example]) -> Outputs:
        """Return the choice scores and target log-probabilities of `examples`, from one encoder pass."""
        rows = [row for example in examples for row in example.rows]
        offsets = [0, *accumulate(len(row.ids) for row in rows)]
        first_rows = accumulate((len(example.rows) for example in examples), initial=0)
        state_indices, logit_indices, target_ids = [], [], []
        for example, first_row in zip(examples, first_rows, strict=False):
            for choice in example.choices:
                state_indices += (offsets[first_row + choice.row] + position for position in choice.positions)
            for target in (target for group in example.targets for target in group):
                logit_indices.append(offsets[first_row + target.row] + target.position)
                target_ids.append(target.token)
        states, logits = run_rows(self.language_model, rows, state_indices, logit_indices)

        scores, attention = states.new_empty(0), None
        if self.head and state_indices:
            lengths = [len(choice.positions) for example in examples for choice in example.choices]
            choices = Packing(lengths, states.device)
            if self.head.attention:
                states, weights = self._attend_to_facts(self.head.attention, states, examples)
                attention = choices.mean_pool(weights.detach())
            is_max_pooled = self.head.kind == "paper"
            pooled = max_pool(choices.pad(states), choices.mask) if is_max_pooled else choices.mean_pool(states)
            scores = self.head.mlp(pooled)[:, 0]
        log_probabilities = logits.new_empty(0)
        if target_ids:
            labels = torch.tensor(target_ids, device=logits.device)
            losses = nn.functional.cross_entropy(logits, labels, reduction="none")
            groups = Packing([len(group) for example in examples for group in example.targets], logits.device)
            log_probabilities = -groups.mean_pool(losses[:, None])[:, 0]
        return Outputs(
            _group_by_example(scores, [len(example.choices) for example in examples]),
            _group_by_example(log_probabilities, [len(example.targets) for example in examples]),
            attention,
        )

    def _attend_to_facts(
        self, layer: KnowledgeAttention, states: torch.Tensor, examples: Sequence[Example]
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return each token's fused state and attention weights. An example's choices share its facts and one row."""
        lengths = [sum(len(choice.positions) for choice in example.choices) for example in examples]
        questions = Packing(lengths, states.device)
        k = max(1, *(len(example.facts) for example in examples))
        padded_indices = [[*example.facts, *[-1] * (k - len(example.facts))] for example in examples]
        fact_indices = torch.tensor(padded_indices, device=states.device)
        fused, weights = layer.compute_attention(
            questions.pad(states), self.fact_vectors[fact_indices], fact_indices >= 0
        )
        return questions.unpad(fused), questions.unpad(weights)


def _group_by_example(values: torch.Tensor, counts: list[int]) -> torch.Tensor:
    return nn.utils.rnn.pad_sequence(list(values.float().split(counts)), batch_first=True, padding_value=-math.inf)


def split_into_micro_batches(examples: Sequence[Example], token_limit: int) -> list[list[Example]]:
    """Return `examples` in order, split evenly into the fewest micro-batches of about `token_limit` tokens or less."""
    token_count = sum(example.token_count for example in examples)
    tokens_per_batch = token_count / math.ceil(token_count / token_limit)
    offsets = accumulate((example.token_count for example in examples), initial=0)
    micro_batches: dict[int, list[Example]] = {}
    for example, offset in zip(examples, offsets, strict=False):
        micro_batches.setdefault(int(offset / tokens_per_batch), []).append(example)
    return list(micro_batches.values())
