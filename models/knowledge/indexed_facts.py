"""A graph's facts as integer triples, the input of TransE and retrofitting."""

from dataclasses import dataclass

import polars as pl
import torch

from ...graph import Graph, Selection
from ...graph.engines.base import list_concept_names
from .selection import read_permitted_facts

HEAD, RELATION, TAIL = range(3)
"""The column indices of `IndexedFacts.triples`."""


@dataclass(frozen=True, slots=True)
class IndexedFacts:
    """Facts as `triples` of shape (facts, 3), whose values are indices into `concepts` and `relations`."""

    concepts: list[str]
    relations: list[str]
    triples: torch.Tensor

    @classmethod
    def from_graph(cls, graph: Graph, selection: Selection, *, unfiltered: bool) -> IndexedFacts:
        """Return the facts of `selection` in `graph`. The content filter applies unless `unfiltered`."""
        facts = read_permitted_facts(graph, selection, unfiltered=unfiltered)
        concepts = list_concept_names(facts)
        indices = facts.select(
            pl.col(column).cast(pl.Enum(names)).to_physical().cast(pl.Int64)
            for column, names in (("head", concepts), ("relation", selection.relations), ("tail", concepts))
        )
        return cls(concepts.to_list(), selection.relations, torch.tensor(indices.to_numpy()).contiguous())
