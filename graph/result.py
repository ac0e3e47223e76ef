"""The rows of a user's query."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..storage.errors import DependencyError
from .engines.base import Record

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, slots=True)
class Result:
    """The `columns` and `rows` of a query. Iterating over it gives a dict for each row."""

    columns: list[str]
    rows: list[Record]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (dict(zip(self.columns, row, strict=True)) for row in self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def to_polars(self) -> pl.DataFrame:
        """Return the rows as a polars `DataFrame`."""
        import polars as pl

        return pl.DataFrame(self.rows, self.columns, orient="row", infer_schema_length=None, strict=False)

    def to_pandas(self) -> Any:
        """Return the rows as a pandas `DataFrame`. Raises `DependencyError` without pandas."""
        try:
            import pandas
        except ImportError:
            raise DependencyError("pandas is not installed: run pip install pandas, or use to_polars") from None
        return pandas.DataFrame(self.rows, columns=self.columns)

    def iter_elements(self) -> Iterator[dict[str, Any]]:
        """Yield every node and relationship, including those in paths, lists and maps."""
        return _iter_elements(self.rows)

    def iter_triples(self, relations: Collection[str]) -> Iterator[tuple[str, str, str]]:
        """Yield each three adjacent string values of which the middle one is in `relations`."""
        for row in self.rows:
            for head, relation, tail in zip(row, row[1:], row[2:], strict=False):
                if all(isinstance(value, str) for value in (head, relation, tail)) and relation in relations:
                    yield head, relation, tail


def is_element(value: Any) -> bool:
    """Return whether `value` is a node or a relationship, and not a map that the query built."""
    shape = isinstance(value, dict) and {key: type(item) for key, item in value.items()}
    return shape in ({"name": str}, {"relation": str, "weight": float, "source": str, "id": int})


def _iter_elements(value: Any) -> Iterator[dict[str, Any]]:
    if is_element(value):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_elements(item)
