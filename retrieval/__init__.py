"""Retrieve ranked facts for a text or a question.

The exports are imported on first use, so that importing `rankers.registry` loads no other package.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .dense.builder import build_index
    from .file_retrieval import retrieve_file
    from .metrics import AnswerRecall
    from .rankers.base import Ranker, RankingContext
    from .results import Facts, RankedFact
    from .retriever import Retriever

__all__ = [
    "AnswerRecall",
    "Facts",
    "RankedFact",
    "Ranker",
    "RankingContext",
    "Retriever",
    "build_index",
    "retrieve_file",
]

_EXPORT_MODULES = {
    "AnswerRecall": ".metrics",
    "Facts": ".results",
    "RankedFact": ".results",
    "Ranker": ".rankers.base",
    "RankingContext": ".rankers.base",
    "Retriever": ".retriever",
    "build_index": ".dense.builder",
    "retrieve_file": ".file_retrieval",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "build_index":
        from ..storage.errors import require_extra

        require_extra("models", "faiss", "sentence_transformers")
    return getattr(import_module(_EXPORT_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
