"""Run a user's `Ranker` behind the batch interface, with the content filter."""

from collections.abc import Iterator, Sequence
from itertools import islice

from ...graph import Graph
from ...graph.graph import Names
from ..filtering.content_filter import ContentFilter
from ..lexical.idf import Idf
from ..results import Facts, RankedFact
from .base import Ranker, RankingContext


class CustomRankerAdapter:
    """A `BatchRanker` that calls `ranker` for each question. The other parameters are those of `Retriever`."""

    def __init__(
        self,
        ranker: Ranker,
        graph: Graph,
        sources: Names,
        relations: Names,
        idf: Idf,
        k: int,
        *,
        unfiltered: bool = False,
    ) -> None:
        self._ranker = ranker
        self._context = RankingContext(graph, graph.select(sources, relations), k, idf)
        # Over every source, because a ranker can return facts from outside the selection.
        self._filter = None if unfiltered else ContentFilter(graph, graph.select())

    def rank(self, questions: Sequence[Sequence[str]]) -> Iterator[Facts]:
        """Yield the first `k` permitted facts for each of `questions`, with the IDF of their keywords."""
        context = self._context
        for texts in questions:
            facts = list(islice(filter(self._is_permitted, self._ranker.rank(texts, context)), context.k))
            yield Facts(facts, {fact.keyword: context.idf(fact.keyword) for fact in facts if fact.keyword})

    def _is_permitted(self, fact: RankedFact) -> bool:
        if not self._filter or fact.source in self._filter.exempt_selection.sources:
            return True
        return not self._filter.is_blocked(fact.head, fact.relation, fact.tail)
