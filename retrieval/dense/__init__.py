"""Sentence embeddings of facts, and nearest-neighbor search."""
