"""Embed texts as unit vectors with a sentence-transformers model."""

import copy
import logging
import re
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ...storage.errors import ModelError, require_extra
from ...storage.files import StrPath
from ...storage.pretrained import disable_cudnn_attention, guard_model_loading, suppress_transformers_logging

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
Precision = Literal["auto", "fp32", "bf16", "fp16", "int8"]
EncodeFunction = Callable[[Sequence[str]], np.ndarray]

log = logging.getLogger(__name__)
_SIGNATURE_TEXTS = (
    "A kettle is used for boiling water",
    "PersonX misses the bus. As a result, PersonX feels annoyed",
    "Zoë, 42",
)
_MIN_TEXTS_FOR_QUANTIZATION = 5_000  # preparing int8 takes as long as embedding 2,000 texts
_SAMPLE_SIZE = 256
_MIN_COSINE_SIMILARITY = 0.99  # the mean, between reduced-precision and fp32 vectors
_DOCUMENT_PROMPT_NAMES = ("document", "passage", "corpus")
_SEARCH_INSTRUCTION = "Represent this sentence for searching relevant passages: "
# The query and document prompts of model families whose configuration files omit them, by the model's base name.
_FAMILY_PROMPTS = {
    r"(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?": ("query: ", "passage: "),
    r"bge-(small|base|large)-en(-v1\.5)?": (_SEARCH_INSTRUCTION, ""),
    r"nomic-encode-text-v1(\.5)?": ("search_query: ", "search_document: "),
}


class SentenceEncoder:
    """A sentence-transformers model that returns unit vectors. It is thread-safe, and is reloaded when unpickled.

    Args:
        name: The model's name on the Hugging Face Hub, or its directory. The default is all-MiniLM-L6-v2.
        device: A torch device. The default is a GPU if there is one.
        use_prompts: Prefix queries and documents with the model's prompts for them. If False, only the default prompt
            of sentence-transformers applies.

    Raises:
        ModelError: If the model cannot be loaded.
        DependencyError: If the `models` extra is not installed.
    """

    def __init__(self, name: StrPath | None = None, device: str | None = None, *, use_prompts: bool = True) -> None:
        require_extra("models", "sentence_transformers")
        from sentence_transformers import SentenceTransformer

        name = name or DEFAULT_ENCODER
        self.name, self._device = str(Path(name).resolve() if Path(name).is_dir() else name), device
        with guard_model_loading(self.name):
            self._model: Any = SentenceTransformer(self.name, device=device)
        self._use_prompts = use_prompts
        prompts = _configure_prompts(self._model, self.name) if use_prompts else ("", "")
        self._query_prompt, self._document_prompt = prompts
        self.device = str(self._model.device)
        self._lock = threading.Lock()  # a fast tokenizer is not thread-safe
        self.signature = self(_SIGNATURE_TEXTS)
        """The vectors of fixed texts, which detect a change of weights or prompts under the same name."""
        self.size: int = self.signature.shape[1]
        """The dimension of a vector."""

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(SentenceEncoder, use_prompts=self._use_prompts), (self.name, self._device)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Return a unit vector for each of `texts`, embedded with the model's document prompt."""
        with self._lock:
            return _encode_texts(self._model, texts, self._document_prompt)

    def encode_queries(self, texts: Sequence[str]) -> np.ndarray:
        """Return a unit vector for each of `texts`, embedded with the model's query prompt."""
        with self._lock:
            return _encode_texts(self._model, texts, self._query_prompt)

    def save(self, directory: Path) -> None:
        """Save the model and its prompts to `directory`."""
        with suppress_transformers_logging():
            self._model.save(str(directory), create_model_card=False)

    def matches_signature(self, signature: Any) -> bool:
        """Return whether `signature` equals this encoder's, up to rounding."""
        return np.shape(signature) == self.signature.shape and np.allclose(signature, self.signature, atol=1e-3)

    def create_batch_encoder(self, texts: Sequence[str], precision: Precision = "auto") -> EncodeFunction:
        """Return a function that embeds documents in `precision`, calibrated and validated on a sample of `texts`.

        It falls back to fp32 if the sample's vectors differ too much. `"auto"` selects fp32 for few texts, and
        otherwise int8 on a CPU and fp16 on a GPU. Raises `ModelError` if the model cannot run in an explicit
        `precision`.
        """
        is_automatic = precision == "auto"
        if is_automatic:
            on_cpu = self._model.device.type == "cpu"
            precision = "fp32" if len(texts) < _MIN_TEXTS_FOR_QUANTIZATION else "int8" if on_cpu else "fp16"
        if precision == "fp32" or not texts:
            return self
        sample = list(texts[:: max(1, len(texts) // (2 * _SAMPLE_SIZE))])
        validation_texts = sample[1::2] or sample
        try:
            encode = self._create_reduced_precision_encoder(precision, sample[::2])
            vectors = encode(validation_texts)
        except Exception as error:  # torch, ONNX and ONNX Runtime share no narrower base class
            cause = f"{self.name} cannot run in {precision} ({str(error).partition('\n')[0]})"
            if not is_automatic:
                raise ModelError(f"{cause}; use `precision='fp32'`") from None
            log.warning("%s; using fp32.", cause)
            return self
        if (cosine := float(np.mean(np.sum(vectors * self(validation_texts), axis=1)))) >= _MIN_COSINE_SIMILARITY:
            return encode
        log.warning(
            "The %s vectors of %s have a mean cosine similarity of only %.3f to fp32; using fp32.",
            precision,
            self.name,
            cosine,
        )
        return self

    def _create_reduced_precision_encoder(self, precision: Precision, sample: Sequence[str]) -> EncodeFunction:
        import torch

        if precision != "int8":
            model = copy.deepcopy(self._model).to(torch.bfloat16 if precision == "bf16" else torch.float16)
            return lambda texts: _encode_texts(model, texts, self._document_prompt)
        require_extra("models", "onnx", "onnxruntime")
        from .quantization import Int8Encoder

        encoder = Int8Encoder(self._model, [self._document_prompt + text for text in sample])
        return lambda texts: encoder([self._document_prompt + text for text in texts])


def _configure_prompts(model: Any, name: str) -> tuple[str, str]:
    """Return the query and document prompts. Those of a known family are stored in `model`, so that it saves them."""
    if not any(model.prompts.values()):
        for pattern, (query, document) in _FAMILY_PROMPTS.items():
            if re.fullmatch(pattern, Path(name).name, re.IGNORECASE):
                model.prompts = {"query": query, "document": document}
    default = model.prompts.get(model.default_prompt_name) or ""
    document = next(filter(None, map(model.prompts.get, _DOCUMENT_PROMPT_NAMES)), default)
    return model.prompts.get("query") or default, document


def _encode_texts(model: Any, texts: Sequence[str], prompt: str) -> np.ndarray:
    batch_size = 64 if model.device.type == "cpu" else 1024
    with disable_cudnn_attention():
        vectors = model.encode(list(texts), prompt=prompt or None, batch_size=batch_size, show_progress_bar=False)
    vectors = vectors.astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)  # after the cast: bf16 is too coarse for this
