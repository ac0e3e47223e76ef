"""Compare GPU search of a home's whole index with exact and compressed search on the CPU.

Arguments: a home in which `sensegraph index` has run, and optionally its encoder.
"""

import sys

import numpy as np
from harness import format_median_and_range, get_data_directory, time_call

from sensegraph.retrieval.dense.encoder import SentenceEncoder
from sensegraph.retrieval.dense.index import FactIndex
from sensegraph.retrieval.dense.search import NearestNeighborSearch
from sensegraph.storage import Home
from sensegraph.tasks import read_questions

TOP_K = 100
home, encoder_name = Home(sys.argv[1]), sys.argv[2] if sys.argv[2:] else None
cpu_index, gpu_index = (FactIndex(home, SentenceEncoder(encoder_name, device)) for device in ("cpu", "cuda"))
questions = read_questions(get_data_directory() / "tasks/commonsenseqa/dev_rand_split.jsonl")
queries = gpu_index.encoder([question.question for question in questions])
print(f"{len(cpu_index.ids):,} vectors, {len(queries):,} queries, top {TOP_K}")

expected = None
for name, index, exact in (
    ("CPU, exact", cpu_index, True),
    ("CPU, compressed", cpu_index, False),
    ("GPU", gpu_index, True),
):
    searcher, setup_seconds = time_call(NearestNeighborSearch, index, np.arange(len(index.ids)), exact=exact)
    searcher.search(queries[:8], TOP_K)
    results, batch_seconds = zip(*(time_call(searcher.search, queries, TOP_K) for _ in range(3)), strict=True)
    single_seconds = [time_call(searcher.search, query[None], TOP_K)[1] for query in queries[::40]]
    expected = expected or results[0]
    recall = np.mean([np.isin(exact_rows, rows).mean() for exact_rows, rows in zip(expected, results[0], strict=True)])
    print(
        f"{name} ({type(searcher._faiss_index).__name__}): setup {setup_seconds:.1f} s, recall {recall:.1%}, "
        f"all queries {format_median_and_range(1000 * np.array(batch_seconds))} ms, "
        f"one query {format_median_and_range(1000 * np.array(single_seconds))} ms",
        flush=True,
    )
