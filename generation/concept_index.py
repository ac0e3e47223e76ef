"""In-memory indexes of concepts: their degrees, synonyms, hypernyms and neighbors."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable

import polars as pl

from ..text.words import get_content_stems

_SYNONYM_RELATIONS = ("Synonym", "SimilarTo", "FormOf")
_HYPERNYM_RELATIONS = ("IsA", "InstanceOf", "MannerOf")
_TRANSITIVE_RELATIONS = ("PartOf", "AtLocation", "MadeOf", "HasPrerequisite", "Entails")
_EMPTY_SET: frozenset[str] = frozenset()


class ConceptIndex:
    """The degree, synonyms, hypernyms and transitive edges of each concept in `facts`."""

    def __init__(self, facts: pl.DataFrame) -> None:
        self._degree_table = facts["head"].clone().append(facts["tail"]).value_counts()
        self.degree: dict[str, int] = dict(zip(*(column.to_list() for column in self._degree_table), strict=True))
        self._synonyms = _build_adjacency(facts, _SYNONYM_RELATIONS, symmetric=True)
        self._hypernyms = _build_adjacency(facts, _HYPERNYM_RELATIONS, symmetric=False)
        self._transitive_tails = {
            relation: _build_adjacency(facts, (relation,), symmetric=False) for relation in _TRANSITIVE_RELATIONS
        }

    def sort_by_degree(self, rows: pl.DataFrame, column: str) -> pl.DataFrame:
        """Return `rows`, stably sorted by the ascending degree of the concept in `column`."""
        return rows.sort(pl.col(column).replace_strict(*self._degree_table), maintain_order=True)

    def find_implied_tails(self, tails: set[str], relation: str) -> set[str]:
        """Return the concepts within two hops of `tails` over hypernym edges and, if it is transitive, `relation`."""
        adjacencies = (self._hypernyms, self._transitive_tails.get(relation, {}))
        first_hop = set().union(*(adjacency.get(name, _EMPTY_SET) for adjacency in adjacencies for name in tails))
        return first_hop.union(*(adjacency.get(name, _EMPTY_SET) for adjacency in adjacencies for name in first_hop))

    def has_transitive_edge_to_any(self, name: str, relation: str, heads: set[str]) -> bool:
        """Return whether `relation` is transitive and has an edge from `name` to one of `heads`."""
        return not heads.isdisjoint(self._transitive_tails.get(relation, {}).get(name, _EMPTY_SET))

    def are_variants(self, name: str, other: str) -> bool:
        """Return whether `name` and `other` are synonyms or share a stem, like `cities` and `big city`."""
        return other in self._synonyms.get(name, _EMPTY_SET) or not set(get_content_stems(name)).isdisjoint(
            get_content_stems(other)
        )

    def is_synonym_or_hyponym_of_any(self, name: str, others: set[str]) -> bool:
        """Return whether `name` is a synonym or a hyponym of one of `others`, and so may share its facts."""
        return not (
            others.isdisjoint(self._synonyms.get(name, _EMPTY_SET))
            and others.isdisjoint(self._hypernyms.get(name, _EMPTY_SET))
        )


class NeighborIndex:
    """Maps a concept in the column `known` of `facts` to the concepts in the column `other`, by binary search."""

    def __init__(self, facts: pl.DataFrame, known: str, other: str) -> None:
        ordered = facts.sort(known, maintain_order=True).partition_by("relation", as_dict=True)
        self._columns = {relation: (group[known].to_list(), group[other]) for (relation,), group in ordered.items()}

    def get_neighbors(self, name: str, relation: str) -> list[str]:
        """Return the concepts that `relation` connects to `name`."""
        if relation not in self._columns:
            return []
        names, others = self._columns[relation]
        start = bisect_left(names, name)
        return others.slice(start, bisect_right(names, name, start) - start).to_list()


def collect_stems(names: Iterable[str]) -> set[str]:
    """Return the stems of the content words in `names`."""
    return {word for name in names for word in get_content_stems(name)}


def _build_adjacency(facts: pl.DataFrame, relations: tuple[str, ...], *, symmetric: bool) -> dict[str, set[str]]:
    adjacency: defaultdict[str, set[str]] = defaultdict(set)
    for head, tail in facts.filter(pl.col("relation").is_in(relations)).select("head", "tail").iter_rows():
        adjacency[head].add(tail)
        if symmetric:
            adjacency[tail].add(head)
    return adjacency
