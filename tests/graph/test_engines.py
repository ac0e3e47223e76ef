"""The contract: every test that takes `engine` runs on the embedded engine and on a real Neo4j."""

import os
import random
import shutil
import subprocess
import sys

import pytest

from sensegraph.graph import Graph, NothingLoadedError, migrate, unload
from sensegraph.graph.engines.ladybug import engine as embedded
from sensegraph.storage import SensegraphError

A = [("dog", "AtLocation", "kennel", 3), ("dog", "AtLocation", "park", 1), ("duck", "AtLocation", "park", 2),
     ("park", "UsedFor", "walking", 1), ("dog", "RelatedTo", "dog", 1)]  # fmt: skip
B = [("dog", "AtLocation", "park", 5), ("cat", "Chases", "mouse", 1)]


def read_graph_contents():
    with Graph.open() as graph:
        edges = graph.cypher("MATCH (h:Concept)-[r]->(t:Concept) RETURN h.name, type(r), t.name, r.weight, r.source")
        names = graph.cypher("MATCH (c:Concept) RETURN c.name")
        return sorted(map(tuple, edges.rows)), sorted(name for (name,) in names.rows)


def test_empty_graph_error_names_the_load_command(engine):
    with pytest.raises(NothingLoadedError, match="load conceptnet"):
        Graph.open()


def test_unload_reverts_load(engine, load_facts):
    load_facts("a", *A)
    only_a = read_graph_contents()
    assert only_a == (sorted((*fact, "a") for fact in A), ["dog", "duck", "kennel", "park", "walking"])
    load_facts("b", *B)
    assert len(read_graph_contents()[0]) == len(A) + len(B)
    unload("b")
    assert read_graph_contents() == only_a
    unload("a")
    with pytest.raises(NothingLoadedError):
        Graph.open()


def test_load_is_idempotent_and_changed_file_requires_replace(engine, home, load_facts):
    assert load_facts("a", *A).changed
    before = read_graph_contents(), home.read_manifest()
    assert not load_facts("a", *A).changed
    with pytest.raises(SensegraphError, match="replace=True"):
        load_facts("a", *B)
    with pytest.raises(SensegraphError, match="weight"):
        load_facts("a", ("x", "IsA", "y", "bad"), replace=True)
    assert (read_graph_contents(), home.read_manifest()) == before
    load_facts("a", *B, replace=True)
    assert read_graph_contents() == (sorted((*fact, "a") for fact in B), ["cat", "dog", "mouse", "park"])
    assert len(list(home.facts.iterdir())) == 1


def test_wildcard_search(engine, load_facts):
    load_facts("a", *A)
    load_facts("b", *B)
    with Graph.open() as graph:
        assert graph.distractors("Dog", "at_location", "*") == ["park", "kennel"]
        assert graph.distractors("dog", "AtLocation", "*", sources="a") == ["kennel", "park"]
        assert graph.distractors("*", "AtLocation", "park") == ["dog", "duck"]
        assert graph.distractors("*", "MadeOf", "park") == []
        with pytest.raises(SensegraphError, match="try AtLocation"):
            graph.distractors("dog", "AtLocaton", "*")
        with pytest.raises(SensegraphError, match="exactly one"):
            graph.distractors("*", "AtLocation", "*")


def test_sampling_finds_exactly_the_valid_paths(engine, load_facts):
    rng = random.Random(1)
    facts = {(rng.choice("abcdefg"), rng.choice(["P", "Q", "R"]), rng.choice("abcdefg")) for _ in range(25)}
    load_facts("a", *facts)
    load_facts("b", *sorted(facts)[:9])
    valid = {
        (*f, *g[1:]) for f in facts for g in facts if f[2] == g[0] and f[1] != g[1] and len({f[0], f[2], g[2]}) == 3
    }
    with Graph.open() as graph:
        paths = graph.subgraphs(1000, seed=5)
        assert sorted(paths) == sorted(valid)
        assert graph.subgraphs(7, seed=5) == paths[:7] != graph.subgraphs(7, seed=6)
        assert {r for path in graph.subgraphs(50, relations=["P", "Q"]) for r in (path.r1, path.r2)} == {"P", "Q"}
        assert graph.subgraphs(5, relations="P") == []


@pytest.mark.parametrize("use_batch_query", [False, True])
def test_special_characters_are_not_interpreted(engine, load_facts, monkeypatch, use_batch_query):
    texts = [
        "a`b",
        "it's",
        'x"y',
        "$keyword",
        "x\\",
        "a\\u0060b",
        "</script>",
        "=1+1",
        "{head}",
        "é 日本",
        "[1,2]",
        "2020-01-01",
        ":concept",
    ]
    load_facts(
        "it's `odd`", *((text, text, "null", 1) for text in texts), ("a", "Concept", "b", 1), ("a", "x.y", "b", 1)
    )
    monkeypatch.setattr(embedded.EmbeddedEngine, "estimate_scan_cost", lambda _: 0 if use_batch_query else 999)
    with Graph.open() as graph:
        assert graph.match_patterns([(text, text) for text in texts], "tail", graph.select()) == [["null"]] * len(texts)
        found = graph.fetch_neighbors(dict.fromkeys([*texts, "absent"], 2.0), 5, graph.select())
        assert [[row[3:6] for row in map(tuple, rows)] for rows in found.values()] == [
            [(t, t, "null")] for t in texts
        ] + [[]]
        assert graph.distractors("a", "Concept", "*") == graph.distractors("a", "x.y", "*") == ["b"]


@pytest.mark.parametrize("use_batch_query", [False, True])
def test_a_relation_may_be_named_like_a_part_of_the_query(engine, load_facts, monkeypatch, use_batch_query):
    names = ["MATCHES", "RETURNS", "UNION ALL", "$limit", "$keyword", ":Concept"]
    load_facts("a", *(("a", name, f"b{index}", 9 - index) for index, name in enumerate([*names, "other"])))
    monkeypatch.setattr(embedded.EmbeddedEngine, "estimate_scan_cost", lambda _: 0 if use_batch_query else 999)
    with Graph.open() as graph:
        found = graph.fetch_neighbors({"a": 1}, 9, graph.select(relations=names))
        assert [row[5] for row in found["a"]] == ["b0", "b1", "b2", "b3", "b4", "b5"]


def test_nodes_edges_and_paths_have_one_shape(engine, load_facts):
    load_facts("a", *A)
    with Graph.open() as graph:
        (row,) = graph.cypher("MATCH p = (h:Concept {name: $name})-[r:UsedFor]->(t) RETURN h, r, p", name="park")
    edge = {"relation": "UsedFor", "weight": 1.0, "source": "a", "id": row["r"]["id"]}
    path = {"nodes": [{"name": "park"}, {"name": "walking"}], "relationships": [edge]}
    assert row == {"h": {"name": "park"}, "r": edge, "p": path}


def test_a_users_query_changes_neither_the_graph_nor_a_file(engine, load_facts, write_file):
    load_facts("a", *A)
    before, victim = read_graph_contents(), write_file("victim.csv", "mine")
    copy = f"COPY (MATCH (c:Concept) RETURN c.name) TO '{victim}'"
    with Graph.open() as graph:
        for query in ["MATCH (c) DETACH DELETE c", "CREATE (:Concept {name: 'x'})", "CHECKPOINT", "MATCH (", copy,
                      f"RETURN 1; {copy}", f"PROFILE {copy}", f"/* RETURN */ {copy}", f"/** a **/ RETURN 1 /* b */ {copy}"]:  # fmt: skip
            with pytest.raises(SensegraphError):
                graph.cypher(query)
        assert graph.cypher("MATCH ()-[r]->() RETURN type(r)").columns == ["type(r)"]
        assert graph.cypher("RETURN 1 /** a **/ + 1 /* b */ + 1").rows == [[3]]
        assert graph.cypher("// note\nRETURN 'a; COPY' AS text;").rows == [["a; COPY"]]
    assert (read_graph_contents(), victim.read_text()) == (before, "mine")


def test_an_open_graph_sees_later_loads(engine, load_facts):
    load_facts("a", *A)
    with Graph.open() as graph:
        first_revision = graph.revision
        assert graph.distractors("dog", "AtLocation", "*") == ["kennel", "park"]
        assert graph.cypher("MATCH (c:Concept) RETURN count(c)").rows == [[5]]
        load_facts("a", *B, replace=True)
        assert graph.distractors("cat", "Chases", "*") == ["mouse"]
        assert graph.cypher("MATCH (c:Concept) RETURN count(c)").rows == [[4]]
        assert sorted(graph.facts(graph.select())["tail"]) == ["mouse", "park"]
        assert graph.revision != first_revision
        unload("a")
        with pytest.raises(NothingLoadedError):
            graph.count_concepts()
        load_facts("b", *A)
        assert graph.count_concepts() == 5


def test_the_embedded_engine_works_under_an_address_space_limit(home, write_file):
    script = f"""
import resource
resource.setrlimit(resource.RLIMIT_AS, (32 << 30, 32 << 30))
from sensegraph.graph import Graph, load
load("triples", {str(write_file("a.csv", "head,relation,tail\nowl,IsA,bird"))!r})
print([graph.cypher("MATCH (c) RETURN count(c)").rows for graph in (Graph.open(), Graph.open())])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[[[2]], [[2]]]\n"


def test_a_read_only_home_without_a_graph_file_opens(home, load_facts):
    load_facts("a", *A)
    shutil.rmtree(home.graphs)
    paths = [home.path, *home.path.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    # Root ignores permissions unless it gives up this capability.
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    script = "from sensegraph.commands import main; main(['retrieve', 'a duck']); main(['cypher', 'MATCH (c) RETURN count(c) + 90'])"
    output = subprocess.check_output([*prefix, sys.executable, "-c", script], text=True)
    assert "duck is found at park" in output and "95" in output
    assert [home.path, *home.path.rglob("*")] == paths


def test_engines_synchronize_loads_from_the_other_engine(load_facts, neo4j_server):
    load_facts("a", *A, graph=neo4j_server.url)
    assert len(read_graph_contents()[0]) == len(A)
    load_facts("b", *B)
    with pytest.raises(SensegraphError, match="sensegraph migrate"):
        Graph.open(graph=neo4j_server.url)
    migrate(graph=neo4j_server.url)
    with Graph.open(graph=neo4j_server.url) as graph:
        assert graph.distractors("cat", "Chases", "*") == ["mouse"]
    unload("a"), unload("b")
    with pytest.raises(NothingLoadedError):
        Graph.open(graph=neo4j_server.url)
