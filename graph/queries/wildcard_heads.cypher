// (*, relation, tail), strongest first.
MATCH (t:Concept)<-[r /*relations*/]-(h:Concept)
WHERE t.name = $concept AND type(r) = $relation AND r.source IN $sources
RETURN r.weight AS score, r.id AS id, r.source AS source, h.name AS name
ORDER BY score DESC, id, source
