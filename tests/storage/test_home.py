import hashlib
import json
import os
import sqlite3

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from sensegraph.graph import Graph, migrate, unload
from sensegraph.storage import InputError, ParameterError
from sensegraph.storage.catalog import metadata
from sensegraph.storage.files import atomic_write

FACT = ("dog", "IsA", "pet", 1)


def test_catalog_records_loads_and_unloads(home, load_facts, tmp_path):
    load_facts("pets", FACT, FACT)
    load_facts("more", FACT)
    unload("more")
    rows = sqlite3.connect(home.path / "catalog.sqlite").execute(
        "SELECT name, checksum, rows_read, facts, dropped FROM sensegraph_sources"
    )
    digest = hashlib.sha256((tmp_path / "pets.tsv").read_bytes()).hexdigest()
    assert rows.fetchall() == [("pets", digest, 2, 1, '{"repeat": 1}')]


def test_migrations_match_declared_schema_at_custom_url(load_facts, tmp_path, monkeypatch):
    url = f"sqlite:///{tmp_path}/elsewhere.db"
    monkeypatch.setenv("SENSEGRAPH_CATALOG", url)
    load_facts("pets", FACT)
    with sa.create_engine(url).connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "sensegraph_version"})
        assert compare_metadata(context, metadata) == []
        assert connection.scalar(sa.text("SELECT name FROM sensegraph_sources")) == "pets"


def test_home_from_newer_release_is_rejected(home, load_facts):
    load_facts("pets", FACT)
    (home.path / "home.json").write_text(json.dumps({"format": 99, "sources": "in a new shape"}))
    for action in (Graph.open, migrate):
        with pytest.raises(InputError, match="newer release"):
            action()
    assert len(list(home.facts.iterdir())) == 1


def test_catalog_from_newer_release_is_rejected(home, load_facts):
    load_facts("pets", FACT)
    with sqlite3.connect(home.path / "catalog.sqlite") as catalog:
        catalog.execute("UPDATE sensegraph_version SET version_num = '9999'")
    with pytest.raises(InputError, match="newer release"):
        unload("pets")
    assert [source.name for source in home.read_manifest().sources] == ["pets"]


def test_fact_files_are_kept_when_manifest_is_missing(home, load_facts):
    load_facts("pets", FACT)
    (home.path / "home.json").unlink()
    with pytest.raises(InputError, match="is missing"):
        migrate()
    assert len(list(home.facts.iterdir())) == 1


def test_unmanaged_files_are_not_deleted(home, load_facts):
    home.graphs.mkdir(parents=True)
    (home.graphs / "notes.lbug").write_text("mine")
    load_facts("pets", FACT)
    unload("pets")
    assert [path.name for path in home.graphs.iterdir()] == ["notes.lbug"]


@pytest.mark.parametrize("corrupt_file", [lambda path: path.unlink(), lambda path: path.write_bytes(b"junk" * 9999)])
def test_the_embedded_graph_is_rebuilt_from_the_facts(home, load_facts, corrupt_file):
    load_facts("pets", FACT)
    corrupt_file(next(home.graphs.iterdir()))
    with Graph.open() as graph:
        assert graph.distractors("dog", "IsA", "*") == ["pet"]


def test_failed_atomic_write_preserves_existing_file(write_file):
    path = write_file("out.txt", "old")
    with pytest.raises(ZeroDivisionError), atomic_write(path) as stream:
        stream.write(b"new")
        raise ZeroDivisionError
    assert [(file.name, file.read_text()) for file in path.parent.iterdir()] == [("out.txt", "old")]


def test_files_are_synced_through_a_writable_handle(tmp_path, monkeypatch):
    written_counts = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: written_counts.append(os.write(descriptor, b"")))
    with atomic_write(tmp_path / "out.txt") as stream:
        stream.write(b"new")
    assert written_counts == [0]


def test_an_output_may_not_be_inside_an_input_directory(home, write_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model").mkdir()
    (tmp_path / "model/linked.bin").symlink_to(write_file("blob", "weights"))
    for output in (write_file("model/weights.bin", "weights"), "model/linked.bin", "blob", "model/new/out.jsonl"):
        with pytest.raises(ParameterError, match="is also an input"):
            home.check_output_path(output, ["model"])
    for output in ("model.jsonl", "-"):
        assert home.check_output_path(output, ["model", write_file("-", "an input")]) is None


def test_error_suggests_encoding_option_only_if_command_has_it(run_cli, load_facts, write_file, tmp_path):
    load_facts("pets", FACT)
    path = write_file("t.csv", "question\ncafé\n".encode("cp1252"))
    assert "--encoding cp1252" in run_cli("retrieve", "--input", path).err
    result = run_cli("generate", "qa", "--exclude", path, "--output", tmp_path / "out.jsonl")
    assert result.err.endswith("line 2: not utf-8 text; save it as UTF-8\n")
