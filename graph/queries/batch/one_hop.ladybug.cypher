// one_hop.cypher for each row of $items. The statements run in parallel, and the engine applies $limit to their rows.
LOAD FROM $items
MATCH (h:Concept)-[r /*relations*/]->(t:Concept)
WHERE h.name = item_keyword AND r.source IN $sources AND type(r) IN $relations
RETURN item_index, r.weight * item_idf AS score, r.id AS id, r.source AS source,
       h.name AS head, type(r) AS relation, t.name AS tail, r.weight AS weight;
LOAD FROM $items
MATCH (t:Concept)<-[r /*relations*/]-(h:Concept)
WHERE t.name = item_keyword AND r.source IN $sources AND type(r) IN $relations
RETURN item_index, r.weight * item_idf AS score, r.id AS id, r.source AS source,
       h.name AS head, type(r) AS relation, t.name AS tail, r.weight AS weight
