"""Name, build and open the embedded graph's file. Each set of sources has its own, which never changes."""

import hashlib
import tempfile
from pathlib import Path

import ladybug

from ....migrations import GRAPH_VERSION, list_graph_statements
from ....storage import Home, ServiceError
from ....storage.home import Manifest
from ..base import list_concept_names, quote_identifier, read_facts
from .batch import quote_path

_GIB = 1 << 30


def get_graph_file_name(manifest: Manifest) -> str:
    """Return the name of the graph file for the sources in `manifest`."""
    contents = (GRAPH_VERSION, ladybug.__version__, [source.facts_file for source in manifest.sources])
    return f"{hashlib.sha256(repr(contents).encode()).hexdigest()[:32]}.lbug"


def get_buffer_pool_size(manifest: Manifest) -> int:
    """Return the bytes that building the graph for `manifest` may take. Pages are allocated as they are needed."""
    return max(_GIB, 200 * sum(source.facts for source in manifest.sources))


def get_query_pool_size(manifest: Manifest) -> int:
    """Return the bytes that built-in queries on `manifest` may take. A batch query needs about 800 for each fact."""
    return max(4 * _GIB, 2000 * sum(source.facts for source in manifest.sources))


def open_database(path: Path, buffer_pool_size: int) -> ladybug.Database:
    """Open the graph file at `path` for reading. Raises `RuntimeError` if it is missing or damaged."""
    max_size = _get_address_space(path.stat().st_size if path.exists() else 0)
    return ladybug.Database(path, read_only=True, buffer_pool_size=buffer_pool_size, max_db_size=max_size)


def _get_address_space(file_size: int) -> int:
    """Ladybug reserves `max_db_size`, a power of two, as address space, which counts toward `ulimit -v`."""
    return 1 << max(file_size, _GIB // 2).bit_length()


def build_database(path: Path, home: Home, manifest: Manifest) -> None:
    """Write the graph of the sources in `manifest` to `path`. Raises `ServiceError` if Ladybug fails."""
    from tqdm import tqdm

    facts = read_facts(home, manifest.sources)
    max_size = _get_address_space(2 * _GIB + 4 * int(facts.estimated_size()))
    try:
        with (
            tempfile.TemporaryDirectory(prefix="sensegraph-") as directory,
            ladybug.Database(path, buffer_pool_size=get_buffer_pool_size(manifest), max_db_size=max_size) as database,
            ladybug.Connection(database) as connection,
        ):
            rows_path = Path(directory, "rows.parquet")
            from_clause = f"FROM {quote_path(rows_path)}"
            for statement in list_graph_statements("ladybug"):
                connection.execute(statement)
            list_concept_names(facts).to_frame().write_parquet(rows_path, compression="snappy")
            # Two threads that fill the primary key index can deadlock (IndexBuilder::finishedProducing).
            with ladybug.Connection(database, num_threads=1) as single_thread:
                single_thread.execute(f"COPY Concept {from_clause}")
            tables = sorted(facts.partition_by("relation", as_dict=True).items())
            for (relation,), edges in tqdm(tables, "Building the graph", unit=" relations", disable=None):
                table = quote_identifier(relation)
                edges.select("head", "tail", "weight", "source", "id").write_parquet(rows_path, compression="snappy")
                connection.execute(
                    f"CREATE REL TABLE {table}(FROM Concept TO Concept, weight DOUBLE, source STRING, id INT64)"
                )
                connection.execute(f"COPY {table} {from_clause}")
            connection.execute("CHECKPOINT")  # closing would hide a failure to write
    except RuntimeError as error:
        raise ServiceError(f"could not build the embedded graph in {path.parent}: {error}") from None
