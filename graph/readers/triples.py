"""Read a user's table of facts by column name."""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, islice

import polars as pl
from tqdm import tqdm

from ...storage import InputError, ParameterError
from ...storage.columns import IGNORE, ColumnRoles
from ...storage.files import InputFile, StrPath, get_format_suffix, iter_input_files
from ...storage.tables import (
    TABLE_SUFFIXES,
    Location,
    Row,
    has_header,
    normalize_column_name,
    read_rows,
)
from ..fact import normalize_concept_name
from ..relations import BOOLEAN_LITERALS, RelationNameResolver, get_builtin_relations
from .atomic import is_rejected_by_critic, normalize_event_rows
from .collector import SCHEMA, TRIPLE, FactCollector
from .header import is_probable_header
from .triple_columns import TripleColumns, assign_roles, normalize_triple_roles

log = logging.getLogger(__name__)

_REQUIRED_COLUMNS = (
    "the columns head, relation and tail (map other names as ROLE=NAME in `column_roles`, "
    "or list the columns of a file without a header in `columns`)"
)
_BATCH_SIZE = 200_000
_HEADER_SAMPLE_SIZE = 50_000
_GEPHI_EDGE_TYPES = ("directed", "undirected", "mixed", "mutual")
_TRUTH_LITERALS = BOOLEAN_LITERALS | {
    "positive": True,
    "pos": True,
    "+": True,
    "negative": False,
    "neg": False,
    "-": False,
    "-1.0": False,
}
_NEGATION_LITERALS = (
    BOOLEAN_LITERALS | dict.fromkeys(("not", "never", "neg", "negated", "negative", "-1"), True) | {"positive": False}
)
_EVENT_PATTERN = r"(?i)\bperson ?x\b"
# CSKG joins the ids of a merged node with "+": vg:fan+/c/en/fan/n+rg:fan.
_URI = re.compile(r"(?:^|\+)/c/([\w-]+)/(.+?)(?=/|\+[a-z]+:|\+/c/|$)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")

_Fact = tuple[str, str, str, float]
"""Head, relation, tail and weight. A plain tuple, because millions are passed to polars as rows."""


def read_triples(
    path: StrPath,
    collector: FactCollector,
    encoding: str | None = None,
    columns: Sequence[str] | None = None,
    roles: ColumnRoles | None = None,
    *,
    no_header: bool = False,
) -> None:
    """Add the facts of the table, or archive of tables, at `path` to `collector`.

    Args:
        path: The file.
        collector: Receives the facts and counts the dropped rows.
        encoding: A text encoding other than UTF-8 and UTF-16.
        columns: The names of the columns in order, for a file without a header.
        roles: The user's mapping of roles to the names in the header.
        no_header: With `columns`, the first row is a fact even if it looks like a header.

    Raises:
        ParameterError: `columns` or `roles` is invalid.
        InputError: The file cannot be read as facts, or can be read in more than one way.
    """
    roles = normalize_triple_roles(roles or {})
    if columns and not assign_roles(columns, roles).mapped_count:
        raise ParameterError(f"`columns` must include head, relation and tail, not {','.join(columns)}")
    for file in iter_input_files(path, lambda name: _is_table(name, has_columns=bool(columns)), encoding):
        facts = _read_facts(file, columns, roles, collector)
        if columns and not no_header and not has_header(file, lambda keys: assign_roles(keys, roles).mapped_count):
            facts = _reject_header_row(file, facts, collector)
        is_first_batch = True
        while batch := list(islice(facts, _BATCH_SIZE)):
            frame = pl.DataFrame(batch, SCHEMA, orient="row")
            if is_first_batch and _is_atomic(frame):
                cause = "contains ATOMIC events; load its columns head, relation and tail as the kind 'atomic'"
                raise InputError(file.name, cause)
            is_first_batch = False
            _add_batch(file.name, frame, collector)


def _is_atomic(frame: pl.DataFrame) -> bool:
    """Return whether `frame` mostly contains ATOMIC events, which retrieval and generation handle separately."""
    event_count = frame["head"].str.contains(_EVENT_PATTERN).sum()
    return 2 * event_count > len(frame) and all(name in get_builtin_relations() for name in frame["relation"].unique())


def _add_batch(name: str, frame: pl.DataFrame, collector: FactCollector) -> None:
    """Add `frame` to `collector`. Events among other facts, as in CSKG, are normalized as ATOMIC events."""
    events = frame.filter(pl.col("head").str.contains(_EVENT_PATTERN))
    if not events.is_empty():
        collector.add_facts(normalize_event_rows(collector, name, events))
        frame = frame.remove(pl.col("head").str.contains(_EVENT_PATTERN))
    collector.add_facts(collector.normalize_rows(name, frame, _normalize_node_name))


def _reject_header_row(file: InputFile, facts: Iterator[_Fact], collector: FactCollector) -> Iterator[_Fact]:
    sample = list(islice(facts, _HEADER_SAMPLE_SIZE))
    if not sample:
        return facts
    (head, relation, tail, _), *later_facts = sample
    if RelationNameResolver()(relation) in get_builtin_relations():
        return chain(sample, facts)
    first, later_relations = (head, relation, tail), Counter(name for _, name, _, _ in later_facts)
    if is_probable_header(first, later_relations, [*get_builtin_relations(), *collector.relations]):
        assignments = ", ".join(repr(f"{role}={name}") for role, name in zip(TRIPLE, first, strict=True))
        cause = (
            f"the first row looks like a header. Set {assignments} in `column_roles` instead of passing `columns`, "
            "or add `no_header=True` if the row is a fact"
        )
        raise InputError(file.name, cause)
    return chain(sample, facts)


def _is_table(name: str, *, has_columns: bool) -> bool:
    is_text_table = (
        has_columns and get_format_suffix(name) == ".txt" and not name.lower().startswith(("readme", "licen"))
    )
    if not (is_table := is_text_table or get_format_suffix(name) in TABLE_SUFFIXES):
        log.info("Skipping %s, which is not a table", name)
    return is_table


def _read_facts(
    file: InputFile, columns: Sequence[str] | None, user_roles: dict[str, list[str]], collector: FactCollector
) -> Iterator[_Fact]:
    required = {role: names[0] for role, names in user_roles.items() if role != IGNORE}
    required_columns = f"{_REQUIRED_COLUMNS}, among them {required}" if required else _REQUIRED_COLUMNS
    rows = read_rows(file, lambda keys: assign_roles(keys, user_roles).mapped_count, required_columns, columns)
    if not (first := next(rows, None)):
        return
    _, first_row = first
    if (edge_type := _find_edge_type_column(first_row, user_roles)) is not None:
        user_roles = user_roles | {IGNORE: [*user_roles.get(IGNORE, ()), edge_type]}

    @cache
    def get_columns(names: tuple[str, ...]) -> TripleColumns:
        return assign_roles(names, user_roles)

    if unused := [name for name in first_row if name not in get_columns(tuple(first_row)).by_role.values()]:
        log.info("%s: not using the columns %s", file.name, ", ".join(unused))
    relations: set[str] = set()
    for location, row in tqdm(chain([first], rows), "Reading", unit=" rows", unit_scale=True, disable=None):
        assigned = get_columns(tuple(row))
        roles = assigned.by_role
        try:
            head, relation, tail = row[roles["head"]], row[roles["relation"]], row[roles["tail"]]
        except KeyError:
            missing = next(role for role in TRIPLE if role not in roles)
            raise InputError(file.name, f"has no {missing}; it has {', '.join(row)}", location) from None
        may_have_flags = assigned.unused or "truth" in roles or "negated" in roles
        if may_have_flags and (reason := _get_drop_reason(file.name, location, row, assigned)):
            collector.dropped[reason] += 1
            continue
        if "head_text" in roles or "tail_text" in roles:
            head, tail = (
                _get_node_label(row, roles.get("head_text")) or head,
                _get_node_label(row, roles.get("tail_text")) or tail,
            )
        if not (type(head) is type(relation) is type(tail) is str):
            head, relation, tail = (_parse_text(file.name, location, value) for value in (head, relation, tail))
        relations.add(relation)
        yield (
            head,
            relation,
            tail,
            _parse_weight(file.name, location, row[roles["weight"]]) if "weight" in roles else 1.0,
        )
    if (
        relations
        and "relation" not in user_roles
        and {name.strip().lower() for name in relations} <= {"", *BOOLEAN_LITERALS}
    ):
        column = get_columns(tuple(first_row)).by_role["relation"]
        description = "only booleans" if "".join(relations).strip() else "no values"
        cause = f"has no relation: the column {column!r} has {description}; set relation=NAME in `column_roles`"
        raise InputError(file.name, cause)


def _find_edge_type_column(row: Row, user_roles: ColumnRoles) -> str | None:
    """Return Gephi's `Type` column, which gives the edge direction rather than the relation, or None."""
    column = assign_roles(list(row), user_roles).by_role.get("relation", "")
    is_edge_type = normalize_column_name(column) == "type" and str(row[column]).strip().lower() in _GEPHI_EDGE_TYPES
    return column if is_edge_type and "relation" not in user_roles else None


def _get_drop_reason(name: str, location: Location, row: Row, columns: TripleColumns) -> str | None:
    """Return the drop reason if a flag in `row` marks the fact as false, otherwise None."""
    roles = columns.by_role
    if "truth" in roles and _parse_flag(name, location, row, roles["truth"], _TRUTH_LITERALS) is False:
        return "labelled false"
    if "negated" in roles and _parse_flag(name, location, row, roles["negated"], _NEGATION_LITERALS):
        return "negated"
    if is_rejected_by_critic(row):
        return "labelled false"
    for column, false_fact_value in columns.flag_candidates:
        if (_NEGATION_LITERALS if false_fact_value else _TRUTH_LITERALS).get(
            str(row[column]).strip().lower()
        ) is false_fact_value:
            role = "negated" if false_fact_value else "truth"
            cause = (
                f"the column {column!r} contains {row[column]!r}, which may mark a false fact; in `column_roles`, "
                f"set {f'{role}={column}'!r} to drop such rows, or {f'{IGNORE}={column}'!r} to keep them"
            )
            raise InputError(name, cause, location)
    return None


def _get_node_label(row: Row, column: str | None) -> str:
    return str(row[column] or "").partition("|")[0] if column else ""


def _parse_text(name: str, location: Location, value: object) -> str:
    if isinstance(value, list | dict | bytes):
        raise InputError(name, f"expected text, found {str(value)[:40]}", location)
    return "" if value is None else str(value)


def _parse_flag(name: str, location: Location, row: Row, column: str, literals: dict[str, bool]) -> bool | None:
    """Return the boolean that `literals` gives for `row[column]`, or None for an empty cell."""
    text = "" if row[column] is None else str(row[column]).strip().lower()
    if text and text not in literals:
        cause = (
            f"{row[column]!r} in the column {column!r} is neither true nor false; "
            f"set {f'{IGNORE}={column}'!r} in `column_roles` if the column is not a flag"
        )
        raise InputError(name, cause, location)
    return literals.get(text)


def _parse_weight(name: str, location: Location, value: object) -> float:
    text = "" if value is None else str(value).strip()
    if not text:
        return 1.0
    if "," in text and _THOUSANDS.fullmatch(text):
        cause = f"the weight {text} could be {text.replace(',', '.')} or {text.replace(',', '')}; use one of these"
        raise InputError(name, cause, location)
    try:
        weight = float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        weight = math.nan
    if not math.isfinite(weight):
        raise InputError(name, f"the weight {text[:40]!r} is not a finite number", location)
    return weight


def _normalize_node_name(text: str) -> str | None:
    if "/c/" in text and (terms := dict(reversed(_URI.findall(text.strip())))):
        return normalize_concept_name(terms["en"]) if "en" in terms else None
    return normalize_concept_name(text)
