"""Translate a read-only query in Neo4j's dialect into statements for Ladybug that give Neo4j's rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from cypherast import ast

from .aggregates import check_groupable, translate_aggregate
from .expressions import RANDOM, Scope, is_aggregate, translate_expression
from .operators import propagate_null
from .parser import parse_query, walk_tree
from .patterns import Context, Pattern, render_condition, translate_conjuncts, translate_subquery
from .relationships import remove_endpoints
from .types import (
    ANY,
    BOOLEAN,
    FLOAT,
    INTEGER,
    NULL,
    NUMBER,
    RELATIONSHIP,
    STRING,
    UnsupportedQueryError,
)
from .values import Column, PythonFunction, Value, apply_function, collect_columns, make_identifier, read_column


@dataclass(frozen=True, slots=True)
class Statement:
    """One branch of a UNION, or the whole query if it has none."""

    text: str
    columns: Sequence[Column]
    """The columns that `text` returns."""
    outputs: Mapping[str, Value]
    """The user's columns, computed from `columns`."""
    needs_single_thread: bool
    """Whether a later clause depends on the order of an earlier one."""

    def convert_row(self, stored: Sequence[Any]) -> list[Any]:
        """Return the user's row for a row of Ladybug's result."""
        row = dict(zip(self.columns, stored, strict=False))
        return [value.evaluate(row) for value in self.outputs.values()]


@dataclass(frozen=True, slots=True)
class Translation:
    """A translated query. Ladybug's own UNION returns wrong rows, so the caller concatenates the statements' rows."""

    statements: Sequence[Statement]
    is_distinct: bool
    """Whether the caller must remove duplicate rows."""
    functions: Sequence[PythonFunction]
    """To be registered before the statements run."""


def translate_query(
    query: str, parameters: Mapping[str, Any], relations: Collection[str], row_limit: int
) -> Translation:
    """Translate `query`.

    Args:
        query: One Cypher statement in Neo4j's dialect.
        parameters: The values of its parameters.
        relations: The relations that the graph has.
        row_limit: The number of rows after which each statement stops.

    Returns:
        The statements and the functions that they call.

    Raises:
        CypherSyntaxError: If `query` does not parse.
        UnsupportedQueryError: If it writes, or if the embedded engine cannot give Neo4j's answer.
    """
    tree = parse_query(query)
    calls = {node.name.lower() for node in walk_tree(tree) if isinstance(node, ast.FunctionCall)}
    context = Context(relations, uses_endpoints=not calls.isdisjoint({"startnode", "endnode"}))
    branches, union_kinds = [], set()
    while isinstance(tree, ast.Union):
        branches.insert(0, tree.expression)
        union_kinds.add(tree.distinct)
        tree = tree.this
    if len(union_kinds) > 1:
        raise UnsupportedQueryError("use either UNION or UNION ALL in a query, not both")
    is_distinct = True in union_kinds
    statements = [
        _StatementBuilder(parameters, context).build(branch, row_limit, is_distinct=is_distinct)
        for branch in (tree, *branches)
    ]
    names = list(statements[0].outputs)
    if any(set(statement.outputs) != set(names) for statement in statements):
        raise UnsupportedQueryError("every branch of a UNION must return the same column names")
    statements = [replace(own, outputs={name: own.outputs[name] for name in names}) for own in statements]
    return Translation(statements, is_distinct, context.renderer.functions)


class _StatementBuilder:
    """Translates clauses in order. A projected value is not computed; the columns that it reads are passed on."""

    def __init__(self, parameters: Mapping[str, Any], context: Context) -> None:
        self._context, self._render = context, context.renderer.render
        self._scope = Scope(parameters, partial(translate_subquery, context=context))
        self._anchor = Column(make_identifier(), "INT64")
        """A column that is in scope. Ladybug ignores SKIP and DISTINCT in a clause that holds only constants."""
        self._clauses = [f"UNWIND [0] AS {self._anchor.text}"]
        self._needs_single_thread = False

    def build(self, query: Any, row_limit: int, *, is_distinct: bool) -> Statement:
        *clauses, last = getattr(query, "clauses", [query])
        for clause in clauses:
            self._add_clause(clause)
        if not isinstance(last, ast.Return):
            self._add_clause(last)
            raise UnsupportedQueryError("a query must end with RETURN")
        if is_distinct and not (last.order or last.skip or last.limit):
            last.distinct = True  # so that duplicates do not count toward `row_limit`
        suffix, outputs = self._add_projection(last, row_limit), self._scope.variables
        if self._context.uses_endpoints:
            outputs = {name: apply_function(value.type, remove_endpoints, value) for name, value in outputs.items()}
        columns = collect_columns(outputs.values())
        returned = ", ".join(f"{column.text} AS {make_identifier()}" for column in columns or [self._anchor])
        text = "\n".join([*self._clauses, f"RETURN {returned}{suffix}"])
        return Statement(text, columns, outputs, self._needs_single_thread)

    def _add_clause(self, clause: Any) -> None:
        match clause:
            case ast.Match(search=None):
                self._add_match(clause)
            case ast.Unwind():
                self._add_unwind(clause)
            case ast.With():
                self._add_projection(clause, None)
            case ast.CallSubquery():
                raise UnsupportedQueryError("CALL { } needs Neo4j; use OPTIONAL MATCH, WITH and collect()")
            case _:
                raise UnsupportedQueryError("give one statement that only reads: MATCH, UNWIND, WITH, RETURN and UNION")

    def _project(self, values: Iterable[Value], *, prefix: str = "", suffix: str = "") -> None:
        """Add a WITH clause that passes on the columns and node variables of `values`."""
        values = [part for value in values for part in (value, *value.members.values())]
        nodes = list(dict.fromkeys(value.node for value in values if value.node))
        items = [node.text for node in nodes]
        aliases: dict[str, str] = {}
        columns = collect_columns(values) or (self._anchor,)
        self._anchor = columns[0]
        for column in columns:
            if column.node in nodes:
                continue
            if column.text not in aliases or column.text == RANDOM:
                is_alias = column.text.isidentifier()
                aliases[column.text] = column.text if is_alias else make_identifier()
                items.append(column.text if is_alias else f"{column.text} AS {aliases[column.text]}")
            column.text, column.node = aliases[column.text], None
        self._clauses.append(f"WITH {prefix}{', '.join(items)}{suffix}")

    def _add_match(self, clause: Any) -> None:
        has_input = len(self._clauses) > 1
        if not has_input and not clause.optional:
            self._clauses = [""]
        pattern = Pattern(clause, self._scope, self._context)
        repeats_rows = any(hop.repeats_self_loops for hop in pattern.hops)
        # Duplicate matches of self-loops are removed with DISTINCT. Equal input rows are counted, and restored after.
        input_count = [read_column("count(*)", INTEGER)] if repeats_rows and has_input else []
        if input_count:
            self._project([*self._scope.variables.values(), *input_count])
            pattern = Pattern(clause, self._scope, self._context)
        self._clauses.append(f"{'OPTIONAL ' * bool(clause.optional)}MATCH {pattern.render()}")
        self._scope, self._anchor = pattern.scope, pattern.nodes[0].columns[0]
        if repeats_rows:
            identity = [*pattern.nodes, *(value for hop in pattern.hops for value in hop.identity)]
            self._project([*self._scope.variables.values(), *identity, *input_count], prefix="DISTINCT ")
        for count in input_count:
            self._clauses.append(f"UNWIND range(1, {self._render(count)}) AS {make_identifier()}")

    def _add_unwind(self, clause: Any) -> None:
        items = translate_expression(clause.expression, self._scope)
        item_type, variable = items.type.item or items.type, make_identifier()
        self._clauses.append(f"UNWIND {self._context.renderer.render_items(items, item_type)} AS {variable}")
        item = read_column(variable, item_type)
        self._scope, self._anchor = self._scope.bind({clause.alias.this: item}), item.columns[0]
        self._needs_single_thread = True

    def _add_projection(self, clause: Any, row_limit: int | None) -> str:
        """Translate WITH or RETURN. For RETURN, which has a `row_limit`, return the text after its items."""
        if clause.group_by:
            raise UnsupportedQueryError("remove GROUP BY; the items that do not aggregate are the grouping keys")
        items = self._name_items(clause)
        sort_keys = clause.order.expressions if clause.order else []
        aggregates = [node for node in walk_tree(list(items.values())) if is_aggregate(node)]
        if aggregates or clause.distinct:
            self._add_grouping(items, aggregates)
        values = {name: translate_expression(tree, self._scope) for name, tree in items.items()}
        # ORDER BY and WHERE see the earlier variables too, and prefer the new ones.
        shadowed = [(tree, value) for tree, value in self._scope.computed if self._is_visible(tree, items)]
        scope = replace(self._scope, computed=shadowed).bind(values)
        sort_values = [_make_sortable(translate_expression(key.this, scope)) for key in sort_keys]
        conditions = translate_conjuncts(clause.where.this, scope) if getattr(clause, "where", None) else []
        self._project([*values.values(), *sort_values, *conditions])
        self._scope = replace(self._scope, variables=values, computed=())

        keys = [(value, key.desc) for value, key in zip(sort_values, sort_keys, strict=True) if value.columns]
        order = ", ".join(f"{self._render(value)}{' DESC' * bool(is_descending)}" for value, is_descending in keys)
        skip, limit = self._evaluate_count(clause.skip), self._evaluate_count(clause.limit)
        limit = min((count for count in (limit, row_limit) if count is not None), default=None)
        suffix = f"{order and ' ORDER BY '}{order}"
        suffix += f" SKIP {skip or 0}" if skip or (order and limit is None) else ""
        suffix += f" LIMIT {limit}" if limit is not None else ""
        if row_limit is not None:
            return suffix
        self._needs_single_thread |= bool(order)
        if suffix:
            self._project([*values.values(), *conditions], suffix=suffix)
        if conditions:
            self._project([*values.values(), *conditions])
            predicates = (render_condition(condition, self._anchor, self._context) for condition in conditions)
            self._clauses[-1] += f" WHERE {' AND '.join(predicates)}"
        return ""

    def _name_items(self, clause: Any) -> dict[str, Any]:
        items = []
        for item in clause.expressions:
            if isinstance(item, ast.Star):
                items += [(name, ast.Identifier(this=name)) for name in sorted(self._scope.variables)]
            elif isinstance(item, ast.Alias):
                items.append((item.alias.this, item.this))
            else:
                is_bare = isinstance(item, ast.Identifier) and not item.source_text.startswith("(")
                items.append((item.this if is_bare else item.source_text, item))
        if isinstance(clause, ast.Return) and len(dict(items)) < len(items):
            raise UnsupportedQueryError("two columns have the same name; rename one with AS")
        return dict(items)

    def _add_grouping(self, items: Mapping[str, Any], aggregates: Sequence[Any]) -> None:
        trees = [tree for tree in items.values() if not any(map(is_aggregate, walk_tree(tree)))]
        keys = [(tree, self._make_grouping_key(translate_expression(tree, self._scope))) for tree in trees]
        results = [
            (call, translate_aggregate(call, self._scope, self._anchor, self._context.renderer)) for call in aggregates
        ]
        values = [value for _, value in (*keys, *results)]
        if keys and not collect_columns(value for _, value in keys):  # constant keys: no group without input rows
            row_count = read_column("count(*)", INTEGER)
            self._project([*values, row_count])
            self._clauses[-1] += f" WHERE {self._render(row_count)} > 0"
        else:
            self._project(values, prefix="" if aggregates else "DISTINCT ")
        variables = {tree.this: value for tree, value in keys if isinstance(tree, ast.Identifier)}
        self._scope = replace(self._scope, variables=variables, computed=[*keys, *results])

    @staticmethod
    def _is_visible(tree: Any, items: Mapping[str, Any]) -> bool:
        """Whether no item gives a variable of `tree` a new meaning."""
        variables = [node for node in walk_tree(tree) if isinstance(node, ast.Identifier)]
        return is_aggregate(tree) or all(items.get(node.this, node) == node for node in variables)

    def _make_grouping_key(self, value: Value) -> Value:
        """Return a value whose columns are equal exactly where `value` is."""
        check_groupable(value)
        is_relationship_variable = value.type == RELATIONSHIP and value.members and not self._context.uses_endpoints
        if value.node or not value.columns or is_relationship_variable:
            return value
        return read_column(self._render(value), value.type)

    def _evaluate_count(self, clause: Any) -> int | None:
        if not clause:
            return None
        value = translate_expression(clause.this, self._scope)
        if value.columns or value.type != INTEGER or not isinstance(count := value.evaluate({}), int) or count < 0:
            raise UnsupportedQueryError("SKIP and LIMIT take a constant integer of 0 or more")
        return count


def _make_sortable(value: Value) -> Value:
    if value.type == NUMBER:
        return apply_function(FLOAT, propagate_null(float), value)
    if value.columns and value.type not in (BOOLEAN, INTEGER, FLOAT, STRING, NULL):
        kind = "value of mixed types" if value.type == ANY else value.type.name
        raise UnsupportedQueryError(f"cannot ORDER BY a {kind}; sort by a property or an item, such as n.name")
    return value
