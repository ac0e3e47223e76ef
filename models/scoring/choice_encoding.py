"""Tokenize a multiple-choice question, and select the tokens that the head pools for each choice."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from ...tasks import BLANK, Question
from ..backends.language_model import LanguageModel
from ..nn.choice_head import ChoiceHead
from ..nn.network import Choice, Example
from ..nn.packing import Row, is_packable
from .prompts import substitute_choice


class EncodedChoices(NamedTuple):
    """One of `rows` per choice, with the choice as its only branch, and whether any row was `truncated`."""

    rows: list[Row]
    truncated: bool


def encode_choices(model: LanguageModel, question: Question) -> EncodedChoices:
    """Return a row for each choice of `question`, tokenized as a text pair and truncated to `model.max_length`.

    The choice is the second segment. If the question contains a blank, the second segment starts at the blank.
    """
    if BLANK in question.question:
        parts = (substitute_choice(question, choice) for choice in question.choices)
        pairs = [(prefix.strip(), choice + suffix) for prefix, choice, suffix in parts]
    else:
        pairs = [(f"{question.context} {question.question}".strip(), choice) for choice in question.choices]
    # A literal "[SEP]" in the input must not become a special token.
    encoded = model.tokenizer(pairs, split_special_tokens=True, return_attention_mask=False, verbose=False)
    rows, truncated = [], False
    for row_index, ids in enumerate(encoded["input_ids"]):
        types = encoded["token_type_ids"][row_index] if "token_type_ids" in encoded else None
        segment_ids = encoded.sequence_ids(row_index)
        if len(ids) > model.max_length:
            positions, truncated = _truncate_positions(segment_ids, model.max_length), True
            ids = [ids[position] for position in positions]
            types = types and [types[position] for position in positions]
            segment_ids = [segment_ids[position] for position in positions]
        rows.append(Row(ids, types, [segment_ids.index(1) if 1 in segment_ids else len(ids) - 1]))
    return EncodedChoices(rows, truncated)


def _truncate_positions(segment_ids: Sequence[int | None], max_length: int) -> list[int]:
    """Return the positions to keep. The longer segment is truncated first: context on the left, choice on the right."""
    context, choice = (
        [position for position, segment_id in enumerate(segment_ids) if segment_id == segment] for segment in (0, 1)
    )
    capacity = max_length - segment_ids.count(None)
    choice_capacity = max(capacity - len(context), capacity // 2)
    context_excess = max(0, len(context) - capacity + min(len(choice), choice_capacity))
    removed = {*choice[choice_capacity:], *context[:context_excess]}
    return [position for position in range(len(segment_ids)) if position not in removed]


def build_choice_example(model: LanguageModel, head: ChoiceHead, rows: Sequence[Row]) -> Example:
    """Return the example for `head` from the `rows` of `encode_choices`.

    For the `shared` head, the rows are merged into one if `model` supports packing and the result fits its length.
    """
    if head.kind == "paper":
        choices = [Choice(index, range(len(row.ids) if head.attention else 1)) for index, row in enumerate(rows)]
        return Example(list(rows), choices)
    if head.kind == "shared" and is_packable(model.model) and (merged := _merge_rows(rows, model.max_length)):
        boundaries = pairwise([*merged.branches, len(merged.ids)])
        return Example([merged], [Choice(0, range(start, end)) for start, end in boundaries])
    return Example(list(rows), [Choice(index, range(row.branches[0], len(row.ids))) for index, row in enumerate(rows)])


def _merge_rows(rows: Sequence[Row], max_length: int) -> Row | None:
    """Return the common prefix of `rows` followed by each branch, or None if prefixes differ or it is too long."""
    first, *others = rows
    (prefix_length,) = first.branches
    *branches, length = accumulate((len(row.ids) - prefix_length for row in rows), initial=prefix_length)
    if length > max_length or any(row.ids[: row.branches[0]] != first.ids[:prefix_length] for row in rows):
        return None
    ids = [*first.ids, *(token for row in others for token in row.ids[prefix_length:])]
    types = first.types and [
        *first.types,
        *(type_id for row in others for type_id in (row.types or ())[prefix_length:]),
    ]
    return Row(ids, types, branches)
