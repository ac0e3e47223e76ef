"""Run a user's query on the embedded graph. This module runs in a query worker."""

from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

import ladybug

from ....storage import QueryError
from ...cypher.patterns import MAX_HOPS
from ...cypher.translator import Translation, translate_query
from ..base import Parameters, Record
from ..query_worker import QueryLimits
from .database import open_database

_BUFFER_POOL_SHARE = 0.8  # of the memory limit; the rest is for the result


def run_query(
    path: Path, relations: Collection[str], query: str, parameters: Parameters, limits: QueryLimits
) -> tuple[list[str], list[Record]]:
    """Return the column names and rows of `query` on the graph file at `path`, whose tables are `relations`.

    Raises:
        QueryLimitError: If it exceeds the rows or the memory of `limits`.
        QueryError: If it is invalid or unsupported, or fails on a value.
    """
    try:
        translation = translate_query(query, parameters, relations, limits.max_rows + 1)
        with ladybug.Connection(_get_database(path, limits)) as connection:
            return list(translation.statements[0].outputs), _fetch_rows(connection, translation, limits)
    except (RuntimeError, ArithmeticError, LookupError, TypeError, ValueError, AttributeError) as error:
        if "buffer pool is full" in str(error):
            raise limits.make_error("max_memory") from None
        cause = str(error).strip().partition("\n")[0]
        raise QueryError(f"the embedded graph cannot run the query: {cause}") from None


@lru_cache(1)
def _get_database(path: Path, limits: QueryLimits) -> ladybug.Database:
    return open_database(path, int(_BUFFER_POOL_SHARE * limits.get_memory_bytes()))


def _fetch_rows(connection: ladybug.Connection, translation: Translation, limits: QueryLimits) -> list[Record]:
    connection.execute(f"CALL var_length_extend_max_depth={MAX_HOPS}")
    for name, function, parameter_types, return_type in translation.functions:
        connection.create_function(name, function, list(parameter_types), return_type, default_null_handling=False)
    rows: list[Any] = []
    try:
        for statement in translation.statements:
            if statement.needs_single_thread:
                connection.set_max_threads_for_exec(1)
            with cast(ladybug.QueryResult, connection.execute(statement.text)) as result:
                if result.get_num_tuples() > limits.max_rows:
                    raise limits.make_error("max_rows")
                rows += map(statement.convert_row, cast(Any, result))
            if translation.is_distinct:
                rows = list({_make_row_key(row): row for row in rows}.values())
            if len(rows) > limits.max_rows:
                raise limits.make_error("max_rows")
    finally:
        for function in translation.functions:
            connection.remove_function(function.name)
    return rows


def _make_row_key(value: Any) -> Any:
    """Equal for the values that UNION treats as duplicates: 1 and 1.0, but not 1 and true."""
    if isinstance(value, list):
        return tuple(map(_make_row_key, value))
    if isinstance(value, dict):
        return frozenset((key, _make_row_key(item)) for key, item in value.items())
    return (bool, value) if isinstance(value, bool) else value
