"""Sequence packing: run an encoder on concatenated rows, so that only the attention layers process padding."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from ...storage.pretrained import disable_cudnn_attention
from ..backends.architectures import BERT_LIKE, is_padding_invariant
from ..backends.language_model import get_first_position_id
from ..backends.patches import apply_cpu_dropout

_PACKABLE_MODEL_TYPES = (*BERT_LIKE, "distilbert", "albert")
_ATTENTION_IMPLEMENTATION = "sensegraph_packed"


class Row(NamedTuple):
    """One input sequence.

    Attributes:
        ids: The token IDs.
        types: The token type IDs, if the model uses them.
        branches: The start indices of alternative suffixes. Each branch's position IDs continue from the common
            prefix, and branches do not attend to one another.
    """

    ids: Sequence[int]
    types: Sequence[int] | None = None
    branches: Sequence[int] = ()


class BatchShape(NamedTuple):
    """The `row_count`, the longest row's length (`max_length`) and the total `token_count` of a batch."""

    row_count: int
    max_length: int
    token_count: int

    @classmethod
    def from_lengths(cls, lengths: Sequence[int]) -> BatchShape:
        """Return the shape of a batch whose rows have `lengths`."""
        return cls(len(lengths), max(lengths), sum(lengths))

    def can_contain(self, other: BatchShape) -> bool:
        """Return whether no dimension of `other` exceeds that of this shape."""
        return all(size >= other_size for size, other_size in zip(self, other, strict=True))


class EncoderOutput(NamedTuple):
    """The last hidden `states` and the vocabulary `logits` of the requested tokens."""

    states: torch.Tensor
    logits: torch.Tensor


class _TokenLocation(NamedTuple):
    row_length: int
    index_in_group: int


class Packing:
    """Converts tensors on `device` between packed (tokens, ...) and padded (rows, max_length, ...) layouts.

    `lengths` are the row lengths. With `capacity`, both layouts are padded to that shape by repeating the first token.
    """

    def __init__(self, lengths: Sequence[int], device: torch.device, capacity: BatchShape | None = None) -> None:
        row_count, max_length, token_count = capacity or BatchShape.from_lengths(lengths)
        sizes = torch.tensor([*lengths, *[0] * (row_count - len(lengths))])
        columns, offsets = torch.arange(max_length), (sizes.cumsum(0) - sizes) * (sizes > 0)
        mask = columns < sizes[:, None]
        self.mask = (mask | (columns == 0)).to(device)
        self._pad_indices = (offsets[:, None] + columns * mask).flatten().to(device)
        token_indices = mask.flatten().nonzero()[:, 0]
        self._unpad_indices = torch.nn.functional.pad(token_indices, (0, token_count - sum(lengths))).to(device)

    def pad(self, values: torch.Tensor) -> torch.Tensor:
        """Return the packed `values` in the padded layout. The padding repeats each row's first value."""
        return values.index_select(0, self._pad_indices).unflatten(0, self.mask.shape)

    def unpad(self, values: torch.Tensor) -> torch.Tensor:
        """Return the padded `values` in the packed layout."""
        return values.flatten(0, 1).index_select(0, self._unpad_indices)

    def mean_pool(self, values: torch.Tensor) -> torch.Tensor:
        """Return each row's mean, of shape (rows, size), for `values` of shape (tokens, size)."""
        return (self.pad(values) * self.mask[..., None]).sum(1) / self.mask.sum(1, keepdim=True)


class PackedRows(Packing):
    """The `Packing` of `rows` for `device` and `capacity`, with the inputs of the attention layers.

    Attributes:
        positions: Each token's position ID, starting at 0.
        attention_mask: Of shape (rows, 1, max_length, max_length): true where a query may attend to a key.
    """

    def __init__(self, rows: Sequence[Row], device: torch.device, capacity: BatchShape | None = None) -> None:
        super().__init__([len(row.ids) for row in rows], device, capacity)
        self.rows, self._capacity, self.positions = rows, capacity, []
        branch_ids: list[int] = []  # 0 for the common prefix
        for row in rows:
            ends = [*row.branches, len(row.ids)]
            for branch_id, (start, end) in enumerate(pairwise([0, *ends])):
                first_position = ends[0] if branch_id else 0
                self.positions += range(first_position, first_position + end - start)
                branch_ids += [branch_id] * (end - start)
        key_branches = self.pad(torch.tensor(branch_ids, device=device))[:, None, None]
        query_branches = key_branches.transpose(2, 3)
        may_attend = (query_branches == key_branches) | (query_branches == 0) | (key_branches == 0)
        self.attention_mask = self.mask[:, None, None] & may_attend

    def copy_rows_in_place(self, rows: Sequence[Row]) -> None:
        """Overwrite the attention mask and indices with those of `rows`, keeping the tensors' addresses."""
        other = PackedRows(rows, torch.device("cpu"), self._capacity)
        self.attention_mask.copy_(other.attention_mask)
        self._pad_indices.copy_(other._pad_indices)
        self._unpad_indices.copy_(other._unpad_indices)


def _compute_packed_attention(
    module: Any, *tensors: torch.Tensor, packing: PackedRows | None = None, **options: Any
) -> Any:
    if packing is None:
        return sdpa_attention_forward(module, *tensors, **options)  # type: ignore[arg-type]
    # (1, heads, tokens, size) to (rows, heads, max_length, size)
    query, key, value = (packing.pad(tensor[0].transpose(0, 1)).transpose(1, 2) for tensor in tensors[:3])
    mask = packing.attention_mask
    if query.is_cpu and options.get("dropout"):  # the fused CPU kernel has no dropout, and torch's fallback is slow
        scores = (query @ key.transpose(2, 3)).float() * (options.get("scaling") or query.shape[-1] ** -0.5)
        weights = scores.masked_fill(~mask, -math.inf).softmax(-1).to(value.dtype)
        output = (apply_cpu_dropout(weights, options["dropout"]) @ value).transpose(1, 2)
    else:
        output, _ = sdpa_attention_forward(module, query, key, value, mask, **options)
    return packing.unpad(output)[None], None


AttentionInterface.register(_ATTENTION_IMPLEMENTATION, _compute_packed_attention)
AttentionMaskInterface.register(_ATTENTION_IMPLEMENTATION, sdpa_mask)


def is_packable(model: Any) -> bool:
    """Return whether `model` supports packing. Other architectures run on padded rows without branches."""
    return model.config.model_type in _PACKABLE_MODEL_TYPES


def enable_packed_attention(model: Any) -> None:
    """Select the packed attention implementation for `model`, if its architecture supports it."""
    if is_packable(model):
        model.set_attn_implementation(_ATTENTION_IMPLEMENTATION)


def run_rows(
    model: Any, rows: Sequence[Row], state_indices: Sequence[int], logit_indices: Sequence[int]
) -> EncoderOutput:
    """Run the masked language `model` on `rows`. Return its states at `state_indices` and logits at `logit_indices`.

    Both index the concatenated tokens of all rows.
    """
    run = _run_batch if is_padding_invariant(model.config) else _run_grouped_by_length
    return run(model, rows, state_indices, logit_indices)


def _run_grouped_by_length(
    model: Any, rows: Sequence[Row], state_indices: Sequence[int], logit_indices: Sequence[int]
) -> EncoderOutput:
    """Call `_run_batch` for each group of `rows` with equal length, which needs no padding."""
    groups: defaultdict[int, list[Row]] = defaultdict(list)
    locations: list[_TokenLocation] = []
    for row in rows:
        length = len(row.ids)
        locations += (_TokenLocation(length, len(groups[length]) * length + position) for position in range(length))
        groups[length].append(row)
    states: dict[int, torch.Tensor] = {}
    logits: dict[int, torch.Tensor] = {}
    for length, group in groups.items():
        group_state_indices, group_logit_indices = (
            {index: locations[index].index_in_group for index in indices if locations[index].row_length == length}
            for indices in (state_indices, logit_indices)
        )
        if group_state_indices or group_logit_indices:
            output = _run_batch(model, group, list(group_state_indices.values()), list(group_logit_indices.values()))
            states.update(zip(group_state_indices, output.states, strict=True))
            logits.update(zip(group_logit_indices, output.logits, strict=True))

    def stack_vectors(vectors: dict[int, torch.Tensor], indices: Sequence[int]) -> torch.Tensor:
        return torch.stack([vectors[index] for index in indices]) if indices else torch.empty(0, device=model.device)

    return EncoderOutput(stack_vectors(states, state_indices), stack_vectors(logits, logit_indices))


def _run_batch(
    model: Any, rows: Sequence[Row], state_indices: Sequence[int], logit_indices: Sequence[int]
) -> EncoderOutput:
    packing = PackedRows(rows, model.device)
    inputs: dict[str, Any] = {"input_ids": [token for row in rows for token in row.ids]}
    if rows[0].types is not None:
        inputs["token_type_ids"] = [type_id for row in rows for type_id in row.types or ()]
    inputs = {name: torch.tensor(values, device=model.device) for name, values in inputs.items()}
    is_packed = model.config._attn_implementation == _ATTENTION_IMPLEMENTATION
    if is_packed:
        inputs["position_ids"] = torch.tensor(packing.positions, device=model.device) + get_first_position_id(model)
        inputs = {name: values[None] for name, values in inputs.items()}
        inputs |= {"attention_mask": packing.attention_mask, "packing": packing}
    else:
        inputs = {name: packing.pad(values) for name, values in inputs.items()}
        inputs["attention_mask"] = packing.mask.long()
    output_indices = torch.tensor([*state_indices, *logit_indices], device=model.device)
    states, is_gathered = torch.empty(0), False

    def gather_tokens(_module: Any, _inputs: Any, output: Any) -> Any:
        nonlocal is_gathered
        is_gathered = True
        hidden, *remaining_outputs = output
        return hidden[:, output_indices], *remaining_outputs

    def split_hidden_states(_module: Any, _inputs: Any, output: Any) -> None:
        nonlocal states
        hidden = output.last_hidden_state
        if not is_gathered:
            hidden = (hidden[0] if is_packed else packing.unpad(hidden))[None, output_indices]
        states = hidden[0, : len(state_indices)]
        output.last_hidden_state = hidden[:, len(state_indices) :]  # the input of the language-model head

    with ExitStack() as hooks:
        hooks.enter_context(model.base_model.register_forward_hook(split_hidden_states))
        hooks.enter_context(disable_cudnn_attention())
        if is_packed and model.config.model_type in BERT_LIKE:  # the layers after the last attention are token-wise
            hooks.enter_context(model.base_model.encoder.layer[-1].attention.register_forward_hook(gather_tokens))
        # Without targets, skip the language-model head: it would allocate a gradient as large as the embeddings.
        logits = model(**inputs).logits[0] if logit_indices else model.base_model(**inputs).last_hidden_state[0]
    return EncoderOutput(states, logits)
