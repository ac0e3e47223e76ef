"""The input text for each choice, and the span of it that each built-in method scores."""

import re
from typing import Literal, NamedTuple

from ...tasks import BLANK, QUESTION_WORD, Question
from ...text.lexicon import get_pos_tag
from ..backends.tokenization import Span

Scoring = Literal["full", "partial", "answer", "answer-mean", "mask", "pll", "choice"]
"""The built-in scoring methods."""

POSSESSIVE_SUFFIX = re.compile(r"'s?(?!\w)")
_POSSESSIVE_PRONOUNS = ("his", "its", "their", "my", "our", "your", "hers", "theirs")
_SENTENCE_START = re.compile(r"""(^|[.!?]["”’']?\s|[,:]\s+["“])\s*["“]?$""")
_OBJECT_TAKING_VERB = re.compile(r"\b(g[ia]ve|ask|tell|told|charge|ma[kd]e|help|offer|show|let|sen[dt])(e?d|s)? $")
_DETERMINER = re.compile(r"(?i)(the|an?|his|her|its|their|my|our|your|all|some|this|these|those)\b ")


class SubstitutedText(NamedTuple):
    """A question with `choice` in its blank, between the texts `before` and `after`."""

    before: str
    choice: str
    after: str


def has_blank(question: Question) -> bool:
    """Return whether `question` contains `BLANK` or `QUESTION_WORD`."""
    return BLANK in question.question or QUESTION_WORD in question.question


def substitute_choice(question: Question, choice: str) -> SubstitutedText:
    """Insert `choice` into the blank of `question`.

    If the blank replaces a pronoun, `choice` is capitalized for its position, and gets `'s` for a possessive pronoun.
    """
    before, _, after = question.question.replace(QUESTION_WORD, BLANK).partition(BLANK)
    before = f"{question.context} {before}".lstrip()
    if pronoun := (question.evidence or {}).get("pronoun"):
        if _SENTENCE_START.search(before):
            choice = choice[:1].upper() + choice[1:]
        elif _DETERMINER.match(choice) or _starts_with_common_word(choice, before + after):
            choice = choice[:1].lower() + choice[1:]
        if (question.evidence or {}).get("possessive", _is_possessive(pronoun.lower(), before, after)):
            after = ("'" if choice.endswith("s") and pronoun.lower().startswith("their") else "'s") + after
    return SubstitutedText(before, choice, after)


def _starts_with_common_word(choice: str, sentence: str) -> bool:
    """Return whether the first word of `choice` is a common word, and not a proper name in `sentence`."""
    word = choice.partition(" ")[0]
    if re.search(rf"[a-z,] {re.escape(word)}\b", sentence):
        return False
    return bool(re.search(rf"\b{re.escape(word.lower())}\b", sentence)) or (get_pos_tag(word.lower()) == "NNS")


def _is_possessive(pronoun: str, before: str, after: str) -> bool:
    """Return whether `pronoun` is possessive between the texts `before` and `after`.

    `her` is possessive before a noun or an adjective, unless it follows a verb that takes an object, such as `give`.
    """
    if pronoun != "her":
        return pronoun in _POSSESSIVE_PRONOUNS
    if not (next_word := re.match(r" ([a-z]+)", after.lower())):
        return False
    if _OBJECT_TAKING_VERB.search(before) and get_pos_tag(next_word[1]) != "NN":
        return False
    # The lexicon tags "back" only as an adverb and "will" only as a modal.
    return next_word[1] in ("back", "will") or (get_pos_tag(next_word[1]) or "NN").startswith(("NN", "JJ"))


def build_choice_span(question: Question, choice: str, scoring: str) -> Span:
    """Return the input text for `choice` of `question`, with the range that the method `scoring` scores."""
    if has_blank(question):
        before, choice, after = substitute_choice(question, choice)
        if scoring == "partial" and "pronoun" not in (question.evidence or {}):
            after = " " + after.strip() if after.strip() else ""  # as lm-evaluation-harness does for WinoGrande
    else:
        prompt = f"{question.context} {question.question}".strip()
        if scoring in ("mask", "pll"):  # without a final period, a masked model predicts one for the last token
            before, after = f"{prompt} ", "" if choice.endswith((".", "!", "?")) else "."
        else:
            before, after = f"Q: {prompt}\nA: ", ""
    text = before + choice + after
    if scoring == "full" or (scoring == "pll" and has_blank(question)):
        return Span(text, 0, len(text))
    if scoring == "partial":
        possessive = POSSESSIVE_SUFFIX.match(after)  # the suffix is part of the choice, so it is not scored
        return Span(text, len(before + choice) + (possessive.end() if possessive else 0), len(text))
    return Span(text, len(before.rstrip()), len(before + choice))
