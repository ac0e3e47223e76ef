"""Compare fact embedding throughput with SentenceTransformer.encode, on a GPU if one is available."""

import numpy as np
import torch
from harness import format_median_and_range, prepare_combined_home, time_call
from sentence_transformers import SentenceTransformer

from sensegraph.graph import Graph
from sensegraph.models.training.loop import select_training_precision
from sensegraph.retrieval.dense.encoder import DEFAULT_ENCODER, SentenceEncoder

graph, encoder = Graph.open(prepare_combined_home()), SentenceEncoder()
fact_count, precisions = (10_000, ["int8"]) if encoder.device == "cpu" else (100_000, ["fp16"])
if encoder.device == "cpu" and select_training_precision("auto", torch.device("cpu")) == "bf16":
    precisions.append("bf16")
rows = graph.facts(graph.select(informative=True)).tail(fact_count).select("head", "relation", "tail").rows()
texts = [graph.relations[relation].format_sentence(head, tail) for head, relation, tail in rows]
text_subsets, baseline = [texts[start::3] for start in range(3)], SentenceTransformer(DEFAULT_ENCODER)
baseline_vectors, baseline_seconds = zip(*(time_call(baseline.encode, subset) for subset in text_subsets), strict=True)
print(f"SentenceTransformer.encode: {len(texts) / sum(baseline_seconds):.0f} facts/s")
for precision in precisions:
    encode_batch, setup_seconds = time_call(encoder.create_batch_encoder, texts, precision)
    vectors, seconds = zip(*(time_call(encode_batch, subset) for subset in text_subsets), strict=True)
    cosines = (np.concat(vectors) * np.concat(baseline_vectors)).sum(1)
    print(
        f"{precision}: {len(texts) / sum(seconds):.0f} facts/s after {setup_seconds:.0f} s of setup | "
        f"speedup on 3 subsets {format_median_and_range(np.divide(baseline_seconds, seconds))} | "
        f"cosine: mean {cosines.mean():.4f}, min {cosines.min():.4f}",
        flush=True,
    )
