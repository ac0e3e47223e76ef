"""The classification head for multiple choice."""

from torch import nn

from ..config import Head
from .knowledge_attention import KnowledgeAttention


class ChoiceHead(nn.Module):
    """The parameters that `Network` uses to score a choice: an MLP, optionally preceded by knowledge attention.

    Args:
        kind: How choices are encoded and pooled; see `Settings.head`.
        hidden_size: The size of the encoder's hidden states.
        fact_size: The size of a fact vector, or None for no attention.
    """

    def __init__(self, kind: Head, hidden_size: int, fact_size: int | None = None) -> None:
        super().__init__()
        self.kind: Head = kind
        self.attention = KnowledgeAttention(hidden_size, fact_size) if fact_size else None
        self.mlp = nn.Sequential(
            nn.Linear(hidden_size, hidden_size), nn.Tanh(), nn.Dropout(0.1), nn.Linear(hidden_size, 1)
        )
