"""The `Ranker` protocol and the built-in rankers."""
