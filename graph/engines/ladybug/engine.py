"""The embedded engine, which runs LadybugDB in this process."""

import logging
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, cast

import ladybug

from ....storage import Home, ServiceError
from ....storage.files import atomic_path
from ....storage.home import Manifest
from ..base import Engine, Parameters, PerProcess, Record, make_empty_graph_error, quote_identifier, read_query
from ..query_worker import QueryLimits
from .batch import BatchResult, quote_path, write_items_file
from .database import build_database, get_buffer_pool_size, get_graph_file_name, get_query_pool_size, open_database

log = logging.getLogger(__name__)

_ALL_THREADS = 0
_RELATIONS_MARKER = " /*relations*/"
_MARKED_VARIABLE = re.compile(rf"\[(\w+){re.escape(_RELATIONS_MARKER)}\]")


class _Snapshot:
    """The open graph file for the home's sources at one time. It stays readable after a later load deletes it."""

    def __init__(self, home: Home) -> None:
        self.idle_connections: defaultdict[int, list[ladybug.Connection]] = defaultdict(list)
        """By their number of threads."""
        self._temporary_directory = None
        try:
            self._open_file(home, home.read_manifest(), home.graphs)
        except RuntimeError:  # not built yet, just replaced, or damaged
            if os.access(home.path, os.W_OK):
                with home.acquire_write_lock() as manifest:
                    _publish_file(home, manifest, home.graphs)
                    self._open_file(home, manifest, home.graphs)
            else:
                log.info("%s is read-only and has no graph file, so a temporary one is built.", home.path)
                self._temporary_directory = tempfile.TemporaryDirectory(prefix="sensegraph-")
                manifest, directory = home.read_manifest(), Path(self._temporary_directory.name)
                _publish_file(home, manifest, directory)
                self._open_file(home, manifest, directory)

    def _open_file(self, home: Home, manifest: Manifest, directory: Path) -> None:
        if not manifest.sources:
            raise make_empty_graph_error(home)
        self.manifest, self.path = manifest, directory / get_graph_file_name(manifest)
        self.relations = sorted({name for source in manifest.sources for name in source.relations})
        self.database = open_database(self.path, get_query_pool_size(manifest))

    def close(self) -> None:
        for connection in chain(*self.idle_connections.values()):
            connection.close()
        self.database.close()
        if self._temporary_directory:
            self._temporary_directory.cleanup()


def _publish_file(home: Home, manifest: Manifest, directory: Path) -> None:
    path = directory / get_graph_file_name(manifest)
    try:
        open_database(path, get_buffer_pool_size(manifest)).close()
    except RuntimeError:
        with atomic_path(path) as temporary_path:
            build_database(temporary_path, home, manifest)


class EmbeddedEngine(Engine):
    """The `Engine` that reads the graph file of `home`, and builds it when it is missing."""

    name = "embedded"

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._snapshot = PerProcess(partial(_Snapshot, home))

    def open(self) -> Manifest:
        if self._snapshot.get().manifest != self._home.read_manifest():
            self._snapshot.take()  # not closed: other threads may be reading it
        return self._snapshot.get().manifest

    def check_write_access(self, manifest: Manifest, take_over: bool = False) -> None:
        """Always allowed, since no other home uses the file."""

    def publish(self, manifest: Manifest) -> None:
        if manifest.sources:
            _publish_file(self._home, manifest, self._home.graphs)

    @contextmanager
    def _acquire_connection(self, thread_count: int) -> Iterator[ladybug.Connection]:
        snapshot = self._snapshot.get()
        try:
            connection = snapshot.idle_connections[thread_count].pop()
        except IndexError:
            connection = ladybug.Connection(snapshot.database, num_threads=thread_count)
        try:
            yield connection
        finally:
            snapshot.idle_connections[thread_count].append(connection)

    def run(self, query: str, parameters: Parameters) -> list[Record]:
        return self._fetch_rows(*self._push_down_relation_filter(query, parameters))

    def estimate_scan_cost(self) -> float:
        return 50 + sum(source.facts for source in self._snapshot.get().manifest.sources) // 1000

    def run_batch(self, name: str, items: Sequence[Parameters], shared: Parameters) -> Sequence[list[Record]]:
        """The batch form scans all facts, so a small batch repeats the single form."""
        shared = dict(shared)
        limit = shared.pop("limit", None)
        item_relations = {item["relation"] for item in items if "relation" in item}
        # The filter is pushed down last, since that inserts users' relation names into the text.
        if len(items) <= self.estimate_scan_cost():
            query = read_query(name).replace("$limit", str(limit))  # a LIMIT parameter forces a new plan for each call
            query, shared = self._push_down_relation_filter(query, shared, item_relations)
            return [self._fetch_rows(query, {**shared, **item}, thread_count=1) for item in items]
        statements = read_query(f"batch/{name}.ladybug").split(";")
        thread_count = max(1, (os.cpu_count() or 1) // len(statements))
        # Run in parallel, the statements take a third less time and memory than their UNION.
        with write_items_file(items) as path, ThreadPoolExecutor(len(statements)) as executor:

            def fetch_table(statement: str) -> Any:
                statement = statement.replace("$items", quote_path(path))
                query, parameters = self._push_down_relation_filter(statement, shared, item_relations)
                # A pooled connection would cache the statement, and with it the memory of its hash join.
                with (
                    ladybug.Connection(self._snapshot.get().database, num_threads=thread_count) as connection,
                    _execute_query(connection, query, parameters) as result,
                ):
                    return result.get_as_arrow(100_000)

            return BatchResult(list(executor.map(fetch_table, statements)), len(items), limit)

    def _fetch_rows(self, query: str, parameters: Parameters, thread_count: int = _ALL_THREADS) -> list[Record]:
        with (
            self._acquire_connection(thread_count) as connection,
            _execute_query(connection, query, parameters) as result,
        ):
            return cast(list[Record], result.get_all())

    def _push_down_relation_filter(
        self, query: str, parameters: Parameters, item_relations: Iterable[str] = ()
    ) -> tuple[str, dict[str, Any]]:
        """Name the selected relations in each pattern marked `[r /*relations*/]`, and drop the test of `type(r)`.

        Without this, Ladybug reads every relation's table and then tests every row.
        """
        parameters, tables = dict(parameters), set(self._snapshot.get().relations)
        selected = sorted(tables.intersection(parameters.get("relations", item_relations)))
        for variable in _MARKED_VARIABLE.findall(query) if selected else ():
            query = query.replace(f" AND type({variable}) IN $relations", "")
        if "$relations" not in query:
            parameters.pop("relations", None)
        types = f":{'|'.join(map(quote_identifier, selected))}" if 0 < len(selected) < len(tables) else ""
        return query.replace(_RELATIONS_MARKER, types), parameters

    def prepare_user_query(self, query: str, parameters: Parameters, limits: QueryLimits) -> Callable[[], Any]:
        snapshot = self._snapshot.get()
        return partial(_run_user_query, snapshot.path, snapshot.relations, query, parameters, limits)

    def close(self) -> None:
        if snapshot := self._snapshot.take():
            snapshot.close()


@contextmanager
def _execute_query(connection: ladybug.Connection, query: str, parameters: Parameters) -> Iterator[ladybug.QueryResult]:
    try:
        with cast(ladybug.QueryResult, connection.execute(query, dict(parameters))) as result:
            yield result
    except (RuntimeError, ValueError, OverflowError) as error:
        raise ServiceError(f"the embedded graph failed: {error}") from None


def _run_user_query(*arguments: Any) -> Any:
    from .user_query import run_query  # only the worker process needs the parser

    return run_query(*arguments)
