"""Conversion of values to CSV and TSV cells, with escaping against spreadsheet formula injection."""

import re
from typing import Any

import msgspec

# Leading apostrophes are part of the pattern, so that text which already has one survives a round trip.
_FORMULA = re.compile(r"'*+(?![-+]?\d+([.,]\d+)?([eE][-+]?\d+)?\Z)(\s*[=+\-@]|[\t\r])")

to_json = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode


def format_cell(value: Any) -> str:
    """Return `value` as text: JSON for a nested value or a boolean, and the empty string for None."""
    if isinstance(value, list | tuple | dict | bool):
        return to_json(value).decode()
    return "" if value is None else str(value)


def add_formula_guard(cell: str) -> str:
    """Return `cell`, with a leading apostrophe if a spreadsheet would evaluate it."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def remove_formula_guard(cell: str) -> str:
    """Return `cell` without the apostrophe that `add_formula_guard` added, if any."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
