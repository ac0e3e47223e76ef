// Constrain only sensegraph's label: the server may contain other applications' :Concept nodes.
CREATE CONSTRAINT sensegraph_concept IF NOT EXISTS FOR (c:SensegraphConcept) REQUIRE c.name IS UNIQUE;
