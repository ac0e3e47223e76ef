"""Scoring and training language models. Torch is imported when a model is loaded or a torch-based name is accessed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..storage.errors import require_extra
from .config import Settings
from .evaluation.answer import Answer, answer
from .evaluation.evaluate import Evaluation, evaluate
from .evaluation.predictions import Prediction
from .scoring.base import AttendedFact, ChoiceScorer, Scores
from .scoring.blank_filler import MaskedBlankFiller
from .scoring.explanation import Explanation
from .scoring.scorer import Scorer
from .training.api import pretrain, train

if TYPE_CHECKING:
    from .knowledge.encoders import FactEncoder, SentenceFactEncoder, TableFactEncoder
    from .knowledge.retrofit import word_vector_encoder
    from .knowledge.transe import train_transe
    from .nn.knowledge_attention import KnowledgeAttention, max_pool

__all__ = [
    "Answer",
    "AttendedFact",
    "ChoiceScorer",
    "Evaluation",
    "Explanation",
    "FactEncoder",
    "KnowledgeAttention",
    "MaskedBlankFiller",
    "Prediction",
    "Scorer",
    "Scores",
    "SentenceFactEncoder",
    "Settings",
    "TableFactEncoder",
    "answer",
    "evaluate",
    "max_pool",
    "pretrain",
    "train",
    "train_transe",
    "word_vector_encoder",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        require_extra("models", "torch")
        for module in ("nn.knowledge_attention", "knowledge.encoders", "knowledge.retrofit", "knowledge.transe"):
            if attribute := getattr(import_module(f".{module}", __name__), name, None):
                return attribute
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
