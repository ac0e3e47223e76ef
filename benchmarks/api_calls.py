"""Time the Python API, and print the median seconds of each call as JSON. Arguments: a home and an engine."""

import json
import sys
from collections.abc import Callable, Iterable
from itertools import islice
from statistics import median

from harness import get_data_directory, time_call

from sensegraph.graph import Graph
from sensegraph.retrieval import Retriever
from sensegraph.retrieval.lexical.keywords import extract_keywords
from sensegraph.tasks import read_questions

NEIGHBOR_QUERY = "MATCH (c:Concept {name: $name})-[r]->(t:Concept) RETURN type(r), t.name"
home, engine = sys.argv[1:]
questions = list(islice(read_questions(get_data_directory() / "tasks/piqa/valid.jsonl"), 500))
keywords = extract_keywords(question.question for question in questions)[:100]
seconds_by_label = {}


def measure_calls(label: str, function: Callable, inputs: Iterable) -> float:
    """Time `function` on each of `inputs`, record the median under `label`, and return the total seconds."""
    durations = [time_call(function, argument)[1] for argument in inputs]
    seconds_by_label[label] = median(durations)
    return sum(durations)


measure_calls("Graph.open", lambda _: Graph.open(home, engine).close(), range(5))
with Graph.open(home, engine) as graph:
    measure_calls("Graph.cypher", lambda keyword: graph.cypher(NEIGHBOR_QUERY, name=keyword), keywords)
    measure_calls("Graph.distractors", lambda keyword: graph.distractors(keyword, "AtLocation", "*"), keywords)
    measure_calls("Graph.subgraphs, 100", lambda seed: graph.subgraphs(100, seed=seed), range(3))
    for ranker in ("paper", "graph"):
        single_call_label = f"Retriever.retrieve, {ranker}"
        seconds_by_label[f"{single_call_label}, all 500"] = measure_calls(
            single_call_label, Retriever(graph, ranker).retrieve, questions
        )
        batch_results = Retriever(graph, ranker).retrieve_many(questions)
        measure_calls(f"Retriever.retrieve_many, {ranker}, 500", list, [batch_results])
print(json.dumps(seconds_by_label))
