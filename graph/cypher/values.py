"""Translated expressions, and how their values pass between Python and Ladybug.

Every expression can be evaluated in Python with Neo4j's semantics. Those that Ladybug evaluates identically also have
a native form, which is faster and can use the index. Ladybug stores scalars as they are, a node as its name, and
every other value as JSON.
"""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from inspect import Parameter, Signature
from itertools import count
from typing import Any, NamedTuple, cast

from .types import BOOLEAN, FLOAT, INTEGER, NODE, STRING, Type, UnsupportedQueryError

Row = dict["Column", Any]
Render = Callable[["Value"], str]

_STORAGE_TYPES = {"boolean": "BOOLEAN", "integer": "INT64", "float": "DOUBLE"}
_SCALAR_TYPES = (BOOLEAN, INTEGER, FLOAT, STRING)
_identifier_numbers = count()


@dataclass(eq=False, slots=True)
class Column:
    """An expression of Ladybug's that translated values read."""

    text: str
    """How to refer to it in the current clause; empty for the variable of a list comprehension."""
    storage_type: str = "STRING"
    node: Column | None = None
    """The node variable of which this is the name."""


@dataclass(frozen=True, slots=True)
class Value:
    """A translated expression."""

    type: Type
    evaluate: Callable[[Row], Any]
    columns: tuple[Column, ...] = ()
    """What `evaluate` reads. A value without columns is a constant."""
    native: Callable[[Render], str] | None = None
    members: Mapping[str, Value] = field(default_factory=dict)
    """The parts of a matched node or relationship, which can be read without building it."""
    node: Column | None = None
    """The Ladybug variable, if this is a node that a pattern bound."""


class PythonFunction(NamedTuple):
    """The arguments of Ladybug's `create_function`."""

    name: str
    function: Callable[..., Any]
    parameter_types: list[str]
    return_type: str


def make_identifier() -> str:
    """Return a variable or function name that this process has not used."""
    return f"v{next(_identifier_numbers)}"


def collect_columns(values: Iterable[Value]) -> tuple[Column, ...]:
    """Return the distinct columns that `values` read."""
    return tuple(dict.fromkeys(column for value in values for column in value.columns))


def make_constant(value: Any, value_type: Type) -> Value:
    """Return the expression for the Python `value`."""
    if isinstance(value, str):
        text = "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'" if value.isprintable() else None
    elif isinstance(value, float):
        text = f"({value!r})".replace("e+", "e") if math.isfinite(value) else None
    else:
        text = f"({value!r})" if isinstance(value, int) and abs(value) < 2**63 else None
    return Value(value_type, lambda _: value, native=(lambda _: text) if text and value_type in _SCALAR_TYPES else None)


def derive_value(
    value_type: Type, evaluate: Callable[[Row], Any], columns: tuple[Column, ...], native: Any = None
) -> Value:
    """Return a value that reads `columns`, or its constant result if there are none."""
    if columns:
        return Value(value_type, evaluate, columns, native)
    return make_constant(evaluate({}), value_type)


def apply_function(value_type: Type, function: Callable[..., Any], *arguments: Value, template: str = "") -> Value:
    """Apply `function` to `arguments`. `template` is the native form, used if every argument has one."""
    evaluators = [argument.evaluate for argument in arguments]
    is_native = template and all(argument.native for argument in arguments)
    return derive_value(
        value_type,
        lambda row: function(*[evaluate(row) for evaluate in evaluators]),
        collect_columns(arguments),
        (lambda render: template.format(*map(render, arguments))) if is_native else None,
    )


def anchor_constant(value: Value, anchor: Column) -> Value:
    """Make a constant `value` read the column `anchor`. Ladybug mishandles constants in filters and aggregates."""
    return value if value.columns else Value(value.type, value.evaluate, (anchor,))


def get_storage_type(value_type: Type) -> str:
    """Return the Ladybug type that stores `value_type`."""
    return _STORAGE_TYPES.get(value_type.name, "STRING")


def encode_value(value: Any, value_type: Type) -> Any:
    """Convert a Python `value` to what Ladybug stores for `value_type`."""
    if value is None or value_type in _SCALAR_TYPES:
        return value
    return value["name"] if value_type == NODE else json.dumps(value)


def decode_value(stored: Any, value_type: Type) -> Any:
    """Invert `encode_value`."""
    if stored is None or value_type in _SCALAR_TYPES:
        return stored
    return {"name": stored} if value_type == NODE else json.loads(stored)


def read_column(text: str, value_type: Type, node: Column | None = None) -> Value:
    """Return the value of type `value_type` that the Ladybug expression `text` stores."""
    column = Column(text, get_storage_type(value_type), node)
    if value_type in _SCALAR_TYPES:
        return Value(value_type, lambda row: row[column], (column,), lambda _: column.text)
    name = Value(STRING, lambda row: row[column], (column,), lambda _: column.text)
    members = {"name": name} if value_type == NODE else {}
    return Value(value_type, lambda row: decode_value(row[column], value_type), (column,), None, members, node)


def read_list_column(text: str, item_type: Type) -> Value:
    """Return the list, with items of `item_type`, that the Ladybug list expression `text` stores. Null is empty."""
    column = Column(text, f"{get_storage_type(item_type)}[]")
    return Value(
        Type("list", item_type), lambda row: [decode_value(item, item_type) for item in row[column] or ()], (column,)
    )


class Renderer:
    """Renders values as Ladybug expressions, and collects the Python functions that those call."""

    def __init__(self) -> None:
        self.functions: list[PythonFunction] = []

    def render(self, value: Value) -> str:
        """Return a Ladybug expression that gives `value` in its stored form."""
        if not all(column.text for column in value.columns):
            raise UnsupportedQueryError("a pattern cannot use the variable of a list comprehension; UNWIND the list")
        if value.type == NODE and value.members:
            value = value.members["name"]
        if value.native:
            return value.native(self.render)
        return self._call(value, lambda result: encode_value(result, value.type), get_storage_type(value.type))

    def render_items(self, value: Value, item_type: Type) -> str:
        """Return a Ladybug list of the items that UNWIND takes from `value`."""

        def encode_items(result: Any) -> list[Any]:
            items = result if isinstance(result, list) else [] if result is None else [result]
            return [encode_value(item, item_type) for item in items]

        return self._call(value, encode_items, f"{get_storage_type(item_type)}[]")

    def _call(self, value: Value, encode: Callable[[Any], Any], return_type: str) -> str:
        columns, evaluate = value.columns or (Column("0", "INT64"),), value.evaluate

        def call(*stored: Any) -> Any:
            return encode(evaluate(dict(zip(columns, stored, strict=True))))

        parameters = [Parameter(f"column_{index}", Parameter.POSITIONAL_ONLY) for index in range(len(columns))]
        cast(Any, call).__signature__ = Signature(parameters)  # Ladybug counts the parameters
        function = PythonFunction(make_identifier(), call, [column.storage_type for column in columns], return_type)
        self.functions.append(function)
        return f"{function.name}({', '.join(column.text for column in columns)})"
