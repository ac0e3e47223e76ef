"""Translate the pattern and the WHERE of a MATCH clause or a subquery."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product
from typing import Any

from cypherast import ast

from ..engines.base import quote_identifier
from .expressions import Scope, check_node_labels, get_property, translate_expression, translate_operator
from .operators import propagate_null
from .parser import walk_tree
from .relationships import make_path, read_nodes, read_relationship, read_relationship_list
from .types import BOOLEAN, INTEGER, NODE, PATH, UnsupportedQueryError
from .values import Column, Renderer, Value, anchor_constant, apply_function, make_identifier, read_column

MAX_HOPS = 60_000  # Ladybug counts hops in 16 bits


@dataclass(frozen=True, slots=True)
class Context:
    """What the clauses of one query share."""

    relations: Collection[str]
    """The relations that the graph has."""
    uses_endpoints: bool
    """Whether the query calls startNode() or endNode()."""
    renderer: Renderer = field(default_factory=Renderer)


@dataclass(slots=True)
class Hop:
    """One relationship pattern, between the nodes `left` and `right`."""

    variable: str
    left: Value
    right: Value
    relations: list[str]
    direction: ast.Direction
    length: str
    """Ladybug's text for a variable length, or empty for a single hop."""
    value: Value
    """The relationship, or the list of them."""
    nodes: Value
    """The list of nodes from `left` to `right`."""
    identity: list[Value]
    """Values that together tell one match of this hop from another."""

    @property
    def repeats_self_loops(self) -> bool:
        """Whether Ladybug matches a self-loop once in each direction here. Neo4j matches it once."""
        return self.direction is ast.Direction.BOTH and "SHORTEST" not in self.length


class Pattern:
    """The translation of a `Match` syntax tree.

    Attributes:
        scope: The scope after the clause.
        nodes: Every node of the pattern.
        hops: Every relationship pattern.
    """

    def __init__(self, match: Any, scope: Scope, context: Context) -> None:
        self.scope, self._context, self._is_optional = scope, context, bool(match.optional)
        self.nodes: list[Value] = []
        self.hops: list[Hop] = []
        self._conditions: list[Value] = []
        self._lone_nodes: list[Value] = []
        for path in match.pattern.paths:
            self._add_path(path, match)
        for element in (element for path in match.pattern.paths for element in _get_elements(path)):
            if element.where:
                self._add_conditions(element.where.this)
        if match.where:
            self._add_conditions(match.where.this)

    def render(self, self_loops: Sequence[tuple[Hop, bool]] = ()) -> str:
        """Return the pattern and its WHERE. Each of `self_loops` restricts a hop to self-loops, or excludes them."""
        loop_variables = {hop.variable for hop, is_loop in self_loops if is_loop}
        parts = [_render_node(node) for node in self._lone_nodes]
        for hop in self.hops:
            direction = ast.Direction.OUTGOING if hop.variable in loop_variables else hop.direction
            types = (
                ""
                if len(hop.relations) == len(self._context.relations)
                else "|".join(map(quote_identifier, hop.relations))
            )
            left, right = "<" * (direction is ast.Direction.INCOMING), ">" * (direction is ast.Direction.OUTGOING)
            detail = f"{hop.variable}{types and ':'}{types}{hop.length}"
            parts.append(f"{_render_node(hop.left)}{left}-[{detail}]-{right}{_render_node(hop.right)}")
        conditions = [translate_operator(ast.EQ if loop else ast.NEQ, hop.left, hop.right) for hop, loop in self_loops]
        anchor = self.nodes[0].columns[0]
        texts = [render_condition(condition, anchor, self._context) for condition in (*self._conditions, *conditions)]
        texts += self._render_uniqueness()
        return ", ".join(parts) + (f" WHERE {' AND '.join(texts)}" if texts else "")

    def _render_uniqueness(self) -> Iterator[str]:
        """Within one pattern, a relationship is used once."""
        for pair in combinations(self.hops, 2):
            first, second = sorted(pair, key=lambda hop: bool(hop.length))
            if set(first.relations).isdisjoint(second.relations):
                continue
            if not second.length:
                yield f"id({first.variable}) <> id({second.variable})"
            else:
                overlaps = apply_function(BOOLEAN, _have_common_edge, *first.identity, *second.identity)
                yield f"NOT {self._context.renderer.render(overlaps)}"

    def _add_conditions(self, condition: Any) -> None:
        self._conditions += translate_conjuncts(condition, self.scope)

    def _add_path(self, path: Any, match: Any) -> None:
        elements, mode = _get_elements(path), "TRAIL"
        if isinstance(path.elements[0], ast.ShortestPath):
            mode = "ALL SHORTEST" if path.elements[0].all_ else "SHORTEST"
            _check_shortest_path(path, match)
        nodes = [self._add_node(element) for element in elements[::2]]
        hops = [self._add_hop(*arguments, mode) for arguments in zip(elements[1::2], nodes, nodes[1:], strict=False)]
        if not hops:
            self._lone_nodes += nodes
        if path.variable:
            parts = [nodes[0], *(part for hop in hops for part in (hop.value, hop.nodes))]
            self.scope = self.scope.bind({path.variable.this: apply_function(PATH, propagate_null(make_path), *parts)})

    def _add_node(self, element: Any) -> Value:
        check_node_labels(element.labels)
        node = self.scope.variables.get(element.variable.this) if element.variable else None
        if not (node and node.node):
            variable = make_identifier()
            node = read_column(f"{variable}.name", NODE, Column(variable))
        self.nodes.append(node)
        self._bind_element(element, node)
        return node

    def _bind_element(self, element: Any, value: Value) -> None:
        for name, expression in element.properties.entries if element.properties else ():
            expected = translate_expression(expression, self.scope)
            self._conditions.append(translate_operator(ast.EQ, get_property(value, name), expected))
        if element.variable:
            bound = self.scope.variables.get(element.variable.this, value)
            if bound is not value:
                self._conditions.append(translate_operator(ast.EQ, bound, value))
            else:
                self.scope = self.scope.bind({element.variable.this: value})

    def _add_hop(self, element: Any, left: Value, right: Value, mode: str) -> Hop:
        relations = [name for name in self._context.relations if not element.types or name in element.types]
        if not relations:
            raise UnsupportedQueryError(f"the graph has no relation {' or '.join(element.types)}")
        variable, length = make_identifier(), _render_length(element, mode) if element.variable_length else ""
        if length and (element.properties or element.where):
            raise UnsupportedQueryError("filter a variable-length pattern with WHERE all(x IN r WHERE ...)")
        nodes = read_nodes(variable, left, right, is_variable_length=bool(length))
        endpoints = nodes if self._context.uses_endpoints else None
        if length:
            value, identity = read_relationship_list(variable, endpoints)
        else:
            value, identity = read_relationship(variable, endpoints, is_optional=self._is_optional)
        hop = Hop(variable, left, right, relations, element.direction, length, value, nodes, identity)
        self.hops.append(hop)
        self._bind_element(element, hop.value)
        return hop


def translate_conjuncts(condition: Any, scope: Scope) -> list[Value]:
    """Translate each operand of the top-level AND of `condition`, so that Ladybug can apply each one early."""
    if isinstance(condition, ast.And):
        return [*translate_conjuncts(condition.this, scope), *translate_conjuncts(condition.expression, scope)]
    return [translate_expression(condition, scope)]


def render_condition(condition: Value, anchor: Column, context: Context) -> str:
    """Return the Ladybug predicate that holds where `condition` is true. `anchor` is any column in scope."""
    if condition.type != BOOLEAN:
        condition = apply_function(BOOLEAN, _is_true, condition)
    return context.renderer.render(anchor_constant(condition, anchor))


def translate_subquery(node: Any, scope: Scope, context: Context) -> Value:
    """Translate a pattern predicate, `EXISTS { ... }` or `COUNT { ... }`."""
    body = node.query if isinstance(node, ast.CountSubquery) else node.pattern
    if isinstance(body, ast.PathPattern):
        body = ast.Query(clauses=[ast.Match(pattern=ast.Pattern(paths=[body]))])
    match getattr(body, "clauses", None):
        case [ast.Match(optional=None) as match]:
            pattern = Pattern(match, scope, context)
        case _:
            raise UnsupportedQueryError("EXISTS { } and COUNT { } take one MATCH with an optional WHERE, and no RETURN")
    if isinstance(node, ast.PatternPredicate):
        return read_column(f"EXISTS {{ MATCH {pattern.render()} }}", BOOLEAN)
    undirected = [hop for hop in pattern.hops if hop.repeats_self_loops]
    if any(hop.length for hop in undirected):
        raise UnsupportedQueryError("count undirected variable-length paths with OPTIONAL MATCH and count()")
    cases = product(*([(hop, False), (hop, True)] for hop in undirected))
    return read_column("(" + " + ".join(f"COUNT {{ MATCH {pattern.render(case)} }}" for case in cases) + ")", INTEGER)


def _is_true(value: Any) -> bool:
    if value is not None and not isinstance(value, bool):
        raise TypeError("WHERE needs a boolean")
    return bool(value)


def _get_elements(path: Any) -> list[Any]:
    first = path.elements[0]
    if isinstance(first, ast.QuantifiedPath):
        raise UnsupportedQueryError("write a quantified path as a variable-length pattern: (a)-[:IsA*1..3]->(b)")
    return first.this.elements if isinstance(first, ast.ShortestPath) else path.elements


def _render_node(node: Value) -> str:
    return f"({node.node and node.node.text}:Concept)"


def _render_length(element: Any, mode: str) -> str:
    if mode == "TRAIL" and element.max_hops is None:
        raise UnsupportedQueryError("give a variable-length pattern an upper bound, as in [*1..5]")
    return f"* {mode} {element.min_hops}..{MAX_HOPS if element.max_hops is None else element.max_hops}"


def _check_shortest_path(path: Any, match: Any) -> None:
    elements = _get_elements(path)
    if len(elements) != 3 or not elements[1].variable_length or elements[1].min_hops != 1:
        raise UnsupportedQueryError("a shortest path has one pattern of 1 or more hops: shortestPath((a)-[*..5]-(b))")
    if sum(isinstance(node, ast.RelationshipPattern) for node in walk_tree(match.pattern)) > 1:
        raise UnsupportedQueryError("give a shortest path a MATCH clause of its own")
    if any(node in (path.variable, elements[1].variable) for node in walk_tree(match.where)):
        raise UnsupportedQueryError(
            "WHERE cannot constrain a shortest path; match p = (a)-[*1..4]-(b) WHERE ... and ORDER BY length(p) LIMIT 1"
        )


def _have_common_edge(ids: Any, sources: Any, other_ids: list[int], other_sources: list[str]) -> bool:
    edges = zip(ids, sources, strict=True) if isinstance(ids, list) else [(ids, sources)]
    return not set(edges).isdisjoint(zip(other_ids, other_sources, strict=True))
