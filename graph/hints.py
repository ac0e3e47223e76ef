"""Suggest the names that a user may have misspelled."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, NamedTuple


class QueryNames(NamedTuple):
    """The `relations` and `concepts` that a query mentions."""

    relations: list[str]
    concepts: list[str]


def find_query_names(query: str, parameters: Mapping[str, Any]) -> QueryNames:
    """Return the distinct names in `query` and in the `parameters` that it uses; none if it does not parse."""
    from cypherast import ast

    from .cypher.parser import CypherSyntaxError, parse_query, walk_tree

    relations, names = [], []
    with suppress(CypherSyntaxError):
        for node in walk_tree(parse_query(query)):
            match node:
                case ast.RelationshipPattern(types=list(types)):
                    relations += types
                case ast.Map():
                    names += [value for key, value in node.entries if key == "name"]
                case ast.EQ(this=ast.Property(name="name")):
                    names.append(node.expression)
    values = [parameters.get(node.name) for node in names if isinstance(node, ast.Parameter)]
    values += [node.this for node in names if isinstance(node, ast.String)]
    concepts = (value for value in values if isinstance(value, str))
    return QueryNames(list(dict.fromkeys(relations)), list(dict.fromkeys(concepts)))


def find_similar_names(name: str, candidates: Iterable[str]) -> list[str]:
    """Return the `candidates` that are spelled most like `name`, or the first ten if none is."""
    return get_close_matches(name, list(candidates), cutoff=0.5) or list(candidates)[:10]


def format_unknown_name(kind: str, name: str, suggestions: list[str]) -> str:
    """Return the message that no `kind`, such as a concept, is named `name`, with `suggestions`."""
    return f"no {kind} is named {name!r}" + (f"; try {', '.join(suggestions)}" if suggestions else "")
