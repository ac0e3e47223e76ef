"""Map the columns of a row to the parts of a question."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from string import ascii_lowercase
from typing import Any

from ..storage.columns import IGNORE, ColumnRoles, normalize_roles
from ..storage.tables import Row, normalize_column_name
from .choices import Choices, parse_choices, to_text
from .formats.published import PublishedLayout, find_published_layout
from .question import BLANK, normalize_blank

# In order of preference.
ROLE_NAMES = {
    "id": ("id", "qid", "idx", "questionid", "guid"),
    "context": ("context", "premise", "passage", "story", "article", "paragraph"),
    "question": ("question", "goal", "stem", "questionstem", "questiontext", "sentence", "prompt", "query", "text"),
    "choices": ("choices", "options", "answers", "endings", "candidates"),
    "label": ("label", "answerkey", "correct", "correctanswer", "answer", "gold", "correctoption", "correctchoice",
              "rightanswer", "goldlabel", "answeridx", "answerindex", "correctindex"),
    "evidence": ("evidence",),
    "pronoun": ("pronoun",),
    "pronoun_loc": ("pronounloc",),
}  # fmt: skip
CHOICE_COLUMN = re.compile(
    r"((?:answer|ans|choice|option|opt|solution|sol|ending|hyp|candidate|alternative){1,2})(\d\d?|[a-z])|()([a-z])"
)
_REPEATABLE_ROLES = ("context", "choice")
_COPA_QUESTIONS = {"cause": "What was the cause?", "effect": "What happened as a result?"}


@dataclass(frozen=True, slots=True)
class ColumnMapping:
    """The roles of one set of column names.

    Attributes:
        columns: The column name of each role (the first, for `context`).
        choice_columns: The columns with one choice each, in order.
        context_columns: The columns that are joined to form the context.
        unused_columns: The columns without a role, except ignored ones.
        published: The benchmark layout that the columns match, if any.
    """

    columns: dict[str, str] = field(default_factory=dict)
    choice_columns: tuple[str, ...] = ()
    context_columns: tuple[str, ...] = ()
    unused_columns: tuple[str, ...] = ()
    published: PublishedLayout | None = None

    @classmethod
    def from_names(cls, names: Sequence[str], user_roles: ColumnRoles) -> ColumnMapping:
        """Return the mapping for the columns `names`; an empty one if a column in `user_roles` is missing.

        `user_roles` take precedence over a published layout's roles, and those over `ROLE_NAMES`. Raises
        `ParameterError` for an invalid role.
        """
        unassigned = {normalize_column_name(name): name for name in names}
        user_roles = normalize_roles(
            user_roles, single=[role for role in ROLE_NAMES if role != "context"], repeated=_REPEATABLE_ROLES
        )
        for name in user_roles.pop(IGNORE, ()):
            unassigned.pop(normalize_column_name(name), None)
        choice_keys = _find_choice_keys(unassigned)  # found first, because `Choice S` normalizes to `choices`
        published = find_published_layout(unassigned, choice_keys)
        assigned: dict[str, list[str]] = {}
        for role, role_names in user_roles.items():
            assigned[role] = [unassigned.pop(normalize_column_name(name), "") for name in role_names]
            if not all(assigned[role]):
                return cls()
        defaults = [*(published.roles if published else ()), *((r, k) for r, keys in ROLE_NAMES.items() for k in keys)]
        for role, key in defaults:
            is_available = key in unassigned and key not in choice_keys
            if is_available and role not in assigned and not (role == "choices" and "choice" in assigned):
                assigned[role] = [unassigned.pop(key)]
        choice_columns = assigned.pop("choice", None)
        if not choice_columns and "choices" not in assigned:
            choice_columns = [unassigned.pop(key) for key in _find_choice_keys(unassigned)]
        columns = {role: role_names[0] for role, role_names in assigned.items() if role != IGNORE}
        context_columns = tuple(assigned.get("context", ()))
        return cls(columns, tuple(choice_columns or ()), context_columns, tuple(unassigned.values()), published)

    @property
    def mapped_count(self) -> int:
        """The number of columns with a role; 0 if there is no context or question column."""
        return len(self.columns) + len(self.choice_columns) if {"context", "question"} & self.columns.keys() else 0

    @property
    def has_choices(self) -> bool:
        """Whether any column contains choices."""
        return bool(self.choice_columns) or "choices" in self.columns

    def get_value(self, row: Row, role: str) -> Any:
        """Return the value of `row` in the column for `role`, or None if no column has that role."""
        return row[self.columns[role]] if role in self.columns else None

    def parse_row(self, row: Row) -> tuple[str, str, Choices]:
        """Return the context, question and choices of `row`. Raises `ValueError` if a cell is invalid."""
        context = " ".join([to_text(row[column]) for column in self.context_columns]).strip()
        question, choices = to_text(self.get_value(row, "question")), self._read_choices(row)
        if not (context or question):
            raise ValueError("the question is empty")
        if normalize_column_name(self.columns.get("context", "")) == "premise":
            question = _COPA_QUESTIONS.get(question.lower(), question)
        if self.published:
            question = self.published.question_prefix + question
        if not choices.texts:
            return context, question, choices
        question = normalize_blank(question)
        if "pronoun" in self.columns and BLANK not in question and to_text(self.get_value(row, "pronoun")):
            question = self._replace_pronoun_with_blank(row)
        return context, question, choices

    def _read_choices(self, row: Row) -> Choices:
        if not self.choice_columns:
            return parse_choices(self.get_value(row, "choices"))
        texts = [to_text(row[column]) for column in self.choice_columns]
        while texts and not texts[-1]:
            texts.pop()
        return Choices(tuple(texts), self.choice_columns[: len(texts)])

    def _replace_pronoun_with_blank(self, row: Row) -> str:
        """Return the question with `BLANK` in place of the pronoun at the character offset `pronoun_loc`.

        Without an offset, the first occurrence is replaced, as in WSCR.
        """
        text, pronoun = str(self.get_value(row, "question") or ""), to_text(self.get_value(row, "pronoun"))
        offset = to_text(self.get_value(row, "pronoun_loc")).removesuffix(".0")
        for match in re.finditer(rf"(?i)(?<!\w){re.escape(pronoun)}(?!\w)", text):
            if offset in ("", str(match.start())):
                return to_text(text[: match.start()] + BLANK + text[match.end() :])
        raise ValueError(f"the pronoun {pronoun!r} is not in the text" + (offset and f" at pronoun_loc {offset}"))


def _find_choice_keys(keys: Iterable[str]) -> list[str]:
    """Return the longest series in `keys`, in order, such as `option1`, `option2`, or consecutive letters from `a`."""
    series: defaultdict[tuple[str, bool], dict[str, str]] = defaultdict(dict)
    for match in filter(None, map(CHOICE_COLUMN.fullmatch, keys)):
        suffix = match[2] or match[4]
        series[match[1] or "", suffix.isdecimal()][suffix] = match[0]
    candidates = []
    for (_, is_numbered), by_suffix in series.items():
        letters = ascii_lowercase[: next((i for i, x in enumerate(ascii_lowercase) if x not in by_suffix), 26)]
        candidates.append([by_suffix[suffix] for suffix in (sorted(by_suffix, key=int) if is_numbered else letters)])
    return max((keys for keys in candidates if len(keys) > 1), key=len, default=[])
