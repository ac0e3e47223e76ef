"""A Hugging Face model that computes logits only at the requested positions."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import torch
import transformers
from tqdm import tqdm
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, MODEL_FOR_MASKED_LM_MAPPING_NAMES

from ...storage import ModelError
from ...storage.pretrained import disable_cudnn_attention, guard_model_loading
from .architectures import BERT_LIKE, is_padding_invariant
from .patches import replace_slow_modules

Precision = Literal["fp32", "bf16", "fp16"]
ModelKind = Literal["causal", "masked"]

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_AUTO_CLASS_NAMES: dict[ModelKind, str] = {"causal": "AutoModelForCausalLM", "masked": "AutoModelForMaskedLM"}
_UNLIMITED_LENGTH = 1_000_000
_locks: WeakKeyDictionary[Any, threading.RLock] = WeakKeyDictionary()


class BatchPosition(NamedTuple):
    """The token at index `position` in row `row` of a batch."""

    row: int
    position: int


class LanguageModel:
    """A Hugging Face language model with its tokenizer.

    Args:
        model: A causal or masked model. It is put in evaluation mode.
        tokenizer: Its fast tokenizer.
        missing_weights: The names of the weights that were missing from its checkpoint.

    Attributes:
        name: The Hub name or directory of the model, or else its class name.
        kind: `causal` or `masked`.
        max_length: The maximum number of tokens in one input.
        max_batch_tokens: The maximum number of tokens in one batch, including padding.

    Raises:
        ModelError: `model` is neither causal nor masked.
    """

    def __init__(self, model: Any, tokenizer: Any, missing_weights: Iterable[str] = ()) -> None:
        self.model, self.tokenizer = model.eval(), tokenizer
        self.missing_weights = sorted(missing_weights)
        self.name: str = model.name_or_path or type(model).__name__
        self.kind: ModelKind = _get_model_kind(model.config, self.name)
        position_count = getattr(model.config.get_text_config(), "max_position_embeddings", None) or _UNLIMITED_LENGTH
        self.max_length: int = min(position_count - get_first_position_id(model), tokenizer.model_max_length)
        self.max_batch_tokens = 1024 if model.device.type == "cpu" else 8192

    @classmethod
    def load(cls, name: str, *, device: str | None = None, precision: Precision = "fp32") -> LanguageModel:
        """Load the Hub model or directory `name` on `device` in `precision`. Raises `ModelError` on failure."""
        with guard_model_loading(name):
            kind = _get_model_kind(transformers.AutoConfig.from_pretrained(name), name)
            auto_class = getattr(transformers, _AUTO_CLASS_NAMES[kind])
            model, loading_info = auto_class.from_pretrained(name, dtype=DTYPES[precision], output_loading_info=True)
            tokenizer = transformers.AutoTokenizer.from_pretrained(name)
            model = model.to(select_device(device))
        return cls(replace_slow_modules(model), tokenizer, loading_info["missing_keys"])

    @property
    def lock(self) -> threading.RLock:
        """The lock to hold while tokenizing or running the model. Both mutate shared state, such as forward hooks.

        There is one lock per Hugging Face model, because several scorers may wrap the same model.
        """
        return _locks.setdefault(self.model, threading.RLock())

    def check_language_model_head(self) -> None:
        """Raise `ModelError` if weights were missing from the checkpoint, so token probabilities would be random."""
        if self.missing_weights:
            cause = (
                f"has no trained language-model head ({self.missing_weights[0]} is missing), so it cannot score tokens"
            )
            raise ModelError(f"model {self.name!r} {cause}")

    def check_no_nan(self, scores: torch.Tensor) -> None:
        """Raise `ModelError` if `scores` contains NaN, which usually indicates an overflow in half precision."""
        if scores.isnan().any():
            raise ModelError(f"model {self.name!r} returned NaN scores in {self.model.dtype}; use `precision='fp32'`")

    def pad_to_tensor(self, rows: Sequence[Sequence[int]], padding: int = 0) -> torch.Tensor:
        """Return `rows`, right-padded with `padding`, as a tensor on the model's device."""
        width = max(map(len, rows))
        return torch.tensor([[*row, *[padding] * (width - len(row))] for row in rows], device=self.model.device)

    def build_padded_inputs(self, rows: Sequence[Sequence[int]]) -> dict[str, torch.Tensor]:
        """Return `input_ids` and `attention_mask` for the token IDs `rows`."""
        return {
            "input_ids": self.pad_to_tensor(rows, self.tokenizer.pad_token_id or 0),
            "attention_mask": self.pad_to_tensor([[1] * len(row) for row in rows]),
        }

    def iter_batches[T](
        self, items: Sequence[T], get_length: Callable[[T], int], *, mix_lengths: bool = False
    ) -> Iterator[list[T]]:
        """Yield batches of `items` by descending `get_length`, so that an out-of-memory error occurs early.

        If padding may change the model's output, all items of a batch have the same length. Set `mix_lengths` if the
        caller handles padding itself.
        """
        mix_lengths = mix_lengths or is_padding_invariant(self.model.config)
        ordered = sorted(items, key=get_length, reverse=True)
        start = 0
        with tqdm(desc="Scoring", total=sum(map(get_length, items)), unit=" tokens", delay=1, disable=None) as progress:
            while start < len(ordered):
                batch = ordered[start : start + max(1, self.max_batch_tokens // get_length(ordered[start]))]
                if not mix_lengths:
                    batch = [item for item in batch if get_length(item) == get_length(batch[0])]
                yield batch
                start += len(batch)
                progress.update(sum(map(get_length, batch)))

    def get_token_log_probabilities(
        self, inputs: dict[str, torch.Tensor], positions: Sequence[BatchPosition], token_ids: list[int]
    ) -> list[float]:
        """Run the model on `inputs`, and return the log-probability of `token_ids[i]` at `positions[i]`.

        Raises `ModelError` if a value is NaN, or if the language-model head is untrained.
        """
        indexes = {position: index for index, position in enumerate(dict.fromkeys(positions))}
        log_probabilities = self.compute_log_probabilities(inputs, list(indexes))
        values = log_probabilities[[indexes[position] for position in positions], token_ids]
        self.check_no_nan(values)
        return values.tolist()

    @torch.inference_mode()
    def compute_log_probabilities(
        self, inputs: dict[str, torch.Tensor], positions: Sequence[BatchPosition]
    ) -> torch.Tensor:
        """Run the model on `inputs`, and return log-probabilities of shape `(len(positions), vocabulary size)`.

        A temporary hook drops all other positions before the head. Raises `ModelError` if the head is untrained.
        """
        self.check_language_model_head()
        rows, columns = torch.tensor(positions, device=self.model.device).unbind(1)
        is_gathered = False

        def gather_positions(values: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
            nonlocal is_gathered
            is_gathered = True
            hidden_states, *other_values = values
            return (hidden_states[rows, columns][None], *other_values)  # (1, positions, hidden)

        if self.model.config.model_type in BERT_LIKE:  # the layers after the last attention are position-wise
            attention = self.model.base_model.encoder.layer[-1].attention
            hook = attention.register_forward_hook(lambda _module, _arguments, outputs: gather_positions(outputs))
        else:
            head = self.model.get_output_embeddings() or torch.nn.Identity()
            hook = head.register_forward_pre_hook(lambda _module, arguments: gather_positions(arguments))
        with hook, disable_cudnn_attention():
            logits = self.model(**inputs, **({"use_cache": False} if self.kind == "causal" else {})).logits
        # A few architectures use the head's weights without calling the module, so the hook does not run.
        return (logits[0] if is_gathered else logits[rows, columns]).float().log_softmax(-1)


def select_device(device: str | None = None) -> str:
    """Return `device` if it is given, otherwise `cuda` if CUDA is available, otherwise `cpu`."""
    return device or ("cuda" if torch.cuda.is_available() else "cpu")


def get_first_position_id(model: Any) -> int:
    """Return the position ID of `model`'s first token: `padding_idx + 1` for RoBERTa-style embeddings, otherwise 0."""
    embeddings = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding_index = getattr(embeddings, "padding_idx", None)
    return 0 if padding_index is None else padding_index + 1


def _get_model_kind(config: Any, name: str) -> ModelKind:
    """Return the kind of the model `name` from its `config`. Raises `ModelError` for an unsupported architecture."""
    if not getattr(config, "is_encoder_decoder", False):
        if config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not getattr(config, "is_decoder", False):
            return "masked"
        if config.model_type in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
            return "causal"
    raise ModelError(f"model {name!r} has type {config.model_type}; expected a causal or a masked language model")
