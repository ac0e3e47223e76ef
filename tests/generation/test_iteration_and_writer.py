import csv
import json

import polars as pl
import pytest

from sensegraph.generation import Ams, Corpus, FactQuestions, Logic, Masked
from sensegraph.graph import Graph
from sensegraph.storage import ParameterError
from sensegraph.tasks import Question, read_questions

LOCATIONS = ["city", "country", "village", "island", "valley", "suburb"]
FACTS = [
    *(("population", "AtLocation", location) for location in LOCATIONS),
    *((location, "HasA", "mayor") for location in LOCATIONS[:3]),
    *zip(["owl", "cow", "eel", "bee"], ["AtLocation"] * 4, ["barn", "field", "river", "hive"], strict=True),
]
SENTENCE = "The population of the city was larger than the population last year."


def test_count_zero_yields_no_items(load_facts, write_file, tmp_path):
    load_facts("facts", *FACTS)
    text = write_file("text.txt", SENTENCE)
    with Graph.open() as graph:
        for generator_class, arguments in ((Ams, [graph, text]), (Corpus, [graph]), (FactQuestions, [graph]), (Logic, [graph]), (Masked, [text])):  # fmt: skip
            assert list(generator_class(*arguments, count=0)) == []
        assert Corpus(graph, count=0).write(tmp_path / "empty.json") == (0, 0)
        with pytest.raises(ParameterError, match="`count` must be 0 or more"):
            Corpus(graph, count=-1)
    assert json.loads((tmp_path / "empty.json").read_text()) == []


def test_each_iteration_uses_the_current_facts(load_facts):
    load_facts("facts", ("owl", "HasA", "wing"))
    with Graph.open() as graph:
        corpora = [Corpus(graph), Corpus(graph, iter([Question(id="0", question="An owl")]))]
        questions = FactQuestions(graph)
        assert [[item.text for item in corpus] for corpus in corpora] == [["owl has wing."]] * 2
        load_facts("facts", ("owl", "IsA", "bird"), replace=True)
        assert [[item.text for item in corpus] for corpus in corpora] == [["owl is a kind of bird."]] * 2
        load_facts("more", *FACTS)
        assert ["cow", "AtLocation", "field"] in [question.evidence["fact"] for question in questions]


def test_the_output_suffix_selects_the_format(load_facts, run_cli, tmp_path, monkeypatch):
    load_facts("facts", *FACTS)
    monkeypatch.chdir(tmp_path)
    results = {
        name: run_cli("generate", "qa", "--count", 3, "--output", name)
        for name in ("-", "x.json", "x.parquet", "x.csv")
    }
    records = [json.loads(line) for line in results["-"].out.splitlines()]
    assert len(records) == 3
    assert "3 items in -" in results["-"].err
    assert "3 items in x.json" in results["x.json"].out
    assert not list(tmp_path.glob("*-*"))
    assert json.loads((tmp_path / "x.json").read_text()) == records
    assert pl.read_parquet("x.parquet")["choices"].to_list() == [record["choices"] for record in records]
    assert len(list(csv.DictReader((tmp_path / "x.csv").read_text("utf-8-sig").splitlines()))) == 3
    for name in ("x.json", "x.parquet", "x.csv"):
        assert [(list(q.choices), q.label) for q in read_questions(name)] == [
            (r["choices"], r["label"]) for r in records
        ]


def test_a_home_without_facts_generates_from_a_shared_server(load_facts, neo4j_server, write_file, tmp_path):
    load_facts("facts", *FACTS, graph=neo4j_server.url)
    text = write_file("text.txt", SENTENCE)

    def generate_all(graph):
        return [list(generator) for generator in (Corpus(graph), FactQuestions(graph), Logic(graph, count=5), Ams(graph, text, literal=True))]  # fmt: skip

    with Graph.open(graph="embedded") as local, Graph.open(tmp_path / "empty", neo4j_server.url) as shared:
        assert generate_all(shared) == generate_all(local)
