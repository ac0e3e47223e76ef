"""Build the index. Vectors are saved in part files as they are computed, so an interrupted run can resume."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from tqdm import tqdm
from xxhash import xxh3_64_hexdigest

from ...graph import Graph, Selection
from ...graph.graph import Names
from ...storage import Home
from ...storage.files import StrPath, acquire_file_lock, atomic_write
from .encoder import Precision, SentenceEncoder
from .index import (
    MAX_EXACT_SEARCH_SIZE,
    FactIndex,
    IndexManifest,
    NoIndexError,
    describe_coverage,
    find_positions,
    get_index_directory,
    hash_sentences,
)

_LOCK_FILE_NAME = "writer.lock"
PART_SIZE = 16_384


@dataclass(frozen=True, slots=True)
class IndexReport:
    """The result of `build_index`.

    Attributes:
        encoder: The name of the encoder.
        facts: The number of facts in the index.
        embedded: The number of sentences that this run embedded. The other vectors were reused.
        compressed: Whether the index also has a compressed form, for approximate search.
        bytes: The size of the index on disk.
    """

    encoder: str
    facts: int
    embedded: int
    compressed: bool
    bytes: int


def build_index(
    encoder: StrPath | None = None,
    *,
    sources: Names = None,
    relations: Names = None,
    device: str | None = None,
    precision: Precision = "auto",
    home: StrPath | Home | None = None,
    graph: str | None = None,
) -> IndexReport:
    """Embed the selected facts that are not yet in the index. Indexed facts stay while their source is loaded.

    Args:
        encoder: The name or directory of a sentence-transformers model. The default is all-MiniLM-L6-v2.
        sources: The names of the sources to add. The default is all.
        relations: The names of the relations to add. The default is all but RelatedTo and the lexical relations.
        device: A torch device. The default is a GPU if there is one.
        precision: `"fp32"`, `"bf16"`, `"fp16"`, `"int8"` or `"auto"`. From 5,000 sentences, `"auto"` is int8 on a CPU
            and fp16 on a GPU.
        home: The data directory, as in `Graph.open`.
        graph: The graph engine, as in `Graph.open`.

    Returns:
        The size of the index and the number of sentences embedded.

    Raises:
        NoDataError: If no facts are loaded.
        ParameterError: If `sources` or `relations` names something that is not loaded.
        ModelError: If `encoder` cannot be loaded, or cannot run in an explicit `precision`.
        DependencyError: If the `models` extra is not installed.
    """
    with Graph.open(home, graph) as opened_graph:
        selection, model = opened_graph.select(sources, relations, informative=True), SentenceEncoder(encoder, device)
        with acquire_file_lock(get_index_directory(opened_graph.home, model.name) / _LOCK_FILE_NAME):
            if existing := FactIndex.find(opened_graph.home, model):
                selection = opened_graph.select(
                    opened_graph.sources.keys() & {*selection.sources, *existing.manifest.sources},
                    opened_graph.relations.keys() & {*selection.relations, *existing.manifest.templates},
                )
            return index_facts(opened_graph, selection, model, precision)


def index_facts(
    graph: Graph,
    selection: Selection,
    model: SentenceEncoder,
    precision: Precision = "auto",
    reuse: FactIndex | None = None,
    compress: bool = True,
) -> IndexReport:
    """Make the index of `model` in the home of `graph` contain exactly `selection`, and return its report.

    Vectors are copied from `reuse`, another home's index by the same encoder, or else computed in `precision`. With
    `compress=False`, no compressed index is written and FAISS is not needed.
    """
    facts = graph.facts(selection)
    rows = facts.select("head", "relation", "tail").iter_rows()
    sentences = [graph.relations[relation].format_sentence(head, tail) for head, relation, tail in rows]
    ids, hashes = keys = np.stack([facts["id"].to_numpy(), hash_sentences(sentences)])
    directory = get_index_directory(graph.home, model.name)
    with acquire_file_lock(directory / _LOCK_FILE_NAME):
        existing = FactIndex.find(graph.home, model)
        coverage = describe_coverage(graph, selection)
        manifest = IndexManifest(
            signature=model.signature.tolist(),
            stem=uuid.uuid4().hex,
            sources=coverage.sources,
            templates=coverage.templates,
            facts=len(facts),
            compressed=compress and len(facts) > MAX_EXACT_SEARCH_SIZE,
        )
        embedded = 0
        if existing and existing.manifest.compressed == manifest.compressed and _is_up_to_date(existing, keys):
            manifest = msgspec.structs.replace(manifest, stem=existing.manifest.stem)
        else:
            _delete_stale_files(directory, existing.manifest.stem if existing else "", include_parts=False)
            store = _VectorStore(directory, model, [index for index in (reuse, existing) if index])
            embedded = store.embed_missing(hashes, sentences, precision)
            _save_array(directory / f"{manifest.stem}.vectors.npy", vectors := store.gather_vectors(hashes))
            _save_array(directory / f"{manifest.stem}.keys.npy", keys)
            if manifest.compressed:
                from .search import write_compressed

                write_compressed(ids, vectors, directory / f"{manifest.stem}.faiss")
        with atomic_write(directory / "index.json") as stream:
            stream.write(msgspec.json.encode(manifest))
        _delete_stale_files(directory, manifest.stem, include_parts=True)
        size = sum(path.stat().st_size for path in directory.glob(f"{manifest.stem}.*"))
    return IndexReport(model.name, manifest.facts, embedded, manifest.compressed, size)


def _save_array(path: Path, array: np.ndarray) -> None:
    """Write `array` to `path` atomically. `np.save` can truncate the file without an error when the disk is full."""
    with atomic_write(path) as stream:
        np.lib.format.write_array_header_1_0(stream, np.lib.format.header_data_from_array_1_0(array))
        stream.write(array.data)


def _is_up_to_date(index: FactIndex, keys: np.ndarray) -> bool:
    if index.manifest.compressed:
        from .search import read_compressed

        try:
            if read_compressed(index).ntotal != len(index.ids):
                return False
        except NoIndexError:
            return False
    return np.array_equal(keys, [index.ids, index.sentence_hashes])


def _delete_stale_files(directory: Path, stem: str, *, include_parts: bool) -> None:
    """Delete the index files in `directory` whose base name is not `stem`, and the part files if `include_parts`."""
    for path in directory.iterdir():
        if path.name.split(".")[0] not in (stem or "index", "index", "writer") and (
            include_parts or not _is_part_file(path)
        ):
            with suppress(PermissionError):  # Windows cannot delete a mapped file; a later run deletes it
                path.unlink()


def _is_part_file(path: Path) -> bool:
    return path.name.startswith("part-")


class _VectorStore:
    """The reusable vectors of `encoder` by sentence hash: those of `indexes` and of the part files in `directory`."""

    def __init__(self, directory: Path, encoder: SentenceEncoder, indexes: list[FactIndex]) -> None:
        self._directory, self._encoder, self._indexes = directory, encoder, indexes

    def _iter_stored_vectors(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for index in self._indexes:
            yield index.sentence_hashes, index.vectors
        for path in sorted(filter(_is_part_file, self._directory.iterdir())):
            with np.load(path) as part:
                if self._encoder.matches_signature(part["signature"]):
                    yield part["keys"], part["vectors"]

    def embed_missing(self, hashes: np.ndarray, sentences: Sequence[str], precision: Precision) -> int:
        """Embed the `sentences` whose `hashes` are not stored, in `precision`, and return their number."""
        unique_hashes, first_indexes = np.unique(hashes, return_index=True)
        stored_hashes = np.concatenate([unique_hashes[:0], *(stored for stored, _ in self._iter_stored_vectors())])
        missing = np.sort(first_indexes[~np.isin(unique_hashes, stored_hashes)])
        texts = [sentences[position] for position in map(int, missing)]
        encode = self._encoder.create_batch_encoder(texts, precision)
        with tqdm(desc="Embedding", total=len(texts), unit=" facts", delay=1, disable=None) as progress:
            for start in range(0, len(texts), PART_SIZE):
                part_hashes = hashes[missing[start : start + PART_SIZE]]
                vectors = encode(texts[start : start + PART_SIZE]).astype(np.float16)
                with atomic_write(self._directory / f"part-{xxh3_64_hexdigest(part_hashes.tobytes())}.npz") as stream:
                    np.savez(stream, keys=part_hashes, vectors=vectors, signature=self._encoder.signature)
                progress.update(len(part_hashes))
        return len(texts)

    def gather_vectors(self, hashes: np.ndarray) -> np.ndarray:
        """Return the stored vector of each of `hashes`."""
        unique_hashes, first_indexes, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        gathered = np.empty((len(hashes), self._encoder.size), np.float16)
        for stored, vectors in self._iter_stored_vectors():
            for start in range(0, len(stored), PART_SIZE):
                positions = find_positions(unique_hashes, stored[start : start + PART_SIZE])
                gathered[first_indexes[positions[positions >= 0]]] = vectors[start : start + PART_SIZE][positions >= 0]
        duplicates = np.flatnonzero(
            first_indexes[inverse] != np.arange(len(hashes))
        )  # two facts can have the same sentence
        gathered[duplicates] = gathered[first_indexes[inverse[duplicates]]]
        return gathered
