// A seeded sample of A-R1->B-R2->C, with three distinct concepts and two distinct relations.
// $scale and $shift (1 to 2147483646) shuffle the edges' ids; each edge whose draw falls between $low and $high
// is an R1, so a hub gets its share of the edges, not its far larger share of the paths.
MATCH (a:Concept)-[r1 /*relations*/]->(b:Concept)
WHERE (r1.id % 2147483647 * $scale + $shift) % 2147483647 >= $low
  AND (r1.id % 2147483647 * $scale + $shift) % 2147483647 < $high
  AND r1.source IN $sources AND type(r1) IN $relations AND a <> b
WITH DISTINCT a, type(r1) AS first, b, (r1.id % 2147483647 * $scale + $shift) % 2147483647 AS draw
// That draw shuffles the edges that leave B, and the lowest is R2.
MATCH (b)-[r2 /*relations*/]->(c:Concept)
WHERE r2.source IN $sources AND type(r2) IN $relations AND type(r2) <> first
  AND c <> a AND c <> b
WITH a, first, b, draw, min((r2.id % 2147483647 * (draw + 1)) % 2147483647) AS lowest
MATCH (b)-[r2 /*relations*/]->(c:Concept)
WHERE (r2.id % 2147483647 * (draw + 1)) % 2147483647 = lowest
  AND r2.source IN $sources AND type(r2) IN $relations AND type(r2) <> first
  AND c <> a AND c <> b
RETURN DISTINCT draw, a.name AS start, first, b.name AS middle, type(r2) AS second, c.name AS last
ORDER BY draw
