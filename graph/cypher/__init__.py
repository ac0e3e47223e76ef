"""Users' Cypher: parsing it, checking that it only reads, and translating Neo4j's dialect for the embedded engine."""
