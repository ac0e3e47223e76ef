"""Processing shared by all readers: name normalization, deduplication and counting of dropped rows."""

from collections import Counter
from collections.abc import Callable, Iterable

import polars as pl

from ...storage import InputError
from ..fact import MAX_NAME_LENGTH, compute_fact_id
from ..relations import MAX_RELATION_LENGTH, MAX_RELATIONS, RelationNameResolver

TRIPLE = ("head", "relation", "tail")
SCHEMA = {"head": pl.String, "relation": pl.String, "tail": pl.String, "weight": pl.Float64}


class FactCollector:
    """Accumulates the facts of one source.

    Each input row becomes a fact or is counted once in `dropped`. `relations_in_use` are the relation names of the
    other sources.
    """

    def __init__(self, relations_in_use: Iterable[str]) -> None:
        self.dropped: Counter[str] = Counter()
        self.relations = set(relations_in_use)
        self.resolve_relation_name = RelationNameResolver(self.relations)
        self._frames = [pl.DataFrame(schema=SCHEMA)]

    def drop_rows(self, frame: pl.DataFrame, reason: str, condition: pl.Expr) -> pl.DataFrame:
        """Return `frame` without the rows that match `condition`, and count those under `reason`."""
        kept = frame.remove(condition)
        self.dropped[reason] += len(frame) - len(kept)
        return kept

    def normalize_rows(
        self, file: str, frame: pl.DataFrame, normalize_name: Callable[[str], str | None]
    ) -> pl.DataFrame:
        """Return `frame` with normalized names, without rows that have an empty or non-English name.

        `normalize_name` returns None for a non-English concept. Raises `InputError`, naming `file`, if a name is too
        long or the graph would exceed `MAX_RELATIONS`.
        """
        frame = frame.with_columns(
            _map_distinct(frame["head"], normalize_name),
            _map_distinct(frame["relation"], self.resolve_relation_name),
            _map_distinct(frame["tail"], normalize_name),
        )
        frame = self.drop_rows(frame, "not English", pl.any_horizontal(pl.col(TRIPLE).is_null()))
        for column in TRIPLE:
            frame = self.drop_rows(frame, f"empty {column}", pl.col(column) == "")
            limit = MAX_RELATION_LENGTH if column == "relation" else MAX_NAME_LENGTH
            for text in frame[column].filter(frame[column].str.len_chars() > limit).head(1):
                raise InputError(file, f"the {column} {text[:40]!r}... is longer than {limit:,} characters")
        self.relations.update(frame["relation"].unique())
        if len(self.relations) > MAX_RELATIONS:
            cause = f"the graph would have more than {MAX_RELATIONS} relations; are the columns in the right order?"
            raise InputError(file, cause)
        return frame

    def add_facts(self, frame: pl.DataFrame) -> None:
        """Add the facts in `frame`. Rows with a weight of 0 or less are unsupported or false, and are dropped."""
        frame = self.drop_rows(frame, "weight is 0 or negative", pl.col("weight") <= 0)
        self._frames.append(frame.select(*TRIPLE, pl.col("weight").cast(pl.Float64)))

    def build_facts(self, source: str) -> pl.DataFrame:
        """Return the distinct facts, each with its largest weight, its ID and the name `source`. Call it once."""
        rows = pl.concat(self._frames, rechunk=False)
        self._frames = []
        ids = (compute_fact_id(*triple) for triple in rows.select(TRIPLE).iter_rows(buffer_size=50_000))
        distinct_facts = (
            rows.with_columns(source=pl.lit(source), id=pl.Series(ids, dtype=pl.Int64))
            .sort("weight", descending=True, maintain_order=True)
            .unique("id", keep="first", maintain_order=True)
        )
        self.dropped["repeat"] += len(rows) - len(distinct_facts)
        return distinct_facts


def _map_distinct(column: pl.Series, function: Callable[[str], str | None]) -> pl.Series:
    distinct = column.unique(maintain_order=True)
    return column.replace_strict(distinct, pl.Series(map(function, distinct.to_list()), dtype=pl.String))
