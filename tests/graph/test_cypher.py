"""Users' queries on both engines: Neo4j's semantics, refusals and limits."""

import subprocess
import sys

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensegraph.graph import Graph, QueryLimitError, QueryLimits
from sensegraph.graph.cypher.parser import split_statements
from sensegraph.storage import SensegraphError

FACTS = [
    ("owl", "IsA", "bird", 2), ("owl", "IsA", "hunter", 1), ("hen", "IsA", "bird", 3), ("bird", "IsA", "animal", 1),
    ("bird", "IsA", "flier", 0.5), ("owl", "RelatedTo", "owl", 1), ("owl", "AtLocation", "barn", 4),
]  # fmt: skip
EXPECTED_ROWS = {
    "MATCH (h:Concept)-[:IsA]->(t:Concept) WHERE t.name = 'bird' OR h.name = 'bird' RETURN h.name, t.name":
        [["bird", "animal"], ["bird", "flier"], ["hen", "bird"], ["owl", "bird"]],
    "MATCH (x {name: 'hen'}) RETURN x.name AS p, x.name AS q UNION ALL MATCH (x {name: 'hen'})-->(y) RETURN x.name AS p, y.name AS q":
        [["hen", "bird"], ["hen", "hen"]],
    "RETURN 1 AS x UNION RETURN 1.0 AS x UNION RETURN 'one' AS x": [["one"], [1]],
    "MATCH (a)-[:IsA]->(b)<-[:IsA]-(c) RETURN a.name, c.name": [["hen", "owl"], ["owl", "hen"]],
    "MATCH ({name: 'owl'})-[:IsA*2]-(c) RETURN DISTINCT c.name": [["animal"], ["flier"], ["hen"]],
    "MATCH ({name: 'owl'})-[:RelatedTo]-(c) RETURN c.name": [["owl"]],
    "UNWIND [1, 1] AS x MATCH (n {name: 'owl'})-[:RelatedTo*1..2]-() RETURN x, COUNT { (n)--() }": [[1, 4], [1, 4]],
    "RETURN [10, 20, 30][1], [10, 20, 30][-1], [1][5], [10, 20, 30][1..2], substring('hello', 1, 2)": [[20, 30, None, [20], "el"]],
    "MATCH p = shortestPath(({name: 'hen'})-[*]-({name: 'barn'})) RETURN [n IN nodes(p) | n.name], reduce(s = 0, r IN relationships(p) | s + r.weight)":
        [[["hen", "bird", "owl", "barn"], 9]],
    "MATCH ({name: 'bird'})-[r]-({name: 'hen'}) RETURN startNode(r).name, endNode(r).name": [["hen", "bird"]],
    "RETURN any(x IN ['a', 'b'] WHERE x = $p), 1 IN [2, null], 1 < 2 < 3, 2 ^ 3 ^ 2, -7 / 2": [[True, None, True, 64, -3]],
    "MATCH (h)-[r]->() WITH h, r ORDER BY r.weight DESC, h.name WITH collect(h.name) AS names RETURN names[..3]": [[["owl", "hen", "owl"]]],
    "MATCH (n {name: 'hen'}) OPTIONAL MATCH (n)-[r:AtLocation]->(m) RETURN type(r), m, sum(r.weight), collect(m)": [[None, None, 0, []]],
    "MATCH (n) RETURN count(n)": [[7]],
    "MATCH (n {name: 'owl'}), (N {name: 'hen'}) WITH n.name AS count, N AS end RETURN count, end {.name}": [["owl", {"name": "hen"}]],
    "RETURN toString(1.5), split('a,,b', ','), 'a' CONTAINS '', '\\u00e9' =~ '\\\\w', ['a', 1]": [["1.5", ["a", "", "b"], True, False, ["a", 1]]],
}  # fmt: skip


def test_queries_have_the_semantics_of_neo4j(engine, load_facts):
    load_facts("a", *FACTS)
    with Graph.open() as graph:
        for query, expected in EXPECTED_ROWS.items():
            assert sorted(graph.cypher(query, p="b").rows, key=repr) == expected, query
        assert graph.cypher("WITH 1 AS b, 2 AS `a a` RETURN *, b  +1, `a a` AS c").columns == ["a a", "b", "b  +1", "c"]


@pytest.mark.parametrize(
    ("query", "advice"),
    [
        ("MATCH (a)-[*]->(b) RETURN b", r"\[\*1\.\.5\]"),
        ("MATCH (a) RETURN [(a)-->(b) | b.name]", "OPTIONAL MATCH"),
        ("MATCH (a) CALL (a) { RETURN 1 AS x } RETURN x", "OPTIONAL MATCH"),
        ("MATCH (a) RETURN a ORDER BY a", r"n\.name"),
        ("MATCH (a) RETURN a.Name", "try name"),
        ("MATCH (a:concept) RETURN a", r"\(n:Concept\)"),
        ("MATCH ()-[r:isa]->() RETURN r", "no relation isa"),
        ("MATCH (a) RETURN labels(a)", "no function labels"),
        ("MATCH p = shortestPath((a)-[*]-(b)) WHERE length(p) > 1 RETURN p", "ORDER BY length"),
        ("MATCH ()-[r]->() RETURN DISTINCT coalesce(r.weight, 1)", "toFloat"),
        ("LOAD FROM 'facts.csv' RETURN *", "cannot parse"),
        ("RETURN $missing", "has no value"),
    ],
)
def test_the_embedded_engine_refuses_what_it_would_answer_differently(load_facts, query, advice):
    load_facts("a", *FACTS)
    with Graph.open() as graph, pytest.raises(SensegraphError, match=advice):
        graph.cypher(query)


def test_a_parameter_stays_data(load_facts):
    load_facts("a", *FACTS)
    texts = st.text(st.sampled_from("'\"\\`u0041{}$;/* \n\0é😀")) | st.text()
    with Graph.open() as graph:

        @given(texts, st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False))
        def check_round_trip(text, integer, number):
            query = "UNWIND [$text, 'x'] AS t UNWIND [$i] AS i UNWIND [$f] AS f WITH * WHERE t IN [$text] AND t = $text AND i = $i AND f = $f RETURN DISTINCT t, i, f"
            assert graph.cypher(query, text=text, i=integer, f=number).rows == [[text, integer, number]]

        check_round_trip()


def test_limits_stop_a_query_and_the_graph_stays_usable(engine, load_facts):
    load_facts("a", *((f"h{n}", "HasA", f"t{n}", 1) for n in range(400)))
    pairs = "MATCH (a:Concept), (b:Concept) RETURN a.name, b.name"
    endless = "MATCH (a), (b), (c), (d) WHERE a.name + b.name = c.name + d.name + 'x' RETURN count(*)"
    with Graph.open(limits=QueryLimits(max_rows=1_000, max_memory=0.4)) as graph:
        assert len(graph.cypher(f"{pairs} LIMIT 1000")) == 1_000
        for query in (pairs, f"{pairs} LIMIT 600 UNION ALL {pairs} LIMIT 600"):
            with pytest.raises(QueryLimitError, match="1,000 rows"):
                graph.cypher(query)
        with pytest.raises(QueryLimitError, match=r"0\.4 GB"):
            graph.cypher("UNWIND range(1, 900) AS x RETURN range(x, 100000)")
        graph.limits = QueryLimits(timeout=1)
        with pytest.raises(QueryLimitError, match="more than 1 s"):
            graph.cypher(endless)
        graph.limits = QueryLimits()
        assert graph.cypher("MATCH (c:Concept) RETURN count(c)").rows == [[800]]
    assert [child for child in psutil.Process().children() if "query_worker" in " ".join(child.cmdline())] == []


def test_the_command_line_sets_the_limits(load_facts, run_cli):
    load_facts("a", *FACTS)
    assert "--max-rows" in run_cli("cypher", "MATCH (c) RETURN c", "--max-rows", 6).err
    assert run_cli("cypher", "MATCH (c) RETURN c", "--max-rows", 7).code == 0
    assert "--timeout must be" in run_cli("cypher", "RETURN 1", "--timeout", 0).err


def test_output_is_utf8_whatever_the_locale(load_facts, monkeypatch):
    load_facts("a", ("crème", "IsA", "日本", 1))
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    program = "import sys; from sensegraph.commands import main; sys.exit(main())"
    query = "MATCH (h)-->(t) RETURN h.name AS h, t.name AS t"
    output = subprocess.check_output([sys.executable, "-c", program, "cypher", query, "--format", "csv"])
    assert output.decode().split() == ["h,t", "crème,日本"]


def test_statements_end_only_at_a_semicolon_outside_strings_and_comments():
    assert split_statements("RETURN ';' // ;\n; ;RETURN `;`; /* ; */") == (["RETURN ';' // ;", "RETURN `;`"], "")
    assert split_statements("RETURN 1; RETURN 'a;") == (["RETURN 1"], "RETURN 'a;")
    assert split_statements("RETURN #; RETURN 1 /* ;") == (["RETURN #"], "RETURN 1 /* ;")
