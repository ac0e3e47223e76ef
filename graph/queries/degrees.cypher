// How many edges leave each concept, then how many reach it.
MATCH (c:Concept)-[r /*relations*/]->(:Concept)
WHERE r.source IN $sources AND type(r) IN $relations
RETURN c.name AS name, count(r) AS edges
UNION ALL
MATCH (c:Concept)<-[r /*relations*/]-(:Concept)
WHERE r.source IN $sources AND type(r) IN $relations
RETURN c.name AS name, count(r) AS edges
