"""Nearest-neighbor search with FAISS: exact for few facts or on a GPU, otherwise through a compressed index."""

import math
import os
import threading
from pathlib import Path
from typing import Any

import faiss as _faiss
import numpy as np

from ...storage.files import atomic_write
from .gpu_search import create_gpu_index
from .index import MAX_EXACT_SEARCH_SIZE, FactIndex

faiss: Any = _faiss  # its Python signatures are not those of its stubs

MAX_NEIGHBORS = 2_048  # FAISS's limit on a GPU

_CHUNK_SIZE = 65_536
_TRAINING_POINTS_PER_LIST = 40
_PROBE_FACTOR = 2.5  # the number of lists searched, divided by the square root of the number of lists
_RESCORING_FACTOR = 2  # the number of candidates rescored with exact vectors, divided by k

if hasattr(os, "register_at_fork"):  # Windows has no fork, and OpenMP's threads do not survive one
    os.register_at_fork(after_in_child=lambda: faiss.omp_set_num_threads(1))


def write_compressed(ids: np.ndarray, vectors: np.ndarray, path: Path) -> None:
    """Write `vectors` and their `ids` to `path` as inverted lists with a 4-bit code for each dimension.

    The codes take an eighth of the space of float32 vectors.
    """
    count, dimension = vectors.shape
    list_count = round(2 * math.sqrt(count))
    index = faiss.index_factory(dimension, f"IVF{list_count},PQ{dimension}x4fs", faiss.METRIC_INNER_PRODUCT)
    index.cp.min_points_per_centroid = index.pq.cp.min_points_per_centroid = 1  # only silences a warning
    sample = np.random.default_rng(0).choice(count, min(count, _TRAINING_POINTS_PER_LIST * list_count), replace=False)
    index.train(vectors[np.sort(sample)].astype(np.float32))
    for start in range(0, count, _CHUNK_SIZE):
        index.add_with_ids(vectors[start : start + _CHUNK_SIZE].astype(np.float32), ids[start : start + _CHUNK_SIZE])
    with atomic_write(path) as stream:
        stream.write(faiss.serialize_index(index).data)


def read_compressed(index: FactIndex) -> Any:
    """Return the compressed FAISS index of `index`. Raises `NoIndexError` if it cannot be read."""
    try:
        return faiss.read_index(str(index.get_file_path(".faiss")))
    except RuntimeError:
        raise index.make_error("is missing or damaged") from None


class NearestNeighborSearch:
    """Searches the given `rows` of `index`. `exact=True` bypasses the compressed index. It can be pickled."""

    def __init__(self, index: FactIndex, rows: np.ndarray, *, exact: bool = False) -> None:
        self._index, self._rows, self._exact = index, rows, exact
        self._lock = threading.Lock()  # a GPU index serves one thread at a time
        on_gpu = index.encoder.device.startswith("cuda")
        self.is_exact = exact or on_gpu or not index.manifest.compressed or len(rows) <= MAX_EXACT_SEARCH_SIZE
        if self.is_exact:
            dimension = index.encoder.size
            self._faiss_index = (
                create_gpu_index(dimension, index.encoder.device) if on_gpu else faiss.IndexFlatIP(dimension)
            )
            for start in range(0, len(rows), _CHUNK_SIZE):
                self._faiss_index.add(index.vectors[rows[start : start + _CHUNK_SIZE]].astype(np.float32))
            return
        self._faiss_index = read_compressed(index)
        selected_fraction = len(rows) / len(index.ids)
        self._selector = faiss.IDSelectorBatch(index.ids[rows]) if selected_fraction < 1 else None
        self._options = faiss.SearchParametersIVF(sel=self._selector)
        self._options.nprobe = min(
            self._faiss_index.nlist, math.ceil(_PROBE_FACTOR * math.sqrt(self._faiss_index.nlist) / selected_fraction)
        )

    def __getstate__(self) -> tuple[FactIndex, np.ndarray, bool]:
        return self._index, self._rows, self._exact

    def __setstate__(self, state: tuple[FactIndex, np.ndarray, bool]) -> None:
        index, rows, exact = state
        self.__init__(index, rows, exact=exact)

    def search(self, queries: np.ndarray, k: int) -> list[np.ndarray]:
        """Return the row indexes of at most `k` facts, nearest first, for each vector in `queries`."""
        k = min(k, MAX_NEIGHBORS)
        if self.is_exact:
            with self._lock:
                _, position_lists = self._faiss_index.search(queries, k)
            return [self._rows[positions[positions >= 0]] for positions in position_lists]
        results = []
        _, id_lists = self._faiss_index.search(queries, _RESCORING_FACTOR * k, params=self._options)
        for query, ids in zip(queries, id_lists, strict=True):
            rows = self._index.get_row_indexes(np.sort(ids[ids >= 0]))
            cosines = self._index.vectors[rows].astype(np.float32) @ query
            results.append(rows[np.argsort(-cosines, kind="stable")[:k]])
        return results
