// wildcard_heads.cypher for each of $items.
UNWIND $items AS item
RETURN COLLECT {
  MATCH (t:Concept)<-[r]-(h:Concept)
  WHERE t.name = item.concept AND type(r) = item.relation AND r.source IN $sources
  RETURN [r.weight, r.id, r.source, h.name]
}
