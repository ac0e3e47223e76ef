"""Attention over fact vectors: equations 1 and 2 of Chang et al. 2020, section 3.3."""

import math

import torch
from torch import nn


class KnowledgeAttention(nn.Module):
    """Attends from each token to k facts, and fuses the result with the token's hidden state.

        H_KG     = facts W_0 + b_0
        H_R^KG   = softmax((H_R W_1 + b_1)(H_KG W_1 + b_1)^T / sqrt(d)) H_KG
        output   = [H_R ; H_R^KG] W_2 + b_2

    H_R^KG is zero for an example without facts.

    Args:
        hidden_size: The size d of the encoder's hidden states.
        fact_size: The size of a fact vector, `FactEncoder.size`.
    """

    def __init__(self, hidden_size: int, fact_size: int) -> None:
        super().__init__()
        self.project = nn.Linear(fact_size, hidden_size)
        self.shared = nn.Linear(hidden_size, hidden_size)
        self.fuse = nn.Linear(2 * hidden_size, hidden_size)

    def forward(self, hidden_states: torch.Tensor, vectors: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """Fuse facts into hidden states.

        Args:
            hidden_states: The encoder's output, of shape (batch, length, d).
            vectors: Fact vectors of shape (batch, k, fact_size).
            mask: Of shape (batch, k): true for a fact and false for padding.

        Returns:
            The fused states, of shape (batch, length, d).
        """
        fused, _ = self.compute_attention(hidden_states, vectors, mask)
        return fused

    def compute_attention(
        self, hidden_states: torch.Tensor, vectors: torch.Tensor, mask: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Compute the output of `forward` together with the attention weights.

        Args:
            hidden_states: The encoder's output, of shape (batch, length, d).
            vectors: Fact vectors of shape (batch, k, fact_size).
            mask: Of shape (batch, k): true for a fact and false for padding.

        Returns:
            The fused states, of shape (batch, length, d), and the weights, of shape (batch, length, k).
        """
        padding = ~mask.bool()
        facts = self.project(vectors.masked_fill(padding[..., None], 0).to(self.project.weight.dtype))
        scores = self.shared(hidden_states) @ self.shared(facts).transpose(1, 2) / math.sqrt(facts.shape[-1])
        # -inf would give NaN for an example without facts.
        scores = scores.masked_fill(padding[:, None], torch.finfo(scores.dtype).min)
        weights = scores.softmax(-1).masked_fill(padding[:, None], 0).to(facts.dtype)
        return self.fuse(torch.cat([hidden_states, weights @ facts], dim=-1)), weights


def max_pool(states: torch.Tensor, token_mask: torch.Tensor) -> torch.Tensor:
    """Take the element-wise maximum over each sequence's tokens.

    Args:
        states: Hidden states of shape (batch, length, d).
        token_mask: Of shape (batch, length): true for a token and false for padding.

    Returns:
        The pooled states, of shape (batch, d).
    """
    return states.masked_fill(~token_mask.bool()[..., None], -math.inf).max(dim=1).values
