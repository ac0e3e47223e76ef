"""Backward compatibility with stored data. The fixtures in tests/released are immutable; add one per new format."""

import json
import shutil
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from conftest import run_neo4j
from tiny import create_tiny_bert

from sensegraph.experiments import recorded_runs
from sensegraph.graph import Graph, load, migrate
from sensegraph.migrations import CATALOG_REVISIONS, CATALOG_VERSION_TABLE
from sensegraph.models import Scorer, train
from sensegraph.storage.catalog import metadata
from sensegraph.tasks import Question, read_questions

RELEASED = Path(__file__).parent.parent / "released"
ALL_FACTS = "MATCH (h:Concept)-[r]->(t) RETURN h.name, type(r), t.name, r.weight, r.source"
FACTS = [
    ("PersonX plants rice", "xWant", "to rest", 2.0, "events"),
    ("crème brûlée", "IsA", "dessert", 1.0, "plants"),
    ("rice", "IsA", "grain", 1.0, "plants"),
    ("rice", "grows_in", "paddy", 2.5, "plants"),
]


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_released_home_opens_and_accepts_new_sources(release, engine, home, run_cli, write_file):
    shutil.copytree(RELEASED / release / "home", home.path)
    migrate()
    with Graph.open() as graph:
        rows = graph.cypher(ALL_FACTS).rows
    assert sorted(map(tuple, rows)) == FACTS
    assert "rice is grown in paddy" in run_cli("retrieve", "rice").out
    assert not load("triples", RELEASED / "plants.csv").changed
    assert load("triples", write_file("more.csv", "head,relation,tail\nowl,HasA,wing")).changed
    assert [(run.name, len(run.predictions)) for run in recorded_runs()] == [("model", 2)] * (release != "0.1.0")


def test_released_neo4j_store_preserves_user_data(home):
    """The fixture's store was written by Neo4j 5.26."""
    shutil.copytree(RELEASED / "0.2.0/home", home.path)
    shutil.unpack_archive(RELEASED / "0.2.0/neo4j.tar.xz", home.path)
    with run_neo4j(home), Graph.open(graph="local") as graph:
        assert sorted(map(tuple, graph.cypher(ALL_FACTS).rows)) == FACTS
        assert list(map(tuple, graph.cypher("MATCH (n:Note)-->(c) RETURN n.text, c.name").rows)) == [
            ("needs water", "rice")
        ]


def test_released_model_reproduces_scores(home, tmp_path):
    shutil.copytree(RELEASED / "0.2.0", tmp_path, dirs_exist_ok=True)
    scores = Scorer.load(tmp_path / "model").score(list(read_questions(RELEASED / "questions.jsonl")))
    for actual, expected in zip(scores, recorded_runs()[0].predictions, strict=True):
        assert actual.values == pytest.approx(expected["scores"], abs=1e-4)


def test_released_shared_head_model_reproduces_scores(home):
    scores = Scorer.load(RELEASED / "0.3.0/model").score(list(read_questions(RELEASED / "questions.jsonl")))
    for actual, expected in zip(scores, json.loads((RELEASED / "0.3.0/scores.json").read_text()), strict=True):
        assert actual.values == pytest.approx(expected, abs=1e-4)


def test_the_catalog_migrates_and_works_on_postgresql(postgresql_url, home, load_facts, monkeypatch, tmp_path, run_cli):
    database, config = sa.create_engine(postgresql_url, poolclass=sa.NullPool), Config()
    config.set_main_option("script_location", str(CATALOG_REVISIONS))
    with database.begin() as connection:
        config.attributes.update(connection=connection, version_table=CATALOG_VERSION_TABLE)
        command.upgrade(config, "0001")
        connection.execute(sa.text("INSERT INTO sensegraph_sources VALUES ('other', 'theirs', 'triples', '', '[]', 1, 1, '{}', '{}')"))  # fmt: skip
    monkeypatch.setenv("SENSEGRAPH_CATALOG", postgresql_url)
    load_facts("it's `mine`; --", ("owl", "HasA", "wing"))
    questions = [Question(id="é'", question="owl", choices=("a", "b"), label=0)]
    run = train(
        questions, create_tiny_bert(tmp_path / "bert"), tmp_path / "out", dev=questions, name="'); DROP TABLE x; --"
    )
    (stored,) = map(json.loads, run_cli("runs", "--each").out.splitlines())
    assert (stored["name"], stored["metrics"]["losses"], stored["predictions"][0]["id"]) == (
        run.name,
        run.metrics["losses"],
        "é'",
    )
    with database.connect() as connection:
        assert sorted(connection.scalars(sa.text("SELECT name FROM sensegraph_sources"))) == [
            "it's `mine`; --",
            "theirs",
        ]
        context = MigrationContext.configure(connection, opts={"version_table": CATALOG_VERSION_TABLE})
        assert compare_metadata(context, metadata) == []
    assert not (home.path / "catalog.sqlite").exists()
