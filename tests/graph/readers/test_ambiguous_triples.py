"""Triple tables with ambiguous columns, headers or truth values. The fixtures are model-written."""

import json

import polars as pl
import pytest

from sensegraph.graph import load
from sensegraph.graph.readers import store_source
from sensegraph.storage import InputError, ParameterError

TRIPLE = ["head", "relation", "tail"]


@pytest.fixture
def read_facts(home, write_file):
    def read_facts(content, name="t.csv", kind="triples", columns=None, **options):
        files = [write_file(name, content)]
        source = store_source(
            home, files, name="t", kind=kind, checksum="", columns=columns, encoding=None, other_sources=[], **options
        )
        return set(pl.read_parquet(home.facts / source.facts_file).select(TRIPLE).iter_rows()), source.dropped

    return read_facts


@pytest.mark.parametrize(
    ("column", "false_value", "true_value", "reason"),
    [
        ("weight", "-1", "2", "weight is 0 or negative"),
        ("Confidence", "0", "", "weight is 0 or negative"),
        ("score", "−0.5", "0.5", "weight is 0 or negative"),
        ("is_negative", "1", "0", "negated"),
        ("Negated", "TRUE", "", "negated"),
        ("negation", "not", "", "negated"),
        ("label", "negative", "positive", "labelled false"),
    ],
)
def test_false_facts_are_dropped_with_a_reason(read_facts, column, false_value, true_value, reason):
    content = f"head,relation,tail,{column}\nemu,can,fly,{false_value}\nemu,can,run,{true_value}\n"
    assert read_facts(content) == ({("emu", "can", "run")}, {reason: 1})


@pytest.mark.parametrize(
    ("column", "false_value", "true_value", "role"),
    [("polarity", "negative", "positive", "truth"), ("Is Valid", "no", "yes", "truth"), ("verb_negated", "1", "0", "negated")],
)  # fmt: skip
def test_a_column_that_may_mark_false_facts_needs_a_role(read_facts, column, false_value, true_value, role):
    content = f"head,relation,tail,{column}\nemu,can,run,{true_value}\nemu,can,fly,{false_value}\n"
    with pytest.raises(InputError, match=f"line 3: .*{role}={column}.*ignore={column}"):
        read_facts(content)
    assert read_facts(content, column_roles={role: [column]})[0] == {("emu", "can", "run")}
    assert len(read_facts(content, column_roles={"ignore": [column]})[0]) == 2


def test_scores_that_are_not_weights_can_be_ignored(read_facts):
    content = "head,relation,tail,score\nemu,can,run,-3.2\n"
    with pytest.raises(InputError, match="1 weight is 0 or negative"):
        read_facts(content)
    assert read_facts(content, column_roles={"ignore": ["score"]})[0] == {("emu", "can", "run")}


@pytest.mark.parametrize(
    "content",
    [
        "Item,attribute,value\noar,made_from,ash\n",
        "ding,merkmal,wert\noar,UsedFor,rowing\n",
        "ding,merkmal,wert\noar,made_from,ash\nbow,made_from,yew\n",
        "Ding,Merkmal,Wert\noar,made_from,ash\nbow,shoots,arrow\n",
    ],
)
def test_a_header_of_unknown_names_does_not_become_a_fact(read_facts, content):
    with pytest.raises(InputError, match=r"looks like a header.*'head=.*`column_roles`.*`no_header=True`"):
        read_facts(content, columns=TRIPLE)
    fact_count = content.count("\n")
    assert len(read_facts(content, columns=TRIPLE, no_header=True)[0]) == fact_count


@pytest.mark.parametrize(
    "content",
    ["oar,made_from,ash\n", "oar,made_from,ash\nbow,shoots,arrow\n", "oar,type,tool\nbow,type,weapon\n"],
)
def test_first_fact_is_not_detected_as_header(read_facts, content):
    assert len(read_facts(content, columns=TRIPLE)[0]) == content.count("\n")


def test_columns_are_mapped_by_name(run_cli, write_file):
    path = write_file("t.csv", "Wert,Ding,Merkmal\nrowing,oar,UsedFor\n")
    options = ["--column", "head=ding", "--column", "relation=Merkmal", "--column", "tail=Wert"]
    assert run_cli("load", "triples", path, *options).out.startswith("t: 1 rows read, 1 facts kept")
    assert "oar,rowing" in run_cli("cypher", "MATCH (h)-[:UsedFor]->(t) RETURN h.name, t.name", "--format", "csv").out
    assert not load("triples", path, column_roles={"head": "ding", "relation": "Merkmal", "tail": "Wert"}).changed
    with pytest.raises(ParameterError, match="add `replace=True`"):
        load("triples", path, column_roles={"head": "Wert", "relation": "Merkmal", "tail": "ding"})
    with pytest.raises(ParameterError, match="not 'verb'"):
        load("triples", path, column_roles={"verb": "Merkmal"})


def test_gephi_edge_type_is_not_mapped_to_relation(read_facts):
    content = "Source,Target,Type,Id,Label\noar,ash,Directed,0,made from\nbow,yew,Undirected,1,\n"
    assert read_facts(content) == ({("oar", "made from", "ash")}, {"empty relation": 1})


@pytest.mark.parametrize(
    "content",
    [
        "Source,Target,Type,Label\noar,ash,Directed,\n",
        "Source,Target,Type\noar,ash,Undirected\n",
        "head,tail,label\noar,ash,1\noar,yew,0\n",
    ],
)
def test_table_without_relation_is_rejected(read_facts, content):
    with pytest.raises(InputError, match="has no relation"):
        read_facts(content)


def test_generated_atomic_facts_are_read_as_atomic(read_facts):
    rows = [
        {"head": "PersonX naps", "relation": "xWant", "tail": tail, "p_valid_model": validity}
        for tail, validity in (("to rest", 0.9), ("to sprint", 0.02))
    ]
    content = "\n".join(map(json.dumps, rows))
    with pytest.raises(InputError, match="the kind 'atomic'"):
        read_facts(content, "t.jsonl")
    assert read_facts(content, "t.jsonl", "atomic") == ({("PersonX naps", "xWant", "to rest")}, {"labelled false": 1})


def test_reversed_atomic_columns_are_rejected(read_facts):
    with pytest.raises(InputError, match="the order is head, relation, tail"):
        read_facts("to rest\txWant\tPersonX naps\n", "t.tsv", "atomic")


def test_trailing_separator_adds_no_column(read_facts):
    assert read_facts("PersonX naps\txWant\tto rest\t\n", "t.tsv", "atomic")[0] == {
        ("PersonX naps", "xWant", "to rest")
    }


def test_events_in_triples_use_event_normalization(read_facts):
    facts, _ = read_facts("head,relation,tail\nPersonX naps,xWant,To thank person y.\nOar,made_from,ash\n")
    assert facts == {("PersonX naps", "xWant", "to thank PersonY"), ("oar", "made_from", "ash")}


def test_cypher_csv_export_round_trips(run_cli, write_file, read_facts, load_facts):
    facts = {("=sum", "stored_at", "-20 °c"), ("@lab", "stored_at", "+4 °c"), ("'-ish", "stored_at", "-80")}
    load_facts("lab", *(("'" * fact[0].startswith("'") + fact[0], *fact[1:], 1) for fact in facts))
    query = "MATCH (h)-[r]->(t) RETURN h.name AS head, type(r) AS relation, t.name AS tail"
    exported = run_cli("cypher", query, "--format", "csv").out
    assert "'=sum,stored_at,'-20 °c" in exported
    assert read_facts(exported)[0] == facts
