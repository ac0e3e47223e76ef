import hashlib
import select
import shutil
import socket
import socketserver
import threading
from urllib.parse import urlsplit

import psutil
import pytest

from sensegraph.graph import Graph, load, migrate, unload
from sensegraph.graph.engines.neo4j import engine as neo4j
from sensegraph.graph.engines.neo4j import local_engine as local_neo4j
from sensegraph.graph.engines.neo4j.engine import Neo4jEngine
from sensegraph.graph.engines.neo4j.jars import FetchError, fetch_jar
from sensegraph.graph.engines.neo4j.process import Neo4jProcess
from sensegraph.retrieval import Retriever
from sensegraph.storage import SensegraphError

FACT = ("dog", "AtLocation", "park", 1)


def test_foreign_concepts_are_neither_read_nor_changed(neo4j_server, load_facts):
    neo4j_server.run(
        "CREATE (:Concept {name: 'dog'})-[:AtLocation {weight: 9.0, source: 'a', id: 1}]->(:Concept {name: 'moon'}),"
        "(:Concept {name: 'dog'}), (:Concept {name: 'lonely'})"
    )
    everything = (
        "MATCH (n:Concept) OPTIONAL MATCH (n)-[r]->() RETURN elementId(n), labels(n), properties(n), properties(r)"
    )
    before = neo4j_server.run(everything)
    load_facts("a", FACT, graph=neo4j_server.url)
    with Retriever.open(graph=neo4j_server.url) as retriever:
        assert [fact.tail for fact in retriever.retrieve("dog")] == ["park"]
        assert retriever.graph.count_concepts() == 2
    unload("a", graph=neo4j_server.url)
    assert sorted(neo4j_server.run(everything)) == sorted(before)


def test_another_home_may_read_the_server_but_not_write_to_it(neo4j_server, load_facts, tmp_path):
    load_facts("a", FACT, graph=neo4j_server.url)
    other = {"home": tmp_path / "other", "graph": neo4j_server.url}
    with Graph.open(**other) as graph:
        assert graph.distractors("dog", "AtLocation", "*") == ["park"]
    with pytest.raises(SensegraphError, match="another sensegraph home"):
        load_facts("b", ("cat", "IsA", "pet", 1), **other)
    load_facts("b", ("cat", "IsA", "pet", 1), home=other["home"])
    migrate(**other, take_over=True)
    assert neo4j_server.run("MATCH (c:Concept) RETURN c.name ORDER BY c.name") == [["cat"], ["pet"]]


def test_interrupted_load_is_not_served_and_can_be_retried(neo4j_server, load_facts, monkeypatch):
    load_facts("a", FACT, graph=neo4j_server.url)
    add = Neo4jEngine._add_facts
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Neo4jEngine, "_add_facts", lambda self, facts: add(self, facts) or 1 / 0)
        load_facts("b", ("cat", "IsA", "pet", 1), graph=neo4j_server.url)
    with pytest.raises(SensegraphError, match="interrupted"):
        Graph.open(graph=neo4j_server.url)
    load_facts("b", ("cat", "IsA", "pet", 1), graph=neo4j_server.url)
    assert neo4j_server.run("MATCH ()-[r]->() RETURN r.source ORDER BY r.source") == [["a"], ["b"]]


def test_a_graph_from_a_newer_release_is_refused(neo4j_server, load_facts):
    load_facts("a", FACT, graph=neo4j_server.url)
    neo4j_server.run("MATCH (s:SensegraphState) SET s.version = 99")
    with pytest.raises(SensegraphError, match="newer release"):
        Graph.open(graph=neo4j_server.url)


def test_errors_never_show_the_password(neo4j_server, run_cli):
    address = neo4j_server.url.rpartition("@")[2]
    for url in (
        f"bolt://neo4j:hunter2@{address}",
        f"http://neo4j:hunter2@{address}",
        f"bolt://neo4j:hunter2/x@{address}",
    ):
        result = run_cli("stats", "--graph", url)
        assert result.code == 2
        assert "hunter2" not in result.err


def test_the_local_server_is_private(neo4j_server, neo4j_home):
    process = Neo4jProcess(neo4j_home)
    listening = [c.laddr for c in process._find_process().net_connections() if c.status == psutil.CONN_LISTEN]
    assert {address.ip.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
    assert {address.port for address in listening} == {process.port, urlsplit(process.browser or "").port} - {None}
    assert process.password_file.stat().st_mode & 0o777 == 0o600
    for setting in ("dbms.usage_report", "dbms.fleet_manager", "server.fleet_discovery"):
        assert neo4j_server.run(f"SHOW SETTINGS '{setting}.enabled' YIELD value") == [["false"]]


def test_bulk_import_preserves_text_and_is_skipped_when_user_data_exists(
    neo4j_server, neo4j_home, write_file, monkeypatch
):
    monkeypatch.setattr(local_neo4j, "MIN_BULK_IMPORT_FACTS", 0)
    imports, bulk_import = [], local_neo4j.LocalNeo4jEngine._run_bulk_import
    monkeypatch.setattr(
        local_neo4j.LocalNeo4jEngine, "_run_bulk_import", lambda *a: imports.append(1) or bulk_import(*a)
    )
    local = {"home": neo4j_home, "graph": "local"}
    load("triples", write_file("a.tsv", 'head\trelation\ttail\nsilo\\\ta`b, "c"\t"x" é, y\n007\tIsA\tnull\n'), **local)
    with Graph.open(**local) as graph:
        rows = graph.cypher("MATCH (h:Concept)-[r]->(t) RETURN h.name, type(r), t.name ORDER BY h.name").rows
    assert rows == [["007", "IsA", "null"], ["silo\\", 'a`b, "c"', '"x" é, y']]
    assert len(imports) == 1

    with Neo4jProcess(neo4j_home).get_server().create_driver() as driver:
        driver.execute_query("CREATE (:Concept {name: 'mine'})")
        load("triples", write_file("b.tsv", "head\trelation\ttail\ncat\tIsA\tpet\n"), **local)
        assert len(driver.execute_query("MATCH (c:Concept) WHERE c.name IN ['mine', 'cat'] RETURN c").records) == 2
    assert len(imports) == 1


def test_a_home_without_facts_generates_from_a_shared_server(neo4j_server, load_facts, tmp_path, run_cli):
    load_facts("a", FACT, ("cat", "IsA", "pet", 2), graph=neo4j_server.url)
    other = {"home": tmp_path / "other", "graph": neo4j_server.url}
    with Graph.open(**other) as shared, Graph.open() as own:
        assert shared.facts(shared.select()).equals(own.facts(own.select()))
        load_facts("a", ("owl", "IsA", "bird", 1), graph=neo4j_server.url, replace=True)
        assert shared.facts(shared.select())["head"].to_list() == ["owl"]
    output = tmp_path / "corpus.jsonl"
    assert (
        run_cli("generate", "corpus", "--output", output, "--home", other["home"], "--graph", neo4j_server.url).code
        == 0
    )
    assert "owl is a kind of bird" in output.read_text()


def test_unloading_deletes_one_batch_in_each_transaction(neo4j_server, load_facts, monkeypatch):
    load_facts("kept", ("hub", "IsA", "thing", 1), graph=neo4j_server.url)
    load_facts("a", *(("hub", "HasA", f"part {n}", 1) for n in range(25)), graph=neo4j_server.url)
    deleted_counts, write = [], Neo4jEngine._write

    def record_deletions(engine, query, **parameters):
        rows = write(engine, query, **parameters)
        deleted_counts.extend(rows[0] if "DELETE" in query else [])
        return rows

    monkeypatch.setattr(neo4j, "_BATCH_SIZE", 4)
    monkeypatch.setattr(Neo4jEngine, "_write", record_deletions)
    unload("a", graph=neo4j_server.url)
    assert (max(deleted_counts), sum(deleted_counts)) == (4, 50)
    assert neo4j_server.run("MATCH (c:Concept) RETURN c.name ORDER BY c.name") == [["hub"], ["thing"]]


def test_a_read_is_retried_when_the_connection_drops(neo4j_server, load_facts):
    load_facts("a", FACT, graph=neo4j_server.url)
    login, _, port = neo4j_server.url.rpartition(":")
    drop_markers = [b"AS retried", b"UNWIND $items"]

    class Proxy(socketserver.BaseRequestHandler):
        """Closes the connection at the first request that holds each marker."""

        def handle(self):
            with socket.create_connection(("127.0.0.1", int(port))) as upstream:
                peers = {self.request: upstream, upstream: self.request}
                while data := (source := select.select(list(peers), [], [])[0][0]).recv(65536):
                    if marker := next((marker for marker in drop_markers if marker in data), None):
                        return drop_markers.remove(marker)
                    peers[source].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        with Graph.open(graph=f"{login}:{proxy.server_address[1]}") as graph:
            assert graph.cypher("RETURN 1 AS retried").rows == [[1]]
            assert graph.distractors("dog", "AtLocation", "*") == ["park"]
        proxy.shutdown()
    assert drop_markers == []


def test_a_moved_home_finds_its_running_server_and_a_copy_does_not(neo4j_server, neo4j_home, tmp_path, run_cli):
    copy, moved = tmp_path / "copy" / "neo4j", neo4j_home.path.with_name("moved")
    copy.mkdir(parents=True)
    shutil.copy(neo4j_home.path / "neo4j/started.json", copy)
    assert "not running" in run_cli("neo4j", "status", "--home", copy.parent).out
    neo4j_home.path.rename(moved)
    try:
        assert "is running" in run_cli("neo4j", "status", "--home", moved).out
    finally:
        moved.rename(neo4j_home.path)


def test_truncated_jars_are_detected_and_downloaded_again(tmp_path, http_server_url):
    (tmp_path / "org/x/y/1").mkdir(parents=True)
    (tmp_path / "org/x/y/1/y-1.jar").write_bytes(b"jar")
    digest, cache, repository = hashlib.sha256(b"jar").hexdigest(), tmp_path / "cache", {"test": http_server_url}
    with pytest.raises(SensegraphError, match="SHA-256"):
        fetch_jar(cache, "org.x:y:1", "0" * 64, repository)
    fetch_jar(cache, "org.x:y:1", digest, repository).write_bytes(b"j")
    assert fetch_jar(cache, "org.x:y:1", digest, repository).read_bytes() == b"jar"
    with pytest.raises(FetchError):
        fetch_jar(cache, "org.x:y:2", digest, repository)
