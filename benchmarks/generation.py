"""Compare `ams` with spaCy's PhraseMatcher, and `logic` with one Cypher round trip per question."""

import sys

from harness import (
    BENCHMARK_DIRECTORY,
    Timing,
    create_empty_directory,
    get_data_directory,
    get_spacy_python,
    measure_median,
    prepare_conceptnet_home,
    print_comparison,
    run_local_neo4j,
    time_call,
    time_command,
    time_sensegraph,
)

from sensegraph.graph import Graph

home, work_directory = prepare_conceptnet_home(), create_empty_directory("generation")
text_directory = get_data_directory() / "text/enwiki"
output_options = ["--output", work_directory / "out.jsonl"]
QUESTION_COUNT = 100_000
# Fetches one path from $start and its two concept sets. The baseline does not generate the question text.
ROUND_TRIP_QUERY = """
MATCH (a:Concept {name: $start})-[r1]->(b:Concept)-[r2]->(c:Concept)
WHERE type(r1) <> type(r2) AND a <> b AND b <> c AND a <> c AND type(r1) IN $relations AND type(r2) IN $relations
WITH a, type(r1) AS first, type(r2) AS second, c ORDER BY rand() LIMIT 1
MATCH (a)-[r]->(x:Concept) WHERE type(r) = first
WITH first, second, c, collect(x.name) AS tails
MATCH (y:Concept)-[r]->(c) WHERE type(r) = second
RETURN first, second, c.name, tails, collect(y.name)
"""


def benchmark_ams() -> None:
    """Time `generate ams` and its baseline on the whole text, and `generate ams` on a tenth of it."""
    timing = measure_median(time_sensegraph, home, "generate", "ams", "--text", text_directory, *output_options)
    baseline = time_command(
        get_spacy_python(),
        BENCHMARK_DIRECTORY / "baselines/ams_spacy.py",
        home,
        text_directory,
        work_directory / "baseline.jsonl",
    )
    print_comparison("ams, 62 MB", timing, "PhraseMatcher", baseline)
    small_timing = time_sensegraph(
        home, "generate", "ams", "--text", *sorted(text_directory.glob("*/*"))[:6], *output_options
    )
    print(f"ams, a tenth of the text: {small_timing} | the whole text takes {timing.format_growth(small_timing)}")


def benchmark_logic(engine: str) -> None:
    """Time `generate logic` and its baseline on `engine`."""
    timing = measure_median(
        time_sensegraph, home, "generate", "logic", "--count", QUESTION_COUNT, "--graph", engine, *output_options
    )
    with Graph.open(home, engine) as graph:
        relations = [name for name in graph.relations if name != "RelatedTo"]
        start_concepts = [path.a for path in graph.subgraphs(600, relations=relations)]
        seconds = [
            time_call(graph.cypher, ROUND_TRIP_QUERY, start=start, relations=relations)[1] for start in start_concepts
        ]
    baseline = Timing(sum(seconds[300:]) / 300 * QUESTION_COUNT)  # the first 300 are warm-up
    print_comparison(f"logic, {engine}", timing, "round trips, extrapolated from 300", baseline)


kinds = sys.argv[1:] or ["ams", "logic"]
if "ams" in kinds:
    benchmark_ams()
if "logic" in kinds:
    benchmark_logic("embedded")
    with run_local_neo4j(home):
        benchmark_logic("local")
