"""The home's own Neo4j server, which can be stopped for a bulk import."""

import logging
import shutil
from pathlib import Path

from ....migrations import list_graph_statements
from ....storage import Home, ServiceError
from ....storage.files import translate_disk_errors
from ....storage.home import Manifest
from ..base import list_concept_names, read_facts
from .engine import Neo4jEngine, ServerState
from .process import Neo4jProcess
from .server import OUR_LABEL, STATE_LABEL

log = logging.getLogger(__name__)

MIN_BULK_IMPORT_FACTS = 300_000  # a smaller change is written over Bolt in less time than a restart takes
_IMPORT_SPEEDUP = 8
_CSV_HEADER = {"head": ":START_ID", "tail": ":END_ID", "relation": ":TYPE", "weight": "weight:double", "id": "id:long"}
# Grouping each hub's edges by type takes half of an import's time, and our queries read all of a hub's edges.
_IMPORT_SETTINGS = "db.relationship_grouping_threshold=1000000\ndb.tx_log.preallocate=false\n"
_OUR_PROPERTY_KEYS = {"name", "weight", "source", "id", "version", "manifest", "unfinished"}
# Users write :Concept. On a server that is not ours, this index would cover other people's nodes.
_CREATE_NAME_INDEX = "CREATE INDEX sensegraph_name IF NOT EXISTS FOR (c:Concept) ON (c.name)"


class LocalNeo4jEngine(Neo4jEngine):
    """The `Neo4jEngine` for the local server of `home`. Raises `ServiceError` if that is not running."""

    def __init__(self, home: Home) -> None:
        self._process = Neo4jProcess(home)
        if not (server := self._process.get_server()):
            raise ServiceError("the local Neo4j server is not running; run `sensegraph neo4j start`")
        super().__init__(home, server)

    def open(self) -> Manifest:
        manifest = self._home.read_manifest()
        if not self._read_state().is_up_to_date(manifest):
            with self._home.acquire_write_lock() as manifest:
                self.check_write_access(manifest)
                self.publish(manifest)
        return super().open()

    def publish(self, manifest: Manifest) -> None:
        state = self._read_state()
        before, after = ({s.facts_file: s.facts for s in m.sources} for m in (state.manifest, manifest))
        changed_fact_count = sum((before | after)[file] for file in before.keys() ^ after.keys())
        is_import_faster = after and changed_fact_count >= MIN_BULK_IMPORT_FACTS + sum(after.values()) / _IMPORT_SPEEDUP
        if is_import_faster and self._has_only_sensegraph_data(state):
            self._run_bulk_import(manifest)
        else:
            super().publish(manifest)
        self._write(_CREATE_NAME_INDEX)
        self._write("CALL db.awaitIndexes(3600)")

    def _has_only_sensegraph_data(self, state: ServerState) -> bool:
        """An import replaces the database, so it is allowed only if the user has added nothing to it."""

        def fetch_column(query: str) -> list:
            return [value for (value,) in self.run(query, {})]

        nodes, concepts, states = (
            self.fetch_value(f"MATCH (n{label}) RETURN count(n)") for label in ("", f":{OUR_LABEL}", f":{STATE_LABEL}")
        )
        return (
            nodes == concepts + states
            and fetch_column("MATCH ()-[r]->() RETURN count(r)") == [sum(s.facts for s in state.manifest.sources)]
            and set(fetch_column("CALL db.labels()")) <= {"Concept", OUR_LABEL, STATE_LABEL}
            and set(fetch_column("CALL db.propertyKeys()")) <= _OUR_PROPERTY_KEYS
            and not fetch_column(
                "SHOW INDEXES YIELD name, type WHERE type <> 'LOOKUP' AND NOT name STARTS WITH 'sensegraph_'"
            )
        )

    def _run_bulk_import(self, manifest: Manifest) -> None:
        """Import beside the running server, then swap the databases, so that a failure leaves the old one."""
        staging_directory = self._process.directory / "staging"
        shutil.rmtree(staging_directory, ignore_errors=True)
        staging_directory.mkdir()
        try:
            log.info("Importing into Neo4j")
            with translate_disk_errors(staging_directory):
                self._write_csv(manifest, staging_directory)
            (staging_directory / "import.conf").write_text(_IMPORT_SETTINGS, "utf-8")
            self._process.run_admin_tool(
                staging_directory, "database", "import", "full", "--id-type=actual", "--max-off-heap-memory=1g",
                "--additional-config=import.conf",
                f"--nodes=Concept:{OUR_LABEL}=./concepts.csv", "--relationships=./facts.csv", "--", "neo4j",
            )  # fmt: skip
            log.info("Restarting Neo4j")
            self.close()
            port = self._process.port
            self._process.stop()
            database = Path("data", "databases", "neo4j")
            (self._process.directory / database).rename(staging_directory / "replaced")
            (staging_directory / database).rename(self._process.directory / database)
            self._process.start(port)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)
        for statement in (
            _CREATE_NAME_INDEX,
            *list_graph_statements("neo4j"),
        ):  # first, so that the two indexes fill at once
            self._write(statement)
        self._save_state(manifest, set())

    def _write_csv(self, manifest: Manifest, directory: Path) -> None:
        import polars as pl

        facts = read_facts(self._home, manifest.sources)
        names = list_concept_names(facts)
        names.to_frame().with_row_index(":ID").write_csv(directory / "concepts.csv", quote_style="non_numeric")
        node_ids = pl.col("head", "tail").cast(pl.Enum(names)).to_physical()
        edges = facts.with_columns(node_ids).sort("head")  # the importer links sorted edges faster
        edges.rename(_CSV_HEADER).write_csv(directory / "facts.csv", quote_style="non_numeric")
