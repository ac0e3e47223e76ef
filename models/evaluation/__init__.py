"""Predictions, accuracies, confidence intervals and robustness reports."""
