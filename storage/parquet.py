"""Rows to and from Parquet. A column whose values have no common Arrow type has Parquet's JSON type."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched
from typing import IO, Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from .cells import to_json
from .errors import InputError
from .files import InputFile

_BATCH_SIZE = 16_384


def read_parquet_rows(file: InputFile) -> Iterator[dict[str, Any]]:
    """Yield each row of `file` as a dict. Raises InputError if it is not valid Parquet."""
    with file.open_binary() as stream:
        try:
            parquet = pq.ParquetFile(stream if stream.seekable() else io.BytesIO(stream.read()))
            yield from read_arrow_rows(parquet.iter_batches(4096))
        except (pa.ArrowException, msgspec.DecodeError) as error:
            raise InputError(file.name, f"not a readable Parquet file ({error})") from None


def read_arrow_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
    """Yield each row of `batches` as a dict, with the values of JSON columns decoded."""
    for batch in batches:
        json_columns = [field.name for field in batch.schema if isinstance(field.type, pa.JsonType)]
        for offset in range(0, batch.num_rows, _BATCH_SIZE):
            for row in batch.slice(offset, _BATCH_SIZE).to_pylist():
                for name in json_columns:
                    row[name] = msgspec.json.decode(row[name] or "null")
                yield row


def write_parquet_rows(
    stream: IO[bytes], columns: Sequence[str], read_rows: Callable[[], Iterable[dict[str, Any]]]
) -> None:
    """Write `columns` of the rows to `stream`. `read_rows` is called twice: to infer the schema, then to write."""
    types: dict[str, pa.DataType] = dict.fromkeys(columns, pa.null())
    for batch in batched(read_rows(), _BATCH_SIZE, strict=False):
        types = {
            name: _widen_type(current_type, [row.get(name) for row in batch]) for name, current_type in types.items()
        }
    schema = pa.schema(types)
    with pq.ParquetWriter(stream, schema) as writer:
        for batch in batched(read_rows(), _BATCH_SIZE, strict=False):
            arrays = [_build_array([row.get(name) for row in batch], types[name]) for name in columns]
            writer.write_batch(pa.record_batch(arrays, schema=schema))


def _widen_type(current_type: pa.DataType, values: list[Any]) -> pa.DataType:
    """Return a type that can store both `current_type` and `values` without loss.

    Dicts become JSON: their keys vary by row, and a struct would read back with a null for each absent key.
    """
    if current_type == pa.json_() or any(isinstance(value, dict) for value in values):
        return pa.json_()
    try:
        array = pa.array(values)
        schemas = [pa.schema({"column": current_type}), pa.schema({"column": array.type})]
        widened = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException, OverflowError:
        return pa.json_()
    is_lossless = "struct<>" not in str(widened) and array.to_pylist() == values  # Parquet has no empty struct
    return widened if is_lossless else pa.json_()


def _build_array(values: list[Any], data_type: pa.DataType) -> pa.Array:
    if data_type == pa.json_():
        values = [None if value is None else to_json(value).decode() for value in values]
    return pa.array(values, data_type)
