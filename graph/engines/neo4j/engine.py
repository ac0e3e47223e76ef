"""Any Neo4j from 5.26 on, through the official driver. It reads and changes only nodes with our labels."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, LiteralString, cast

import msgspec
import neo4j

from ....migrations import GRAPH_VERSION, list_graph_statements
from ....storage import Home, ServiceError, Source
from ....storage.files import atomic_path
from ....storage.home import Manifest, decode_manifest, make_newer_release_error
from ....storage.runs import compute_fingerprint
from ..base import (
    Engine,
    Parameters,
    PerProcess,
    Record,
    list_concept_names,
    make_empty_graph_error,
    quote_identifier,
    read_facts,
    read_query,
)
from ..query_worker import QueryLimits
from .server import OUR_LABEL, STATE_LABEL, Server

if TYPE_CHECKING:
    import polars as pl

_BATCH_SIZE = 20_000


@dataclass(frozen=True, slots=True)
class ServerState:
    """The contents of the state node, which lists the sources on the server."""

    manifest: Manifest
    """The sources that are completely stored."""
    unfinished: list[str]
    """Names of the sources that are partly stored."""
    version: int

    def is_up_to_date(self, manifest: Manifest) -> bool:
        """Return whether the server holds exactly the sources of `manifest`, in the current graph version."""
        return not self.unfinished and self.version == GRAPH_VERSION and self.manifest.sources == manifest.sources


class Neo4jEngine(Engine):
    """The `Engine` that serves the facts of `home` from the Neo4j at `server`."""

    name = "neo4j"

    def __init__(self, home: Home, server: Server) -> None:
        super().__init__(home)
        self.server = server
        self._driver = PerProcess(server.create_driver)
        self._is_shared = False
        """Whether the facts on the server are those of another home."""

    def open(self) -> Manifest:
        """A home without sources reads those on the server, so that a team can share one."""
        state, manifest = self._read_state(), self._home.read_manifest()
        expected = manifest if manifest.sources or manifest.id == state.manifest.id else state.manifest
        if not expected.sources and not state.unfinished:
            raise make_empty_graph_error(self._home)
        if not state.is_up_to_date(expected):
            if manifest.sources:
                self.check_write_access(manifest)
            raise ServiceError(
                f"{self.server.address} does not hold all of this home's facts: a load is running, was "
                "interrupted or went to another engine. `sensegraph migrate` with the same --graph brings it up to date"
            )
        self._is_shared = expected is not manifest
        return expected

    def get_change_marker(self) -> object:
        return super().get_change_marker(), self._is_shared and self._read_state()

    def read_facts(self, sources: Sequence[Source]) -> pl.DataFrame:
        import polars as pl

        return pl.concat(map(self._fetch_facts, sources)) if self._is_shared else super().read_facts(sources)

    def _fetch_facts(self, source: Source) -> pl.DataFrame:
        """Read a source from the server once, and keep it beside the home's other derived files."""
        import polars as pl

        path = self._home.graphs / f"{compute_fingerprint(source.facts_file)}.parquet"
        if path.exists():
            return pl.read_parquet(path, glob=False)
        query = (
            "MATCH (h:Concept)-[r]->(t:Concept) WHERE h.name > $after AND h.name <= $last AND r.source = $source "
            "AND r.id IS NOT NULL RETURN collect([h.name, type(r), t.name, r.weight, r.source, r.id])"
        )
        schema = {"head": str, "relation": str, "tail": str, "weight": float, "source": str, "id": int}
        pages = (self.fetch_value(query, **page, source=source.name) for page in self._iter_name_ranges())
        facts = pl.concat(pl.DataFrame(rows, schema, orient="row") for rows in pages)
        if len(facts) != source.facts:
            raise ServiceError(f"{self.server.address} changed while the source {source.name!r} was read; try again")
        with suppress(OSError), atomic_path(path) as temporary_path:
            facts.write_parquet(temporary_path)
        return facts

    def _iter_name_ranges(self) -> Iterator[dict[str, str]]:
        """Yield `after` and `last`, which bound the names of each batch of concepts."""
        query = (
            "MATCH (c:Concept) WHERE c.name > $after WITH c.name AS name ORDER BY name LIMIT $count RETURN max(name)"
        )
        after = ""
        while last := self.fetch_value(query, after=after, count=_BATCH_SIZE):
            yield {"after": after, "last": last}
            after = last

    def check_write_access(self, manifest: Manifest, take_over: bool = False) -> None:
        state = self._read_state()
        if (state.manifest.sources or state.unfinished) and state.manifest.id != manifest.id and not take_over:
            raise ServiceError(
                f"{self.server.address} holds the facts of another sensegraph home; "
                "use that home, or replace its facts with `sensegraph migrate --take-over`"
            )

    def publish(self, manifest: Manifest) -> None:
        state = self._read_state()
        if state.is_up_to_date(manifest) and state.manifest.id == manifest.id:
            return
        for statement in list_graph_statements("neo4j", after=state.version):
            self._write(statement)
        stored_files = {source.facts_file for source in state.manifest.sources}
        kept = [source for source in manifest.sources if source.facts_file in stored_files]
        missing = [source for source in manifest.sources if source not in kept]
        stale = {source.name for source in state.manifest.sources}.union(state.unfinished) - _get_names(kept)
        self._save_state(Manifest(manifest.id, kept), stale | _get_names(missing))
        if stale:
            self._remove_sources(stale)
        if missing:
            self._add_facts(read_facts(self._home, missing))
        self._save_state(manifest, set())

    def _read_state(self) -> ServerState:
        rows = self.run(f"MATCH (s:{STATE_LABEL}) RETURN s.version, s.manifest, s.unfinished", {})
        if not rows:
            return ServerState(Manifest("", []), [], 0)
        ((version, manifest, unfinished),) = rows
        if version > GRAPH_VERSION:
            raise make_newer_release_error(self.server.address, version, GRAPH_VERSION)
        return ServerState(decode_manifest(manifest, self.server.address), unfinished, version)

    def _save_state(self, manifest: Manifest, unfinished: set[str]) -> None:
        self._write(
            f"MERGE (s:{STATE_LABEL}) SET s.version = $version, s.manifest = $manifest, s.unfinished = $unfinished",
            version=GRAPH_VERSION,
            manifest=msgspec.json.encode(manifest).decode(),
            unfinished=sorted(unfinished),
        )

    def _remove_sources(self, sources: set[str]) -> None:
        """Each statement deletes one batch. With CALL IN TRANSACTIONS, Neo4j 5 first collects every match."""
        concepts = f"MATCH (c:{OUR_LABEL}) WHERE c.name > $after AND c.name <= $last"
        for match in (
            f"{concepts} MATCH (c)-[x]->(:{OUR_LABEL}) WHERE x.source IN $sources AND x.id IS NOT NULL WITH x",
            f"{concepts} AND NOT (c)--() WITH c AS x",
        ):
            query = f"{match} LIMIT $count DELETE x RETURN count(*)"
            for page in self._iter_name_ranges():
                while self._write(query, **page, sources=sorted(sources), count=_BATCH_SIZE) == [[_BATCH_SIZE]]:
                    pass

    def _add_facts(self, facts: pl.DataFrame) -> None:
        from tqdm import tqdm

        for names in list_concept_names(facts).to_frame().iter_slices(_BATCH_SIZE):
            merge = f"UNWIND $names AS name MERGE (c:{OUR_LABEL} {{name: name}}) ON CREATE SET c:Concept"
            self._write(merge, names=names["name"].to_list())
        with tqdm(desc="Writing to Neo4j", total=len(facts), unit=" facts", unit_scale=True, disable=None) as progress:
            for (relation,), edges in facts.partition_by("relation", as_dict=True).items():
                # Neo4j expands \uXXXX before it parses, even between backticks.
                edge_type = quote_identifier(relation).replace("\\u", "\\u005Cu")
                create = (
                    f"UNWIND $rows AS row MATCH (h:{OUR_LABEL} {{name: row[0]}}), (t:{OUR_LABEL} {{name: row[1]}}) "
                    f"CREATE (h)-[:{edge_type} {{weight: row[2], source: row[3], id: row[4]}}]->(t)"
                )
                for batch in edges.select("head", "tail", "weight", "source", "id").iter_slices(_BATCH_SIZE):
                    self._write(create, rows=batch.rows())
                    progress.update(len(batch))

    def _write(self, query: str, **parameters: object) -> list[list[Any]]:
        """Not retried, since a write whose reply was lost may have happened. Running the command again repairs that."""
        driver = self._driver.get()
        with (
            self.server.translate_errors(),
            driver.session(
                database=self.server.database, bookmark_manager=driver.execute_query_bookmark_manager
            ) as session,
        ):
            return session.run(cast(LiteralString, query), parameters).values()

    def run(self, query: str, parameters: Parameters) -> list[Record]:
        with self.server.translate_errors():
            return self._driver.get().execute_query(
                cast(LiteralString, query.replace(":Concept", f":{OUR_LABEL}")),
                dict(parameters),
                routing_=neo4j.RoutingControl.READ,
                database_=self.server.database,
                result_transformer_=lambda result: [tuple(record) for record in result],
            )

    def run_batch(self, name: str, items: Sequence[Parameters], shared: Parameters) -> list[list[Record]]:
        records = self.run(read_query(f"batch/{name}.neo4j"), {**shared, "items": list(items)}) if items else []
        return [rows for (rows,) in records]

    def prepare_user_query(self, query: str, parameters: Parameters, limits: QueryLimits) -> Callable[[], Any]:
        from .user_query import run_query

        bookmarks = neo4j.Bookmarks.from_raw_values(self._driver.get().execute_query_bookmark_manager.get_bookmarks())
        return partial(run_query, self.server, bookmarks, query, parameters, limits)

    def close(self) -> None:
        if driver := self._driver.take():
            driver.close()


def _get_names(sources: Sequence[Source]) -> set[str]:
    return {source.name for source in sources}
