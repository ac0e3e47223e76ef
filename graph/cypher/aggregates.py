"""Translate calls of count, collect, sum, avg, min and max."""

from collections.abc import Callable
from statistics import fmean
from typing import Any

from cypherast import ast

from .expressions import Scope, get_null_indicator, translate_expression
from .types import FLOAT, INTEGER, NULL, NUMBER, NUMERIC_TYPES, STRING, UnsupportedQueryError
from .values import Column, Renderer, Value, anchor_constant, apply_function, read_column, read_list_column

_PYTHON_AGGREGATES: dict[str, Callable[[list[Any]], Any]] = {
    "sum": sum,
    "avg": lambda items: fmean(items) if items else None,
    "min": lambda items: min(items, default=None),
    "max": lambda items: max(items, default=None),
}


def translate_aggregate(call: Any, scope: Scope, anchor: Column, renderer: Renderer) -> Value:
    """Translate the syntax tree `call`. The result's columns hold aggregates, for a WITH clause to compute."""
    name, distinct = call.name.lower(), "DISTINCT " if call.distinct else ""
    if len(call.expressions) != 1:
        raise UnsupportedQueryError(f"{name}() takes one argument")
    if isinstance(call.expressions[0], ast.Star):
        return read_column("count(*)", INTEGER)
    argument = anchor_constant(translate_expression(call.expressions[0], scope), anchor)
    if distinct:
        check_groupable(argument)
    if name == "count":
        counted = argument if distinct else get_null_indicator(argument)
        return read_column(f"count({distinct}{renderer.render(counted)})", INTEGER)
    text = distinct + renderer.render(argument)
    if name == "collect":
        return read_list_column(f"collect({text})", argument.type)
    if name in ("min", "max") and argument.type in (INTEGER, FLOAT, STRING):
        return read_column(f"{name}({text})", argument.type)
    if argument.type in (INTEGER, FLOAT):
        if name == "avg":
            return read_column(f"avg({text})", FLOAT)
        storage_type, zero = ("INT64", "0") if argument.type == INTEGER else ("DOUBLE", "0.0")
        return read_column(f"coalesce(cast(sum({text}) AS {storage_type}), {zero})", argument.type)
    if argument.type not in (*NUMERIC_TYPES, NULL):
        raise UnsupportedQueryError(f"{name}() cannot take a {argument.type.name}; give it a number or a property")
    items = read_list_column(f"collect({text})", argument.type)
    return apply_function(FLOAT if name == "avg" else NUMBER, _PYTHON_AGGREGATES[name], items)


def check_groupable(value: Value) -> None:
    """Raise `UnsupportedQueryError` if equal results of `value`, such as 1 and 1.0, could be stored differently."""
    if value.columns and value.type.contains(NUMBER):
        raise UnsupportedQueryError("a grouping key or DISTINCT value mixes integers and floats; apply toFloat() to it")
