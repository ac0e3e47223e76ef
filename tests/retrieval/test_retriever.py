import csv
import json
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from sensegraph.graph import Graph, unload
from sensegraph.retrieval import Retriever, retrieve_file, retriever
from sensegraph.retrieval.revisions import RevisionCache
from sensegraph.storage import Home
from sensegraph.storage.errors import InputError, ServiceError


def retrieve_tails(retriever, text="owl"):
    return sorted(fact.tail for fact in retriever.retrieve(text))


@pytest.mark.parametrize("ranker", ["graph", "paper"])
def test_an_open_retriever_follows_loads_and_unloads(load_facts, engine, ranker):
    load_facts("birds", ("owl", "HasA", "wing"))
    with Retriever.open(ranker, relations=iter(["HasA"])) as opened:
        assert retrieve_tails(opened) == ["wing"]
        load_facts("birds", ("owl", "HasA", "beak"), ("owl", "IsA", "bird"), replace=True)
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(retrieve_tails, [opened] * 8)) == [["beak"]] * 8
        load_facts("more", ("owl", "HasA", "claw"))
        assert retrieve_tails(opened) == ["beak", "claw"]
        unload("birds")
        assert [[fact.tail for fact in facts] for facts in opened.retrieve_many(["owl"])] == [["claw"]]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_follows_a_load_unless_that_would_hang(load_facts):
    load_facts("birds", ("owl", "HasA", "wing"))
    context = multiprocessing.get_context("fork")
    results = context.Queue()

    def run_worker():
        results.put(retrieve_tails(opened))
        try:
            unsafe_cache.get_value()
        except ServiceError as error:
            results.put(str(error))

    with Graph.open() as graph:
        opened, unsafe_cache = Retriever(graph), RevisionCache(graph, list, fork_safe=False)
        unsafe_cache.get_value()
        load_facts("birds", ("owl", "HasA", "beak"), replace=True)
        process = context.Process(target=run_worker, daemon=True)
        process.start()
        assert results.get(timeout=60) == ["beak"]
        assert "restart the workers" in results.get(timeout=60)
        process.join()


def test_retrieve_many_takes_the_rows_of_a_table(load_facts):
    load_facts("animals", ("owl", "HasA", "wing"), ("cat", "HasA", "fur"))
    table = pl.DataFrame({"id": ["a", "b"], "question": ["A cat?", "An owl?"]})
    with Retriever.open() as opened:
        for rows in (table, table.to_arrow(), table.to_pandas(), table.to_dicts()):
            assert [[fact.tail for fact in facts] for facts in opened.retrieve_many(rows)] == [["fur"], ["wing"]]


def test_idf_from_reads_a_benchmark_into_the_given_home(load_facts, tmp_path, monkeypatch):
    other_home, calls = Home(tmp_path / "other"), []
    load_facts("birds", ("owl", "HasA", "wing"), home=other_home)
    monkeypatch.setattr(retriever, "read_questions", lambda name, labels, home: calls.append((name, home.path)) or [])
    Retriever.open(home=other_home, idf_from="commonsenseqa:dev").close()
    assert calls == [("commonsenseqa:dev", other_home.path)]


def test_the_output_suffix_selects_the_format(load_facts, run_cli, write_file, tmp_path, monkeypatch):
    load_facts("animals", ("owl", "HasA", "wing"), ("cat", "HasA", "fur"))
    monkeypatch.chdir(tmp_path)
    texts = write_file("texts.txt", "An owl\nA cat\n")
    outputs = {
        name: run_cli("retrieve", "--input", texts, "--output", name) for name in ("-", "x.json", "x.parquet", "x.csv")
    }
    records = [json.loads(line) for line in outputs["-"].out.splitlines()]
    assert [record["facts"][0]["text"] for record in records] == ["owl has wing", "cat has fur"]
    assert not (tmp_path / "-").exists()
    assert json.loads((tmp_path / "x.json").read_text()) == records
    assert pl.read_parquet("x.parquet")["facts"].to_list() == [record["facts"] for record in records]
    rows = csv.DictReader((tmp_path / "x.csv").read_text("utf-8-sig").splitlines())
    assert [(row["keywords"], row["facts"]) for row in rows] == [("owl", "owl has wing"), ("cat", "cat has fur")]


def test_retrieve_file_writes_records_and_returns_the_recall(load_facts, write_file, tmp_path):
    load_facts("birds", ("owl", "HasA", "wing"))
    output = tmp_path / "facts.jsonl"
    with Retriever.open(choices=False) as opened:
        questions = write_file("questions.csv", "question,A,B,label\nWhat has an owl?,wing,fur,A\n")
        recall = retrieve_file(opened, questions, output, keep_input=True)
        with pytest.raises(InputError, match="`keep_input` would overwrite its column 'facts'"):
            retrieve_file(opened, output, tmp_path / "again.jsonl", keep_input=True)
    record = json.loads(output.read_text())
    assert (record["id"], record["A"], [fact["text"] for fact in record["facts"]]) == ("0", "wing", ["owl has wing"])
    assert (recall.questions, recall.recall, recall.overlap) == (1, 1, 1)


def test_the_registry_and_the_builder_import_no_unneeded_package():
    script = (
        "import sys, sensegraph.retrieval.rankers.registry; assert 'msgspec' not in sys.modules; "
        "import sensegraph.retrieval.dense.builder; assert 'faiss' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_modules_import_without_fork_support():
    # Their dependencies are imported first, since they detect Windows by other means.
    script = (
        "import os, faiss, torch, sensegraph.retrieval.dense.index, sensegraph.retrieval.lexical.idf; "
        "del os.register_at_fork; import sensegraph.retrieval.dense.search, sensegraph.retrieval.caching"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
