"""The base class of the generators that read the graph."""

import msgspec
import polars as pl

from ...graph import Graph, Selection
from ...retrieval.revisions import freeze_names
from ..config import GraphGeneratorConfig
from ..filters.fact_filter import FactFilter
from .base import Generator


class GraphGenerator[Item: msgspec.Struct, Config: GraphGeneratorConfig](Generator[Item, Config]):
    """A generator over the facts that `graph` contains when each iteration starts.

    `config.sources`, `config.relations` and `atomic` select the facts as in `Graph.select`, which raises
    `ParameterError` for an unknown name.
    """

    def __init__(self, graph: Graph, config: Config, *, atomic: bool = True) -> None:
        super().__init__(graph.home, config)
        self._graph, self._atomic = graph, atomic
        self._sources, self._relations = freeze_names(config.sources), freeze_names(config.relations)
        self._has_explicit_relations = bool(config.relations)
        self._fact_filter = FactFilter(graph, config, self._text_filter, self._decontamination_filter, self.dropped)
        self._refresh_selection()

    def _refresh_selection(self) -> None:
        self._selection: Selection = self._graph.select(self._sources, self._relations, atomic=self._atomic)

    def _read_current_facts(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return all facts of the selected sources, which define what is true, and those of the selected relations."""
        self._refresh_selection()
        all_facts = self._graph.facts(self._graph.select(self._selection.sources))
        return all_facts, all_facts.filter(pl.col("relation").is_in(self._selection.relations))
