"""Questions from data in memory."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby
from typing import Any

from ..storage import InputError
from ..storage.columns import ColumnRoles
from .labels import LabelStyle
from .parsing import parse_rows
from .question import Question

_INPUT_NAME = "data"
_EXPECTED_TYPES = "expected a table, or an iterable of dicts, strings or Questions"


def to_questions(
    data: Any, *, labels: LabelStyle | bool = False, columns: ColumnRoles | None = None
) -> Iterator[Question]:
    """Yield the questions in `data`, lazily. Columns are mapped as those of a file are.

    Args:
        data: A pandas, polars or Arrow table, a `datasets.Dataset`, or an iterable of dicts, strings or Questions.
            A Question passes unchanged. A string, or a row without an id, gets its position from 0 as its id.
        labels: False skips the labels, True infers their style, and `"0"`, `"1"`, `"letter"` or `"text"` sets it.
        columns: Column names by role, such as `{"question": "Frage", "ignore": ["Notiz"]}`.

    Yields:
        One `Question` per item, in order.

    Raises:
        ParameterError: `columns` has an invalid role.
        InputError: `data` has another type, a row has no question or an invalid label, or an unused column may be
            part of the question.
    """
    for is_row, group in groupby(enumerate(_iterate_items(data)), _is_row):
        if not is_row:
            yield from (_convert_item(position, item) for position, item in group)
            continue
        first_position, _ = first = next(group)
        rows = ((f"row {position + 1}", _to_builtin(row)) for position, row in chain([first], group))
        for question, _ in parse_rows(
            _INPUT_NAME, rows, labels=labels, columns=columns or {}, first_position=first_position
        ):
            yield question


def _is_row(indexed_item: tuple[int, Any]) -> bool:
    _, item = indexed_item
    return isinstance(item, Mapping)


def _iterate_items(data: Any) -> Iterable[Any]:
    """Return the items of `data`. Tables are detected by their methods, since iteration would give their columns."""
    if hasattr(data, "itertuples"):  # pandas, whose columns of mixed types have no Arrow form
        table = data.reset_index() if any(data.index.names) and not set(data.index.names) & set(data) else data
        return table.to_dict("records")
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        import pyarrow as pa

        from ..storage.parquet import read_arrow_rows

        return read_arrow_rows(pa.RecordBatchReader.from_stream(data))
    if isinstance(data, str | bytes | Mapping) or not (isinstance(data, Iterable) or hasattr(data, "__len__")):
        raise InputError(_INPUT_NAME, f"{_EXPECTED_TYPES}; found {type(data).__name__}")
    return data


def _convert_item(position: int, item: Any) -> Question:
    if isinstance(item, Question):
        return item
    if isinstance(item, str):
        return Question(id=str(position), question=item)
    raise InputError(_INPUT_NAME, f"{_EXPECTED_TYPES}; found {type(item).__name__}", f"row {position + 1}")


def _to_builtin(value: Any) -> Any:
    """Convert NumPy arrays and tuples in `value` to lists, and NaN to None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _to_builtin(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_to_builtin, value))
    return None if isinstance(value, float) and math.isnan(value) else value
