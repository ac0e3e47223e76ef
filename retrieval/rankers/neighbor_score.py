"""The `graph` ranker: score each neighbor of a question's concepts by the sum of its scores from all of them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from sys import intern

import msgspec

from ...graph import Graph
from ...graph.graph import Names
from ...graph.records import NeighborRecord
from ...text.words import is_stop_word
from ..caching import KeywordCache, NeighborPrefetcher
from ..filtering.neighbors import FilteredNeighborFetcher
from ..lexical.concept_matcher import ConceptMatcher, PhraseMatch
from ..lexical.idf import Idf
from ..results import Facts, RankedFact

TAXONOMIC_RELATIONS = ("IsA", "InstanceOf", "MannerOf", "DefinedAs")
SIMILARITY_RELATIONS = ("Synonym", "SimilarTo")
_MIN_NEIGHBORS_PER_CONCEPT = 60


@dataclass(frozen=True, slots=True)
class Weights:
    """The parameters of the score, tuned on CommonsenseQA's training split by benchmarks/tune_graph_ranker.py."""

    # Exponents of the keyword's IDF, the fact's weight, and the degrees of its two concepts.
    idf: float = 2.0
    weight: float = 0.3
    concept_degree: float = -0.15
    neighbor_degree: float = 0.05
    # Factors for a phrase inside a longer match, an edge that points at the concept, and two groups of relations.
    nested: float = 0.8
    incoming: float = 0.25
    taxonomic: float = 0.25
    similarity: float = 0.3


class FactRow(msgspec.Struct, frozen=True, order=True, gc=False):
    """A stored fact with its ID."""

    id: int
    head: str
    relation: str
    tail: str
    weight: float
    source: str


class Candidate(msgspec.Struct, frozen=True, gc=False):
    """A `fact`, the `neighbor` (its head or tail) that it adds to the question, and the `keyword` that led to it."""

    fact: FactRow
    neighbor: str
    keyword: str


class Neighborhood(msgspec.Struct, frozen=True):
    """The scored neighbors of one matched phrase."""

    keyword: str
    idf: float
    names: Collection[str]
    """The concept names that the phrase matches."""
    scores: dict[str, float]
    """Each neighbor's score."""
    facts: dict[str, FactRow]
    """Each neighbor's highest-scoring fact."""


class NeighborScores(msgspec.Struct, frozen=True):
    """The scores of the neighbors of all phrases in one question."""

    neighborhoods: list[Neighborhood]
    totals: dict[str, float]
    """Each neighbor's score, summed over `neighborhoods`."""
    top_contributors: dict[str, Neighborhood]
    """For each neighbor, the neighborhood that contributes most to its total."""

    @property
    def keywords(self) -> dict[str, float]:
        """The IDF of each keyword."""
        return {neighborhood.keyword: neighborhood.idf for neighborhood in self.neighborhoods}

    def get_top_candidates(self, count: int) -> list[Candidate]:
        """Return at most `count` distinct facts, one for each neighbor, by descending total."""
        candidates: dict[int, Candidate] = {}
        for neighbor in sorted(self.totals, key=self.totals.__getitem__, reverse=True):
            neighborhood = self.top_contributors[neighbor]
            fact = neighborhood.facts[neighbor]
            if fact.id not in candidates:  # a fact between two of the question's concepts is found from both ends
                candidates[fact.id] = Candidate(fact, neighbor, neighborhood.keyword)
                if len(candidates) == count:
                    break
        return list(candidates.values())


class NeighborScoreRanker:
    """A `BatchRanker` that returns one fact for each of the highest-scoring neighbors.

    It takes the parameters of `Retriever`, and `weights` to replace the tuned defaults.
    """

    def __init__(
        self,
        graph: Graph,
        sources: Names,
        relations: Names,
        idf: Idf,
        k: int,
        weights: Weights | None = None,
        *,
        unfiltered: bool = False,
    ) -> None:
        self.selection = graph.select(sources, relations, informative=True)
        self._graph, self._idf, self._k, self._weights = graph, idf, k, weights or Weights()
        self._neighbor_limit = max(2 * k, _MIN_NEIGHBORS_PER_CONCEPT)
        self._matcher = ConceptMatcher(graph, self.selection)
        fetcher_class = NeighborPrefetcher if unfiltered else FilteredNeighborFetcher
        self._fetch_neighbors = fetcher_class(
            graph, self.selection, self._neighbor_limit, self._matcher.list_highest_degree_names
        )
        self._cache = KeywordCache(self._neighbor_limit, self._fetch_neighborhoods)

    def rank(self, questions: Sequence[Sequence[str]]) -> Iterator[Facts]:
        """Yield the top `k` facts for each of `questions`, each of which is a sequence of texts."""
        relations = self._graph.relations
        for scores in self.score_neighbors(questions):
            facts = Facts(keywords=scores.keywords)
            for candidate in scores.get_top_candidates(self._k):
                fact, score = candidate.fact, round(scores.totals[candidate.neighbor], 4)
                head, relation, tail = fact.head, fact.relation, fact.tail
                text = relations[relation].format_sentence(head, tail)
                facts.append(RankedFact(head, relation, tail, fact.weight, fact.source, candidate.keyword, score, text))
            yield facts

    def score_neighbors(self, questions: Sequence[Sequence[str]]) -> Iterator[NeighborScores]:
        """Yield the neighbors' scores for each of `questions`."""
        match_lists = [self._matcher.match_phrases(texts) for texts in questions]
        neighborhoods = self._cache.get_or_fetch_many([match.key for matches in match_lists for match in matches])
        return (self._aggregate_scores(matches, neighborhoods) for matches in match_lists)

    def _fetch_neighborhoods(self, keys: list[str]) -> Iterator[Neighborhood]:
        name_lists = list(map(self._matcher.get_names, keys))
        records_by_name = self._fetch_neighbors([name for names in name_lists for name in names])
        for key, names in zip(keys, name_lists, strict=True):
            yield self._build_neighborhood(key, {name: records_by_name[name] for name in names})

    def _build_neighborhood(self, key: str, records_by_name: dict[str, list[NeighborRecord]]) -> Neighborhood:
        weights, get_degree, relations = self._weights, self._matcher.get_degree, self._graph.relations
        idf = round(sum(self._idf(word) for word in key.split() if not is_stop_word(word)) or self._idf(key), 4)
        base = idf**weights.idf * sum(map(get_degree, records_by_name)) ** weights.concept_degree
        sort_entries = []
        for name, records in records_by_name.items():
            for _, fact_id, source, head, relation, tail, weight in records:
                neighbor = intern(tail if head == name else head)  # equal names then compare by address
                if neighbor in records_by_name:
                    continue
                score = base * max(weight, 1e-6) ** weights.weight * get_degree(neighbor) ** weights.neighbor_degree
                if head != name and not relations[relation].symmetric:
                    score *= weights.incoming
                if relation in SIMILARITY_RELATIONS:
                    score *= weights.similarity
                elif relation in TAXONOMIC_RELATIONS:
                    score *= weights.taxonomic
                score *= 1 + fact_id / 2**93  # breaks ties by the fact's ID
                sort_entries.append((-score, neighbor, FactRow(fact_id, head, relation, tail, weight, source)))
        scores: dict[str, float] = {}
        facts: dict[str, FactRow] = {}
        for negated_score, neighbor, fact in sorted(sort_entries):
            if neighbor not in scores and len(scores) < self._neighbor_limit:
                scores[neighbor], facts[neighbor] = -negated_score, fact
        return Neighborhood(next(iter(records_by_name)), idf, tuple(records_by_name), scores, facts)

    def _aggregate_scores(self, matches: list[PhraseMatch], neighborhoods: dict[str, Neighborhood]) -> NeighborScores:
        totals: dict[str, float] = {}
        top_contributors: dict[str, Neighborhood] = {}
        max_scores: dict[str, float] = {}  # only for neighbors with several scores; a single score equals the total
        for key, is_nested in matches:
            neighborhood, factor = neighborhoods[key], self._weights.nested if is_nested else 1.0
            for neighbor, score in neighborhood.scores.items():
                score *= factor
                if neighbor not in totals:
                    totals[neighbor], top_contributors[neighbor] = score, neighborhood
                    continue
                total = totals[neighbor]
                if score > max_scores.setdefault(neighbor, total):
                    max_scores[neighbor], top_contributors[neighbor] = score, neighborhood
                totals[neighbor] = total + score
        return NeighborScores([neighborhoods[match.key] for match in matches], totals, top_contributors)
