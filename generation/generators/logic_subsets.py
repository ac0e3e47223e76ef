"""The subsets S1 to S4 of a subgraph, excluding the concepts whose membership is uncertain."""

import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import polars as pl

from ...graph import Graph, Selection, Subgraph
from ...graph.engines.base import list_concept_names
from ...graph.fact import compute_fact_id
from ...text.words import get_content_stems
from ..concept_index import ConceptIndex, collect_stems
from ..filters.fact_filter import FactPredicate

_MAX_CACHED_NAMES = 3_000_000
_MAX_DRAWS = 8
_DEGREE_RANK_WINDOW = 200
_OVERLAP_SAMPLE_SIZE = 30


class _SetKey(NamedTuple):
    """A wildcard search for the `unknown_end` of the facts that have `relation` and `concept` at the other end."""

    unknown_end: str
    concept: str
    relation: str


class RelationSet:
    """The concepts `names` that the wildcard search `key` returned. `usable` lists those whose fact is allowed."""

    def __init__(self, key: _SetKey, names: list[str], usable: list[str], concepts: ConceptIndex) -> None:
        self._unknown_end, self.concept, self.relation = key
        self._concepts = concepts
        self.names = set(names)
        self.usable = usable

    @cached_property
    def usable_set(self) -> set[str]:
        """The usable names as a set."""
        return set(self.usable)

    @cached_property
    def implied_names(self) -> set[str]:
        """The tails that the members imply by hypernymy or transitivity."""
        return self._concepts.find_implied_tails(self.names, self.relation) if self._unknown_end == "tail" else set()

    @cached_property
    def stems(self) -> set[str]:
        """The stems of the members and of the known concept."""
        return collect_stems((self.concept, *self.names))


class RelationSetIndex:
    """Caches the wildcard results of subgraphs in `selection` of `graph`, and decides set membership.

    `all_facts` defines what is true, `allowed_facts` may appear in questions, and `is_blocked` rejects choices.
    """

    def __init__(
        self,
        graph: Graph,
        selection: Selection,
        all_facts: pl.DataFrame,
        allowed_facts: pl.DataFrame,
        is_blocked: FactPredicate,
    ) -> None:
        self._graph, self.selection, self.is_blocked = graph, selection, is_blocked
        self.concepts = ConceptIndex(all_facts)
        self._allowed_fact_ids = set(allowed_facts["id"].to_list())
        self._linked_pair_hashes = set(map(hash, all_facts.select("head", "tail").iter_rows()))
        names = self.concepts.sort_by_degree(list_concept_names(allowed_facts).to_frame(), "name")
        self.names_by_degree: list[str] = names["name"].to_list()
        self.rank = {name: index for index, name in enumerate(self.names_by_degree)}
        self._relation_sets: dict[_SetKey, RelationSet] = {}
        self._second_keys_by_member: defaultdict[str, list[_SetKey]] = defaultdict(list)
        self._cached_name_count = 0

    def is_fact_allowed(self, head: str, relation: str, tail: str) -> bool:
        """Return whether the fact `head`, `relation`, `tail` passed the filters."""
        return compute_fact_id(head, relation, tail) in self._allowed_fact_ids

    def prefetch_sets(self, paths: Sequence[Subgraph]) -> None:
        """Query the graph in batches for the relation sets of `paths` that are not cached."""
        if self._cached_name_count > _MAX_CACHED_NAMES:
            self._relation_sets, self._cached_name_count = {}, 0
            self._second_keys_by_member.clear()
        keys = {key: None for path in paths for key in _get_set_keys(path) if key not in self._relation_sets}
        members_by_key: dict[_SetKey, dict[str, bool]] = {key: {} for key in keys}
        for unknown_end in ("head", "tail"):
            requested_keys = [
                key for key in keys if key.unknown_end == unknown_end or self._graph.relations[key.relation].symmetric
            ]
            results = self._graph.match_patterns(
                [(key.concept, key.relation) for key in requested_keys], unknown_end, self.selection
            )
            for key, names in zip(requested_keys, results, strict=True):
                _, concept, relation = key
                for name in names:
                    fact = (name, relation, concept) if unknown_end == "head" else (concept, relation, name)
                    members_by_key[key][name] = self.is_fact_allowed(*fact)
        for key, names in members_by_key.items():
            self._relation_sets[key] = RelationSet(
                key, list(names), [name for name, usable in names.items() if usable], self.concepts
            )
            self._cached_name_count += len(names)
            for name in self._relation_sets[key].usable if key.unknown_end == "head" else ():
                self._second_keys_by_member[name].append(key)

    def join_for_larger_overlap(self, path: Subgraph, min_size: int, rng: random.Random) -> Subgraph | None:
        """Return the first edge of `path` joined to a cached second edge so that S2 has `min_size` members, or `None`.

        In most subgraphs S2 contains only B, and rejection sampling of the others takes ten times as long.
        """
        first_set, _ = self.get_relation_sets(path)
        names = first_set.usable
        shared_members: defaultdict[_SetKey, list[str]] = defaultdict(list)
        for name in rng.sample(names, _OVERLAP_SAMPLE_SIZE) if len(names) > _OVERLAP_SAMPLE_SIZE else names:
            for key in self._second_keys_by_member.get(name, ())[:_OVERLAP_SAMPLE_SIZE]:
                if key.relation != path.r1 and len({path.a, name, key.concept}) == 3:
                    shared_members[key].append(name)
        if not (keys := [key for key, shared_names in shared_members.items() if len(shared_names) >= min_size]):
            return None
        _, c, r2 = key = rng.choice(keys)
        return Subgraph(path.a, path.r1, rng.choice(shared_members[key]), r2, c)

    def get_relation_sets(self, path: Subgraph) -> tuple[RelationSet, RelationSet]:
        """Return the prefetched sets of `path`: the tails of A in R1, and the heads of C in R2."""
        first, second = _get_set_keys(path)
        return self._relation_sets[first], self._relation_sets[second]

    def is_certain_nonmember(self, name: str, relation_set: RelationSet) -> bool:
        """Return whether `name` is certainly not in `relation_set`.

        The graph is incomplete, so a concept that a member implies, or that has any edge to the set's concept, is
        uncertain.
        """
        return not (
            name in relation_set.names
            or hash((name, relation_set.concept)) in self._linked_pair_hashes
            or hash((relation_set.concept, name)) in self._linked_pair_hashes
            or not relation_set.stems.isdisjoint(get_content_stems(name))
            or self.concepts.is_synonym_or_hyponym_of_any(name, relation_set.names)
            or self.concepts.has_transitive_edge_to_any(name, relation_set.relation, relation_set.names)
            or name in relation_set.implied_names
        )


def _get_set_keys(path: Subgraph) -> tuple[_SetKey, _SetKey]:
    return _SetKey("tail", path.a, path.r1), _SetKey("head", path.c, path.r2)


class SubsetSampler:
    """Draws concepts with `rng` from the subsets S1 to S4 of `path`, whose sets are in `set_index`.

    `is_in_same_split` returns whether a pair of concepts is in the same split as `path`.
    """

    def __init__(
        self,
        set_index: RelationSetIndex,
        path: Subgraph,
        rng: random.Random,
        is_in_same_split: Callable[[str, str], bool],
    ) -> None:
        self._set_index, self.path, self._rng, self._is_in_same_split = set_index, path, rng, is_in_same_split
        self._first_set, self._second_set = set_index.get_relation_sets(path)
        intersection = sorted(self._first_set.usable_set & self._second_set.usable_set)
        self._candidates = {1: self._first_set.usable, 2: intersection, 3: self._second_set.usable}

    def get_max_size(self, subset: int) -> int:
        """Return an upper bound on the size of `subset`, a number from 1 to 4."""
        if subset == 4:
            return len(self._set_index.names_by_degree)
        return len(self._candidates[subset]) - (0 if subset == 2 else len(self._candidates[2]))

    def draw_member(self, subset: int, chosen: Sequence[str]) -> str | None:
        """Return a random member of `subset` that is not a variant of a name in `chosen`, or `None`."""
        if not self.get_max_size(subset):
            return None
        names = self._list_similar_degree_concepts(chosen) if subset == 4 else self._candidates[subset]
        start = int(self._rng.random() * len(names))
        for step in range(min(_MAX_DRAWS, len(names))):
            name = names[(start + step) % len(names)]
            if self._is_in_subset(name, subset) and not any(
                self._set_index.concepts.are_variants(name, other) for other in chosen
            ):
                return name
        return None

    def _list_similar_degree_concepts(self, chosen: Sequence[str]) -> list[str]:
        """Return concepts with a degree close to the answer's or, if `chosen` is empty, to a random set member's."""
        names = self._first_set.usable if self._rng.random() < 0.5 else self._second_set.usable
        reference_concept = chosen[0] if chosen else self._rng.choice(names or [self.path.b])
        rank = self._set_index.rank.get(reference_concept, 0)
        return self._set_index.names_by_degree[max(rank - _DEGREE_RANK_WINDOW, 0) : rank + _DEGREE_RANK_WINDOW]

    def _is_in_subset(self, name: str, subset: int) -> bool:
        a, r1, _, r2, c = self.path
        if name in (a, c) or self._set_index.is_blocked(a, r1, name) or self._set_index.is_blocked(name, r2, c):
            return False
        for relation_set, is_member in ((self._first_set, subset in (1, 2)), (self._second_set, subset in (2, 3))):
            if not (
                self._is_in_same_split(name, relation_set.concept)
                if is_member
                else self._set_index.is_certain_nonmember(name, relation_set)
            ):
                return False
        return True
