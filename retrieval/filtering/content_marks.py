"""The concepts that ConceptNet itself marks as offensive or sexual, and the rare words that are defined by them."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from ...graph import Graph, Selection
from ...storage import Source
from ...text.content_terms import Category, classify_text, get_rules_fingerprint
from ..derived_files import load_or_build

_OFFENSIVE_CONTEXT = re.compile(
    r"(?<!non )(?<!not )\b(?:slur|offensive|derogat\w+|pejora\w+|disparag\w+|vulgar|coarse|crude|rude|taboo|profane"
    r"|insult\w*|contemptuous|racis[mt]|supremaci\w+|alt right|incel|4chan|gay slang|sex(?:ual\w*|ology)?|bdsm"
    r"|porn\w*|erotic\w*|prostitution|seduction)\b"
)
_DEFINING_RELATIONS = ("RelatedTo", "Synonym", "SimilarTo", "IsA", "MannerOf", "DerivedFrom", "FormOf")
# Statements about everyday things use these, and dictionary entries for rare words do not.
_EVERYDAY_RELATIONS = ("AtLocation", "UsedFor", "CapableOf", "HasProperty", "HasA", "ReceivesAction", "MadeOf",
                       "PartOf", "HasSubevent", "HasPrerequisite", "Causes", "MotivatedByGoal")  # fmt: skip
_MIN_EVERYDAY_FACTS = 2
_MIN_ORDINARY_FREQUENCY = 1e-6
_MIN_ORDINARY_DEGREE = 25
# An unmarked word is blocked if it has this many links to blocked terms for each of its dictionary facts.
_MIN_BLOCKED_LINK_RATIO = 1 / 3


class MarkedConcepts(NamedTuple):
    """The concept names that ConceptNet marks as offensive or sexual."""

    blocked: frozenset[str] = frozenset()
    """Marked, and with no common use."""
    ambiguous: frozenset[str] = frozenset()
    """Marked in one sense but ordinary in another, as "cow" is."""


def load_marked_concepts(graph: Graph) -> MarkedConcepts:
    """Return the marks of the ConceptNet sources in `graph`, from the home's cache or else from Cypher queries.

    Raises `ServiceError` if a query fails.
    """
    if not (sources := _list_marking_sources(graph)):
        return MarkedConcepts()
    selection = graph.select([source.name for source in sources])
    return load_or_build(graph.home, get_marks_key(graph), MarkedConcepts, lambda: _find_marks(graph, selection))


def get_marks_key(graph: Graph) -> tuple[str, ...]:
    """Return a cache key that changes whenever the rules do, or the marks of `graph` could."""
    return "marks", get_rules_fingerprint(), *(source.facts_file for source in _list_marking_sources(graph))


def _list_marking_sources(graph: Graph) -> list[Source]:
    return [source for source in graph.sources.values() if source.kind == "conceptnet"]


def _find_marks(graph: Graph, selection: Selection) -> MarkedConcepts:
    import wordfreq

    def get_degrees(relations: Iterable[str]) -> dict[str, int]:
        present = [relation for relation in relations if relation in selection.relations]
        return graph.degrees(Selection(selection.sources, present)) if present else {}

    def count_matches(end: str, names: Iterable[str], relations: Iterable[str]) -> Counter[str]:
        patterns = [(name, relation) for relation in relations if relation in selection.relations for name in names]
        return Counter(chain.from_iterable(graph.match_patterns(patterns, end, selection) if patterns else ()))

    frequencies = wordfreq.get_frequency_dict("en", "large")
    everyday_degrees, degrees = get_degrees(_EVERYDAY_RELATIONS), get_degrees(["HasContext", "Synonym", "IsA"])

    def is_ordinary(name: str) -> bool:
        return (
            frequencies.get(name, 0) >= _MIN_ORDINARY_FREQUENCY
            or everyday_degrees.get(name, 0) >= _MIN_EVERYDAY_FACTS
            or degrees.get(name, 0) >= _MIN_ORDINARY_DEGREE
        )

    marked = set(count_matches("head", list(filter(_OFFENSIVE_CONTEXT.search, degrees)), ["HasContext"]))
    seeds = [name for name in degrees if classify_text(name) & Category.BLOCKED]
    links = count_matches("head", seeds, _DEFINING_RELATIONS) + count_matches("tail", seeds, ["Synonym"])
    defined = {name for name, count in links.items() if count >= _MIN_BLOCKED_LINK_RATIO * degrees.get(name, 0)}
    blocked = {name for name in marked | defined if not is_ordinary(name)}
    blocked |= {name for name in count_matches("head", blocked, ["FormOf", "DerivedFrom"]) if not is_ordinary(name)}
    return MarkedConcepts(frozenset(blocked), frozenset(marked - blocked))
