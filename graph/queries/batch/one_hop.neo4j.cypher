// one_hop.cypher for each of $items. It returns one record an item, since the driver's cost is by record.
UNWIND $items AS item
RETURN COLLECT {
  MATCH (h:Concept)-[r]->(t:Concept)
  WHERE h.name = item.keyword AND r.source IN $sources AND type(r) IN $relations
  RETURN [r.weight * item.idf, r.id, r.source, h.name, type(r), t.name, r.weight]
  ORDER BY r.weight * item.idf DESC, r.id, r.source LIMIT $limit
} + COLLECT {
  MATCH (t:Concept)<-[r]-(h:Concept)
  WHERE t.name = item.keyword AND r.source IN $sources AND type(r) IN $relations
  RETURN [r.weight * item.idf, r.id, r.source, h.name, type(r), t.name, r.weight]
  ORDER BY r.weight * item.idf DESC, r.id, r.source LIMIT $limit
}
