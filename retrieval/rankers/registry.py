"""The built-in rankers, by name. The command line imports this module to build its help, so it must stay light."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, get_args

if TYPE_CHECKING:
    from .base import BatchRanker

RankerName = Literal["paper", "graph", "hybrid"]
RANKER_NAMES: tuple[RankerName, ...] = get_args(RankerName)
DEFAULT_RANKER: RankerName = "graph"
DENSE_RANKER_NAMES: tuple[RankerName, ...] = ("hybrid",)
"""The rankers that take an `encoder` and a `device`. They cannot be rebuilt in a forked process."""


def load_ranker_class(name: RankerName) -> Callable[..., BatchRanker]:
    """Import and return the class of the ranker `name`. Raises `DependencyError` if it needs a missing extra."""
    match name:
        case "paper":
            from .weight_idf import WeightIdfRanker

            return WeightIdfRanker
        case "graph":
            from .neighbor_score import NeighborScoreRanker

            return NeighborScoreRanker
        case "hybrid":
            from ...storage.errors import require_extra

            require_extra("models", "faiss", "sentence_transformers")
            from .hybrid import HybridRanker

            return HybridRanker
