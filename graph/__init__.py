"""Facts and relations, the readers of graph files, and the two Cypher engines."""

from .engines.base import NothingLoadedError
from .engines.query_worker import QueryLimitError, QueryLimits
from .fact import Fact
from .graph import Graph
from .html.page import Page
from .loading import LoadReport, load, migrate, unload
from .records import Selection, Subgraph
from .relations import Relation
from .result import Result

__all__ = [
    "Fact",
    "Graph",
    "LoadReport",
    "NothingLoadedError",
    "Page",
    "QueryLimitError",
    "QueryLimits",
    "Relation",
    "Result",
    "Selection",
    "Subgraph",
    "load",
    "migrate",
    "unload",
]
