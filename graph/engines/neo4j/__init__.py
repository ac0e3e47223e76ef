"""The Neo4j engine, and the local server."""
