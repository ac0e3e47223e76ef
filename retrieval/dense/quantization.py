"""Run a sentence encoder in int8 on ONNX Runtime, which is faster than torch on a CPU."""

import copy
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic, shape_inference

_TOKENS_PER_BATCH = 256  # the activations fit in the CPU cache, and few texts share a quantization scale
_OUTLIER_RATIO = 4  # the largest channel's peak activation, divided by the median channel's


class Int8Encoder:
    """An int8 copy of the SentenceTransformer `model`, calibrated on the representative texts in `sample`."""

    def __init__(self, model: Any, sample: Sequence[str]) -> None:
        self._tokenizer, self._max_length = model.tokenizer, model.max_seq_length
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # one batch for each core is faster than parallelism within a batch
        with (
            tempfile.TemporaryDirectory(prefix="sensegraph-") as temporary_directory,
            warnings.catch_warnings(action="ignore"),
        ):
            fp32_path, int8_path = Path(temporary_directory, "fp32.onnx"), Path(temporary_directory, "int8.onnx")
            torch.onnx.export(
                _TokenIdEncoder(_apply_smoothquant(model, sample)).eval(),
                (torch.tensor(self._tokenizer([sample[0]] * 2, truncation=True)["input_ids"]),),
                fp32_path,
                input_names=["ids"],
                dynamic_axes={"ids": {0: "batch", 1: "length"}},
                opset_version=20,
                dynamo=False,
            )
            shape_inference.quant_pre_process(fp32_path, fp32_path, skip_optimization=True, skip_symbolic_shape=True)
            # Seven-bit weights, because AVX2's integer products saturate with eight.
            quantize_dynamic(fp32_path, int8_path, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
            slow_optimizers = ["SkipLayerNormFusion"]
            self._session = onnxruntime.InferenceSession(int8_path, options, disabled_optimizers=slow_optimizers)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Return a unit vector for each of `texts`. They are batched by token count, so no padding is needed."""
        output_options = {"return_attention_mask": False, "return_token_type_ids": False}
        ids = self._tokenizer(list(texts), truncation=True, max_length=self._max_length, **output_options)["input_ids"]
        positions_by_length: defaultdict[int, list[int]] = defaultdict(list)
        for position, row in enumerate(ids):
            positions_by_length[len(row)].append(position)
        batches = []
        for length, positions in positions_by_length.items():
            batch_size = max(1, _TOKENS_PER_BATCH // length)
            batches += [positions[start : start + batch_size] for start in range(0, len(positions), batch_size)]

        def encode_batch(batch: list[int]) -> Any:
            return self._session.run(None, {"ids": np.array([ids[position] for position in batch], np.int64)})[0]

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return np.concatenate(list(pool.map(encode_batch, batches)))[np.argsort(np.concatenate(batches))]


class _TokenIdEncoder(torch.nn.Module):
    """Wraps `model` for ONNX export, with unpadded token IDs as its only input."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        """Return a unit vector for each row of `ids`."""
        features = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        return torch.nn.functional.normalize(self.model(features)["sentence_embedding"])


def _apply_smoothquant(model: Any, sample: Sequence[str]) -> Any:
    """Return a copy of `model` with outlier activations on `sample` scaled into the weights (Xiao et al. 2023)."""
    model = copy.deepcopy(model)
    model.transformers_model.set_attn_implementation("eager")
    peaks: dict[Any, torch.Tensor] = {}

    def record_peak(layer: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        peak = inputs[0].abs().flatten(0, -2).amax(0).clamp(min=1e-3)
        peaks[layer] = torch.maximum(peak, peaks.get(layer, peak))

    hooks = [
        layer.register_forward_pre_hook(record_peak) for layer in model.modules() if isinstance(layer, torch.nn.Linear)
    ]
    model.encode(list(sample), show_progress_bar=False)
    for hook in hooks:
        hook.remove()
    for layer, peak in peaks.items():
        if peak.max() > _OUTLIER_RATIO * peak.median():
            layer.weight.data = layer.weight.data * peak.sqrt()
            inverse = peak.rsqrt()
            layer.register_forward_pre_hook(lambda _, inputs, inverse=inverse: inputs[0] * inverse)
    return model
