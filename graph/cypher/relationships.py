"""Read the relationships and paths that a pattern matched."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from ..fact import compute_fact_id
from .operators import propagate_null
from .types import INTEGER, NODE, RELATIONSHIP, STRING, make_list_type
from .values import Value, apply_function, read_column, read_list_column

ENDPOINTS_KEY = "\0endpoints"
"""Under this key a relationship holds its head and tail, in a query that calls startNode() or endNode()."""

_FIELD_TYPES = {"relation": STRING, **RELATIONSHIP.fields}


def read_relationship(variable: str, nodes: Value | None, *, is_optional: bool) -> tuple[Value, list[Value]]:
    """Return the relationship bound to `variable`, and its ID and source. `nodes` lists its ends, if needed."""
    texts = {name: f"{variable}.{name}" for name in _FIELD_TYPES} | {"relation": f"label({variable})"}
    if is_optional:  # label() is not null for a missing relationship
        texts["relation"] = f"CASE WHEN {variable}.id IS NULL THEN NULL ELSE label({variable}) END"
    members = {name: read_column(texts[name], value_type) for name, value_type in _FIELD_TYPES.items()}
    value = apply_function(RELATIONSHIP, propagate_null(_make_relationship), *members.values())
    if nodes:
        value = apply_function(RELATIONSHIP, propagate_null(_add_endpoints), value, nodes)
    return replace(value, members=members), [members["id"], members["source"]]


def read_relationship_list(variable: str, nodes: Value | None) -> tuple[Value, list[Value]]:
    """Like `read_relationship`, for the lists of a variable-length pattern."""
    members = {
        name: read_list_column(f"properties(rels({variable}), '{'_LABEL' if name == 'relation' else name}')", item_type)
        for name, item_type in _FIELD_TYPES.items()
    }
    hop_count = read_column(f"length({variable})", INTEGER)  # null where OPTIONAL MATCH found nothing
    list_type = make_list_type(RELATIONSHIP)
    make_list = propagate_null(lambda _, *fields: list(map(_make_relationship, *fields, strict=True)))
    value = apply_function(list_type, make_list, hop_count, *members.values())
    if nodes:
        add_endpoints = propagate_null(
            lambda items, along: list(map(_add_endpoints, items, pairwise(along), strict=True))
        )
        value = apply_function(list_type, add_endpoints, value, nodes)
    return value, [members["id"], members["source"]]


def read_nodes(variable: str, left: Value, right: Value, *, is_variable_length: bool) -> Value:
    """Return the nodes along the relationship pattern `variable`, from `left` to `right`."""
    if not is_variable_length:
        return apply_function(make_list_type(NODE), lambda *ends: list(ends), left, right)
    inner_nodes = read_list_column(f"properties(nodes({variable}), 'name')", NODE)
    return apply_function(
        make_list_type(NODE), lambda first, inner, last: [first, *inner, last], left, inner_nodes, right
    )


def make_path(first_node: Any, *segments: Any) -> dict[str, Any]:
    """Build a path. `segments` alternate between a pattern's relationship or relationships and its nodes."""
    nodes, relationships = [first_node], []
    for matched, along in zip(segments[::2], segments[1::2], strict=True):
        relationships += matched if isinstance(matched, list) else [matched]
        nodes += along[1:] if matched else []
    return {"nodes": nodes, "relationships": relationships}


def remove_endpoints(value: Any) -> Any:
    """Return `value` without the `ENDPOINTS_KEY` of the relationships in it."""
    if isinstance(value, list):
        return list(map(remove_endpoints, value))
    if isinstance(value, dict):
        return {key: remove_endpoints(item) for key, item in value.items() if key != ENDPOINTS_KEY}
    return value


def _make_relationship(*fields: Any) -> dict[str, Any]:
    return dict(zip(_FIELD_TYPES, fields, strict=True))


def _add_endpoints(relationship: dict[str, Any], ends: Sequence[Any]) -> dict[str, Any]:
    """The fact's ID tells its direction, which Ladybug hides in an undirected pattern."""
    left, right = ends
    is_forward = compute_fact_id(left["name"], relationship["relation"], right["name"]) == relationship["id"]
    return relationship | {ENDPOINTS_KEY: [left, right] if is_forward else [right, left]}
