"""Self-contained web pages that draw facts."""
