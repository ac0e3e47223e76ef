"""The scalar functions that the embedded engine accepts, with Neo4j's semantics. A null argument gives null."""

import math
import re
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Decimal
from typing import Any, NamedTuple

from .operators import divide_numbers, format_value, get_item
from .relationships import ENDPOINTS_KEY
from .types import BOOLEAN, FLOAT, INTEGER, NODE, RELATIONSHIP, STRING, Type, get_item_type, make_list_type

# Java's Character.isWhitespace, which leaves out the no-break spaces.
_WHITESPACE = "".join(c for c in map(chr, range(0x3001)) if c.isspace() and c not in "\x85\xa0\u2007\u202f")
_DECIMAL_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


class Function(NamedTuple):
    """A Cypher function."""

    implementation: Callable[..., Any]
    return_type: Type | Callable[[Type], Type]
    """A type, or a function of the first argument's type."""


def _parse_number(text: str) -> Decimal | None:
    if _DECIMAL_NUMBER.fullmatch(text):
        return Decimal(text)
    if re.fullmatch(r"[^a-zA-Z]*\d[^a-zA-Z]*[dfDF]?\s*|\s*[-+]?(NaN|Infinity|0[xX].*)\s*", text) and (
        len(text.split()) == 1
    ):
        raise ValueError(f"the number {text!r} has no portable reading; remove its padding or suffix")
    return None


def _convert_to_integer(value: Any) -> int | None:
    number = _parse_number(value) if isinstance(value, str) else value
    return None if number is None else int(number)


def _convert_to_float(value: Any) -> float | None:
    number = _parse_number(value) if isinstance(value, str) else value
    return None if number is None else float(number)


def _convert_to_boolean(value: Any) -> bool | None:
    return {"true": True, "false": False}.get(value.strip().lower()) if isinstance(value, str) else bool(value)


def _round_number(value: float, precision: int = 0) -> float:
    if precision == 0:
        return float(math.floor(Decimal(value) + Decimal("0.5")))
    return float(Decimal(repr(value)).quantize(Decimal(10) ** -precision, ROUND_HALF_UP)) + 0.0


def _take_substring(text: str, start: int, length: int | None = None) -> str:
    if start < 0 or (length or 0) < 0:
        raise ValueError("a start or a length is negative")
    return text[start:][:length]


def _split_text(text: str, separator: str) -> list[str]:
    return text.split(separator) if separator else list(text) or [""]


def _make_range(start: int, end: int, step: int = 1) -> list[int]:
    """Neo4j truncates the number of steps toward zero, so range(3, 2, 2) is [3]."""
    return list(range(start, start + (int(divide_numbers(end - start, step)) + 1) * step, step))


def _get_same_type(argument_type: Type) -> Type:
    return argument_type


FUNCTIONS = {
    "abs": Function(abs, _get_same_type),
    "ceil": Function(lambda x: math.copysign(math.ceil(x), x), FLOAT),
    "e": Function(lambda: math.e, FLOAT),
    "endNode": Function(lambda relationship: relationship[ENDPOINTS_KEY][1], NODE),
    "exp": Function(math.exp, FLOAT),
    "floor": Function(lambda x: math.copysign(math.floor(x), x), FLOAT),
    "head": Function(lambda items: get_item(items, 0), get_item_type),
    "isEmpty": Function(lambda items: not len(items), BOOLEAN),
    "last": Function(lambda items: get_item(items, -1), get_item_type),
    "left": Function(lambda text, length: _take_substring(text, 0, length), STRING),
    "length": Function(lambda path: len(path["relationships"]), INTEGER),
    "log": Function(lambda x: math.log(x), FLOAT),
    "log10": Function(math.log10, FLOAT),
    "lTrim": Function(lambda text: text.lstrip(_WHITESPACE), STRING),
    "nodes": Function(lambda path: path["nodes"], make_list_type(NODE)),
    "pi": Function(lambda: math.pi, FLOAT),
    "range": Function(_make_range, make_list_type(INTEGER)),
    "relationships": Function(lambda path: path["relationships"], make_list_type(RELATIONSHIP)),
    "replace": Function(lambda text, old, new: text.replace(old, new), STRING),
    "reverse": Function(lambda items: items[::-1], _get_same_type),
    "right": Function(lambda text, length: _take_substring(text[::-1], 0, length)[::-1], STRING),
    "round": Function(_round_number, FLOAT),
    "rTrim": Function(lambda text: text.rstrip(_WHITESPACE), STRING),
    "sign": Function(lambda x: (x > 0) - (x < 0), INTEGER),
    "size": Function(len, INTEGER),
    "split": Function(_split_text, make_list_type(STRING)),
    "sqrt": Function(math.sqrt, FLOAT),
    "startNode": Function(lambda relationship: relationship[ENDPOINTS_KEY][0], NODE),
    "substring": Function(_take_substring, STRING),
    "tail": Function(lambda items: items[1:], _get_same_type),
    "toBoolean": Function(_convert_to_boolean, BOOLEAN),
    "toFloat": Function(_convert_to_float, FLOAT),
    "toInteger": Function(_convert_to_integer, INTEGER),
    "toLower": Function(str.lower, STRING),
    "toString": Function(format_value, STRING),
    "toUpper": Function(str.upper, STRING),
    "trim": Function(lambda text: text.strip(_WHITESPACE), STRING),
    "type": Function(lambda relationship: relationship["relation"], STRING),
}
FUNCTIONS |= {"lower": FUNCTIONS["toLower"], "upper": FUNCTIONS["toUpper"]}
