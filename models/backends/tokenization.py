"""Tokenizing a text with a span to score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...storage import ModelError


class Span(NamedTuple):
    """`text[start:end]` is scored, and the rest is its context."""

    text: str
    start: int
    end: int


class ScoredSpan(NamedTuple):
    """The `log_probabilities` of a span's tokens, and whether its context was `truncated`."""

    end_offsets: list[int]
    """The character offset at which each scored token ends."""
    log_probabilities: list[float]
    truncated: bool


@dataclass(slots=True)
class Tokens:
    """The token `ids` of a span's text, and whether its context was `truncated`."""

    ids: list[int]
    scored_indexes: range
    """The indexes of the tokens that overlap the span."""
    end_offsets: list[int]
    """The character offset at which each scored token ends."""
    truncated: bool = False


def tokenize(tokenizer: Any, spans: Sequence[Span], max_length: int) -> list[Tokens]:
    """Tokenize `spans`, truncating the context, but never the scored tokens, to `max_length` tokens in total.

    Raises `ModelError` if `tokenizer` is not a fast tokenizer, or if the scored tokens do not fit.
    """
    encoded = tokenizer(
        [span.text for span in spans],
        return_offsets_mapping=True,
        return_special_tokens_mask=True,
        split_special_tokens=True,  # treat a literal "[SEP]" in the input as ordinary text
        verbose=False,
    )
    if "offset_mapping" not in encoded:
        raise ModelError(f"scoring requires a fast tokenizer, but {type(tokenizer).__name__} returns no offset mapping")
    results = []
    for span, ids, offsets, special_mask in zip(
        spans, encoded["input_ids"], encoded["offset_mapping"], encoded["special_tokens_mask"], strict=True
    ):
        text_indexes = [index for index, is_special in enumerate(special_mask) if not is_special]
        starts, ends = zip(*offsets, strict=True) if offsets else ((), ())
        span_indexes = [index for index in text_indexes if ends[index] > span.start and starts[index] < span.end]
        scored = range(span_indexes[0], span_indexes[-1] + 1) if span_indexes else range(0)
        tokens = Tokens(ids, scored, [ends[index] for index in scored])
        if scored and len(ids) > max_length:
            _truncate_context(tokens, text_indexes[0], text_indexes[-1] + 1, len(ids) - max_length, span)
        results.append(tokens)
    return results


def _truncate_context(tokens: Tokens, start: int, end: int, excess: int, span: Span) -> None:
    """Remove `excess` context tokens from the two ends of `tokens.ids[start:end]`, in place."""
    before, after = tokens.scored_indexes.start - start, end - tokens.scored_indexes.stop
    if excess > max(before - 1, 0) + after:
        raise ModelError(
            f"{span.text[span.start : span.end].strip()[:50]!r}... has {len(tokens.scored_indexes):,} tokens to score, "
            f"more than the {len(tokens.ids) - excess:,} that the model accepts; shorten it, or set `scoring` to a "
            "method that scores fewer tokens"
        )
    # Truncate the longer side first, so that the span keeps context on both sides.
    from_start = min(max((excess + before - after + 1) // 2, excess - after, 0), excess, max(before - 1, 0))
    from_end = excess - from_start
    tokens.ids = tokens.ids[:start] + tokens.ids[start + from_start : end - from_end] + tokens.ids[end:]
    tokens.scored_indexes = range(tokens.scored_indexes.start - from_start, tokens.scored_indexes.stop - from_start)
    tokens.truncated = True
