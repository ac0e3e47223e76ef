"""Tune the graph ranker's weights by coordinate search, using only CommonsenseQA's training split."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from itertools import islice

from harness import get_data_directory, prepare_conceptnet_home

from sensegraph.graph import Graph
from sensegraph.graph.records import Selection
from sensegraph.retrieval import AnswerRecall
from sensegraph.retrieval.lexical.idf import get_general_idf
from sensegraph.retrieval.rankers.neighbor_score import NeighborScoreRanker, Weights
from sensegraph.tasks import read_questions

STEP_SIZES = {"idf": 0.5, "weight": 0.2, "concept_degree": 0.15, "neighbor_degree": 0.05}
questions = list(islice(read_questions(get_data_directory() / "tasks/commonsenseqa/train_rand_split.jsonl.gz"), 6000))
texts = [question.get_texts(choices=False) for question in questions]
graph = Graph.open(prepare_conceptnet_home())
cache, fetch_neighbors = {}, graph.fetch_neighbors


def fetch_cached_neighbors(idfs: Mapping[str, float], k: int, selection: Selection) -> dict:
    """Return `fetch_neighbors(idfs, k, selection)`, cached because every evaluation repeats the same queries."""
    key = (tuple(idfs.items()), k, repr(selection))
    if key not in cache:
        cache[key] = dict(fetch_neighbors(idfs, k, selection))
    return cache[key]


graph.fetch_neighbors = fetch_cached_neighbors


def compute_recall(weights: Weights) -> float:
    """Return the answer recall of the top 30 facts when ranked with `weights`."""
    answer_recall = AnswerRecall(with_overlap=False)
    ranker = NeighborScoreRanker(graph, None, None, get_general_idf, 30, weights)
    for pair in zip(questions, ranker.rank(texts), strict=True):
        answer_recall.add(*pair)
    return answer_recall.recall


best_weights = Weights()
best_recall = compute_recall(best_weights)
for name in asdict(best_weights):
    for direction in (1, -1):
        improved = False
        while True:
            value = getattr(best_weights, name)
            candidate_value = (
                value + direction * STEP_SIZES[name] if name in STEP_SIZES else min(value * 1.6**direction, 1)
            )
            candidate_weights = replace(best_weights, **{name: round(candidate_value, 2)})
            if (candidate_recall := compute_recall(candidate_weights)) <= best_recall + 0.002:
                break
            best_weights, best_recall, improved = candidate_weights, candidate_recall, True
        if improved:
            break
    print(f"{best_recall:.1%} {best_weights}", flush=True)
