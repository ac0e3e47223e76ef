// wildcard_tails.cypher for each row of $items.
LOAD FROM $items
MATCH (h:Concept)-[r /*relations*/]->(t:Concept)
WHERE h.name = item_concept AND type(r) = item_relation AND r.source IN $sources
RETURN item_index, r.weight AS score, r.id AS id, r.source AS source, t.name AS name
