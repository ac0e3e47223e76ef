// (head, relation, *), strongest first.
MATCH (h:Concept)-[r /*relations*/]->(t:Concept)
WHERE h.name = $concept AND type(r) = $relation AND r.source IN $sources
RETURN r.weight AS score, r.id AS id, r.source AS source, t.name AS name
ORDER BY score DESC, id, source
