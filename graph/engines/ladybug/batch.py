"""Pass the items of a batch query to Ladybug, and split its rows by item.

This uses Arrow, because polars hangs in a forked worker.
"""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import msgspec

from ..base import Parameters, Record

_INDEX_COLUMN = "item_index"


def quote_path(path: Path) -> str:
    """Return `path` as a Cypher string literal."""
    return "'" + path.as_posix().replace("'", "\\'") + "'"


@contextmanager
def write_items_file(items: Sequence[Parameters]) -> Iterator[Path]:
    """Yield a temporary Parquet file of `items`, with the columns `item_index` and `item_NAME` for each parameter.

    Ladybug reads a file much faster than a list parameter. The table is built from JSON, because Arrow imports pandas
    when it converts Python objects.
    """
    import pyarrow
    from pyarrow import json, parquet

    rows = [{**item, "index": index} for index, item in enumerate(items)]
    types = {str: pyarrow.string(), int: pyarrow.int64(), float: pyarrow.float64()}
    schema = pyarrow.schema({name: types[type(value)] for name, value in rows[0].items()})
    lines = msgspec.json.Encoder().encode_lines(rows)
    table = json.read_json(
        pyarrow.BufferReader(lines), json.ReadOptions(block_size=len(lines)), json.ParseOptions(schema)
    )
    with tempfile.TemporaryDirectory(prefix="sensegraph-") as directory:
        path = Path(directory, "items.parquet")
        parquet.write_table(table.rename_columns([f"item_{name}" for name in schema.names]), path)
        del rows, lines, table
        yield path


class BatchResult(Sequence[list[Record]]):
    """The rows of each item, by descending score. They become Python objects only when an item is read.

    Args:
        tables: The Arrow tables that the batch's statements returned.
        item_count: The number of items.
        limit: How many distinct rows of each item are needed, or None for all.
    """

    def __init__(self, tables: list[Any], item_count: int, limit: int | None) -> None:
        import pyarrow

        order = [(_INDEX_COLUMN, "ascending"), ("score", "descending"), ("id", "ascending")]
        table = pyarrow.concat_tables(tables).sort_by(order)
        self._columns = [column.combine_chunks() for column in table.drop_columns(_INDEX_COLUMN).columns]
        self._max_row_count = len(tables) * limit if limit else len(table)  # each statement may return the same row
        counts, row_counts = table[_INDEX_COLUMN].value_counts(), [0] * item_count
        for index, count in zip(counts.field("values").to_pylist(), counts.field("counts").to_pylist(), strict=True):
            row_counts[index] = count
        self._offsets = [0, *accumulate(row_counts)]

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: Any) -> Any:
        start, end = self._offsets[index], self._offsets[index + 1]
        count = min(end - start, self._max_row_count)
        return list(zip(*(column.slice(start, count).to_pylist() for column in self._columns), strict=True))
