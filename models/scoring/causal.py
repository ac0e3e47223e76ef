"""Scoring with a causal language model. Sequences are packed as prefix trees, so a shared prefix is computed once."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import torch

from ...storage import ModelError, ParameterError
from ...tasks import Question
from ..backends.architectures import has_local_attention
from ..backends.language_model import BatchPosition
from ..backends.tokenization import ScoredSpan, Span, Tokens, tokenize
from .prompts import has_blank, substitute_choice
from .token_scorer import TokenScorer

_TARGET_ROW_LENGTH = 256  # at this length, attention adds a few percent to the cost of the matrix products
_MIN_FRACTION_WITH_SUFFIX = 0.9  # `partial` is the default if this fraction of the questions has text after the blank


class _NextToken(NamedTuple):
    """The token `token_id`, predicted at `position`. Its log-probability is appended to `output`."""

    position: int
    token_id: int
    output: list[float]


@dataclass(slots=True)
class _PrefixForest:
    """One input row: prefix trees in depth-first order. A token attends to itself and to its ancestors."""

    ids: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    subtree_ends: list[int] = field(default_factory=list)
    targets: list[_NextToken] = field(default_factory=list)
    last_path: list[int] = field(default_factory=list)
    """The positions of the most recently added sequence."""

    def get_common_prefix_length(self, ids: Sequence[int]) -> int:
        """Return the number of leading tokens that `ids` shares with the most recently added sequence."""
        limit = min(len(ids), len(self.last_path))
        return next((depth for depth in range(limit) if self.ids[self.last_path[depth]] != ids[depth]), limit)

    def add_sequence(self, tokens: Tokens, output: list[float]) -> None:
        """Add `tokens` as a branch, and register `output` to receive its log-probabilities."""
        ids = _get_input_ids(tokens)
        del self.last_path[self.get_common_prefix_length(ids) :]
        for depth in range(len(self.last_path), len(ids)):
            self.last_path.append(len(self.ids))
            self.ids.append(ids[depth])
            self.depths.append(depth)
            self.subtree_ends.append(0)
        for position in self.last_path:
            self.subtree_ends[position] = len(self.ids)
        self.targets += [
            _NextToken(self.last_path[index - 1], tokens.ids[index], output) for index in tokens.scored_indexes
        ]


def _get_input_ids(tokens: Tokens) -> list[int]:
    """Return the IDs before the last scored token of `tokens`, which is a target but not an input."""
    return tokens.ids[: tokens.scored_indexes.stop - 1]


class CausalScorer(TokenScorer):
    """Scores choices with a causal (left-to-right) language model."""

    scoring_methods = ("full", "partial", "answer", "answer-mean")

    def select_scoring(self, questions: Sequence[Question], scoring: str | None = None) -> str:
        """Return `scoring` or the default. Raises `ParameterError` for `partial` unless all `questions` have blanks."""
        if scoring == "partial":
            for question in questions:
                if not has_blank(question):
                    raise ParameterError(
                        f"`scoring='partial'` requires a blank (_) in every question, but {question.id!r} has none"
                    )
        return super().select_scoring(questions, scoring)

    def select_default_scoring(self, questions: Sequence[Question]) -> str:
        """Return `answer` for `questions` without blanks, `partial` if text follows most blanks, otherwise `full`."""
        if not all(map(has_blank, questions)):
            return "answer"
        suffix_count = sum(bool(re.search(r"\w", substitute_choice(question, "").after)) for question in questions)
        return "partial" if suffix_count >= _MIN_FRACTION_WITH_SUFFIX * len(questions) else "full"

    def is_averaged(self, question: Question, scoring: str) -> bool:
        """Return whether `scoring` is `answer-mean`. The result does not depend on `question`."""
        return scoring == "answer-mean"

    def allows_empty_span(self, scoring: str) -> bool:
        """Return whether `scoring` is `partial`, whose span is empty if the blank ends the text."""
        return scoring == "partial"

    def score_spans(self, spans: Sequence[Span], scoring: str | None = None) -> list[ScoredSpan]:
        """Return the token log-probabilities of `spans`, which do not depend on `scoring`.

        As in lm-evaluation-harness, a start token is added only if the first token is scored.
        """
        sequences = tokenize(self._model.tokenizer, spans, self._model.max_length)
        for tokens in sequences:
            if tokens.scored_indexes and tokens.scored_indexes.start == 0:
                tokens.ids.insert(0, self._get_start_token_id())
                tokens.scored_indexes = range(1, tokens.scored_indexes.stop + 1)
        results = self._score_sequences(sequences, use_trees=self._supports_tree_attention)
        return [
            ScoredSpan(tokens.end_offsets, values, tokens.truncated)
            for tokens, values in zip(sequences, results, strict=True)
        ]

    def _get_start_token_id(self) -> int:
        tokenizer = self._model.tokenizer
        for token_id in (tokenizer.bos_token_id, tokenizer.eos_token_id):
            if token_id is not None:
                return token_id
        raise ModelError(f"model {self.name!r} has no BOS or EOS token, so it cannot score the first token of a text")

    @cached_property
    def _supports_tree_attention(self) -> bool:
        """Whether packed and unpacked probe sequences get the same scores.

        Recurrent layers, ALiBi and local attention compute incorrect scores for a prefix tree.
        """
        if has_local_attention(self._model.model.config, self._model.max_length) or self._model.max_length < 8:
            return False
        suffixes = ([6, 7, 8, 9, 10], [6, 11, 12], [13, 14])
        probes = [Tokens([5, *suffix], range(1, 1 + len(suffix)), []) for suffix in suffixes]
        try:
            packed = self._score_sequences(probes, use_trees=True)
        except RuntimeError, TypeError, ValueError, IndexError, AssertionError:
            return False
        tolerance = 1e-4 if self._model.model.dtype == torch.float32 else 0.3
        return all(
            abs(actual - expected) < tolerance
            for packed_row, unpacked_row in zip(packed, self._score_sequences(probes, use_trees=False), strict=True)
            for actual, expected in zip(packed_row, unpacked_row, strict=True)
        )

    def _score_sequences(self, sequences: Sequence[Tokens], *, use_trees: bool) -> list[list[float]]:
        """Return the log-probabilities of the scored tokens of `sequences`, packed as prefix trees if `use_trees`."""
        # Identical sequences share one output list, so their scores are exactly equal.
        outputs = {(tuple(tokens.ids), tokens.scored_indexes): [] for tokens in sequences}
        distinct = sorted((Tokens(list(ids), scored, []) for ids, scored in outputs if scored), key=lambda t: t.ids)
        rows: list[_PrefixForest] = []
        for tokens in distinct:
            ids = _get_input_ids(tokens)
            capacity = min(max(_TARGET_ROW_LENGTH, 2 * len(ids)), self._model.max_length)
            if not (
                use_trees and rows and len(rows[-1].ids) + len(ids) - rows[-1].get_common_prefix_length(ids) <= capacity
            ):
                rows.append(_PrefixForest())
            rows[-1].add_sequence(tokens, outputs[tuple(tokens.ids), tokens.scored_indexes])
        for batch in self._model.iter_batches(rows, lambda row: len(row.ids), mix_lengths=use_trees):
            targets = [(row_index, target) for row_index, row in enumerate(batch) for target in row.targets]
            values = self._model.get_token_log_probabilities(
                self._build_tree_inputs(batch)
                if use_trees
                else self._model.build_padded_inputs([r.ids for r in batch]),
                [BatchPosition(row_index, target.position) for row_index, target in targets],
                [target.token_id for _, target in targets],
            )
            for (_, target), value in zip(targets, values, strict=True):
                target.output.append(value)
        return [outputs[tuple(tokens.ids), tokens.scored_indexes] for tokens in sequences]

    def _build_tree_inputs(self, batch: Sequence[_PrefixForest]) -> dict[str, torch.Tensor]:
        """Return the model inputs for `batch`, with an additive 4D attention mask and depths as position IDs."""
        subtree_ends = self._model.pad_to_tensor([row.subtree_ends for row in batch])  # (batch, key)
        key = torch.arange(subtree_ends.shape[1], device=subtree_ends.device)
        query = key[:, None]
        is_visible = ((key <= query) & (query < subtree_ends[:, None, :])) | (key == query)  # (batch, query, key)
        dtype = self._model.model.dtype
        return {
            "input_ids": self._model.pad_to_tensor([row.ids for row in batch]),
            "position_ids": self._model.pad_to_tensor([row.depths for row in batch]),
            "attention_mask": torch.where(is_visible, 0.0, torch.finfo(dtype).min).to(dtype)[:, None],
        }
