"""Translate a Cypher expression into a `Value`."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import pow as raise_to_power
from typing import Any

from cypherast import ast

from . import operators as ops
from .functions import FUNCTIONS
from .types import (
    ANY,
    BOOLEAN,
    FLOAT,
    INTEGER,
    NODE,
    NULL,
    NUMBER,
    NUMERIC_TYPES,
    RELATIONSHIP,
    STRING,
    Type,
    UnsupportedQueryError,
    get_item_type,
    infer_type,
    make_list_type,
    unify_types,
)
from .values import Column, Row, Value, apply_function, collect_columns, derive_value, make_constant, read_column

RANDOM = "random()"
AGGREGATES = ("avg", "collect", "count", "max", "min", "sum")

_FUNCTIONS = {name.lower(): function for name, function in FUNCTIONS.items()}
_OTHER_FUNCTIONS = (
    "coalesce",
    "nullIf",
    "properties",
    "rand",
)
_MAX_NATIVE_LIST_LENGTH = 100  # Ladybug searches a list linearly
_ORDERINGS = {
    ast.LT: (operator.lt, "<"),
    ast.LTE: (operator.le, "<="),
    ast.GT: (operator.gt, ">"),
    ast.GTE: (operator.ge, ">="),
}
# Ladybug loses and repeats rows when it filters on OR directly. As an argument of a function, OR is right.
_CONNECTIVES = {
    ast.And: (lambda *sides: ops.evaluate_all(sides), "({} AND {})"),
    ast.Or: (lambda *sides: ops.evaluate_any(sides), "coalesce({} OR {}, NULL)"),
    ast.Xor: (ops.propagate_null(operator.ne), "coalesce({} XOR {}, NULL)"),
}
_STRING_TESTS = {
    ast.StartsWith: (str.startswith, "starts_with({}, {})"),
    ast.EndsWith: (str.endswith, "ends_with({}, {})"),
    ast.Contains: (operator.contains, "contains({}, {})"),
    ast.RegexMatch: (ops.match_regex, ""),
}
_ARITHMETIC = {
    ast.Add: (ops.add_values, "+"),
    ast.Sub: (operator.sub, "-"),
    ast.Mul: (operator.mul, "*"),
    ast.Div: (ops.divide_numbers, "/"),
    ast.Mod: (ops.compute_remainder, "%"),
}
_QUANTIFIERS = {
    "all": ops.evaluate_all,
    "any": ops.evaluate_any,
    "none": lambda results: ops.negate(ops.evaluate_any(results)),
    "single": lambda results: False if results.count(True) > 1 else None if None in results else True in results,
}


@dataclass(frozen=True, slots=True)
class Scope:
    """What an expression can refer to."""

    parameters: Mapping[str, Any]
    translate_subquery: Callable[[Any, Scope], Value]
    variables: Mapping[str, Value] = field(default_factory=dict)
    computed: Sequence[tuple[Any, Value]] = ()
    """The aggregates and grouping keys that an earlier clause has computed, by their syntax trees."""

    def bind(self, variables: Mapping[str, Value]) -> Scope:
        """Return this scope with `variables` added."""
        return replace(self, variables={**self.variables, **variables})


def translate_expression(node: Any, scope: Scope) -> Value:
    """Translate the syntax tree `node`. Raises `UnsupportedQueryError` for what the embedded engine lacks."""
    if isinstance(node, ast.Identifier):
        if node.this not in scope.variables:
            raise UnsupportedQueryError(f"the variable {node.this!r} is not defined")
        return scope.variables[node.this]
    if computed := next((value for tree, value in scope.computed if repr(tree) == repr(node)), None):
        return computed
    translate = partial(translate_expression, scope=scope)
    match node:
        case ast.Literal():
            return make_constant(node.this, infer_type(node.this))
        case ast.Parameter():
            if node.name not in scope.parameters:
                raise UnsupportedQueryError(f"the parameter ${node.name} has no value")
            return make_constant(scope.parameters[node.name], infer_type(scope.parameters[node.name]))
        case ast.Binary():
            return translate_operator(type(node), translate(node.this), translate(node.expression))
        case ast.Not():
            return apply_function(BOOLEAN, ops.negate, translate(node.this), template="(NOT {})")
        case ast.Neg():
            operand = translate(node.this)
            return apply_function(operand.type, ops.propagate_null(operator.neg), operand)
        case ast.IsNull():
            template = "({} IS NOT NULL)" if node.not_ else "({} IS NULL)"
            operand = get_null_indicator(translate(node.this))
            return apply_function(BOOLEAN, lambda value: (value is None) != node.not_, operand, template=template)
        case ast.Property():
            return get_property(translate(node.this), node.name)
        case ast.LabelPredicate():
            return _translate_label_test(translate(node.this), node.labels)
        case ast.List():
            items = list(map(translate, node.expressions))
            return apply_function(make_list_type(unify_types(i.type for i in items)), lambda *a: list(a), *items)
        case ast.Map():
            return _make_map({key: translate(item) for key, item in node.entries})
        case ast.MapProjection():
            return _translate_map_projection(node, scope)
        case ast.ListSubscript():
            container, key = translate(node.this), translate(node.index)
            if key.type == STRING and not key.columns:
                return get_property(container, key.evaluate({}))
            return apply_function(get_item_type(container.type), ops.propagate_null(ops.get_item), container, key)
        case ast.ListSlice():
            items = translate(node.this)
            start, end = translate(node.start or ast.Integer(this=0)), translate(node.end or ast.Integer(this=2**62))
            return apply_function(items.type, ops.propagate_null(ops.slice_list), items, start, end)
        case ast.Coalesce():
            values = list(map(translate, node.expressions))
            return _choose_value([(value, value) for value in values], lambda result: result is not None)
        case ast.Case():
            return _translate_case(node, scope)
        case ast.ListComprehension() | ast.Quantifier() | ast.ListLambda():
            return _translate_iteration(node, scope)
        case ast.FunctionCall():
            return _translate_call(node, scope)
        case ast.PatternPredicate() | ast.CountSubquery():
            return scope.translate_subquery(node, scope)
        case ast.PatternComprehension():
            raise UnsupportedQueryError("write a pattern comprehension as OPTIONAL MATCH followed by collect()")
    raise UnsupportedQueryError(f"the expression {node.cypher()} needs Neo4j")


def translate_operator(kind: type, left: Value, right: Value) -> Value:
    """Apply the binary operator whose syntax class is `kind` to `left` and `right`."""
    if kind in _CONNECTIVES:
        function, template = _CONNECTIVES[kind]
        is_native = left.columns and right.columns  # Ladybug simplifies `x AND false` into a constant, wrongly
        return apply_function(BOOLEAN, function, left, right, template=template if is_native else "")
    if kind in _STRING_TESTS:
        test, template = _STRING_TESTS[kind]
        is_native = left.type == right.type == STRING and not right.columns and right.evaluate({})  # not for ''

        def test_strings(text: Any, part: Any) -> bool | None:
            return test(text, part) if isinstance(text, str) and isinstance(part, str) else None

        return apply_function(BOOLEAN, test_strings, left, right, template=template if is_native else "")
    if kind in _ARITHMETIC:
        return _translate_arithmetic(kind, left, right)
    if kind is ast.Pow:
        return apply_function(FLOAT, ops.propagate_null(raise_to_power), left, right)
    if kind is ast.In:
        return _translate_membership(left, right)
    if kind is ast.NEQ:
        return apply_function(BOOLEAN, ops.negate, translate_operator(ast.EQ, left, right), template="(NOT {})")
    is_comparable = left.type == right.type or (left.type in (INTEGER, FLOAT) and right.type in (INTEGER, FLOAT))
    if kind in _ORDERINGS:
        function, symbol = _ORDERINGS[kind]
        template = f"({{}} {symbol} {{}})" if is_comparable else ""
        return apply_function(BOOLEAN, partial(ops.compare_values, function), left, right, template=template)
    value = apply_function(BOOLEAN, ops.is_equal, left, right, template="({} = {})" if is_comparable else "")
    if left.type == right.type and left.type in (NODE, STRING) and left.columns and right.columns:
        return replace(value, native=lambda render: f"({render(left)} = {render(right)})")  # allows a hash join
    return value


def get_property(owner: Value, name: str) -> Value:
    """Return the property or map entry `name` of `owner`. Raises `UnsupportedQueryError` if no element has it."""
    if owner.type in (NODE, RELATIONSHIP) and name not in owner.type.fields:
        raise UnsupportedQueryError(f"a {owner.type.name} has no property {name!r}; try {', '.join(owner.type.fields)}")
    if name in owner.members:
        return owner.members[name]
    value_type = owner.type.fields.get(name, ANY if owner.type == ANY else NULL)
    return apply_function(value_type, ops.propagate_null(lambda mapping: mapping.get(name)), owner)


def get_null_indicator(value: Value) -> Value:
    """Return the cheapest value that is null exactly where `value` is."""
    return value.members.get("name") or value.members.get("id") or value


def check_node_labels(labels: Any) -> None:
    """Raise `UnsupportedQueryError` unless the label expression `labels` matches every concept."""
    if labels and (labels.expression or set(labels.labels) - {"Concept", "SensegraphConcept"}):
        raise UnsupportedQueryError("every node has the label Concept, and no other; write (n:Concept)")


def _translate_label_test(value: Value, labels: Any) -> Value:
    if value.type != NODE:
        raise UnsupportedQueryError("test a relationship's type as type(r) = 'Name'")
    check_node_labels(labels)
    return translate_operator(ast.EQ, value, value)


def _translate_arithmetic(kind: type, left: Value, right: Value) -> Value:
    function, symbol = _ARITHMETIC[kind]
    types, template = (left.type, right.type), ""
    if NULL in types or ANY in types:
        value_type = NULL if NULL in types else ANY
    elif left.type.item or right.type.item:
        value_type = make_list_type(unify_types(side.item or side for side in types))
    elif STRING in types:
        value_type = STRING
    else:
        value_type = FLOAT if FLOAT in types else NUMBER if NUMBER in types else INTEGER
        has_safe_divisor = symbol not in "/%" or (not right.columns and right.evaluate({}))
        template = f"({{}} {symbol} {{}})" if has_safe_divisor and all(t in NUMERIC_TYPES for t in types) else ""
    if kind is not ast.Add and value_type not in (*NUMERIC_TYPES, NULL):
        raise UnsupportedQueryError(f"{symbol} needs numbers; convert its operands with toInteger() or toFloat()")
    return apply_function(value_type, ops.propagate_null(function), left, right, template=template)


def _translate_membership(value: Value, items: Value) -> Value:
    if not items.columns and items.type.item == value.type and value.type in (STRING, INTEGER):
        constants = [make_constant(item, value.type) for item in items.evaluate({}) or ()]
        if constants and all(constant.native for constant in constants):
            members, contains = frozenset(items.evaluate({})), ops.propagate_null(operator.contains)
            is_short = len(constants) <= _MAX_NATIVE_LIST_LENGTH
            template = f"list_contains([{', '.join(f'{{{i + 1}}}' for i in range(len(constants)))}], {{0}})"
            arguments = (value, *constants) if is_short else (value,)
            return apply_function(BOOLEAN, lambda x, *_: contains(members, x), *arguments, template=template * is_short)
    return apply_function(BOOLEAN, ops.is_in_list, value, items)


def _make_map(entries: Mapping[str, Value]) -> Value:
    map_type = Type("map", fields={key: value.type for key, value in entries.items()})
    return apply_function(map_type, lambda *values: dict(zip(entries, values, strict=True)), *entries.values())


def _project_map(owner: Value, entries: Mapping[str, Value]) -> Value:
    projected = _make_map(entries)
    return apply_function(projected.type, ops.propagate_null(lambda _, result: result), owner, projected)


def _get_all_properties(owner: Value) -> dict[str, Value]:
    if owner.type == ANY:
        raise UnsupportedQueryError("name each property of a value of mixed types, as in x {.name}")
    return {name: get_property(owner, name) for name in owner.type.fields}


def _translate_map_projection(node: Any, scope: Scope) -> Value:
    owner = translate_expression(node.this, scope)
    entries = _get_all_properties(owner) if any(isinstance(entry, ast.Star) for entry in node.entries) else {}
    for entry in node.entries:
        if isinstance(entry, ast.PropertySelector):
            entries[entry.name] = get_property(owner, entry.name)
        elif not isinstance(entry, ast.Star):
            key, expression = (entry, ast.Identifier(this=entry)) if isinstance(entry, str) else entry
            entries[key] = translate_expression(expression, scope)
    return _project_map(owner, entries)


def _choose_value(branches: Sequence[tuple[Value, Value]], accepts: Callable[[Any], bool]) -> Value:
    """Return the result of the first branch whose test satisfies `accepts`. Later branches are not evaluated."""
    return derive_value(
        unify_types(result.type for _, result in branches),
        lambda row: next((result.evaluate(row) for test, result in branches if accepts(test.evaluate(row))), None),
        collect_columns(value for branch in branches for value in branch),
    )


def _translate_case(node: Any, scope: Scope) -> Value:
    tests = [ast.EQ(this=node.this, expression=test) if node.this else test for test, _ in node.ifs]
    results = [*(result for _, result in node.ifs), node.default or ast.Null()]
    pairs = zip([*tests, ast.Boolean(this=True)], results, strict=True)
    return _choose_value([(translate_expression(t, scope), translate_expression(r, scope)) for t, r in pairs], bool)


def _declare_local(value_type: Type) -> tuple[Column, Value]:
    column = Column("")
    return column, Value(value_type, lambda row: row[column], (column,))


def _translate_iteration(node: Any, scope: Scope) -> Value:
    """A list comprehension, a quantifier such as any(), or reduce()."""
    source = translate_expression(node.source, scope)
    item_column, item = _declare_local(get_item_type(source.type))
    inner = replace(scope, computed=[pair for pair in scope.computed if is_aggregate(pair[0])] or scope.computed)
    inner = inner.bind({node.variable.this: item})
    local_columns = {item_column}

    def iterate_rows(row: Row, items: Any) -> Iterator[Row]:
        if not isinstance(items, list):
            raise TypeError("IN needs a list")
        return (row | {item_column: element} for element in items)

    if isinstance(node, ast.ListLambda):
        if node.name != "reduce":
            raise UnsupportedQueryError(f"write {node.name}() as a list comprehension: [x IN list WHERE ... | ...]")
        initial = translate_expression(node.initial, scope)
        value_type = initial.type
        for _ in range(4):  # the accumulator's type widens until it includes the step's
            total_column, total = _declare_local(value_type)
            step = translate_expression(node.expression, inner.bind({node.accumulator.this: total}))
            value_type = unify_types([value_type, step.type])
            if value_type == total.type:
                break
        else:
            raise UnsupportedQueryError("the accumulator of reduce() must keep one type")
        parts = [initial, step]
        local_columns.add(total_column)

        def iterate(row: Row, items: Any) -> Any:
            result = initial.evaluate(row)
            for item_row in iterate_rows(row, items):
                result = step.evaluate(item_row | {total_column: result})
            return result

    else:
        condition = translate_expression(node.where or ast.Boolean(this=True), inner)
        is_quantifier = isinstance(node, ast.Quantifier)
        projection = item if is_quantifier or not node.projection else translate_expression(node.projection, inner)
        value_type, parts = BOOLEAN if is_quantifier else make_list_type(projection.type), [condition, projection]

        def iterate(row: Row, items: Any) -> Any:
            if is_quantifier:
                return _QUANTIFIERS[node.name](list(map(condition.evaluate, iterate_rows(row, items))))
            return [projection.evaluate(own) for own in iterate_rows(row, items) if condition.evaluate(own)]

    columns = tuple(column for column in collect_columns([source, *parts]) if column not in local_columns)
    if any(column.text == RANDOM for column in collect_columns(parts)):
        raise UnsupportedQueryError("rand() cannot be drawn for each item of a list; UNWIND the list")
    return derive_value(value_type, lambda row: ops.propagate_null(iterate)(row, source.evaluate(row)), columns)


def is_aggregate(node: Any) -> bool:
    """Return whether the syntax tree `node` is a call of an aggregating function."""
    return isinstance(node, ast.FunctionCall) and node.name.lower() in AGGREGATES


def _translate_call(node: Any, scope: Scope) -> Value:
    if is_aggregate(node):
        raise UnsupportedQueryError(f"{node.name}() aggregates, so compute it as an item of WITH or RETURN")
    name, arguments = node.name.lower(), [translate_expression(argument, scope) for argument in node.expressions]
    match name, arguments:
        case "rand", []:
            return read_column(RANDOM, FLOAT)
        case "type", [Value(members={"relation": relation})]:
            return relation
        case "properties", [owner]:
            return _project_map(owner, _get_all_properties(owner))
        case "nullif", [value, other]:
            return apply_function(value.type, lambda x, y: None if ops.is_equal(x, y) else x, value, other)
    if name not in _FUNCTIONS:
        names = ", ".join(sorted([*FUNCTIONS, *_OTHER_FUNCTIONS, *AGGREGATES], key=str.lower))
        raise UnsupportedQueryError(f"the embedded engine has no function {node.name}(); it has {names}")
    implementation, return_type = _FUNCTIONS[name]
    value_type = return_type if isinstance(return_type, Type) else return_type(arguments[0].type)
    return apply_function(value_type, ops.propagate_null(implementation), *arguments)
