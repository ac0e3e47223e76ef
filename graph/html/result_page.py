"""Draw the result of a user's query."""

from collections.abc import Callable, Collection
from itertools import chain
from typing import Any

from ..fact import compute_fact_id
from ..result import Result, is_element
from .page import MAX_EDGES, Edge, Page

_FACTS_QUERY = (
    "MATCH (h:Concept)-[r]->(t:Concept) WHERE r.id IN $ids RETURN r.id, h.name, type(r), t.name, max(r.weight)"
)


def build_result_page(result: Result, title: str, relations: Collection[str], run_query: Callable[..., Any]) -> Page:
    """Return a page named `title` with a drawing and a table of `result`.

    `relations` are the graph's relation names, and `run_query(query, parameters)` returns the rows of a query on it.
    """
    elements = list(result.iter_elements())
    weights = {element["id"]: element["weight"] for element in elements if "id" in element}
    max_count = MAX_EDGES + 1  # with one more than it draws, the page reports that some are left out
    triples = list(dict.fromkeys(result.iter_triples(relations)))[:max_count]
    # A returned relationship lacks its endpoints, and three columns do not give the direction of their fact.
    ids = sorted(weights, key=weights.__getitem__, reverse=True)[:max_count]
    id_pairs = [(compute_fact_id(*triple), compute_fact_id(*reversed(triple))) for triple in triples]
    rows = run_query(_FACTS_QUERY, {"ids": [*ids, *chain(*id_pairs)]}) if ids or triples else []
    edges_by_id = {fact_id: Edge(*fields) for fact_id, *fields in rows}
    ids += [forward_id if forward_id in edges_by_id else reverse_id for forward_id, reverse_id in id_pairs]
    edges = {edges_by_id[fact_id] for fact_id in ids if fact_id in edges_by_id}
    return Page(
        title=title,
        caption=f"{len(result):,} rows." + (" An edge's width is its weight." if edges else ""),
        edges=sorted(edges),
        concepts=[str(element["name"]) for element in elements if "id" not in element],
        columns=result.columns,
        rows=[[_summarize_value(value) for value in row] for row in result.rows],
    )


def _summarize_value(value: Any) -> Any:
    """Replace nodes, relationships and paths with their names."""
    if isinstance(value, list):
        return ", ".join(str(_summarize_value(item)) for item in value)
    if is_element(value):
        return value.get("name") or value["relation"]
    if isinstance(value, dict) and value.keys() == {"nodes", "relationships"}:
        return _summarize_value(value["nodes"])
    return value
