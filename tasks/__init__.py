"""The `Question` record, and readers of benchmark files."""

from .memory import to_questions
from .question import BLANK, QUESTION_WORD, Question
from .reading import read_questions, read_questions_with_rows
from .sentences import FactSentence, read_sentences

__all__ = [
    "BLANK",
    "QUESTION_WORD",
    "FactSentence",
    "Question",
    "read_questions",
    "read_questions_with_rows",
    "read_sentences",
    "to_questions",
]
