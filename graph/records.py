"""The parameters and rows of the built-in queries."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from .engines.base import Record

_SCORE, _ID, _SOURCE = range(3)  # rows are ranked as the engine returns them, and only the best are converted


@dataclass(frozen=True, slots=True)
class Selection:
    """The names of the `sources` and `relations` that a query may use. `Graph.select` creates one."""

    sources: list[str]
    relations: list[str]


class NeighborRecord(NamedTuple):
    """A row of `one_hop.cypher`: a fact that touches a keyword, with its `score` of weight x IDF."""

    score: float
    id: int
    source: str
    head: str
    relation: str
    tail: str
    weight: float


class Subgraph(NamedTuple):
    """The path `a`-`r1`->`b`-`r2`->`c`, of three concepts and two relations."""

    a: str
    r1: str
    b: str
    r2: str
    c: str


def rank_records[Row: Record](rows: Iterable[Row]) -> list[Row]:
    """Sort `rows`, which start with a score, a fact ID and a source, by descending score. Each fact is kept once."""
    best: dict[int, Row] = {}
    for row in sorted(rows, key=lambda row: (-row[_SCORE], row[_ID], row[_SOURCE])):
        best.setdefault(row[_ID], row)
    return list(best.values())
