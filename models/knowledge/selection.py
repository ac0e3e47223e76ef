"""Select the facts that an attention model stores."""

import hashlib
from typing import NamedTuple

import polars as pl

from ...graph import Graph, Selection
from ...retrieval.filtering.content_filter import remove_blocked_facts
from ...storage import Source
from ...storage.errors import NoDataError, ParameterError
from ..config import Settings


class SelectedSource(NamedTuple):
    """The selected `facts` of one source, and a manifest entry (`source`) that describes only those facts."""

    source: Source
    facts: pl.DataFrame


def read_permitted_facts(graph: Graph, selection: Selection, *, unfiltered: bool) -> pl.DataFrame:
    """Return the facts of `selection` in `graph`. The content filter applies unless `unfiltered`."""
    facts = graph.facts(selection)
    return facts if unfiltered else remove_blocked_facts(graph, facts)


def select_facts(graph: Graph, settings: Settings) -> list[SelectedSource]:
    """Return the facts of `graph` that `settings` select, by source. Custom sources must be named explicitly.

    Raises `ParameterError` for an unknown source or relation, and `NoDataError` if no fact remains.
    """
    is_paper = settings.ranker == "paper"
    names = settings.sources or _list_default_sources(graph, include_atomic=not is_paper)
    selection = graph.select(names, settings.relations, informative=not is_paper)
    selected = []
    for name in selection.sources:  # separately, so that a duplicated fact is stored in each of its sources
        facts = read_permitted_facts(graph, Selection([name], selection.relations), unfiltered=settings.unfiltered)
        if not facts.is_empty():
            selected.append(SelectedSource(_describe_facts(graph.sources[name], facts), facts))
    if not selected:
        raise NoDataError("the content filter blocks every selected fact; change `sources` or `relations`")
    return selected


def _list_default_sources(graph: Graph, *, include_atomic: bool) -> list[str]:
    kinds = ("conceptnet", "atomic") if include_atomic else ("conceptnet",)
    if names := [source.name for source in graph.sources.values() if source.kind in kinds]:
        return names
    defaults = "ConceptNet and ATOMIC" if include_atomic else "ConceptNet"
    raise ParameterError(
        f"`attention` saves its facts in the model, so it uses only {defaults} by default; "
        f"name the sources to save with `sources`. Loaded: {', '.join(graph.sources)}"
    )


def _describe_facts(source: Source, facts: pl.DataFrame) -> Source:
    """Return a manifest entry for `facts`. A copy of `source` would leak file names, counts and templates."""
    digest = hashlib.sha256(source.name.encode())
    for column in ("id", "weight"):  # an id is a hash of the head, the relation and the tail
        digest.update(facts[column].to_numpy().tobytes())
    relations = dict(facts["relation"].value_counts().sort("relation").iter_rows())
    return Source(
        name=source.name,
        kind=source.kind,
        files=[],
        checksum=digest.hexdigest(),
        facts_file=f"{digest.hexdigest()[:32]}.parquet",
        rows_read=len(facts),
        dropped={},
        relations=relations,
        templates=[template for template in source.templates if template["name"] in relations],
    )
