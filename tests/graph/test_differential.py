"""Random queries give the same rows on the embedded engine as on Neo4j."""

import pytest
from query_grammar import PARAMETERS, QueryGenerator, make_facts, normalize_rows

from sensegraph.graph import Graph, QueryLimits
from sensegraph.storage import SensegraphError

LIMITS = QueryLimits(timeout=10, max_rows=5_000)


@pytest.mark.parametrize(("method", "query_count"), [("generate_query", 550), ("generate_join_query", 150)])
def test_no_query_is_answered_differently(neo4j_server, load_facts, method, query_count):
    load_facts("one", *make_facts(2, 40), graph=neo4j_server.url)
    load_facts("two", *make_facts(2, 8), graph=neo4j_server.url)  # the same facts again, as parallel edges
    accepted_count = nonempty_count = 0
    with Graph.open(limits=LIMITS) as embedded, Graph.open(graph=neo4j_server.url, limits=LIMITS) as neo4j:
        for seed in range(10_000, 10_000 + query_count):
            query = getattr(QueryGenerator(seed), method)()
            try:
                actual, expected = (graph.cypher(query.text, **PARAMETERS) for graph in (embedded, neo4j))
            except SensegraphError:
                continue
            assert actual.columns == expected.columns, query.text
            assert normalize_rows(query, actual) == normalize_rows(query, expected), query.text
            accepted_count += 1
            nonempty_count += bool(expected)
    assert accepted_count >= 0.95 * query_count
    assert nonempty_count >= 0.4 * query_count
