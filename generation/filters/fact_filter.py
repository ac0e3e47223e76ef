"""Remove facts from a table, and count them by reason."""

from collections import Counter
from collections.abc import Callable

import polars as pl

from ...graph import Graph, Selection
from ...graph.engines.base import list_concept_names
from ...retrieval.filtering.content_filter import ContentFilter, remove_blocked_facts
from ...storage import NoDataError
from ...tasks.decontamination import DecontaminationFilter
from ...text.content_text import TextFilter
from ...text.words import is_stop_word, split_words
from ..config import GeneratorConfig

FactPredicate = Callable[[str, str, str], bool]
"""A predicate on a head, a relation and a tail."""


class FactFilter:
    """Filters tables of the facts of `graph` as `config` specifies, and adds the removed counts to `dropped`.

    `text_filter` holds the blocklist, and `decontamination_filter` the excluded questions. Each `drop` method returns
    the remaining facts, and raises `NoDataError` if none remain.
    """

    def __init__(
        self,
        graph: Graph,
        config: GeneratorConfig,
        text_filter: TextFilter,
        decontamination_filter: DecontaminationFilter | None,
        dropped: Counter[str],
    ) -> None:
        self._graph, self._config, self._dropped = graph, config, dropped
        self._text_filter, self._decontamination_filter = text_filter, decontamination_filter

    def drop(self, facts: pl.DataFrame, reason: str, condition: pl.Expr | pl.Series) -> pl.DataFrame:
        """Drop the `facts` for which `condition` is true, and count them under `reason`."""
        remaining = facts.filter(~condition)
        if remaining.is_empty():
            raise NoDataError(f"nothing was generated: a filter removed all {len(facts):,} remaining facts: {reason}")
        if len(remaining) < len(facts):
            self._dropped[f"facts: {reason}"] += len(facts) - len(remaining)
        return remaining

    def drop_concepts(self, facts: pl.DataFrame, reason: str, predicate: Callable[[str], object]) -> pl.DataFrame:
        """Drop the `facts` whose head or tail satisfies `predicate`, and count them under `reason`."""
        matching_names = list(filter(predicate, list_concept_names(facts).to_list()))
        return self.drop(facts, reason, pl.any_horizontal(pl.col("head", "tail").is_in(matching_names)))

    def drop_stop_words(self, facts: pl.DataFrame) -> pl.DataFrame:
        """Drop the `facts` whose head or tail consists only of stop words."""
        return self.drop_concepts(facts, "a stop-word concept", lambda name: all(map(is_stop_word, split_words(name))))

    def drop_blocked(self, facts: pl.DataFrame, selection: Selection) -> pl.DataFrame:
        """Drop the `facts` of `selection` that the content filter, `blocklist` or `exclude` rejects."""
        if not self._config.unfiltered:
            allowed_ids = remove_blocked_facts(self._graph, facts.select("id"), selection)["id"].implode()
            facts = self.drop(facts, "blocked by the content filter", ~pl.col("id").is_in(allowed_ids))
        if self._config.blocklist:
            facts = self.drop_concepts(facts, "on the blocklist", self._text_filter.is_on_blocklist)
        if excluded := self._decontamination_filter:
            reason = "join an excluded question to a choice"
            self._dropped[f"facts: {reason}"] = 0  # reported even if no fact matches
            facts = self.drop_concepts(facts, "an event close to an excluded context", excluded.matches_event)
            matches = map(excluded.matches_concept_pair, facts["head"].to_list(), facts["tail"].to_list(), strict=True)
            facts = self.drop(facts, reason, pl.Series(matches, dtype=pl.Boolean))
        return facts

    def create_choice_filter(self, selection: Selection) -> FactPredicate:
        """Return a predicate that is true if a choice, combined with its question, states a blocked fact.

        A distractor comes from an allowed fact of `selection`, but can form a blocked one with another concept.
        """
        content_filter = None if self._config.unfiltered else ContentFilter(self._graph, selection)
        if not (content_filter and content_filter.filtered_selection.sources):
            return lambda *_: False
        exempt = content_filter.exempt_selection
        exempt_names = set(list_concept_names(self._graph.facts(exempt))) if exempt.sources else set()
        return lambda head, relation, tail: (
            content_filter.is_blocked(head, relation, tail) and not exempt_names.issuperset((head, tail))
        )
