"""Run every example in README.md and docs/, and check its result.

Small files and models replace the large downloads. A Python example checks itself with `assert`. A command is checked
by the function for its subcommand in `command_checks.CHECKS`.
"""

import ast
import json
import re
import shlex
import shutil
from pathlib import Path

import msgspec
import pytest
from command_checks import BENCHMARK_SIZE, run_command_example
from tiny import create_tiny_bert

from sensegraph.commands.demo import STARTER
from sensegraph.graph import load, readers
from sensegraph.graph.engines.neo4j.process import Neo4jProcess
from sensegraph.tasks import Question
from sensegraph.tasks.benchmarks import Benchmark

ROOT = Path(__file__).parent.parent
EXAMPLE_PATTERN = re.compile(r"(?s)```(sh|python)\n(.*?)```")
INLINE_FILE_PATTERN = re.compile(r"(?ms)^`([\w.]+)`:\n\n```\w*\n(.*?)```")
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE_PAGES = [page for page in PAGES if EXAMPLE_PATTERN.search(page.read_text("utf-8"))]
SETUP_COMMAND_PREFIXES = ("make ", ". .venv/", "pip install ")  # skipped: they create this test's environment


@pytest.fixture
def starter_graph(home):
    for kind in ("conceptnet", "atomic"):
        load(kind, STARTER / f"starter-{kind}.csv", name=kind)


@pytest.fixture
def example_directory(starter_graph, home, write_file, tmp_path, monkeypatch):
    """Change to a directory with the files and models that the examples name, and stub the downloads."""
    monkeypatch.chdir(tmp_path)

    def fetch_stub_benchmark(benchmark, _home):
        # Each question occurs once with each label, so every model scores exactly 50%. None repeats an ATOMIC event,
        # so `--exclude` and `--dev` leave generated questions to train on.
        text = "Otters {} swim in [MASK]." if benchmark.question_limit == 273 else "Fish {} live in [MASK]."
        questions = (
            Question(question=text.format(index // 2), choices=("a river", "a desk"), label=index % 2)
            for index in range(BENCHMARK_SIZE)
        )
        return write_file(f"benchmark{benchmark.question_limit}.jsonl", b"\n".join(map(msgspec.json.encode, questions)))

    monkeypatch.setattr(Benchmark, "fetch", fetch_stub_benchmark)
    # Every row of the ATOMIC starter file has "trn" in its `split` column, so `--split train` loads all of it.
    monkeypatch.setattr(readers, "download_official_file", lambda kind, *_: STARTER / f"starter-{kind}.csv")
    for name in ("google-bert/bert-base-uncased", "FacebookAI/roberta-base"):
        create_tiny_bert(tmp_path / name, ["food"])
    write_file("plants.csv", "head,relation,tail\nrice,grows_in,paddy\n")
    write_file("mine.csv", "question,A,B,label\nWhere do fish live?,a river,a desk,A\n")
    for name in ("train.jsonl", "dev.jsonl"):
        write_file(name, '{"question": "Where do fish live?", "choices": ["a river", "a desk"], "label": 0}')
    (tmp_path / "wikipedia").mkdir()
    shutil.copy(STARTER / "starter-text.txt", tmp_path / "wikipedia")
    yield tmp_path
    Neo4jProcess(home).stop()


@pytest.mark.parametrize("page", EXAMPLE_PAGES, ids=lambda page: page.name)
def test_examples_give_expected_results(page, example_directory, write_file, run_cli, capsys):
    text = page.read_text("utf-8")
    for name, content in INLINE_FILE_PATTERN.findall(text):
        write_file(name, content)
    for language, example in EXAMPLE_PATTERN.findall(text):
        if language == "python":
            exec(compile(example, f"<example in {page.name}>", "exec"), {"__name__": "__main__"})
            capsys.readouterr()  # discard its output, so that the next command's check does not see it
            continue
        for line in example.replace("\\\n", " ").splitlines():
            if line and not line.startswith(("#", *SETUP_COMMAND_PREFIXES)):
                run_command_example(line, run_cli)


@pytest.mark.parametrize("page", EXAMPLE_PAGES, ids=lambda page: page.name)
def test_python_examples_contain_assertions(page):
    for language, example in EXAMPLE_PATTERN.findall(page.read_text("utf-8")):
        if language == "python":
            has_assertion = any(isinstance(node, ast.Assert) for node in ast.walk(ast.parse(example)))
            assert has_assertion, f"this example in {page.name} has no assert statement:\n{example}"


def test_command_without_expectation_fails(run_cli):
    with pytest.raises(AssertionError, match="no expectation for 'sensegraph migrate'"):
        run_command_example("sensegraph migrate", run_cli)


def test_cookbook_queries_return_same_rows_on_embedded_and_neo4j(starter_graph, neo4j_server, run_cli):
    text = (ROOT / "docs/cookbook.md").read_text("utf-8")
    examples = re.findall(r"(?s)(?:`(--param[^`]*)`\n\n)?```cypher\n(.*?)```", text)
    for name in ("one_hop", "wildcard_tails", "subgraphs"):
        assert (ROOT / f"graph/queries/{name}.cypher").read_text() in [query for _, query in examples]
    run_cli("migrate", "--graph", neo4j_server.url)
    for parameters, query in examples:
        results = [run_cli("cypher", query, *shlex.split(parameters), "--format", "json", "--graph", graph) for graph in ("embedded", neo4j_server.url)]  # fmt: skip
        assert [result.code for result in results] == [0, 0], results
        embedded_rows, neo4j_rows = (sorted(map(str, json.loads(result.out))) for result in results)
        assert embedded_rows == neo4j_rows != [], query
