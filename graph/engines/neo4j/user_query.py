"""Run a user's query on Neo4j. This module runs in a query worker."""

from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any, LiteralString, cast

import neo4j
from cypherast import TokenKind, ast
from neo4j.graph import Node, Path, Relationship

from ....storage import QueryError
from ...cypher.parser import CypherSyntaxError, expand_unicode_escapes, parse_query, tokenize_query, walk_tree
from ..base import Parameters, Record
from ..query_worker import QueryLimits
from .server import STATE_LABEL, Server

_FETCH_SIZE = 10_000
_SERVER_GRACE_SECONDS = 1  # the client's timeout fires first; the server's ends a query whose client is gone
# In a read transaction these APOC namespaces still run a query that is given as text, which may be an export.
_DYNAMIC_QUERY_NAMESPACES = {"cypher", "do", "when", "case", "periodic"}

_get_driver = cache(Server.create_driver)


def run_query(
    server: Server, bookmarks: neo4j.Bookmarks, query: str, parameters: Parameters, limits: QueryLimits
) -> tuple[list[str], list[Record]]:
    """Return the column names and rows of `query`, run on `server` in a read transaction after `bookmarks`.

    Raises:
        QueryLimitError: If it exceeds the rows of `limits`.
        QueryError: If it could write a file, or if the server refuses it.
    """
    _check_no_export(query)
    query = _hide_state_node(query)

    @neo4j.unit_of_work(timeout=limits.timeout + _SERVER_GRACE_SECONDS)
    def read_rows(transaction: neo4j.ManagedTransaction) -> tuple[list[str], list[Record]]:
        result = transaction.run(cast(LiteralString, query), dict(parameters))
        rows: list[Record] = [[_to_builtin_value(value) for value in row] for row in islice(result, limits.max_rows)]
        if result.peek() is not None:
            raise limits.make_error("max_rows")
        return list(result.keys()), rows

    with server.translate_errors():
        session = _get_driver(server).session(database=server.database, bookmarks=bookmarks, fetch_size=_FETCH_SIZE)
        with session:
            return session.execute_read(read_rows)


def _check_no_export(query: str) -> None:
    """A read transaction refuses writes to the graph, but not the plugin procedures that write files.

    This reads tokens, since the server's grammar is larger than the parser's.
    """
    parts: list[str] = []
    follows_dot = False
    for token in tokenize_query(query):
        if token.kind is not TokenKind.DOT:
            words = [] if token.kind is TokenKind.STRING else token.text.lower().split(".")
            parts = [*parts, *words] if follows_dot else words
            is_export = parts[:1] in (["apoc"], ["gds"]) and "export" in parts
            if is_export or (parts[:1] == ["apoc"] and not _DYNAMIC_QUERY_NAMESPACES.isdisjoint(parts[1:2])):
                raise QueryError("give one statement that only reads; an export or a query run by APOC may write")
        follows_dot = token.kind is TokenKind.DOT


def _hide_state_node(query: str) -> str:
    """Keep a pattern such as `MATCH (n)` from finding the node that lists the sources."""
    with suppress(CypherSyntaxError):  # the server decides what is valid
        offsets = [
            path.elements[0].label_offset
            for match in walk_tree(parse_query(query))
            if isinstance(match, ast.Match)
            for path in match.pattern.paths
            if all(map(_can_match_without_relationships, path.elements))
        ]
        for offset in sorted(offsets, reverse=True):
            expanded = expand_unicode_escapes(query)
            query = f"{expanded[:offset]}:!{STATE_LABEL}{expanded[offset:]}"
    return query


def _can_match_without_relationships(element: Any) -> bool:
    if isinstance(element, ast.NodePattern):
        return not element.labels
    return isinstance(element, ast.RelationshipPattern) and element.min_hops == 0


def _to_builtin_value(value: Any) -> Any:
    if isinstance(value, Path):
        return {
            "nodes": _to_builtin_value(list(value.nodes)),
            "relationships": _to_builtin_value(list(value.relationships)),
        }
    if isinstance(value, Relationship):
        return {
            "relation": value.type,
            **_to_builtin_value(dict(sorted(value.items(), reverse=True))),
        }  # weight, source, id
    if isinstance(value, Node | dict):
        return {key: _to_builtin_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_to_builtin_value(item) for item in value]
    return value.to_native() if hasattr(value, "to_native") else value
