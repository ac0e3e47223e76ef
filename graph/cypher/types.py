"""The static types of Cypher expressions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from ...storage import QueryError


class UnsupportedQueryError(QueryError):
    """The embedded engine cannot give Neo4j's answer. The message names a spelling that works."""


@dataclass(frozen=True, slots=True)
class Type:
    """A Cypher type. Every type includes null."""

    name: str
    item: Type | None = None
    """The type of a list's items."""
    fields: Mapping[str, Type] = field(default_factory=dict)
    """The types of a map's values or an element's properties."""

    def contains(self, other: Type) -> bool:
        """Return whether `other` is this type or occurs within it."""
        return self == other or any(part.contains(other) for part in (self.item, *self.fields.values()) if part)


NULL, ANY, BOOLEAN, STRING = Type("null"), Type("any"), Type("boolean"), Type("string")
INTEGER, FLOAT = Type("integer"), Type("float")
NUMBER = Type("number")
"""An integer in some rows and a float in others."""
NUMERIC_TYPES = (INTEGER, FLOAT, NUMBER)
NODE = Type("node", fields={"name": STRING})
RELATIONSHIP = Type("relationship", fields={"weight": FLOAT, "source": STRING, "id": INTEGER})
PATH = Type("path")

_SCALAR_TYPES = {type(None): NULL, bool: BOOLEAN, int: INTEGER, float: FLOAT, str: STRING}


def make_list_type(item: Type) -> Type:
    """Return the type of a list whose items have the type `item`."""
    return Type("list", item)


def get_item_type(list_type: Type) -> Type:
    """Return the type of the items of `list_type`, or ANY if it is not a list type."""
    return list_type.item or (NULL if list_type == NULL else ANY)


def unify_types(types: Iterable[Type]) -> Type:
    """Return the narrowest type that includes all of `types`."""
    return reduce(_unify_pair, types, NULL)


def _unify_pair(left: Type, right: Type) -> Type:
    if left == right or NULL in (left, right):
        return right if left == NULL else left
    if left in NUMERIC_TYPES and right in NUMERIC_TYPES:
        return NUMBER
    if left.item and right.item:
        return make_list_type(_unify_pair(left.item, right.item))
    if left.name == right.name == "map":
        keys = {**left.fields, **right.fields}
        return Type("map", fields={k: _unify_pair(left.fields.get(k, NULL), right.fields.get(k, NULL)) for k in keys})
    return ANY


def infer_type(value: Any) -> Type:
    """Return the type of a parameter's `value`. Raises `UnsupportedQueryError` if JSON cannot hold it."""
    if isinstance(value, list):
        return make_list_type(unify_types(map(infer_type, value)))
    if isinstance(value, dict):
        return Type("map", fields={key: infer_type(item) for key, item in value.items()})
    if type(value) not in _SCALAR_TYPES:
        raise UnsupportedQueryError(f"a parameter is text, a number, a boolean, a list or a map, not {value!r:.40}")
    return _SCALAR_TYPES[type(value)]
