"""Scoring with a masked language model."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ...tasks import Question
from ..backends.language_model import BatchPosition
from ..backends.tokenization import ScoredSpan, Span, tokenize
from .prompts import has_blank
from .token_scorer import TokenScorer


class _MaskedToken(NamedTuple):
    """The token `token_id`, masked at `position`. Its log-probability is stored in `output[output_index]`."""

    position: int
    token_id: int
    output: list[float]
    output_index: int


class MaskedScorer(TokenScorer):
    """Scores choices with a masked language model: `mask` masks a span at once, `pll` one token at a time."""

    scoring_methods = ("mask", "pll")

    def select_default_scoring(self, questions: Sequence[Question]) -> str:
        """Return `mask` if all of `questions` have a blank, otherwise `pll`."""
        return "mask" if all(map(has_blank, questions)) else "pll"

    def is_averaged(self, question: Question, scoring: str) -> bool:
        """Return True unless `scoring` is `pll` and `question` has a blank, which sums over the whole sentence."""
        return scoring == "mask" or not has_blank(question)

    def score_spans(self, spans: Sequence[Span], scoring: str | None = None) -> list[ScoredSpan]:
        """Return the token log-probabilities of `spans`, masked together if `scoring` is `mask`, otherwise singly.

        Identical inputs are run once, so choices with the same token count share a forward pass.
        """
        mask_id = self._model.tokenizer.mask_token_id
        results = []
        targets_by_input: defaultdict[tuple[int, ...], list[_MaskedToken]] = defaultdict(list)
        for tokens in tokenize(self._model.tokenizer, spans, self._model.max_length):
            output = [0.0] * len(tokens.scored_indexes)
            results.append(ScoredSpan(tokens.end_offsets, output, tokens.truncated))
            for index, position in enumerate(tokens.scored_indexes):
                masked = tokens.scored_indexes if scoring == "mask" else range(position, position + 1)
                ids = (*tokens.ids[: masked.start], *[mask_id] * len(masked), *tokens.ids[masked.stop :])
                targets_by_input[ids].append(_MaskedToken(position, tokens.ids[position], output, index))
        for batch in self._model.iter_batches(list(targets_by_input), len):
            targets = [(row, target) for row, ids in enumerate(batch) for target in targets_by_input[ids]]
            values = self._model.get_token_log_probabilities(
                self._model.build_padded_inputs(batch),
                [BatchPosition(row, target.position) for row, target in targets],
                [target.token_id for _, target in targets],
            )
            for (_, target), value in zip(targets, values, strict=True):
                target.output[target.output_index] = value
        return results
