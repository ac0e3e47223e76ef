"""Detect the format of a task file, and read it as rows with named columns."""

import re
from contextlib import closing
from itertools import chain, islice
from xml.etree import ElementTree

from ...storage import InputError
from ...storage.files import InputFile
from ...storage.tables import TABLE_SUFFIXES, HeaderTest, find_header, normalize_column_name, read_rows
from . import winograd
from .winograd import HUB_WSC_COLUMNS, Rows

_COPA_TAGS = {"premise": "p", "choice1": "a1", "choice2": "a2"}


def read_task_rows(file: InputFile, is_header: HeaderTest, required_columns: str, *, is_table: bool = False) -> Rows:
    """Return the rows of `file`, which is a table, XML, a Winograd text format, or one question per line.

    `is_header` and `required_columns` are passed to `read_rows`, and `is_table` skips detection. Raises `InputError` if
    the file is malformed.
    """
    if is_table or file.suffix in TABLE_SUFFIXES:
        return _read_table_rows(file, is_header, required_columns)
    with closing(file.iter_lines()) as lines:
        first_lines = [] if file.suffix == ".xml" else list(islice(filter(None, map(str.strip, lines)), 5))
    first = first_lines[0] if first_lines else ""
    if file.suffix == ".xml" or first.startswith("<?xml"):
        return _read_xml_rows(file)
    # Require two recognized names: a single one could be a word between the commas of a sentence.
    if re.match(r'\{\s*"', first) or find_header(first_lines, lambda keys: max(is_header(keys) - 1, 0)):
        return _read_table_rows(file, is_header, required_columns)
    if winograd.is_block_format(first_lines):
        return winograd.read_block_rows(file)
    if winograd.is_winobias_format(first_lines):
        return winograd.read_winobias_rows(file)
    return ((number, {"text": line.strip()}) for number, line in enumerate(file.iter_lines(), 1) if line.strip())


def _read_table_rows(file: InputFile, is_header: HeaderTest, required_columns: str) -> Rows:
    rows = read_rows(file, is_header, required_columns)
    if not (first := next(rows, None)):
        return rows
    _, first_row = first
    rows, keys = chain([first], rows), set(map(normalize_column_name, first_row))
    if {"sentid", "sentence"} == keys and any(str(value).endswith(".txt") for value in first_row.values()):
        return winograd.read_winogender_rows(
            file.name, ((location, {normalize_column_name(k): v for k, v in row.items()}) for location, row in rows)
        )
    if first_row.keys() == set(HUB_WSC_COLUMNS):
        return winograd.read_hub_wsc_rows(file.name, rows)
    if {"index", "sentence", "answer0", "answer1", "correct_answer"} <= first_row.keys() and file.suffix == ".json":
        return winograd.read_trichelair_rows(file.name, rows)
    return rows


def _read_xml_rows(file: InputFile) -> Rows:
    with file.open_binary() as stream:
        try:
            root = ElementTree.parse(stream).getroot()
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise InputError(file.name, f"not well-formed XML ({error})") from None
    if root.find("schema") is not None:
        return winograd.read_collection_rows(file.name, root)
    if root.tag == "copa-corpus":
        return _read_copa_rows(root)
    raise InputError(file.name, f"<{root.tag}> is not a supported XML task format")


def _read_copa_rows(root: ElementTree.Element) -> Rows:
    for number, item in enumerate(root.iter("item"), 1):
        texts = {name: " ".join(item.findtext(tag, "").split()) for name, tag in _COPA_TAGS.items()}
        answer = item.get("most-plausible-alternative", "").strip()
        label = {"1": "A", "2": "B"}.get(answer, answer)  # letters, because the JSONL form is zero-based
        yield (
            f"item {number}",
            {"id": item.get("id"), **texts, "question": item.get("asks-for"), "label": label},
        )
