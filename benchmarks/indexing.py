"""Compare the recall, size and search time of the compressed index with exact search."""

from types import SimpleNamespace

import numpy as np
from harness import create_empty_directory, format_median_and_range, get_data_directory, prepare_indexed_home, time_call

from sensegraph.graph import Graph
from sensegraph.retrieval.dense.encoder import SentenceEncoder
from sensegraph.retrieval.dense.index import FactIndex, find_positions
from sensegraph.retrieval.dense.search import NearestNeighborSearch, write_compressed
from sensegraph.retrieval.rankers.hybrid import replace_person_names
from sensegraph.tasks import read_questions

LARGE_VECTOR_COUNT = 3_400_000
graph, encoder = Graph.open(prepare_indexed_home()), SentenceEncoder(device="cpu")
TASKS = ("commonsenseqa/dev_rand_split.jsonl", "openbookqa/dev.jsonl", "socialiqa/dev.jsonl")
query_texts = [
    " ".join(question.get_texts(choices=False))
    for task in TASKS
    for question in list(read_questions(get_data_directory() / "tasks" / task))[:200]
]
queries = encoder([replace_person_names(text.strip()) for text in query_texts])


def compare_search(index: FactIndex) -> None:
    """Print the recall, size and query times of compressed and exact search on `index`."""
    results = []
    for exact in (True, False):
        search = NearestNeighborSearch(index, np.arange(len(index.ids)), exact=exact).search
        neighbors, batch_seconds = zip(*(time_call(search, queries, 30) for _ in range(3)), strict=True)
        single_seconds = [
            np.median([time_call(search, query[None], 30)[1] for query in queries[::30]]) for _ in range(3)
        ]
        results.append((neighbors[0], 1000 * np.array(batch_seconds) / len(queries), 1000 * np.array(single_seconds)))
    (exact_neighbors, *exact_times), (neighbors, *compressed_times) = results
    recall = np.mean(
        [np.isin(expected, actual).mean() for expected, actual in zip(exact_neighbors, neighbors, strict=True)]
    )
    file_size = index.get_file_path(".faiss").stat().st_size
    size_summary = f"{file_size / 1e6:.0f} MB, {4 * index.vectors.size / 1e6:.0f} MB in fp32"
    print(f"{len(index.ids):,} vectors: recall@30 {recall:.1%}; {size_summary}")
    for mode, exact, compressed in zip(("batched", "single query"), exact_times, compressed_times, strict=True):
        speedup = np.median(exact) / np.median(compressed)
        print(
            f"  {mode}: {format_median_and_range(compressed)} ms | "
            f"exact: {format_median_and_range(exact)} ms | {speedup:.1f}x",
            flush=True,
        )


compare_search(real_index := FactIndex(graph.home, encoder))

# Add noise to real vectors for a cosine similarity of about 0.9, which is typical of two related facts.
rng, work_directory = np.random.default_rng(0), create_empty_directory("indexing")
vectors, ids = np.empty((LARGE_VECTOR_COUNT, encoder.size), np.float16), np.arange(LARGE_VECTOR_COUNT)
for chunk in np.array_split(vectors, 100):
    perturbed = real_index.vectors[rng.integers(len(real_index.ids), size=len(chunk))] + 0.025 * rng.standard_normal(
        chunk.shape, np.float32
    )
    chunk[:] = perturbed / np.linalg.norm(perturbed, axis=1, keepdims=True)
_, compression_seconds = time_call(write_compressed, ids, vectors, work_directory / "large.faiss")
print(f"compressing {LARGE_VECTOR_COUNT:,} vectors: {compression_seconds:.0f} s")
large_attributes = {"ids": ids, "vectors": vectors, "rows": lambda fact_ids: find_positions(ids, fact_ids)}
large_attributes["get_file_path"] = lambda _: work_directory / "large.faiss"
compare_search(SimpleNamespace(**vars(real_index) | large_attributes))
