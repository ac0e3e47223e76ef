// wildcard_heads.cypher for each row of $items.
LOAD FROM $items
MATCH (t:Concept)<-[r /*relations*/]-(h:Concept)
WHERE t.name = item_concept AND type(r) = item_relation AND r.source IN $sources
RETURN item_index, r.weight AS score, r.id AS id, r.source AS source, h.name AS name
