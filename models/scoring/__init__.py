"""Scoring the choices of a question."""
