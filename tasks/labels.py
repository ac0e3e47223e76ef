"""Label styles: an index from 0, an index from 1, a letter, or the text of the answer."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from string import ascii_lowercase
from typing import Literal

from ..storage import InputError
from ..storage.tables import Location, normalize_column_name
from .choices import Choices, to_text

LabelStyle = Literal["0", "1", "letter", "text"]
MISSING_LABELS = ("", "-1", "none", "null", "nan", "n/a", "?")
_DECIMAL = re.compile(r"\d+(\.\d+)?([eE]\+?\d\d?)?")


class LabelError(InputError):
    """The questions are readable, but their labels are invalid or ambiguous."""


def _parse_index_label(label: str, base: int) -> int | None:
    if label.isdecimal():
        return int(label) - base
    is_integer = _DECIMAL.fullmatch(label) and float(label).is_integer()  # spreadsheet formats: 2.00, 2E+00
    return int(float(label)) - base if is_integer else None


@lru_cache(1024)
def _parse_letter_label(label: str, choice_keys: tuple[str, ...]) -> int | None:
    """Return the index of the choice whose key is `label`. If the keys are not letters, A is index 0, and so on."""
    key, keys = _normalize_key(label), list(map(_normalize_key, choice_keys))
    if key in keys:
        return keys.index(key)
    is_positional = len(key) == 1 and set(ascii_lowercase[: len(keys)]).isdisjoint(keys)
    return ord(key) - ord("a") if is_positional else None


def _normalize_key(key: str) -> str:
    return normalize_column_name(key.strip("(). ").removesuffix(".0"))


def _parse_text_label(label: str, choices: Choices) -> int | None:
    """Return the index of the choice whose text is `label`. An exact match wins over a case-insensitive one."""
    label = to_text(label)
    if label in choices.texts:
        return choices.texts.index(label)
    return next((index for index, text in enumerate(choices.texts) if text.casefold() == label.casefold()), None)


_LABEL_PARSERS: dict[LabelStyle, Callable[[str, Choices], int | None]] = {
    "0": lambda label, _: _parse_index_label(label, 0),
    "1": lambda label, _: _parse_index_label(label, 1),
    "letter": lambda label, choices: _parse_letter_label(label, choices.keys),
    "text": _parse_text_label,
}


def parse_label(style: LabelStyle, label: str, choices: Choices) -> int | None:
    """Return the index in `choices` that `label` denotes in `style`, or None if it denotes none."""
    index = _LABEL_PARSERS[style](label, choices)
    return index if index is not None and 0 <= index < len(choices.texts) else None


def infer_style(
    file: str, labeled_rows: Iterable[tuple[Location, str, Choices]], default_style: LabelStyle | None
) -> LabelStyle:
    """Return the label style of `labeled_rows`, reading only until one style remains.

    `default_style` resolves an ambiguity. Raises `LabelError`, naming `file`, if no style fits or several give
    different answers.
    """
    styles: list[LabelStyle] = list(_LABEL_PARSERS)
    is_ambiguous = False
    for location, label, choices in labeled_rows:
        index_by_style: dict[LabelStyle, int | None] = {style: parse_label(style, label, choices) for style in styles}
        styles = [style for style, index in index_by_style.items() if index is not None]
        if not styles:
            raise make_invalid_label_error(file, location, label, choices, list(index_by_style))
        if len(styles) == 1:
            return styles[0]
        is_ambiguous |= len({index_by_style[style] for style in styles}) > 1
    if default_style and default_style in styles:
        return default_style
    if is_ambiguous:
        options = " or ".join(f"`labels={style!r}`" for style in styles)
        raise LabelError(file, f"the label style is ambiguous; pass {options}")
    return styles[0]


def make_invalid_label_error(
    file: str, location: Location, label: str, choices: Choices, styles: Iterable[LabelStyle]
) -> LabelError:
    """Return the error for a `label` at `location` in `file` that matches none of `choices` in any of `styles`."""
    choice_count = len(choices.texts)
    options = " or ".join(f"`labels={style!r}`" for style in styles)
    cause = f"the label {label[:40]!r} matches none of the {choice_count} choices with {options}"
    return LabelError(file, cause, location)
