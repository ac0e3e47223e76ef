"""Results as tables and JSON."""

import re
from collections.abc import Sequence
from typing import Any

from ..storage.cells import format_cell, to_json

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def print_json(value: object) -> None:
    """Print `value` as JSON."""
    print(to_json(value).decode())


def escape_control_characters(value: Any) -> str:
    """Format `value` with its control characters escaped, so that the terminal does not interpret them."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], format_cell(value))


def print_table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Print `rows` under the headers `columns`, with numeric columns aligned to the right."""
    from tabulate import tabulate

    numeric = [all(type(value) in (int, float) for value in column) for column in zip(*rows, strict=True)]
    align = ["right" if is_number else "left" for is_number in numeric] or None
    print(
        tabulate([map(escape_control_characters, row) for row in rows], columns, disable_numparse=True, colalign=align)
    )
