"""The `paper` ranker of Chang et al. 2020, section 3.1: the facts one hop from a keyword, scored by weight x IDF."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import msgspec

from ...graph import Graph
from ...graph.graph import Names
from ..caching import KeywordCache, NeighborPrefetcher
from ..filtering.neighbors import FilteredNeighborFetcher
from ..lexical.idf import Idf, list_common_words
from ..lexical.keywords import extract_keywords
from ..results import Facts, RankedFact

_SortEntry = tuple[float, int, str, RankedFact]
"""Negated score, fact ID, keyword and fact, which sort best first. `sorted` has a fast path for plain tuples."""


class _KeywordResult(msgspec.Struct, frozen=True):
    idf: float
    entries: list[_SortEntry]


class WeightIdfRanker:
    """A `BatchRanker` that scores a fact by its weight times its keyword's IDF. It takes `Retriever`'s parameters."""

    def __init__(
        self, graph: Graph, sources: Names, relations: Names, idf: Idf, k: int, *, unfiltered: bool = False
    ) -> None:
        self._relations, self._idf, self._k = graph.relations, idf, k
        selection = graph.select(sources, relations, atomic=False)
        fetcher_class = NeighborPrefetcher if unfiltered else FilteredNeighborFetcher
        self._fetch_neighbors = fetcher_class(graph, selection, k, list_common_words, idf)
        # A question's top k facts are among the top k of its keywords, so those are fetched once and cached.
        self._cache = KeywordCache(k, self._fetch_keyword_results)

    def rank(self, questions: Sequence[Sequence[str]]) -> Iterator[Facts]:
        """Yield the top `k` facts for each of `questions`, each of which is a sequence of texts."""
        keyword_lists = [extract_keywords(texts) for texts in questions]
        results = self._cache.get_or_fetch_many(chain.from_iterable(keyword_lists))
        for keywords in keyword_lists:
            facts = self._merge_top_facts([results[keyword].entries for keyword in keywords])
            yield Facts(facts, {keyword: results[keyword].idf for keyword in keywords})

    def _merge_top_facts(self, entry_lists: list[list[_SortEntry]]) -> Iterator[RankedFact]:
        # A list of k entries already fills the result, so nothing that sorts after its last entry is needed.
        if cutoff := min((entries[-1] for entries in entry_lists if len(entries) == self._k), default=None):
            entry_lists = [
                entries[: bisect_right(entries, cutoff)] for entries in entry_lists if entries and entries[0] <= cutoff
            ]
        facts_by_id: dict[int, RankedFact] = {}
        for _, fact_id, _, fact in sorted(chain.from_iterable(entry_lists)):
            facts_by_id.setdefault(fact_id, fact)
        return islice(facts_by_id.values(), self._k)

    def _fetch_keyword_results(self, keywords: list[str]) -> Iterator[_KeywordResult]:
        records_by_keyword = self._fetch_neighbors(keywords)
        for keyword in keywords:
            entries = []
            for score, fact_id, source, head, relation, tail, weight in records_by_keyword[keyword]:
                text = self._relations[relation].format_sentence(head, tail)
                fact = RankedFact(head, relation, tail, weight, source, keyword, round(score, 4), text)
                entries.append((-score, fact_id, keyword, fact))
            yield _KeywordResult(self._idf(keyword), entries)
