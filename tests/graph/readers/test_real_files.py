"""Load the real graph files, and compare with counts computed using only the standard library."""

import csv
import functools
import gzip
import json
import re
from collections import Counter

import polars as pl
import pytest

from sensegraph.graph import Graph, load
from sensegraph.graph.fact import normalize_event_name
from sensegraph.graph.readers import store_source


def read_tsv(path):
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [line.rstrip("\n").split("\t") for line in lines if line.strip()]


def parse_term(text):
    if "/c/" in text:
        uris = [part for part in re.split(r"\+(?=[a-z]+:|/c/)", text) if part.startswith("/c/")]
        english = [uri.split("/")[3] for uri in uris if uri.startswith("/c/en/")]
        if not english:
            return None
        text = english[0]
    return " ".join(text.replace("_", " ").lower().split())


def count_distinct_triples(triples):
    return len({(parse_term(h), r, parse_term(t)) for h, r, t in triples if parse_term(h) and parse_term(t)})


@pytest.mark.parametrize("name", ["5.7-excerpt", "testbuild", "testbuild-emoji", "rebuilt-from-api"])
def test_conceptnet_counts_match_reference(data_directory, home, name):
    path = data_directory / f"conceptnet/assertions-{name}.csv.gz"
    rows = read_tsv(path)
    expected = count_distinct_triples(
        (h, r, t) for _, r, h, t, _ in rows if h.startswith("/c/en/") and t.startswith("/c/en/")
    )
    source = load("conceptnet", path).source
    assert (source.rows_read, source.facts) == (len(rows), expected)
    assert name != "rebuilt-from-api" or source.facts == 15_278


@pytest.mark.parametrize(
    ("file", "columns", "get_triple"),
    [
        ("conceptnet/uri-edges-5.7.tsv.gz", "relation,head,tail,weight", lambda r: (r[1], r[0], r[2])),
        ("conceptnet/ckbc-train100k-triples.txt.gz", "relation,head,tail", lambda r: (r[1], r[0], r[2])),
        ("conceptnet/ckbc-test.txt.gz", "relation,head,tail,label", lambda r: r[3] == "1" and (r[1], r[0], r[2])),
        ("other-graphs/cskg-head.tsv.gz", None, lambda r: (r[4].split("|")[0], r[2], r[5].split("|")[0])),
        ("other-graphs/cskg-early-sample.tsv.gz", None, lambda r: r[:3]),
    ],
)
def test_triple_counts_match_reference(data_directory, home, file, columns, get_triple):
    rows = read_tsv(data_directory / file)[0 if columns else 1 :]
    source = load("triples", data_directory / file, columns=columns and columns.split(",")).source
    assert (source.rows_read, source.facts) == (len(rows), count_distinct_triples(filter(None, map(get_triple, rows))))


@pytest.mark.parametrize(
    "file",
    [
        "v4_atomic_dev.csv",
        "v4_atomic_tst.csv",
        "v4_atomic_all_agg_sample.csv",
        "atomic2020-test.tsv",
        "atomic2020-train-sample.tsv",
    ],
)
def test_atomic_weights_match_reference(data_directory, home, file):
    """Count rows and annotators independently. Name normalization is tested separately."""
    path = data_directory / f"atomic/{file}.gz"
    if "2020" in file:
        answers = [(n, *row) for n, row in enumerate(read_tsv(path))]
    else:
        with gzip.open(path, "rt", encoding="utf-8") as lines:
            answers = [
                ((n, index) if "agg" in file else n, row["event"], relation, tail)
                for n, row in enumerate(csv.DictReader(lines))
                for relation in list(row)[1:10]
                for index, tail in enumerate(json.loads(row[relation]))
            ]
    annotations = {
        (n, normalize_event_name(h), r.lower(), normalize_event_name(t))
        for n, h, r, t in answers
        if t.strip(" .").lower() not in ("", "none", "nan")
    }
    expected = Counter(answer[1:] for answer in annotations)
    assert load("atomic", path).source.rows_read == len(answers)
    with Graph.open() as graph:
        rows = graph.cypher("MATCH (h)-[r]->(t) RETURN h.name, lower(type(r)), t.name, r.weight").rows
    assert {tuple(row[:3]): row[3] for row in rows} == expected


def store_file(home, kind, path):
    """Return the source and its stored facts, without building a graph."""
    source = store_source(
        home, [path], name=kind, kind=kind, checksum="", columns=None, encoding=None, other_sources=[]
    )
    return source, pl.read_parquet(home.facts / source.facts_file)


def test_full_conceptnet_counts_match_reference(data_directory, home):
    path, row_count, hashes = data_directory / "conceptnet/assertions-5.7-english-rebuilt.csv.gz", 0, set()
    with gzip.open(path, "rb") as lines:
        for line in lines:
            _, relation, start, end, _ = line.split(b"\t")
            hashes.add(hash((relation, start.split(b"/")[3], end.split(b"/")[3])))
            row_count += 1
    source, facts = store_file(home, "conceptnet", path)
    assert source.rows_read == row_count == 3_423_004
    assert source.facts == facts.select("head", "relation", "tail").n_unique() == len(hashes) == 3_323_319


@pytest.mark.parametrize(("split", "row_count"), [("train", 1_076_880), ("dev", 102_024), ("test-official", 152_209)])
def test_full_atomic_2020_weights_match_reference(data_directory, home, split, row_count):
    """The csv module parses the rows. Name normalization is tested separately."""
    path, get_name = data_directory / f"atomic/atomic2020-{split}.tsv.gz", functools.cache(normalize_event_name)
    with gzip.open(path, "rt", encoding="utf-8", newline="") as lines:
        rows = list(csv.reader(lines, delimiter="\t"))
    expected = Counter(
        (get_name(head), relation.lower(), get_name(tail))
        for head, relation, tail in rows
        if tail.strip(" .").lower() not in ("", "none", "nan")
    )
    source, facts = store_file(home, "atomic", path)
    assert source.rows_read == len(rows) == row_count
    assert {
        (head, relation.lower(), tail): weight for head, relation, tail, weight, *_ in facts.iter_rows()
    } == expected


def test_english_edges_queries_match_on_both_engines(real_graph_options):
    with Graph.open(**real_graph_options) as graph:
        assert graph.cypher("MATCH (:Concept)-[r]->(:Concept) RETURN count(r)").rows == [[639_746]]
        assert graph.count_concepts() == 290_401
        names = ["nan", "null", "silo\\"]
        result = graph.cypher("MATCH (c:Concept) WHERE c.name IN $names RETURN c.name ORDER BY c.name", names=names)
        assert result.rows == [[name] for name in names]
        assert graph.cypher("MATCH (c:Concept) WHERE c.name ENDS WITH $last RETURN count(c)", last="\\").rows == [[16]]
        assert {"city", "country", "michigan", "petrie dish"} <= set(graph.distractors("population", "AtLocation", "*"))


def test_samples_are_the_same_on_both_engines_and_spread_over_the_graph(data_directory, real_home, real_neo4j):
    with Graph.open(real_home) as embedded, Graph.open(real_home, real_neo4j) as neo4j:
        paths = embedded.subgraphs(5000, seed=3)
        assert paths == neo4j.subgraphs(5000, seed=3)
    facts = {
        (parse_term(h), r, parse_term(t)) for h, r, t, _ in read_tsv(data_directory / "conceptnet/english-edges.tsv.gz")
    }
    assert all(path[:3] in facts and path[2:] in facts for path in paths)
    middle_counts = Counter(path.b for path in paths)
    assert len(middle_counts) > 2000
    assert max(middle_counts.values()) < 100
    assert len({path.a[0] for path in paths[:200]}) > 20
