"""Writing records in the format that the output path's suffix names."""

import csv
import io
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any

import msgspec

from .cells import add_formula_guard, format_cell, to_json
from .errors import InputError
from .files import STANDARD_STREAM, StrPath, atomic_write, get_format_suffix
from .tables import ARCHIVE_SUFFIXES, PARQUET_SUFFIXES, WORKBOOK_SUFFIXES, Row

Record = Mapping[str, Any] | msgspec.Struct

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


@dataclass(frozen=True, slots=True)
class RecordWriter:
    """The value of `open_record_writer`. `write(record)` appends one dict or msgspec Struct."""

    write: Callable[[Record], object]


@contextmanager
def open_record_writer(path: StrPath) -> Iterator[RecordWriter]:
    """Write records to `path`, which is replaced only if the block ends without an exception.

    Args:
        path: `.json` is one array; `.parquet`, `.csv` and `.tsv` are tables with a column for every key of any
            record; any other suffix is JSON lines. A further `.gz`, `.bz2`, `.xz` or `.zst` compresses the file.
            `-` is JSON lines on standard output.

    Yields:
        A `RecordWriter`.

    Raises:
        InputError: `path` is a directory, or its suffix names a workbook or an archive.
        OSError: The file cannot be written.
    """
    suffix = get_format_suffix(path)
    if suffix in (*WORKBOOK_SUFFIXES, *ARCHIVE_SUFFIXES):
        raise InputError(path, f"cannot write {suffix} files; use .jsonl, .json, .csv, .tsv or .parquet")
    if os.fspath(path) == STANDARD_STREAM:
        sys.stdout.flush()
        yield RecordWriter(lambda record: sys.stdout.buffer.write(to_json(record) + b"\n"))
        sys.stdout.buffer.flush()
        return
    with atomic_write(path) as stream:
        if suffix == ".json":
            yield from _write_json_array(stream)
        elif suffix in (*_SEPARATORS, *PARQUET_SUFFIXES):
            yield from _write_table(stream, suffix)
        else:
            yield RecordWriter(lambda record: stream.write(to_json(record) + b"\n"))


def write_csv(rows: Iterable[Iterable[Any]], stream: IO[str] | None = None, separator: str = ",") -> None:
    """Write `rows` to `stream` (default: standard output), with `separator` between cells and the formula guard."""
    writer = csv.writer(stream or sys.stdout, delimiter=separator, lineterminator="\n")
    writer.writerows([add_formula_guard(format_cell(value)) for value in row] for row in rows)


def _write_json_array(stream: IO[bytes]) -> Iterator[RecordWriter]:
    separator = b"\n"

    def write_record(record: Record) -> None:
        nonlocal separator
        stream.write(separator + to_json(record))
        separator = b",\n"

    stream.write(b"[")
    yield RecordWriter(write_record)
    stream.write(b"\n]\n")


def _write_table(stream: IO[bytes], suffix: str) -> Iterator[RecordWriter]:
    """Columns are known only after the last record, so records are spooled to disk, not held in memory."""
    with tempfile.TemporaryFile() as spool:
        yield RecordWriter(lambda record: spool.write(to_json(record) + b"\n"))

        def read_spool() -> Iterator[Row]:
            spool.seek(0)
            return map(msgspec.json.decode, spool)

        columns = list(dict.fromkeys(chain.from_iterable(read_spool())))
        if suffix in PARQUET_SUFFIXES:
            from .parquet import write_parquet_rows

            write_parquet_rows(stream, columns, read_spool)
        elif columns:
            text = io.TextIOWrapper(stream, "utf-8", newline="")  # type: ignore[type-var]
            text.write("\ufeff")  # Excel needs the byte-order mark
            write_csv(chain([columns], (map(row.get, columns) for row in read_spool())), text, _SEPARATORS[suffix])
            text.detach()
