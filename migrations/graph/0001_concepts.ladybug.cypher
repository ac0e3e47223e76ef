CREATE NODE TABLE Concept(name STRING PRIMARY KEY);
// Neo4j's names for these functions, so that one query runs on both engines.
CREATE MACRO type(r) AS label(r);
CREATE MACRO rand() AS random();
