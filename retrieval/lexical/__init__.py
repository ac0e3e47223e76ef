"""Keywords, their IDF, and the concepts that a text names."""
