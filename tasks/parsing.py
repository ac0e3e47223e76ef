"""Questions from rows with named columns, whether the rows come from a file or from memory."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain, islice, tee, zip_longest
from typing import Any, NamedTuple

import msgspec

from ..storage import InputError
from ..storage.columns import IGNORE, ColumnRoles
from ..storage.files import InputFile
from ..storage.tables import Location, Row
from .choices import Choices, to_text
from .column_mapping import ColumnMapping
from .labels import MISSING_LABELS, LabelError, LabelStyle, infer_style, make_invalid_label_error, parse_label
from .question import Question
from .unused_columns import find_unmapped_content_column

log = logging.getLogger(__name__)

_YES_NO = {"yes": "yes", "true": "yes", "no": "no", "false": "no", "maybe": "maybe"}
_YES_NO_SAMPLE_SIZE = 1000


class _ParsedRow(NamedTuple):
    location: Location
    row: Row
    mapping: ColumnMapping
    question: Question
    choices: Choices
    label: str


def describe_required_columns(columns: ColumnRoles) -> str:
    """Return a description of the required columns for error messages, given the user's `columns`."""
    required = {role: names for role, names in columns.items() if role != IGNORE}
    default = "a column named question, context or text (map other names as ROLE=NAME in `columns`)"
    return f"the columns {required}" if required else default


def parse_rows(
    name: str,
    rows: Iterable[tuple[Location, Row]],
    *,
    labels: LabelStyle | bool,
    columns: ColumnRoles,
    labels_file: InputFile | None = None,
    first_position: int = 0,
) -> Iterator[tuple[Question, Row]]:
    """Yield the question of each row, with the row.

    Args:
        name: The name of the input in error messages.
        rows: Each row with its location in the input.
        labels: How labels are written; True infers it, and False leaves them unread.
        columns: The user's mapping of roles to column names.
        labels_file: A file with one label per line, for rows that have no label column.
        first_position: The id of the first question, if it has none of its own.

    Raises:
        InputError: A row has no question, or an unused column may be part of the question.
        LabelError: A label matches no choice, or the label style is ambiguous.
    """
    items = _parse_items(name, rows, columns, first_position, needs_label=bool(labels) and not labels_file)
    if not (first := next(items, None)):
        return
    items = chain([first], items)
    if "label" in first.mapping.columns and not first.mapping.has_choices:
        items = _add_yes_no_choices(items)
    if not labels:
        yield from ((item.question, item.row) for item in items)
        return
    if labels_file and "label" not in first.mapping.columns:
        items = _add_labels_from_file(labels_file, items)
    elif labels is True and _is_native_format(first):
        labels = "0"
    if labels is True:
        items, lookahead = tee(items)
        labeled_rows = ((item.location, item.label, item.choices) for item in lookahead if _has_label(item))
        labels = infer_style(name, labeled_rows, _get_default_label_style(first))
        del lookahead, labeled_rows  # otherwise `tee` would buffer every item
    for item in items:
        index = None
        if _has_label(item) and (index := parse_label(labels, item.label, item.choices)) is None:
            raise make_invalid_label_error(name, item.location, item.label, item.choices, [labels])
        yield msgspec.structs.replace(item.question, label=index), item.row


def _parse_items(
    name: str, rows: Iterable[tuple[Location, Row]], columns: ColumnRoles, first_position: int, *, needs_label: bool
) -> Iterator[_ParsedRow]:
    reported: set[str] = set()

    @cache
    def get_mapping(names: tuple[str, ...]) -> ColumnMapping:
        return ColumnMapping.from_names(names, columns)

    for position, (location, original_row) in enumerate(rows, first_position):
        row = _flatten_question(original_row)
        mapping = get_mapping(tuple(row))
        if not mapping.mapped_count:
            raise InputError(name, f"needs {describe_required_columns(columns)}; it has {', '.join(row)}", location)
        try:
            context, text, choices = mapping.parse_row(row)
            question = Question(
                id=to_text(mapping.get_value(row, "id")) or str(position),
                context=context,
                question=text,
                choices=choices.texts,
                evidence=_read_evidence(mapping, row),
            )
        except ValueError as error:
            raise InputError(name, str(error), location) from None
        if mapping.unused_columns and (
            column := find_unmapped_content_column(mapping, row, question, needs_label=needs_label)
        ):
            cause = (
                f"the column {column!r} has no role, and may be part of the question ({str(row[column])[:40]!r}). "
                "In `columns`, set ROLE=NAME (context, question, choice, choices or label), "
                f"or {f'{IGNORE}={column}'!r} to skip it"
            )
            raise InputError(name, cause, location)
        unused = mapping.unused_columns
        if question.evidence is None and mapping.get_value(row, "evidence"):
            unused += (mapping.columns["evidence"],)
        if not reported.issuperset(unused):
            log.info("%s: not using the columns %s", name, ", ".join(c for c in unused if c not in reported))
            reported.update(unused)
        label = mapping.get_value(row, "label")
        yield _ParsedRow(
            location, original_row, mapping, question, choices, "" if label is None else str(label).strip()
        )


def _decode_object(value: Any) -> Any:
    """Return `value` decoded if it is a JSON object in text form, as in CSV and TSV; otherwise unchanged."""
    if isinstance(value, str) and value.startswith("{"):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(value)
    return value


def _flatten_question(row: Row) -> Row:
    """Move the fields nested under `question` (CommonsenseQA, OpenBookQA, ARC) to the top level of `row`."""
    for name in ("question", "Question"):
        if isinstance(nested := _decode_object(row.get(name)), dict):
            return {key: value for key, value in row.items() if key != name} | nested
    return row


def _read_evidence(mapping: ColumnMapping, row: Row) -> dict[str, Any] | None:
    if "qID" in row and "option1" in row:  # WinoGrande twins differ only in the ID's suffix
        return {"twin": str(row["qID"]).rpartition("-")[0]}
    evidence = _decode_object(mapping.get_value(row, "evidence"))
    evidence = evidence if isinstance(evidence, dict) else None
    pronoun = to_text(mapping.get_value(row, "pronoun"))
    return {"pronoun": pronoun, **(evidence or {})} if pronoun else evidence


def _add_yes_no_choices(items: Iterator[_ParsedRow]) -> Iterator[_ParsedRow]:
    """Add the choices yes and no to `items` that have none, if all sampled labels are yes/no or true/false."""
    sample: list[_ParsedRow] = []
    answers: set[str | None] = set()
    for item in islice(items, _YES_NO_SAMPLE_SIZE):
        sample.append(item)
        if item.label.lower() not in MISSING_LABELS:
            answers.add(_YES_NO.get(item.label.lower().rstrip(".")))
        if None in answers:
            break
    if None in answers or not answers:
        return chain(sample, items)
    choices = Choices(("yes", "no", "maybe") if "maybe" in answers else ("yes", "no"))
    return (
        item
        if item.choices.texts
        else item._replace(
            question=msgspec.structs.replace(item.question, choices=choices.texts),
            choices=choices,
            label=_YES_NO.get(item.label.lower().rstrip("."), item.label),
        )
        for item in chain(sample, items)
    )


def _has_label(item: _ParsedRow) -> bool:
    choices = item.question.choices
    return bool(choices and item.label) and (item.label.lower() not in MISSING_LABELS or item.label in choices)


def _is_native_format(item: _ParsedRow) -> bool:
    """Return whether `item` is a serialized `Question` or comes from a Winograd reader. Both label from 0."""
    row, evidence = item.row, item.question.evidence
    if "evidence" not in row or (row["evidence"] and evidence is None) or not str(row.get("choices")).startswith("["):
        return False
    return row.keys() >= set(Question.__struct_fields__) or "pronoun" in (evidence or {})


def _get_default_label_style(item: _ParsedRow) -> LabelStyle | None:
    mapping = item.mapping
    if mapping.published:
        return mapping.published.label_style
    if mapping.choice_columns:  # zero-based columns imply zero-based labels; one-based ones imply nothing (SuperGLUE)
        return "0" if mapping.choice_columns[0].endswith("0") else None
    return "letter" if item.choices.keys else None


def _add_labels_from_file(file: InputFile, items: Iterator[_ParsedRow]) -> Iterator[_ParsedRow]:
    for item, label in zip_longest(items, filter(None, map(str.strip, file.iter_lines()))):
        if item is None or label is None:
            raise LabelError(file.name, f"has {'fewer' if item else 'more'} labels than there are questions")
        yield item._replace(label=label)
