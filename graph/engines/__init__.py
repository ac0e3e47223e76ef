"""The two Cypher engines behind one interface."""

import os

from ...storage import Home
from .base import Engine


def create_engine(home: Home, graph: str | None = None) -> Engine:
    """Return the engine for `home` that `graph` names: `embedded`, `local` or a Neo4j URL.

    The default is `SENSEGRAPH_GRAPH`, or else `embedded`. Raises `ParameterError` for an invalid URL.
    """
    graph = graph or os.environ.get("SENSEGRAPH_GRAPH") or "embedded"
    if graph == "embedded":
        from .ladybug.engine import EmbeddedEngine

        return EmbeddedEngine(home)
    if graph == "local":
        from .neo4j.local_engine import LocalNeo4jEngine

        return LocalNeo4jEngine(home)
    from .neo4j.engine import Neo4jEngine
    from .neo4j.server import Server

    return Neo4jEngine(home, Server.from_url(graph))
