"""Run the encoder layers as a CUDA graph, because launching their kernels individually dominates the step time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from transformers.modeling_outputs import BaseModelOutputWithPastAndCrossAttentions

from ...storage.pretrained import disable_cudnn_attention
from ..backends.architectures import BERT_LIKE
from ..backends.patches import replace_child_module, suppress_stream_mismatch_warning
from ..nn.packing import BatchShape, PackedRows, Row

_MIN_MEMORY_TO_WEIGHTS_RATIO = 24  # a captured graph allocates its own activations and gradients


def supports_cuda_graph(model: Any) -> bool:
    """Return whether `model` is a BERT-like encoder on a CUDA device with enough memory for a captured graph."""
    if model.device.type != "cuda" or model.config.model_type not in BERT_LIKE:
        return False
    total_memory = torch.cuda.get_device_properties(model.device).total_memory
    return total_memory > _MIN_MEMORY_TO_WEIGHTS_RATIO * model.get_memory_footprint()


class _StaticEncoder(nn.Module):
    """Calls `encoder` with a `packing` whose tensors have fixed shapes and addresses, as graph capture requires."""

    def __init__(self, encoder: nn.Module, packing: PackedRows) -> None:
        super().__init__()
        self.encoder, self.packing = encoder, packing

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        return self.encoder.forward(hidden, packing=self.packing).last_hidden_state


class _GraphedEncoder(nn.Module):
    """Substitutes for `encoder`, with the same children and state dict keys. See `capture_cuda_graph`."""

    def __init__(self, encoder: nn.Module, capacity: BatchShape, hidden_size: int, autocast_context: Any) -> None:
        super().__init__()
        for name, child in encoder.named_children():
            self.add_module(name, child)
        self.training = encoder.training
        weight = next(encoder.parameters())
        self._capacity, self._run_eagerly = capacity, encoder.forward
        self._packing = PackedRows([Row([0])], weight.device, capacity)
        sample = torch.zeros(1, capacity.token_count, hidden_size, device=weight.device, requires_grad=True)
        gc.collect()  # an earlier run's graph must not be freed during this capture
        with torch.cuda.device_of(weight), autocast_context, disable_cudnn_attention():
            graphed: Any = torch.cuda.make_graphed_callables(_StaticEncoder(encoder, self._packing), (sample,))
        self._replay = graphed.__call__  # storing the module itself would register its parameters a second time

    def forward(self, hidden: torch.Tensor, *, packing: PackedRows, **options: Any) -> Any:
        # The gradient of an earlier micro-batch may be in the graph's memory, which a replay overwrites.
        has_gradient = next(self.parameters()).grad is not None
        shape = BatchShape.from_lengths([len(row.ids) for row in packing.rows])
        # The graph includes dropout, so evaluation cannot use it.
        if has_gradient or not self.training or not self._capacity.can_contain(shape):
            return self._run_eagerly(hidden, packing=packing, **options)
        self._packing.copy_rows_in_place(packing.rows)
        token_count = hidden.shape[1]
        output = self._replay(nn.functional.pad(hidden, (0, 0, 0, self._capacity.token_count - token_count)))
        return BaseModelOutputWithPastAndCrossAttentions(output[:, :token_count])


@contextmanager
def capture_cuda_graph(model: Any, capacity: BatchShape, autocast_context: Any) -> Iterator[None]:
    """Capture `model`'s encoder as a CUDA graph under `autocast_context`, and use it until exit.

    Training batches within `capacity` are padded and replayed; larger ones and evaluation run eagerly.
    """
    with suppress_stream_mismatch_warning():
        encoder = _GraphedEncoder(model.base_model.encoder, capacity, model.config.hidden_size, autocast_context)
        with replace_child_module(model.base_model, "encoder", encoder):
            yield
