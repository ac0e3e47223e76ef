"""`sensegraph.json`, which records how a saved model was trained, and the file names in a model directory."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from ..storage import InputError
from ..storage.files import StrPath, atomic_write, compute_checksum
from ..storage.home import make_newer_release_error
from ..storage.runs import DataSet, compute_fingerprint
from .config import Settings

FORMAT = 3
METADATA_FILE, HEAD_FILE, KNOWLEDGE_DIRECTORY = "sensegraph.json", "head.safetensors", "knowledge"


class ModelMetadata(msgspec.Struct, frozen=True, kw_only=True):
    """The contents of `sensegraph.json`.

    Attributes:
        format: The format version of the model directory.
        id: A hash of every input that determined the weights.
        family: The same hash, excluding the seeds.
        settings: The training settings.
        train: A description of the training data.
        sources: The checksum of each fact source that the model stores, by name.
        metrics: The training metrics, such as the loss per epoch.
    """

    format: int = FORMAT
    id: str
    family: str
    settings: Settings
    train: DataSet
    sources: dict[str, str]
    metrics: dict[str, Any] = {}

    def save(self, directory: Path) -> None:
        """Write `sensegraph.json` in `directory` atomically."""
        with atomic_write(directory / METADATA_FILE) as stream:
            stream.write(msgspec.json.format(msgspec.json.encode(self)))


class ModelIdentity(NamedTuple):
    """The hashes that identify a model: `id` includes the training seeds, and `family` does not."""

    id: str
    family: str


def read_metadata(model: StrPath) -> ModelMetadata | None:
    """Return the metadata in the directory `model`, or None if it has no `sensegraph.json`.

    Raises `InputError` if the file is corrupt, and `SensegraphError` if a newer release wrote it.
    """
    path = Path(model, METADATA_FILE)
    if not path.is_file():
        return None
    try:
        if (version := msgspec.json.decode(path.read_bytes(), type=dict).get("format", FORMAT)) not in (1, 2, FORMAT):
            raise make_newer_release_error(path, version, FORMAT)
        metadata = msgspec.json.decode(path.read_bytes(), type=ModelMetadata)
        if version == 1 and metadata.settings.loss == "choice":  # format 1 had only the `paper` head
            metadata = replace(metadata, settings=replace(metadata.settings, head="paper"))
        if version < 3 and metadata.settings.attention:  # formats 1 and 2 had no content filter
            metadata = replace(metadata, settings=replace(metadata.settings, unfiltered=True))
        return metadata
    except msgspec.DecodeError as error:
        raise InputError(path, f"damaged ({error})") from None


def compute_model_identity(model: StrPath | None) -> ModelIdentity:
    """Return the identity of `model`, a model or a vector file, from its metadata, its contents or else its name."""
    if model and (metadata := read_metadata(model)):
        return ModelIdentity(metadata.id, metadata.family)
    path = Path(model) if model else None
    files = [] if not path else sorted(path.glob("*")) if path.is_dir() else [path]
    digest = compute_fingerprint([compute_checksum(file) for file in files if file.is_file()] or str(model))
    return ModelIdentity(digest, digest)


def describe_dataset(items: Sequence[Any], files: Sequence[str]) -> DataSet:
    """Return the record of `items` from `files`. Its checksum covers the parsed items, not the files' bytes."""
    digest = hashlib.sha256()
    for item in items:
        digest.update(msgspec.json.encode(item, enc_hook=str))
    return DataSet(list(files), len(items), digest.hexdigest())
