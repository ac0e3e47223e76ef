"""The results of retrieval."""

from collections.abc import Iterable, Sequence
from typing import Any

from ..graph import Fact
from ..graph.html.page import Edge, Page
from ..text.words import get_content_stems


class RankedFact(Fact, frozen=True, gc=False):
    """A `Fact` that was retrieved for a question.

    It has the `head`, `relation`, `tail`, `weight` and `source` of the fact.

    Attributes:
        keyword: The keyword that gave the fact its score. It is empty if only the dense index found the fact.
        score: The ranker's score. Higher is better.
        text: The fact as a sentence.
    """

    keyword: str
    score: float
    text: str


class Facts(list[RankedFact]):
    """One question's facts, best first.

    Args:
        facts: The ranked facts.
        keywords: The IDF of each keyword of the question. It is kept as the attribute `keywords`.
    """

    def __init__(self, facts: Iterable[RankedFact] = (), keywords: dict[str, float] | None = None) -> None:
        super().__init__(facts)
        self.keywords = keywords or {}

    def page(self, title: str = "") -> Page:
        """Draw the facts as a graph above a table.

        Args:
            title: The title of the page.

        Returns:
            An HTML page, which `save` writes to a file.
        """
        return build_facts_page([(fact, fact.score) for fact in self], "score", title)

    def to_py2neo(self) -> Any:
        """Convert the facts to py2neo objects.

        Returns:
            A py2neo `Subgraph`, or None if there are no facts.

        Raises:
            DependencyError: If py2neo is not installed.
        """
        from ..graph.py2neo_bridge import create_py2neo_subgraph

        return create_py2neo_subgraph(self)


def build_facts_page(scored_facts: Sequence[tuple[RankedFact, float]], measure: str, title: str) -> Page:
    """Return a page with `title` that draws `scored_facts`, pairs of a fact and a value that is labeled `measure`."""
    keywords = {get_content_stems(fact.keyword) for fact, _ in scored_facts}
    return Page(
        title=title,
        caption=f"{len(scored_facts)} facts. The keywords are marked, and an edge's width is its {measure}.",
        edges=[Edge(fact.head, fact.relation, fact.tail, value) for fact, value in scored_facts],
        marked={
            name for fact, _ in scored_facts for name in (fact.head, fact.tail) if get_content_stems(name) in keywords
        },
        columns=[measure, "fact", "source"],
        rows=[(round(value, 3), fact.text, fact.source) for fact, value in scored_facts],
    )
