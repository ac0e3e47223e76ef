"""Detect columns without a role that may contain part of the question."""

import re
from functools import lru_cache

from ..storage.columns import split_column_name
from ..storage.tables import Row, normalize_column_name
from .column_mapping import CHOICE_COLUMN, ROLE_NAMES, ColumnMapping
from .question import Question

# A name that ends in one of these words describes the question, and is not part of it.
_METADATA_WORDS = frozenset(
    """annotator at author by categories category comment comments concept count dataset date difficulty domain
    evidence explanation explanations feedback file grade id ids idx index info lang language length level license link
    meta metadata model name note notes number prediction rationale reference references remark remarks reviewer score
    scores source sources split status subject subset tag tags theme time timestamp topic topics type unnamed url
    version""".split()  # noqa: SIM905
)
_QUESTION_WORDS = frozenset(
    """alternative alternatives answer answers article background candidate candidates choice choices context decoy
    distractor distractors ending endings foil hint hypothesis image incorrect option options para paragraph passage
    premise prompt question scenario sentence span stem story text wrong""".split()  # noqa: SIM905
)
_LABEL_WORDS = frozenset({"answer", "correct", "gold", "key", "label", "right", "solution", "target", "truth"})
_RETRIEVAL_COLUMNS = ("keywords", "facts", "choice_facts")
# Two words, or four characters of a script that is written without spaces.
_PROSE = re.compile(r"[^\W\d_][^\w\s]*\s+\S*[^\W\d_]|[\u0e00-\u0e7f\u3040-\u9fff]{4}")


def find_unmapped_content_column(
    mapping: ColumnMapping, row: Row, question: Question, *, needs_label: bool
) -> str | None:
    """Return the first unused column of `mapping` whose value in `row` may belong to `question`, or None.

    With `needs_label`, a column that may be the label of an unlabeled question is returned too.
    """
    for name in mapping.unused_columns:
        if row[name] in (None, "", [], {}) or _is_metadata(name):
            continue
        if name in _RETRIEVAL_COLUMNS and "keywords" in row and "facts" in row:  # from `retrieve --keep-input`
            continue
        text, words = str(row[name]).strip().casefold(), set(split_column_name(name))
        if _is_choice_like(name, mapping):
            return name
        if words & _LABEL_WORDS and not words & {"wrong", "incorrect"}:
            if needs_label and question.choices and "label" not in mapping.columns:
                return name
            if (question.choices and text in map(str.casefold, question.choices)) or not _PROSE.search(text):
                continue
        is_repeated = any(
            text in part.casefold() for part in (str(mapping.get_value(row, "question")), question.context)
        )
        if words & _QUESTION_WORDS and not (is_repeated and _PROSE.search(text)):
            return name
        if _PROSE.search(text) and not is_repeated and text not in map(str.casefold, question.choices):
            return name
    return None


@lru_cache(1024)
def _is_metadata(name: str) -> bool:
    words = split_column_name(name) or [""]
    if words[-1] in _METADATA_WORDS and not _LABEL_WORDS.intersection(words[:-1]) - {"answer"}:
        return True
    is_second_label = normalize_column_name(name) in ROLE_NAMES["label"]
    return is_second_label or (len(words) > 1 and words[0] in ("num", "n", "is", "has"))


def _is_choice_like(name: str, mapping: ColumnMapping) -> bool:
    """Return whether `name` matches `CHOICE_COLUMN` or is in a numbered series such as `Antwort1`, `Antwort2`."""
    key = normalize_column_name(name)
    if len(key) == 1:
        return any(len(column) == 1 for column in mapping.choice_columns)
    stems = [normalize_column_name(other).rstrip("0123456789") for other in mapping.unused_columns]
    return bool(CHOICE_COLUMN.fullmatch(key)) or (key[-1:].isdecimal() and stems.count(key.rstrip("0123456789")) > 1)
