"""Context managers for Hugging Face models: serialized loading, log suppression and attention kernel selection."""

import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from .errors import ModelError, require_extra

# transformers patches global functions while loading a model; concurrent loads would leave them patched.
_loading_lock = threading.RLock()


@contextmanager
def guard_model_loading(name: object) -> Iterator[None]:
    """Serialize model loading across threads and suppress its logging.

    Raises `ModelError`, with the model `name` and the first line of the cause, if loading fails in the block.
    """
    from safetensors import SafetensorError

    try:
        with _loading_lock, suppress_transformers_logging():
            yield
    except (OSError, ValueError, RuntimeError, AssertionError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(f"cannot load the model {name}: {cause}") from None


def get_model_directory(name: str) -> Path:
    """Return the directory with the files of the model `name`: `name` itself, or its Hugging Face cache entry.

    The directory need not exist. Raises `DependencyError` if the `models` extra is missing.
    """
    if Path(name).exists():
        return Path(name)
    require_extra("models", "huggingface_hub")
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE, constants.REPO_ID_SEPARATOR.join(["models", *name.split("/")]))


@contextmanager
def suppress_transformers_logging() -> Iterator[None]:
    """Suppress transformers' warnings and, unless stderr is a terminal, its progress bars.

    Loading logs every unused weight, such as BERT's pooler. Callers must check for missing weights themselves.
    """
    from transformers.utils import logging

    verbosity, has_progress_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    try:
        if has_progress_bars and not sys.stderr.isatty():
            logging.disable_progress_bar()
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_progress_bars:
            logging.enable_progress_bar()


def disable_cudnn_attention() -> AbstractContextManager[object]:
    """Return a context that disables the cuDNN attention backend. cuDNN builds an execution plan for each batch shape,
    which costs more than the attention itself.
    """
    from torch.nn.attention import SDPBackend, sdpa_kernel

    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])
