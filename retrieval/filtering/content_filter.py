"""The content filter, which keeps abusive and sexual facts out of retrieval, attention and generated data."""

from functools import cache
from typing import TYPE_CHECKING

from ...graph import Graph, Selection
from ...graph.engines.base import list_concept_names
from ...text.content_terms import Category, classify_text
from ..derived_files import load_or_build
from .content_marks import get_marks_key, load_marked_concepts

if TYPE_CHECKING:
    import polars as pl

FILTERED_KINDS = ("conceptnet", "atomic")
_CONTRAST_RELATIONS = ("Antonym", "DistinctFrom")
_SIMILARITY_RELATIONS = ("Synonym", "SimilarTo")
_ATTRIBUTION_RELATIONS = ("IsA", "InstanceOf", "DefinedAs", "HasProperty", "HasA", "xAttr")
_USE_RELATIONS = ("UsedFor", "ObjectUse")
_GROUP_REFERENCE = Category.GROUP_TERM | Category.GROUP_HINT
_DEMEANING = Category.INSULT | Category.NEGATIVE
_MAX_CACHED_NAMES = 1 << 20


class ContentFilter:
    """Decides which facts of the ConceptNet and ATOMIC sources in `selection` are blocked, for the current `graph`.

    It can be pickled and shared by threads. Raises `ServiceError` if the graph cannot be queried.
    """

    def __init__(self, graph: Graph, selection: Selection) -> None:
        filtered = [name for name in selection.sources if graph.sources[name].kind in FILTERED_KINDS]
        self.filtered_selection = Selection(filtered, selection.relations)
        """The part of the selection that the filter applies to."""
        self.exempt_selection = Selection(
            [name for name in selection.sources if name not in filtered], selection.relations
        )
        """The part of the selection that the filter does not apply to: the user's own sources."""
        self._blocked_names, self._ambiguous_names = load_marked_concepts(graph) if filtered else ((), ())
        self._categories: dict[str, int] = {}

    def is_blocked(self, head: str, relation: str, tail: str) -> bool:
        """Return whether the fact (`head`, `relation`, `tail`) is blocked when it comes from a filtered source."""
        return _is_blocked(self._get_categories(head), relation, self._get_categories(tail))

    def is_blocked_concept(self, name: str) -> bool:
        """Return whether every fact about the concept `name` is blocked."""
        return bool(self._get_categories(name) & Category.BLOCKED)

    def _get_categories(self, name: str) -> int:
        if (categories := self._categories.get(name)) is None:
            if len(self._categories) > _MAX_CACHED_NAMES:
                self._categories = {}
            categories = self._categories[name] = self._classify_name(name)
        return categories

    def _classify_name(self, name: str) -> int:
        categories = classify_text(name)
        if name in self._blocked_names and not categories & Category.INNOCENT:
            return Category.BLOCKED
        return categories | Category.AMBIGUOUS if name in self._ambiguous_names else categories

    def find_blocked_ids(self, facts: pl.DataFrame) -> list[int]:
        """Return the IDs of the blocked facts in `facts`, a frame from `Graph.facts` of filtered sources."""
        import polars as pl

        names, columns = list_concept_names(facts), ["head", "relation", "tail"]
        categories = pl.Series(map(self._classify_name, names.to_list()), dtype=pl.Int32)
        classified = facts.select("id", "relation", pl.col("head", "tail").replace_strict(names, categories))
        combinations = classified.select(columns).unique()
        blocked = combinations.filter(pl.Series([_is_blocked(*row) for row in combinations.iter_rows()]))
        return classified.join(blocked, columns, how="semi", maintain_order="left")["id"].to_list()


def remove_blocked_facts(graph: Graph, facts: pl.DataFrame, selection: Selection | None = None) -> pl.DataFrame:
    """Return the rows of `facts`, a frame from `graph.facts(selection)`, that the content filter permits.

    The order is kept. A blocked fact that a selected source of the user's also states stays, with that source and its
    weight. Without `selection`, the sources are those that occur in `facts`. Raises `ServiceError` if the graph
    cannot be read.
    """
    import polars as pl

    selection = selection or Selection(sorted(facts["source"].unique()), sorted(facts["relation"].unique()))
    content_filter = ContentFilter(graph, selection)
    if not (sources := content_filter.filtered_selection.sources):
        return facts
    blocked = pl.concat(pl.DataFrame({"id": _load_blocked_ids(graph, content_filter, name)}, {"id": pl.Int64})
                        for name in sources)  # fmt: skip
    if content_filter.exempt_selection.sources:
        exempt_copies = graph.facts(content_filter.exempt_selection).join(blocked, "id", how="semi")
        facts = facts.update(exempt_copies.select(facts.columns), on="id")
        blocked = blocked.join(exempt_copies, "id", how="anti")
    return facts.join(blocked, "id", how="anti", maintain_order="left")


def _load_blocked_ids(graph: Graph, content_filter: ContentFilter, source: str) -> list[int]:
    key = ("blocked ids", graph.sources[source].facts_file, get_marks_key(graph))
    return load_or_build(
        graph.home, key, list[int], lambda: content_filter.find_blocked_ids(graph.facts(graph.select(source)))
    )


@cache
def _is_blocked(head: int, relation: str, tail: int) -> bool:
    """Return whether a fact is blocked, given its `relation` and the `Category` bits of its `head` and `tail`."""
    combined = head | tail
    return bool(
        combined & Category.BLOCKED
        or (combined & Category.SUGGESTIVE and combined & (Category.ROMANTIC | Category.GROUP_TERM))
        or (combined & _GROUP_REFERENCE and combined & _DEMEANING)
        or (combined & Category.GROUP and not _is_safe_for_group(head, relation, tail))
        or _is_demeaning_claim(head, relation, tail)
        # Two ambiguous words that mean the same usually share their offensive sense.
        or (relation in _SIMILARITY_RELATIONS and head & tail & Category.AMBIGUOUS)
    )


def _is_demeaning_claim(head: int, relation: str, tail: int) -> bool:
    """Return whether the fact insults its head, treats a person as an object, or calls a group undesirable."""
    if (head | tail) & Category.INSULT and (head | tail) & Category.PEOPLE and not (head | tail) & Category.EVENT:
        return True
    is_event, names_people = head & Category.EVENT, head & Category.PEOPLE and not head & Category.EVENT
    if tail & Category.INSULT and (
        relation in _ATTRIBUTION_RELATIONS or relation in _USE_RELATIONS or is_event or head & Category.AMBIGUOUS
    ):
        return True
    if relation == "xAttr":
        return bool(tail & Category.STIGMATIZED)
    if relation == "ObjectUse":
        return bool(names_people and head & Category.NEUTRAL)
    if relation == "NotDesires":
        return bool(tail & (_GROUP_REFERENCE | Category.STIGMATIZED))
    return bool(relation in _ATTRIBUTION_RELATIONS and names_people and tail & Category.NEGATIVE)


def _is_safe_for_group(head: int, relation: str, tail: int) -> bool:
    """Return whether a fact about a group has only words that are listed as neutral. A stereotype can use any other."""
    if not head & tail & Category.NEUTRAL or relation.startswith("Not") or relation in _USE_RELATIONS:
        return False
    if head & tail & Category.GROUP:
        return True
    other = tail if head & Category.GROUP else head
    return relation not in _CONTRAST_RELATIONS and not (
        relation in _SIMILARITY_RELATIONS and other & Category.AMBIGUOUS
    )
