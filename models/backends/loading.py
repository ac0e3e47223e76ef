"""Loading a language model and listing its files. Importing this module does not import torch."""

from pathlib import Path
from typing import TYPE_CHECKING

from ...storage.errors import require_extra
from ...storage.files import StrPath
from ...storage.pretrained import get_model_directory
from ..metadata import KNOWLEDGE_DIRECTORY, METADATA_FILE

if TYPE_CHECKING:
    from .language_model import LanguageModel, Precision

_MODEL_FILE_PATTERNS = (
    # Weights
    *("*.safetensors", "*.bin", "*.pt", "*.pth", "*.ckpt", "*.h5", "*.msgpack", "*.onnx", "*.gguf", "*.index.json"),
    # Tokenizer
    *("tokenizer*", "*vocab*", "merges.txt", "dict.txt", "*.model", "*.spm", "*.codes", "*.tiktoken", "tekken.json"),
    *("special_tokens_map.json", "added_tokens.json", "chat_template*"),
    # Configuration, code and documentation
    *("*config*.json", "modules.json", "trainer_state.json", METADATA_FILE, "*.py", "README.md", "LICENSE*"),
)


def load_language_model(name: StrPath, device: str | None = None, precision: Precision = "fp32") -> LanguageModel:
    """Load the model `name` on `device` in `precision`. Raises `DependencyError` without the `models` extra."""
    require_extra("models", "torch", "transformers")
    from .language_model import LanguageModel

    return LanguageModel.load(str(name), device=device, precision=precision)


def list_model_paths(name: str) -> list[Path]:
    """Return the files and directories of the model `name` that an output must not overwrite.

    A model's directory in the Hugging Face cache is protected entirely. A local directory may also hold outputs, such
    as predictions, so only its weights, tokenizer, configuration and stored facts are listed.
    """
    if not (directory := Path(name)).is_dir():
        return [get_model_directory(name)]
    files = [path for path in directory.rglob("*") if path.is_file() and any(map(path.match, _MODEL_FILE_PATTERNS))]
    return [*files, directory / KNOWLEDGE_DIRECTORY]
