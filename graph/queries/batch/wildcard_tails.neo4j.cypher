// wildcard_tails.cypher for each of $items.
UNWIND $items AS item
RETURN COLLECT {
  MATCH (h:Concept)-[r]->(t:Concept)
  WHERE h.name = item.concept AND type(r) = item.relation AND r.source IN $sources
  RETURN [r.weight, r.id, r.source, t.name]
}
