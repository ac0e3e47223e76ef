"""Filters that reject facts and questions."""
