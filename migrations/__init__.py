"""Alembic revisions for the catalog, and numbered Cypher for the graph."""

from pathlib import Path
from typing import Literal

CATALOG_REVISIONS = Path(__file__).parent / "catalog"
CATALOG_VERSION_TABLE = "sensegraph_version"  # the database may hold another program's Alembic table

_GRAPH_SCRIPT_DIRECTORY = Path(__file__).parent / "graph"
GRAPH_VERSION = max(int(path.name[:4]) for path in _GRAPH_SCRIPT_DIRECTORY.glob("*.cypher"))


def list_graph_statements(dialect: Literal["ladybug", "neo4j"], after: int = 0) -> list[str]:
    """Return the statements in `dialect` that migrate a graph from version `after` to `GRAPH_VERSION`."""
    scripts = [
        path for path in sorted(_GRAPH_SCRIPT_DIRECTORY.glob(f"*.{dialect}.cypher")) if int(path.name[:4]) > after
    ]
    return [statement for path in scripts for statement in path.read_text("utf-8").split(";\n") if statement.strip()]
