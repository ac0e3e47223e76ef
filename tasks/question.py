"""The `Question` record, to which every task format is converted."""

import re
from typing import Any

import msgspec

QUESTION_WORD = "[QW]"
"""The placeholder for what, where or who in a generated question."""
BLANK = "[MASK]"
"""The placeholder for the answer in a fill-in-the-blank question."""


_BLANK_PATTERN = re.compile(r"\[MASK\]|<mask>|(?<![^\W_])_+(?![^\W_])")


def normalize_blank(text: str) -> str:
    """Return `text` with `BLANK` in place of `_`, `___` or `<mask>`, if it has exactly one such blank."""
    if "_" not in text and "<mask>" not in text:
        return text
    normalized, blank_count = _BLANK_PATTERN.subn(BLANK, text)
    return normalized if blank_count == 1 else text


class Question(msgspec.Struct, frozen=True, kw_only=True):
    """An immutable question, with optional choices and label. All fields are keyword-only.

    Attributes:
        id: The identifier. Readers default it to the zero-based position in the input.
        context: A passage or premise that precedes the question.
        question: The question, or a sentence with one `BLANK`.
        choices: The candidate answers; empty for an open question.
        label: The zero-based index of the correct choice, or None if it is unknown.
        evidence: Metadata, such as the fact from which the question was generated.
    """

    id: str = ""
    context: str = ""
    question: str = ""
    choices: tuple[str, ...] = ()
    label: int | None = None
    evidence: dict[str, Any] | None = None

    def get_texts(self, *, choices: bool = True) -> tuple[str, ...]:
        """Return the texts that retrieval searches with.

        Args:
            choices: Whether to include the choices.

        Returns:
            The context, the question without its placeholders, and then any choices.
        """
        question = self.question.replace(BLANK, " ").replace(QUESTION_WORD, " ")
        return (self.context, question, *self.choices) if choices else (self.context, question)
