"""Compare retrieval with spaCy and SQLite: startup, sequences of single calls, and a file of 33,410 questions."""

import sqlite3
from collections import defaultdict
from contextlib import closing
from statistics import fmean, median
from subprocess import PIPE, Popen

import wordfreq
from harness import (
    BENCHMARK_DIRECTORY,
    Timing,
    create_empty_directory,
    format_median_and_range,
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
from sensegraph.retrieval import Retriever
from sensegraph.retrieval.lexical.idf import get_general_idf
from sensegraph.tasks import read_questions

baseline_python = get_spacy_python()
home = prepare_conceptnet_home()
work_directory = create_empty_directory("retrieval")
single_text_arguments = ["retrieve", "Cameron decided to have a barbecue.", "--ranker"]
for arguments in (["--help"], [*single_text_arguments, "paper"], [*single_text_arguments, "graph"]):
    print(f"{arguments[-1]}: {format_median_and_range(time_sensegraph(home, *arguments).seconds for _ in range(5))} s")

with Graph.open(home) as graph, closing(sqlite3.connect(work_directory / "facts.sqlite")) as database:
    database.executescript("CREATE TABLE facts (head, relation, tail, weight); CREATE TABLE idf (word, idf)")
    facts = graph.facts(graph.select()).select("head", "relation", "tail", "weight")
    database.executemany("INSERT INTO facts VALUES (?, ?, ?, ?)", facts.iter_rows())
    database.executemany(
        "INSERT INTO idf VALUES (?, ?)", ((word, get_general_idf(word)) for word in wordfreq.top_n_list("en", 50_000))
    )
    database.executescript("CREATE INDEX by_head ON facts (head); CREATE INDEX by_tail ON facts (tail)")

baseline_command = [baseline_python, BENCHMARK_DIRECTORY / "baselines/spacy_sqlite.py", work_directory / "facts.sqlite"]
questions_path = get_data_directory() / "tasks/socialiqa/train.jsonl.gz"
baseline = time_command(*baseline_command, questions_path, work_directory / "baseline.jsonl")


def benchmark_batch(ranker: str, engine: str) -> None:
    """Time `retrieve --input` with `ranker` on `engine`, and print the comparison with the baseline."""
    options = ["--output", work_directory / "output.jsonl", "--ranker", ranker, "--graph", engine]
    timing = measure_median(time_sensegraph, home, "retrieve", "--input", questions_path, *options)
    print_comparison(f"{ranker}, {engine}", timing, "spaCy + SQLite", baseline)


benchmark_batch("paper", "embedded")
benchmark_batch("graph", "embedded")
with run_local_neo4j(home):
    benchmark_batch("paper", "local")

# The in-process benchmarks run last, because a child process's peak memory is at least its parent's.
for task in ("socialiqa/dev.jsonl", "commonsenseqa/dev_rand_split.jsonl"):
    # Caches start empty. The calls are interleaved, so that all are measured under the same machine load.
    seconds, retrievers = defaultdict(list), {name: Retriever.open(name, home=home) for name in ("paper", "graph")}
    with Popen(baseline_command, stdin=PIPE, stdout=PIPE, text=True) as baseline_process:
        for question in read_questions(get_data_directory() / "tasks" / task):
            print(*question.get_texts(), file=baseline_process.stdin, flush=True)
            seconds["spaCy + SQLite"].append(float(baseline_process.stdout.readline()))
            for name, retriever in retrievers.items():
                seconds[name].append(time_call(retriever.retrieve, question)[1])
    for name, durations in seconds.items():
        summary = f"median {Timing(median(durations))}, mean {Timing(fmean(durations))}, max {Timing(max(durations))}"
        speedup = median(seconds["spaCy + SQLite"]) / median(durations)
        print(f"{task}, single calls, {name}: {summary} | {speedup:.2f}x", flush=True)
