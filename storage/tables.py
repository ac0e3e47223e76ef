"""Read rows with named columns from CSV, TSV, JSON, JSONL and Parquet, detecting headers and separators."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec

from .cells import remove_formula_guard
from .errors import InputError
from .files import MAX_LINE_LENGTH, InputFile

Row = dict[str, Any]
Location = int | str
HeaderTest = Callable[[Sequence[str]], int]
"""Maps a line's normalized cells to the number of recognized column names; 0 if the line cannot be the header."""

PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods")
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz")
KEYED_SUFFIXES = (".json", ".jsonl", ".ndjson", *PARQUET_SUFFIXES)
"""Formats in which every value has its column's name."""
TABLE_SUFFIXES = (".csv", ".tsv", *KEYED_SUFFIXES, *WORKBOOK_SUFFIXES, *ARCHIVE_SUFFIXES)

_SEPARATORS = "\t,;|"
MAX_HEADER_LINES = 50
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_UNCLOSED_QUOTE = re.compile(r'(?:^|\t)"(?:[^"]|"")*+\Z')
_TAB_CELL = re.compile(r'("(?:[^"]|"")*+"|[^\t\n]*)(\t|\n|\Z)')
_MAX_CELL_LINES = 200


class Header(NamedTuple):
    """The zero-based `line_index` of a table's header, and the `separator` between its cells."""

    line_index: int
    separator: str


@lru_cache(4096)
def normalize_column_name(name: str) -> str:
    """Return `name` in lower case, without whitespace, hyphens, underscores and byte-order marks."""
    return re.sub(r"[\s_\-\ufeff]+", "", name).lower()


def read_rows(
    file: InputFile, is_header: HeaderTest, required_columns: str, columns: Sequence[str] | None = None
) -> Iterator[tuple[Location, Row]]:
    """Return an iterator over the non-blank rows of a table, each with its location in the file.

    Args:
        file: The table.
        is_header: Identifies the header line of a delimited file.
        required_columns: A description of the required columns, for error messages.
        columns: The column names in order, for a delimited file without a header.

    Raises:
        InputError: The format is unsupported, no header is found, or a row is malformed.
    """
    if file.suffix in PARQUET_SUFFIXES:
        from .parquet import read_parquet_rows

        return _enumerate_rows(read_parquet_rows(file))
    if file.suffix in WORKBOOK_SUFFIXES:
        raise InputError(file.name, "is a workbook; save the sheet as CSV UTF-8")
    if file.suffix in ARCHIVE_SUFFIXES:
        raise InputError(file.name, "is an archive; extract it and pass the file to read")
    if file.suffix == ".json":
        return _read_json_rows(file)
    lines = file.iter_lines()
    first_lines = list(islice(lines, MAX_HEADER_LINES))
    if file.suffix in (".jsonl", ".ndjson") and "".join(first_lines).lstrip().startswith("["):
        return _read_json_rows(file)
    if file.suffix in (".jsonl", ".ndjson") or re.match(r'\s*\{\s*"', "".join(first_lines)):
        return _read_json_lines(file.name, chain(first_lines, lines))
    header = find_header(first_lines, is_header)
    if columns:
        separator = header.separator if header else _detect_separator(file.name, first_lines, columns)
        return _read_delimited_rows(
            file.name, chain(first_lines, lines), separator, header.line_index + 1 if header else 0, columns
        )
    if not header:
        first = next((line.strip()[:80] for line in first_lines if line.strip()), None)
        description = f"the file starts with {first!r}" if first else "the file is empty"
        raise InputError(file.name, f"found no header with {required_columns}; {description}")
    return _read_delimited_rows(file.name, chain(first_lines, lines), header.separator, header.line_index, None)


def has_header(file: InputFile, is_header: HeaderTest) -> bool:
    """Return whether `file` names its own columns: by its format, or in a line that `is_header` accepts."""
    if file.suffix in (*KEYED_SUFFIXES, *WORKBOOK_SUFFIXES):
        return True
    with closing(file.iter_lines()) as lines:
        return find_header(list(islice(lines, MAX_HEADER_LINES)), is_header) is not None


def _split_cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])


def find_header(first_lines: Sequence[str], is_header: HeaderTest) -> Header | None:
    """Return the first of `first_lines` that `is_header` accepts, or None.

    All preceding lines must have fewer non-empty cells, so that a data row is not mistaken for the header.
    """
    single_column_header = None
    for index, line in enumerate(first_lines):
        match_counts = {
            sep: is_header([normalize_column_name(cell) for cell in _split_cells(line, sep)]) for sep in _SEPARATORS
        }
        separator = max(match_counts, key=match_counts.__getitem__)
        if not match_counts[separator]:
            continue
        *preceding_widths, width = (sum(map(bool, _split_cells(text, separator))) for text in first_lines[: index + 1])
        if width == 1:  # a title such as "Question", unless no wider header follows
            single_column_header = single_column_header or Header(index, separator)
        elif max(preceding_widths, default=0) < width:
            return Header(index, separator)
    return single_column_header


def _detect_separator(name: str, first_lines: Sequence[str], columns: Sequence[str]) -> str:
    def matches_columns(cells: list[str]) -> bool:
        return len(cells) >= len(columns) and not "".join(cells[len(columns) :]).strip()

    match_counts = {sep: sum(matches_columns(_split_cells(line, sep)) for line in first_lines) for sep in _SEPARATORS}
    if not any(match_counts.values()):
        raise InputError(name, f"no row has the {len(columns)} fields {', '.join(columns)}", 1)
    return max(match_counts, key=match_counts.__getitem__)


def _read_delimited_rows(
    name: str, lines: Iterator[str], separator: str, skip_count: int, columns: Sequence[str] | None
) -> Iterator[tuple[Location, Row]]:
    lines = islice(lines, skip_count, None)
    if separator == "\t":
        records = _read_tsv_records(lines, skip_count, len(columns) if columns else None)
    else:
        records = _read_csv_records(name, lines, separator, skip_count)
    header = list(columns) if columns else _parse_header_names(name, *next(records))
    for line_number, cells in records:
        if not (text := "".join(cells).strip()):
            continue
        if "'" in text:
            cells = list(map(remove_formula_guard, cells))
        if cells[0].lstrip("\ufeff") == header[0] and cells[1:] == header[1:]:  # concatenated files repeat their header
            continue
        if len(cells) > len(header) and "".join(cells[len(header) :]).strip():
            cause = f"has {len(cells)} fields for {len(header)} columns; quote fields that contain {separator!r}"
            raise InputError(name, cause, line_number)
        yield line_number, dict(zip(header, cells, strict=False))


def _parse_header_names(name: str, line_number: int, cells: list[str]) -> list[str]:
    while not cells[-1].strip():
        cells.pop()
    names = [remove_formula_guard(cell.strip()) or f"column {index}" for index, cell in enumerate(cells, 1)]
    keys = list(map(normalize_column_name, names))
    for column, key in zip(names, keys, strict=True):
        if keys.count(key) > 1:
            raise InputError(name, f"two columns are named {column!r}", line_number)
    return names


def _read_csv_records(
    name: str, lines: Iterable[str], separator: str, skip_count: int
) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line_number = skip_count + 1
    try:
        for cells in reader:
            yield line_number, cells
            line_number = skip_count + reader.line_num + 1
    except csv.Error as error:
        raise InputError(name, f"a quoted field is not closed properly ({error})", line_number) from None


def _read_tsv_records(
    lines: Iterator[str], skip_count: int, column_count: int | None
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and cells of each TSV record.

    Published TSV files contain literal quotes, while spreadsheets quote whole cells, so only whole cells are unquoted.
    Without `column_count`, the first record sets it.
    """
    line_number = skip_count
    lookahead: list[str] = []
    while line := lookahead.pop(0) if lookahead else next(lines, ""):
        line_number += 1
        cells = line.rstrip("\n").split("\t")
        column_count = column_count or len(cells)
        if '"' not in line:
            yield line_number, cells
            continue
        if is_unclosed := _UNCLOSED_QUOTE.search(line):
            lookahead += islice(lines, _MAX_CELL_LINES - len(lookahead))
        quoted_cells = _split_quoted_record(line + "".join(lookahead) if is_unclosed else line)
        extra_line_count = sum(cell.count("\n") for cell in quoted_cells)
        # Two literal quotes can also enclose a tab. They are literal if the unquoted lines match `column_count`.
        matches_unquoted = all(text.count("\t") + 1 == column_count for text in [line, *lookahead[:extra_line_count]])
        if any("\t" in cell for cell in quoted_cells) and (matches_unquoted or len(quoted_cells) != column_count):
            extra_line_count = 0
        else:
            cells = quoted_cells
        yield line_number, [cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell for cell in cells]
        line_number += extra_line_count
        del lookahead[:extra_line_count]


def _split_quoted_record(text: str) -> list[str]:
    """Return the cells of the first record in `text`, with their quotes."""
    cells = []
    for match in _TAB_CELL.finditer(text):
        cells.append(match[1])
        if match[2] != "\t":
            break
    return cells


def _read_json_lines(name: str, lines: Iterable[str]) -> Iterator[tuple[Location, Row]]:
    decode = msgspec.json.Decoder(dict).decode
    for line_number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield line_number, decode(line)
            except msgspec.DecodeError as error:
                raise InputError(name, f"not one JSON object ({error})", line_number) from None


def _read_json_rows(file: InputFile) -> Iterator[tuple[Location, Row]]:
    text = file.read_text()
    if not text.lstrip().startswith("["):
        return _read_json_lines(file.name, text.split("\n"))
    try:
        return _enumerate_rows(msgspec.json.decode(text, type=list[dict]))
    except msgspec.DecodeError as error:
        raise InputError(file.name, f"not a JSON list of objects ({error})") from None


def _enumerate_rows(rows: Iterable[Row]) -> Iterator[tuple[Location, Row]]:
    return ((f"row {line_number}", row) for line_number, row in enumerate(rows, 1))
