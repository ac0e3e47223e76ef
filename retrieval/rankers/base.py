"""The protocol that a user's ranker implements, and the batch interface that `Retriever` calls."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from ...graph import Fact, Graph, Selection
from ...graph.records import NeighborRecord
from ..lexical.idf import Idf
from ..results import Facts, RankedFact


@dataclass(frozen=True, slots=True)
class RankingContext:
    """The graph and the options that a `Retriever` passes to a `Ranker`.

    Attributes:
        graph: The graph, with the facts that are loaded now.
        selection: The sources and relations to use: the retriever's `sources` and `relations`, or else all.
        k: The number of facts that the retriever returns for a question.
        idf: A function that returns the inverse document frequency of a word.
    """

    graph: Graph
    selection: Selection
    k: int
    idf: Idf

    def create_ranked_fact(self, fact: Fact | NeighborRecord, score: float, keyword: str = "") -> RankedFact:
        """Add a score, a keyword and the sentence of its relation's template to a fact.

        Args:
            fact: A `Fact`, or a record from `Graph.fetch_neighbors`.
            score: Its score. Higher is better.
            keyword: The word or phrase of the question that led to it, if any.

        Returns:
            The ranked fact.

        Raises:
            KeyError: If the graph has no relation named `fact.relation`.
        """
        text = self.graph.relations[fact.relation].format_sentence(fact.head, fact.tail)
        return RankedFact(fact.head, fact.relation, fact.tail, fact.weight, fact.source, keyword, score, text)


@runtime_checkable
class Ranker(Protocol):
    """Selects and orders the facts for a question. Pass an instance as `Retriever(graph, ranker=...)`.

    The context always describes the facts that are loaded now, so a ranker without state follows loads and unloads. One
    that keeps data derived from the graph should rebuild it when `context.graph.revision` changes. It must be
    thread-safe if threads share the retriever, and picklable if the retriever is sent to a spawned process.
    """

    def rank(self, texts: Sequence[str], context: RankingContext, /) -> Iterable[RankedFact]:
        """Return or yield the facts for one question, best first.

        The retriever skips the facts that the content filter blocks and stops reading after `context.k` others. Provide
        more than `context.k` facts to make up for blocked ones. An exception propagates to the retriever's caller.

        Args:
            texts: The question's context, its text and, unless `choices=False`, its choices.
            context: The graph, the selection, `k` and the IDF.

        Returns:
            The facts, by descending score.
        """
        ...


class BatchRanker(Protocol):
    """Ranks many questions at once, for one revision of the graph. The built-in rankers implement this directly."""

    def rank(self, questions: Sequence[Sequence[str]]) -> Iterator[Facts]:
        """Yield the filtered top `k` facts for each of `questions`, each of which is a sequence of texts."""
        ...
