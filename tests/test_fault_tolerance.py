"""Killed processes, full disks, server crashes and concurrent writers: data stays intact and a rerun completes."""

import gzip
import hashlib
import logging
import random
import shutil
import sqlite3
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import msgspec
import pytest
from crashing import run_in_child
from tiny import create_tiny_bert, create_tiny_sentence_encoder

from sensegraph.commands.demo import STARTER
from sensegraph.graph import Graph, load
from sensegraph.graph.engines.ladybug import engine as embedded
from sensegraph.graph.engines.neo4j import engine as neo4j
from sensegraph.graph.engines.neo4j.process import Neo4jProcess
from sensegraph.retrieval import Retriever, build_index
from sensegraph.retrieval.dense.encoder import SentenceEncoder
from sensegraph.retrieval.dense.index import FactIndex
from sensegraph.storage import Home, SensegraphError
from sensegraph.tasks import Question

KILL_COUNTS = {"load": 16, "unload": 10, "index": 10, "generate": 10, "train": 10}
ALL_FACTS_QUERY = "MATCH (h:Concept)-[r]->(t:Concept) RETURN h.name, type(r), t.name, r.weight, r.source"


def read_facts(home=None, graph=None):
    with Graph.open(home, graph) as opened_graph:
        return sorted(map(tuple, opened_graph.cypher(ALL_FACTS_QUERY).rows))


@pytest.fixture(scope="module")
def scenarios(tmp_path_factory):
    """Return the initial directory, and for each command its arguments and a function that reads its result."""
    shared_directory = tmp_path_factory.mktemp("scenarios")
    initial_directory, bert, encoder = (
        shared_directory / "before",
        create_tiny_bert(shared_directory / "bert"),
        create_tiny_sentence_encoder(shared_directory / "encoder"),
    )
    rows = {name: "".join(f"{name}{number},{relation},{name}{number + 1}\n" for number in range(60)) for name, relation in (("old", "HasA"), ("more", "IsA"), ("new", "UsedFor"))}  # fmt: skip
    for name, text in rows.items():
        (shared_directory / f"{name}.csv").write_text("head,relation,tail\n" + text)
    load("triples", shared_directory / "old.csv", home=initial_directory / "home")
    build_index(encoder, home=initial_directory / "home")
    load("triples", shared_directory / "more.csv", home=initial_directory / "home")
    (initial_directory / "out.jsonl").write_text("an earlier output\n")
    questions = [Question(question=f"what is {number}", choices=("a", "b"), label=number % 2) for number in range(12)]
    (shared_directory / "q.jsonl").write_bytes(b"\n".join(map(msgspec.json.encode, questions)))
    sentence_encoder = SentenceEncoder(encoder)

    def read_index_state(directory):
        fact_index = FactIndex(Home(directory / "home"), sentence_encoder)
        return (
            fact_index.ids.tolist(),
            list(fact_index.manifest.sources),
            fact_index.vectors.astype(float).sum(1).round(1).tolist(),
        )

    def read_model_state(directory):
        files = [*(directory / "model").glob("*.safetensors"), *(directory / "model").glob("token*")]
        return (directory / "model/sensegraph.json").exists(), {
            file.name: hashlib.sha256(file.read_bytes()).digest() for file in files
        }

    return initial_directory, {
        "load": (["load", "triples", shared_directory / "new.csv"], lambda directory: read_facts(directory / "home")),
        "unload": (["unload", "more"], lambda directory: read_facts(directory / "home")),
        "index": (["index", "--encoder", encoder], read_index_state),
        "generate": (["generate", "corpus", "--output", "{}/out.jsonl"], lambda directory: (directory / "out.jsonl").read_text()),
        "train": (["train", shared_directory / "q.jsonl", "--model", bert, "--output", "{}/model", "--batch-size", 4, "--checkpoint-seconds", 0], read_model_state),
    }  # fmt: skip


class FaultScenario:
    """A command with the state before it runs and the state after a run without faults."""

    def __init__(self, scenarios, command, tmp_path):
        self.initial_directory, commands = scenarios
        self.arguments, self.read_state = commands[command]
        self.directory = tmp_path / "scenario"
        self.initial_state = self.read_state(self.initial_directory)
        exit_code, output, self.kill_point_count = run_in_child(self.reset_directory())
        assert exit_code == 0, output
        self.expected_state = self.read_state(self.directory)
        assert self.expected_state != self.initial_state

    def reset_directory(self):
        """Restore the initial directory, and return the command's arguments."""
        shutil.rmtree(self.directory, ignore_errors=True)
        shutil.copytree(self.initial_directory, self.directory)
        return [
            *(str(argument).format(self.directory) for argument in self.arguments),
            "--home",
            str(self.directory / "home"),
        ]

    def check_recovery(self, arguments):
        """Check that the state is the initial or the expected one, and that rerunning `arguments` completes."""
        state = self.read_state(self.directory)
        assert state in (self.initial_state, self.expected_state)
        assert {row for row in read_facts(self.directory / "home") if row[4] == "old"} == {(f"old{number}", "HasA", f"old{number + 1}", 1, "old") for number in range(60)}  # fmt: skip
        exit_code, _, _ = run_in_child(arguments)
        assert exit_code == (2 if arguments[0] == "unload" and state == self.expected_state else 0)
        assert self.read_state(self.directory) == self.expected_state
        with closing(sqlite3.connect(self.directory / "home/catalog.sqlite")) as catalog:
            source_names = sorted(name for (name,) in catalog.execute("SELECT name FROM sensegraph_sources"))
        assert source_names == [source.name for source in Home(self.directory / "home").read_manifest().sources]
        assert [path for path in self.directory.rglob("*") if path.name.startswith((".", "part-"))] == []


@pytest.mark.parametrize("command", KILL_COUNTS)
def test_sigkill_at_seeded_points_preserves_data(scenarios, command, tmp_path):
    scenario, rng = FaultScenario(scenarios, command, tmp_path), random.Random(command)
    for interval in range(KILL_COUNTS[command]):
        # One kill per interval. The intervals are shorter near the end, where the command writes its files.
        kill_point = int(scenario.kill_point_count * (0.99 * (interval + rng.random()) / KILL_COUNTS[command]) ** 0.5)
        arguments = scenario.reset_directory()
        assert run_in_child(arguments, kill_at=kill_point) is None
        scenario.check_recovery(arguments)


@pytest.mark.parametrize("command", KILL_COUNTS)
def test_full_disk_reports_error_and_preserves_data(scenarios, command, tmp_path):
    """No file can exceed `max_file_size`, so writes fail partway, including those of native libraries."""
    scenario, failure_count = FaultScenario(scenarios, command, tmp_path), 0
    for max_file_size in (200, 5_000, 150_000):
        exit_code, output, _ = run_in_child(arguments := scenario.reset_directory(), max_file_size=max_file_size)
        assert exit_code == 0 or (exit_code == 2 and "error: " in output), (exit_code, output)
        failure_count += exit_code == 2
        scenario.check_recovery(arguments)
    assert failure_count


@pytest.mark.parametrize("kept_fraction", [0.01, 0.5, 0.999])
@pytest.mark.parametrize("kind", ["conceptnet", "atomic", "triples"])
def test_truncated_gzip_is_rejected(load_facts, write_file, run_cli, kind, kept_fraction):
    load_facts("a", ("owl", "HasA", "wing"))
    content = (
        b"head,relation,tail\nbat,HasA,fur\n" if kind == "triples" else (STARTER / f"starter-{kind}.csv").read_bytes()
    )
    compressed = gzip.compress(content)
    result = run_cli(
        "load", kind, write_file("a.csv.gz", compressed[: max(5, int(kept_fraction * len(compressed)))]), "--replace"
    )
    assert (result.code, "a.csv.gz" in result.err, read_facts()) == (2, True, [("owl", "HasA", "wing", 1, "a")])
    assert run_cli("load", kind, write_file("a.csv.gz", compressed), "--replace").code == 0


def test_load_recovers_from_neo4j_crash(neo4j_server, neo4j_home, load_facts, monkeypatch):
    load_facts("a", ("owl", "HasA", "wing"), graph=neo4j_server.url)
    process, write_to_neo4j, new_facts = Neo4jProcess(neo4j_home), neo4j.Neo4jEngine._write, [("bat", "HasA", "fur"), ("bat", "IsA", "mammal")]  # fmt: skip

    def write_then_kill_server(engine, query, **parameters):
        rows = write_to_neo4j(engine, query, **parameters)
        if "rows" in parameters:
            process._find_process().kill()
            process.stop()
        return rows

    with monkeypatch.context() as patch, pytest.raises(SensegraphError, match="no answer from Neo4j"):
        patch.setattr(neo4j.Neo4jEngine, "_write", write_then_kill_server)
        try:
            load_facts("b", *new_facts, graph=neo4j_server.url)
        finally:
            process.start(process.port)
    assert read_facts() == [("owl", "HasA", "wing", 1, "a")]
    with pytest.raises(SensegraphError, match="interrupted"):
        read_facts(graph=neo4j_server.url)
    load_facts("b", *new_facts, graph=neo4j_server.url)
    assert (
        read_facts(graph=neo4j_server.url)
        == read_facts()
        == [(*new_facts[0], 1, "b"), (*new_facts[1], 1, "b"), ("owl", "HasA", "wing", 1, "a")]
    )


def test_load_allows_readers_and_blocks_second_writer(load_facts, monkeypatch, caplog):
    load_facts("a", ("owl", "HasA", "wing"))
    build_finished, resume, writer_blocked, build_database = Event(), Event(), Event(), embedded.build_database
    monkeypatch.setattr(
        embedded,
        "build_database",
        lambda *arguments: (build_database(*arguments), build_finished.set(), resume.wait(60)),
    )
    caplog.handler.addFilter(lambda record: "Waiting for another" in record.getMessage() and writer_blocked.set())
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(load_facts, "b", ("owl", "HasA", "beak"))
        assert build_finished.wait(60)
        second = pool.submit(load_facts, "c", ("owl", "HasA", "claw"))
        with Retriever.open() as retriever:
            assert [fact.tail for fact in retriever.retrieve("owl")] == ["wing"]
        assert writer_blocked.wait(60)
        resume.set()
        assert first.result().changed and second.result().changed
    assert [row[2] for row in read_facts()] == ["beak", "claw", "wing"]


def test_no_command_overwrites_its_input(home, load_facts, write_file, run_cli, tmp_path):
    load_facts("a", ("owl", "HasA", "wing"))
    task = write_file("q.jsonl", '{"question": "An owl has a", "choices": ["wing", "fin"]}\n')
    labels, text, recipe = (
        write_file("q-labels.lst", "0\n"),
        write_file("t.txt", "An owl has a wing."),
        write_file("r.svg", "[stages]"),
    )
    (link := tmp_path / "link.jsonl").symlink_to(task)
    (facts_file,) = home.facts.glob("*")
    inputs = {path: path.read_bytes() for path in (task, labels, text, recipe, facts_file, home.path / "home.json")}
    for arguments in [
        ["retrieve", "--input", task, "--output", link],
        ["retrieve", "--input", task, "--output", labels],
        ["retrieve", "owl", "--idf-from", task, "--html", task],
        ["retrieve", "owl", "--output", facts_file],
        ["cypher", "RETURN 1", "--html", home.path / "home.json"],
        ["generate", "corpus", "--input", task, "--output", task],
        ["generate", "corpus", "--output", facts_file],
        ["generate", "qa", "--exclude", task, "--output", labels],
        ["generate", "ams", "--text", text, "--output", text],
        ["generate", "masked", "--text", text, "--output", tmp_path / "o", "--validation", text],
        ["evaluate", task, "--model", "none", "--output", labels],
        ["train", task, "--model", "none", "--output", task],
        ["train", task, "--model", "none", "--output", tmp_path],
    ]:
        result = run_cli(*arguments)
        assert result.code == 2 and ("also an input" in result.err or "already contains" in result.err), (
            arguments,
            result.err,
        )
    assert {path: path.read_bytes() for path in inputs} == inputs


@pytest.mark.parametrize("suffix", ["zip", "tar"])
def test_archive_members_are_not_extracted_to_parent_directories(home, write_file, tmp_path, run_cli, suffix):
    table, archive = write_file("t.csv", "head,relation,tail\nowl,HasA,wing\n"), tmp_path / "deep" / f"a.{suffix}"
    archive.parent.mkdir()
    with (zipfile.ZipFile if suffix == "zip" else tarfile.open)(archive, "w") as archive_file:
        for name in ("../escaped.csv", f"../../../../../../..{tmp_path}/escaped.csv"):
            archive_file.writestr(name, table.read_text()) if suffix == "zip" else archive_file.add(table, name)
    assert (run_cli("load", "triples", archive).code, len(read_facts())) == (0, 1)
    assert list(tmp_path.parent.rglob("escaped*")) == []


def test_tar_truncated_between_members_is_rejected(home, write_file, tmp_path, run_cli):
    with tarfile.open(archive := tmp_path / "a.tar", "w", format=tarfile.USTAR_FORMAT) as archive_file:
        for name in ("one.csv", "two.csv"):
            archive_file.add(write_file(name, "head,relation,tail\nowl,HasA,wing\n"), name)
    content = archive.read_bytes()
    for size in (1024, 1124):  # the first header and its data take one 512-byte block each
        archive.write_bytes(content[:size])
        assert "truncated" in run_cli("load", "triples", archive).err
    assert not home.read_manifest().sources


def test_passwords_are_not_written_to_output_or_files(
    neo4j_server, home, write_file, run_cli, tmp_path, monkeypatch, caplog
):
    caplog.set_level(logging.DEBUG, "sensegraph")
    password = neo4j_server.url.partition("neo4j:")[2].partition("@")[0]
    monkeypatch.setenv("SENSEGRAPH_GRAPH", neo4j_server.url)
    task = write_file("q.jsonl", '{"question": "An owl has a", "choices": ["wing", "fin"], "label": 0}\n')
    results = [
        run_cli("load", "triples", write_file("t.csv", "head,relation,tail\nowl,HasA,wing\n")),
        run_cli("train", task, "--model", create_tiny_bert(tmp_path / "bert"), "--output", tmp_path / "out", "--attention", "retrofit", "--source", "t", "--json"),
        run_cli("cypher", "MATCH (", "--graph", neo4j_server.url),
        run_cli("cypher", "MATCH (c:Concept) RETURN c", "--html", tmp_path / "page.html"),
    ]  # fmt: skip
    monkeypatch.setenv(
        "SENSEGRAPH_CATALOG", f"postgresql+psycopg://me:{password}@/db?host={tmp_path}&password={password}"
    )
    results.append(run_cli("runs"))
    assert [result.code for result in results] == [0, 0, 2, 0, 2]
    assert password not in repr(results) + caplog.text
    assert [path for path in tmp_path.rglob("*") if path.is_file() and password.encode() in path.read_bytes()] == []


def test_input_exceeding_limit_is_rejected(load_facts, write_file, run_cli):
    load_facts("a", ("owl", "HasA", "wing"))
    relations = "head,relation,tail\n" + "".join(f"a,r{number},b\n" for number in range(501))
    long_line_file = write_file(
        "line.csv.gz", gzip.compress(b"x" * 2_000_000)[:-100]
    )  # rejected before the damaged end is read
    for arguments, limit in [
        (["load", "triples", write_file("r.csv", relations)], "500 relations"),
        (["load", "triples", long_line_file], "1,000,000 characters"),
        (["load", "triples", write_file("n.csv", f"head,relation,tail\n{'x' * 2001},IsA,b")], "2,000 characters"),
        (["retrieve", "--input", long_line_file], "1,000,000 characters"),
        (["retrieve", "owl", "-k", 10_001], "10,000"),
        (["train", "q", "--model", "m", "--output", "o", "--attention", "sentence", "-k", 1001], "1000"),
    ]:
        result = run_cli(*arguments)
        assert (result.code, limit in result.err) == (2, True), result.err
