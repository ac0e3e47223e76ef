"""Import facts into Neo4j conventionally: a uniqueness constraint, then UNWIND ... MERGE in batches of 10,000."""

import sys

import polars as pl

from sensegraph.graph.engines.neo4j.process import Neo4jProcess
from sensegraph.storage import Home

home, facts_path = sys.argv[1:]
with Neo4jProcess(Home(home)).get_server().create_driver() as driver:
    driver.execute_query("CREATE CONSTRAINT FOR (c:Term) REQUIRE c.name IS UNIQUE")
    for (relation,), edges in pl.read_parquet(facts_path).partition_by("relation", as_dict=True).items():
        query = (
            "UNWIND $rows AS row MERGE (h:Term {name: row.head}) MERGE (t:Term {name: row.tail}) "
            f"MERGE (h)-[r:`{relation}` {{source: row.source}}]->(t) SET r.weight = row.weight, r.id = row.id"
        )
        for batch in edges.drop("relation").iter_slices(10_000):
            driver.execute_query(query, rows=batch.to_dicts())
