"""One generator for each kind of training data."""
