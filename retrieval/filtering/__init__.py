"""The content filter for facts."""
