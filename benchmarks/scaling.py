"""Time each command and API call on an input and on one ten times as large. Arguments: embedded, local or models."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import nullcontext

from harness import (
    BENCHMARK_DIRECTORY,
    WORK_DIRECTORY,
    Timing,
    create_empty_directory,
    get_data_directory,
    prepare_conceptnet_home,
    run_local_neo4j,
    time_command,
    time_sensegraph,
)

MODEL_OPTIONS = ["--model", "distilbert/distilbert-base-uncased"]
PIQA = get_data_directory() / "tasks/piqa/valid.jsonl"  # not used for any tuning
WIKIPEDIA = sorted((get_data_directory() / "text/enwiki").glob("*/*"))
LabeledTimings = Iterator[tuple[str, Timing]]


def time_graph_commands(engine: str, scale: int) -> LabeledTimings:
    """Yield the timings of the graph commands and API calls on `engine`, at `scale` 1 or 10 times the real graph."""
    home = create_empty_directory("scaling")
    edges_path = (
        get_data_directory() / "conceptnet/english-edges.tsv.gz"
        if scale == 1
        else WORK_DIRECTORY / "generated-edges.tsv"
    )
    output_options = ["--output", home / "out.jsonl"]
    (home / "extra.csv").write_text("head,relation,tail\nrice,grows_in,paddy")
    commands = {
        "load triples": ["load", "triples", edges_path, "--name", "edges"],
        "stats": ["stats"],
        "migrate": ["migrate"],
        "cypher": ["cypher", "MATCH (:Concept {name: 'kettle'})-[r]->(t:Concept) RETURN type(r), t.name"],
        "distractors": ["distractors", "*", "AtLocation", "kitchen"],
        "subgraphs": ["subgraphs", "--count", 1000],
        "retrieve TEXT": ["retrieve", "She put the kettle on and sliced the bread."],
        **{
            f"retrieve --input, {ranker}": ["retrieve", "--input", PIQA, "--ranker", ranker, *output_options]
            for ranker in ("paper", "graph")
        },
        "generate ams": ["generate", "ams", "--text", *WIKIPEDIA[:6], *output_options],
        **{
            f"generate {kind}": ["generate", kind, "--count", 5000, *output_options, *extra_options]
            for kind, *extra_options in (["logic"], ["qa"], ["corpus", "--skip-blanks"])
        },
        "load one more fact": ["load", "triples", home / "extra.csv"],
        "unload that fact": ["unload", "extra"],
    }
    with run_local_neo4j(home) if engine == "local" else nullcontext():
        for name, arguments in commands.items():
            yield name, time_sensegraph(home, *arguments, "--graph", engine)
        api_timings = subprocess.check_output([sys.executable, BENCHMARK_DIRECTORY / "api_calls.py", home, engine])
    yield from ((name, Timing(seconds)) for name, seconds in json.loads(api_timings).items())


def time_model_commands(scale: int) -> LabeledTimings:
    """Return the timings of the commands that depend on their input's size, with inputs multiplied by `scale`."""
    home, conceptnet_home = create_empty_directory("scaling"), prepare_conceptnet_home()
    questions, corpus, facts = (home / name for name in ("questions.jsonl", "corpus.jsonl", "facts.csv"))
    time_sensegraph(conceptnet_home, "generate", "qa", "--count", 50 * scale, "--output", questions)
    time_sensegraph(conceptnet_home, "generate", "corpus", "--count", 2000 * scale, "--skip-blanks", "--output", corpus)
    rows = [json.loads(line)["evidence"]["fact"] for line in corpus.read_text("utf-8").splitlines()]
    facts.write_text("\n".join(map("\t".join, [("head", "relation", "tail"), *rows])), "utf-8")
    time_sensegraph(home, "load", "triples", facts)
    text_paths = WIKIPEDIA[: 3 * scale]
    training_options = ["--epochs", 1, "--output"]
    commands = {
        "generate masked": ["generate", "masked", "--text", *text_paths, "--output", home / "masked.jsonl"],
        "index": ["index"],
        "retrieve --input, hybrid": ["retrieve", "--input", questions, "--ranker", "hybrid"],
        "pretrain": [
            "pretrain",
            corpus,
            "--count",
            100 * scale,
            *MODEL_OPTIONS,
            *training_options,
            home / "pretrained",
        ],
        "train": ["train", questions, *MODEL_OPTIONS, *training_options, home / "trained"],
        "train --attention": [
            "train",
            questions,
            "--attention",
            "sentence",
            *MODEL_OPTIONS,
            *training_options,
            home / "attentive",
        ],
        "evaluate": ["evaluate", questions, "--model", home / "trained"],
        "answer": ["answer", "Where is a kettle?", "kitchen", "sea", "--model", home / "attentive"],
        "runs": ["runs"],
    }
    return ((name, time_sensegraph(home, *arguments)) for name, arguments in commands.items())


time_command(sys.executable, BENCHMARK_DIRECTORY / "generated_graph.py")
for suite in sys.argv[1:] or ("embedded", "local", "models"):
    small_timings = dict(time_model_commands(1) if suite == "models" else time_graph_commands(suite, 1))
    for name, large_timing in time_model_commands(10) if suite == "models" else time_graph_commands(suite, 10):
        growth = large_timing.format_growth(small_timings[name])
        print(f"{suite}, {name}: {small_timings[name]} | 10x input: {large_timing} | {growth}", flush=True)
