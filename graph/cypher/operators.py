"""Cypher's operators on Python values, with Neo4j's semantics for null and for mixed types."""

import math
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

from .types import UnsupportedQueryError


def propagate_null(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return `function`, changed to give null if any argument is null."""
    return lambda *arguments: None if None in arguments else function(*arguments)


def evaluate_all(conditions: Iterable[bool | None]) -> bool | None:
    """Return the three-valued conjunction of `conditions`."""
    results = set(conditions)
    return False if False in results else None if None in results else True


def evaluate_any(conditions: Iterable[bool | None]) -> bool | None:
    """Return the three-valued disjunction of `conditions`."""
    results = set(conditions)
    return True if True in results else None if None in results else False


def negate(condition: bool | None) -> bool | None:
    """Return the three-valued negation of `condition`."""
    return None if condition is None else not condition


def _get_category(value: Any) -> type:
    return float if type(value) is int else type(value)


def is_equal(left: Any, right: Any) -> bool | None:
    """Return `left = right`."""
    if left is None or right is None:
        return None
    if _get_category(left) is not _get_category(right):
        return False
    if isinstance(left, list):
        return len(left) == len(right) and evaluate_all(map(is_equal, left, right, strict=False))
    if isinstance(left, dict):
        return left.keys() == right.keys() and evaluate_all(is_equal(left[key], right[key]) for key in left)
    return left == right


def compare_values(operator: Callable[[Any, Any], bool], left: Any, right: Any) -> bool | None:
    """Return `operator(left, right)` for `<`, `<=`, `>` or `>=`; null for values of different types."""
    if left is None or _get_category(left) is not _get_category(right):
        return None
    if isinstance(left, list | dict):
        raise UnsupportedQueryError("lists, maps and nodes cannot be compared by order; compare an item or a property")
    return operator(left, right)


def is_in_list(value: Any, items: list[Any] | None) -> bool | None:
    """Return `value IN items`."""
    if items is not None and not isinstance(items, list):
        raise TypeError("IN needs a list")
    return None if items is None else evaluate_any(is_equal(value, item) for item in items)


def match_regex(text: str, pattern: str) -> bool:
    """Return `text =~ pattern`, for the syntax that Java and Python share."""
    if re.search(r"&&|\{,|\\[Zv]|\[\^?[^\]]*\[", re.sub(r"\\[^Zv]", "_", pattern)):
        raise UnsupportedQueryError(f"{pattern!r} uses Java-only syntax; write it without nested classes, \\Z and \\v")
    return bool(re.fullmatch(pattern, text, re.ASCII))


def format_value(value: Any) -> str:
    """Return `toString(value)`. Floats are written as in Java."""
    if isinstance(value, list | dict):
        raise TypeError("toString needs a scalar")
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, float) or value == 0 or 1e-3 <= abs(value) < 1e7:
        return str(value)
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    number = Decimal(repr(value)).normalize()
    first_digit, *other_digits = map(str, number.as_tuple().digits)
    return f"{'-' * (value < 0)}{first_digit}.{''.join(other_digits) or 0}E{number.adjusted()}"


def add_values(left: Any, right: Any) -> Any:
    """Return `left + right` for non-null lists, strings or numbers."""
    if isinstance(left, list) or isinstance(right, list):
        return [item for side in (left, right) for item in (side if isinstance(side, list) else [side])]
    if isinstance(left, str) or isinstance(right, str):
        return format_value(left) + format_value(right)
    return left + right


def divide_numbers(dividend: float, divisor: float) -> float:
    """Return `dividend / divisor`. Integer division truncates toward zero."""
    if isinstance(dividend, int) and isinstance(divisor, int):
        return (dividend - compute_remainder(dividend, divisor)) // divisor
    if dividend and not divisor and isinstance(divisor, float):
        return dividend * math.copysign(math.inf, divisor)
    return dividend / divisor


def compute_remainder(dividend: float, divisor: float) -> float:
    """Return `dividend % divisor`, which has the sign of `dividend`."""
    remainder = abs(dividend) % abs(divisor)
    return -remainder if dividend < 0 else remainder


def get_item(container: Any, key: Any) -> Any:
    """Return `container[key]` for a non-null list or map; null if `key` is out of range."""
    if isinstance(container, dict):
        return container.get(key)
    if not isinstance(container, list):
        raise TypeError("only a list or a map has items; use substring() for text")
    return container[key] if -len(container) <= key < len(container) else None


def slice_list(items: Any, start: int, end: int) -> list[Any]:
    """Return `items[start..end]`."""
    if not isinstance(items, list):
        raise TypeError("only a list can be sliced; use substring() for text")
    return items[start:end]
