// The best facts that start at a keyword, and the best that end at it, by weight x idf.
// The id is a hash of the fact, so ties fall the same way every time but not alphabetically.
MATCH (h:Concept)-[r /*relations*/]->(t:Concept)
WHERE h.name = $keyword AND r.source IN $sources AND type(r) IN $relations
RETURN r.weight * $idf AS score, r.id AS id, r.source AS source,
       h.name AS head, type(r) AS relation, t.name AS tail, r.weight AS weight
ORDER BY score DESC, id, source LIMIT $limit
UNION ALL
MATCH (t:Concept)<-[r /*relations*/]-(h:Concept)
WHERE t.name = $keyword AND r.source IN $sources AND type(r) IN $relations
RETURN r.weight * $idf AS score, r.id AS id, r.source AS source,
       h.name AS head, type(r) AS relation, t.name AS tail, r.weight AS weight
ORDER BY score DESC, id, source LIMIT $limit
