"""The facts that an attention model stores, and the encoders that convert facts to vectors."""
