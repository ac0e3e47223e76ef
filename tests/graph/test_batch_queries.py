import random

import pytest

from sensegraph.graph import Graph
from sensegraph.graph.engines.ladybug import engine as embedded

NAMES = [f"concept {index}" for index in range(70)]


@pytest.fixture(params=["single", "batch"])
def facts(request, engine, load_facts, monkeypatch):
    """Load random facts with distinct weights, and select the query form that the embedded engine uses."""
    rng = random.Random(0)
    triples = sorted({(head, rng.choice("PQR"), tail) for head, tail in (rng.sample(NAMES, 2) for _ in range(600))})
    weights = rng.sample(range(1, 1000), len(triples))
    facts = [(*triple, weight) for triple, weight in zip(triples, weights, strict=True)]
    load_facts("random", *facts)
    monkeypatch.setattr(embedded.EmbeddedEngine, "estimate_scan_cost", lambda _: 0 if request.param == "batch" else 999)
    return facts


def test_neighbors_equal_brute_force(facts):
    with Graph.open() as graph:
        neighbors = graph.fetch_neighbors(dict.fromkeys(NAMES, 2.0), 4, graph.select(relations=["P", "Q"]))
    for name in NAMES:
        matches = [fact for fact in facts if name in (fact[0], fact[2]) and fact[1] != "R"]
        expected = [(2.0 * fact[3], *fact[:3]) for fact in sorted(matches, key=lambda fact: -fact[3])[:4]]
        assert [(record.score, record.head, record.relation, record.tail) for record in neighbors[name]] == expected


@pytest.mark.parametrize(("wildcard", "known_index", "wildcard_index"), [("tail", 0, 2), ("head", 2, 0)])
def test_wildcard_matches_equal_brute_force(facts, wildcard, known_index, wildcard_index):
    patterns = [(name, relation) for name in NAMES for relation in "PQ"]
    with Graph.open() as graph:
        matches = graph.match_patterns(patterns, wildcard, graph.select())
    expected = [{fact[wildcard_index] for fact in facts if (fact[known_index], fact[1]) == key} for key in patterns]
    assert list(map(set, matches)) == expected


def test_repeated_batches_do_not_exhaust_the_buffer_pool(load_facts, monkeypatch):
    load_facts("chain", *((name, "P", "end", 1) for name in NAMES))
    monkeypatch.setattr(embedded, "get_query_pool_size", lambda _: 64 << 20)
    with Graph.open() as graph:
        for _ in range(60):
            neighbors = graph.fetch_neighbors(dict.fromkeys(NAMES, 1.0), 1, graph.select())
            assert neighbors[NAMES[-1]][0].tail == "end"
