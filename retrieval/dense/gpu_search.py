"""Exact inner-product search on a GPU: with FAISS where its build has GPU support, otherwise with torch."""

from typing import Any

import faiss as _faiss
import numpy as np
import torch

faiss: Any = _faiss  # its Python signatures are not those of its stubs

_MAX_SCORE_COUNT = 1 << 28  # scores held at once: 0.5 GB in float16


def create_gpu_index(dimension: int, device: str) -> Any:
    """Create an empty index that stores float16 vectors on a GPU.

    Args:
        dimension: The length of a vector.
        device: `cuda` or `cuda:N`.

    Returns:
        An object with the `add` and `search` methods of a FAISS flat index.
    """
    if not faiss.get_num_gpus():
        return TorchFlatIndex(dimension, device)
    config = faiss.GpuIndexFlatConfig()
    config.useFloat16, config.device = True, torch.device(device).index or 0
    return faiss.GpuIndexFlatIP(faiss.StandardGpuResources(), dimension, config)


class TorchFlatIndex:
    """A flat inner-product index for vectors of `dimension` on the torch `device`, for use with `faiss-cpu`."""

    def __init__(self, dimension: int, device: str) -> None:
        self._vectors = torch.empty(0, dimension, dtype=torch.float16, device=device)

    def add(self, vectors: np.ndarray) -> None:
        """Append `vectors`, of shape (count, dimension)."""
        self._vectors = torch.cat([self._vectors, torch.from_numpy(vectors).to(self._vectors)])

    def search(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores and row indexes of each query's nearest `k` vectors, each of shape (queries, <= k)."""
        vector_count = len(self._vectors)
        batches = torch.from_numpy(queries).to(self._vectors).split(max(1, _MAX_SCORE_COUNT // vector_count))
        top_results = [(batch @ self._vectors.T).topk(min(k, vector_count)) for batch in batches]
        scores, indexes = (torch.cat(parts).cpu().numpy() for parts in zip(*top_results, strict=True))
        return scores, indexes
