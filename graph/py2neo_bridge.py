"""Convert graphs and facts to py2neo objects."""

from collections.abc import Iterable
from typing import Any

from ..storage import ParameterError
from ..storage.errors import require_extra
from .engines import Engine
from .fact import Fact


def create_py2neo_graph(engine: Engine) -> Any:
    """Return a py2neo `Graph` on the server of `engine`. Raises `ParameterError` for the embedded engine."""
    require_extra("py2neo", "py2neo")
    import py2neo

    from .engines.neo4j.engine import Neo4jEngine

    if not isinstance(engine, Neo4jEngine):
        raise ParameterError("py2neo needs a Neo4j server; run `sensegraph neo4j start` and pass `graph='local'`")
    server = engine.server
    # py2neo's routing is that of Neo4j 4, so it talks to the named server directly.
    address = server.address.replace("neo4j", "bolt", 1) if server.address.startswith("neo4j") else server.address
    return py2neo.Graph(address, auth=(server.user, server.password or ""), name=server.database)


def create_py2neo_subgraph(facts: Iterable[Fact]) -> Any:
    """Return `facts` as a py2neo `Subgraph`, or None if there are none, since py2neo has no empty subgraph."""
    require_extra("py2neo", "py2neo")
    from py2neo import Node, Relationship, Subgraph

    facts = list(facts)
    nodes = {name: Node("Concept", name=name) for fact in facts for name in (fact.head, fact.tail)}
    edges = [
        Relationship(
            nodes[fact.head], fact.relation, nodes[fact.tail], weight=fact.weight, source=fact.source, id=fact.id
        )
        for fact in facts
    ]
    return Subgraph(nodes.values(), edges) if facts else None
