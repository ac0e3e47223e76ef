"""Parse the choices of a question from one cell."""

import ast
import re
from typing import Any, NamedTuple

import msgspec

_ADJACENT_STRING_LITERAL = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(\s+(?=['"]))?""")
_KEY_FIELDS = ("label", "key", "id", "letter")


class Choices(NamedTuple):
    """The choices' `texts` in the file's order, and their `keys` (such as A and B), if any."""

    texts: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()


def to_text(value: object) -> str:
    """Return a scalar `value` as stripped text. Raises ValueError for a nested or binary value."""
    if isinstance(value, (list, dict, bytes)):
        raise ValueError(f"expected text, found {str(value)[:60]}")
    return "" if value is None else str(value).replace("\xa0", " ").strip()


def parse_choices(value: Any) -> Choices:
    """Return the choices in `value`: a list, a mapping of keys to texts, or either as text.

    Raises ValueError for any other value.
    """
    if isinstance(value, str):
        value = _parse_cell(value.strip())
    keys: Any = ()
    if isinstance(value, dict) and "text" in value:  # Hugging Face's {"label": [...], "text": [...]}
        keys, value = _get_key(value), value["text"]
    elif isinstance(value, dict):  # {"A": ..., "B": ...}; Arrow gives a null for each key that only other rows have
        keys = [key for key, text in value.items() if text is not None]
        value = [value[key] for key in keys]
    if not isinstance(value, list | None):
        raise ValueError(f"the choices are not a list: {str(value)[:60]}")
    if value and all(isinstance(item, dict) for item in value):  # [{"label": "A", "text": ...}, ...]
        keys, value = keys or list(map(_get_key, value)), [item.get("text", item) for item in value]
    texts = tuple(map(to_text, value or ()))
    has_keys = isinstance(keys, list) and len(keys) == len(texts) and None not in keys
    return Choices(texts, tuple(map(to_text, keys)) if has_keys else ())


def _get_key(choice: dict[str, Any]) -> Any:
    return next((choice[field] for field in _KEY_FIELDS if field in choice), None)


def _parse_cell(cell: str) -> Any:
    if not cell.startswith(("[", "{")):
        if cell and "|" not in cell:
            raise ValueError(f"cannot split the choices {cell[:60]!r}; expected a JSON list, or texts separated by |")
        return cell.split("|") if cell else []
    try:
        return msgspec.json.decode(cell)
    except msgspec.DecodeError:
        try:
            # pandas writes a list as a Python literal, and a NumPy array as one without commas.
            return ast.literal_eval(_ADJACENT_STRING_LITERAL.sub(lambda m: m[1] + "," * bool(m[2]), cell))
        except ValueError, SyntaxError:
            raise ValueError(f"the choices are not a JSON list: {cell[:60]!r}") from None
