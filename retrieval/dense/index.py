"""The stored fact vectors of one encoder. A new version takes effect when `index.json` is atomically replaced."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from ...graph import Graph, Selection
from ...storage import Home
from ...storage.errors import NoDataError
from .encoder import DEFAULT_ENCODER, SentenceEncoder

FORMAT_VERSION = 1
MAX_EXACT_SEARCH_SIZE = 50_000
"""The largest number of facts that is searched exactly on a CPU. A larger index is also stored compressed."""


class IndexManifest(msgspec.Struct, frozen=True, kw_only=True):
    """The contents of `index.json`."""

    format: int = FORMAT_VERSION
    signature: list[list[float]]
    """The `signature` of the encoder that built the index."""
    stem: str
    """The base name of the files `.keys.npy`, `.vectors.npy` and, for a large index, `.faiss`."""
    sources: dict[str, str]
    """The name of each indexed source's facts file."""
    templates: dict[str, str]
    """The sentence template of each indexed relation."""
    facts: int
    compressed: bool


class IndexCoverage(NamedTuple):
    """The inputs that determine the sentences of a selection, as `IndexManifest` stores them."""

    sources: dict[str, str]
    templates: dict[str, str]


class NoIndexError(NoDataError):
    """The index is missing, or does not match the graph or the encoder."""


def get_index_directory(home: Home, encoder: str) -> Path:
    """Return the index directory of `encoder`. A path inside `home` is made relative, so that `home` can move."""
    encoder = encoder.removeprefix(f"{home.path}{os.sep}")
    readable_name = re.sub(r"[^\w.-]", "_", Path(encoder).name)[:60]
    return home.indexes / f"{readable_name}-{xxh3_64_hexdigest(encoder.encode())[:8]}"


def hash_sentences(sentences: Sequence[str]) -> np.ndarray:
    """Return a 63-bit hash of each of `sentences`."""
    return np.fromiter((xxh3_64_intdigest(text.encode()) >> 1 for text in sentences), np.int64, len(sentences))


def describe_coverage(graph: Graph, selection: Selection) -> IndexCoverage:
    """Return the facts files and the sentence templates of `selection` in `graph`."""
    sources = {name: graph.sources[name].facts_file for name in selection.sources}
    return IndexCoverage(sources, {name: graph.relations[name].template for name in selection.relations})


class FactIndex:
    """The index of `encoder` in `home`: memory-mapped `ids`, `sentence_hashes` and float16 `vectors`, sorted by ID.

    Raises `NoIndexError` if the index is missing or damaged, or was built by another release or with other weights.
    """

    def __init__(self, home: Home, encoder: SentenceEncoder) -> None:
        self.home, self.encoder, self.directory = home, encoder, get_index_directory(home, encoder.name)
        try:
            self.manifest = msgspec.json.decode((self.directory / "index.json").read_bytes(), type=IndexManifest)
            self.ids, self.sentence_hashes = np.asarray(np.load(self.get_file_path(".keys.npy"), mmap_mode="r"))
            self.vectors: np.ndarray = np.asarray(np.load(self.get_file_path(".vectors.npy"), mmap_mode="r"))
        except OSError, ValueError, EOFError:
            raise self.make_error("is missing or damaged") from None
        if self.manifest.format != FORMAT_VERSION:
            raise self.make_error("was made by another release")
        if not encoder.matches_signature(self.manifest.signature):
            raise self.make_error("was made with other weights or prompts")

    @classmethod
    def find(cls, home: Home, encoder: SentenceEncoder) -> Self | None:
        """Return the index of `encoder` in `home`, or None if there is no usable one."""
        try:
            return cls(home, encoder)
        except NoIndexError:
            return None

    def __reduce__(self) -> tuple[Any, ...]:
        return FactIndex, (self.home, self.encoder), self.manifest.stem

    def __setstate__(self, stem: str) -> None:
        """Reject an index that was rebuilt since pickling, because its users refer to facts by row index."""
        if stem != self.manifest.stem:
            raise NoDataError(f"the index for {self.encoder.name} has changed since it was opened; open it again")

    def get_file_path(self, suffix: str) -> Path:
        """Return the path of the index file with `suffix`, such as `.faiss`."""
        return self.directory / f"{self.manifest.stem}{suffix}"

    def make_error(self, cause: str) -> NoIndexError:
        """Return an error that states `cause` and how to rebuild the index."""
        option = "" if self.encoder.name == DEFAULT_ENCODER else f" with `encoder={self.encoder.name!r}`"
        return NoIndexError(f"the index for {self.encoder.name} {cause}; run `sensegraph index`{option}")

    def check_coverage(self, graph: Graph, selection: Selection) -> None:
        """Raise `NoIndexError` if a source or a template of `selection` in `graph` differs from the indexed one.

        A relation that is not indexed is accepted, because its facts are embedded on demand.
        """
        sources, templates = describe_coverage(graph, selection)
        for name, facts_file in sources.items():
            if self.manifest.sources.get(name) != facts_file:
                raise self.make_error(f"lacks the source {name!r} in its current version")
        for name, template in templates.items():
            if self.manifest.templates.get(name, template) != template:
                raise self.make_error(f"was built with a different sentence template for {name}")

    def get_row_indexes(self, ids: np.ndarray) -> np.ndarray:
        """Return the row index of each of the fact `ids`, or -1 for one that is not indexed."""
        return find_positions(self.ids, ids)


def find_positions(sorted_values: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the index of each of `values` in `sorted_values`, or -1 for one that is absent."""
    positions = np.searchsorted(sorted_values, values).clip(max=len(sorted_values) - 1)
    return np.where(sorted_values[positions] == values, positions, -1)


def get_fact_vectors(
    ids: Sequence[int], sentences: Sequence[str], encoder: SentenceEncoder, index: FactIndex | None
) -> np.ndarray:
    """Return a float16 vector for each fact, given by `ids` and `sentences`.

    A vector is read from `index` if that has the same sentence for the ID, and is otherwise computed by `encoder`.
    """
    vectors = np.empty((len(ids), encoder.size), np.float16)
    is_stored = np.zeros(len(ids), bool)
    if index:
        rows = index.get_row_indexes(np.array(ids, np.int64))
        is_stored = (rows >= 0) & (index.sentence_hashes[rows] == hash_sentences(sentences))
        vectors[is_stored] = index.vectors[rows[is_stored]]
    if missing := [sentences[position] for position in np.flatnonzero(~is_stored).tolist()]:
        vectors[~is_stored] = encoder(missing)
    return vectors
