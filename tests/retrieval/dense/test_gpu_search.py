import numpy as np

from sensegraph.retrieval.dense import gpu_search


def test_the_torch_index_finds_the_nearest_vectors_in_batches(monkeypatch):
    monkeypatch.setattr(gpu_search, "_MAX_SCORE_COUNT", 8)
    index = gpu_search.TorchFlatIndex(2, "cpu")
    index.add(np.array([[1, 0], [0, 1]], np.float32))
    index.add(np.array([[-1, 0], [0.5, 0.5]], np.float32))
    scores, rows = index.search(np.array([[1, 0.25], [-1, 0.25], [0.25, 1]], np.float32), 9)
    assert rows.tolist() == [[0, 3, 1, 2], [2, 1, 3, 0], [1, 3, 0, 2]]
    assert scores[0].tolist() == [1, 0.625, 0.25, -1]
