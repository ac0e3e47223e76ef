"""Detect training data that overlaps with evaluation questions. The evaluation labels are never read."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..storage import Home, InputError
from ..storage.files import StrPath
from ..text.lexicon import get_pos_tag
from ..text.words import get_content_stems, get_stem, is_stop_word, split_words
from .question import Question
from .reading import read_questions_with_rows
from .sentences import FactSentence

_MAX_CONCEPT_WORDS = 5
_MIN_OVERLAP = 0.75  # the fraction of an event's or a context's words that the other must contain
_MIN_QUESTION_OVERLAP = 0.65  # a six-word question with two names changed still counts as a duplicate
_AUXILIARIES = {"be", "have", "do"}


@dataclass(frozen=True, slots=True)
class EvaluationFile:
    """A task file or benchmark name (`path`) that a model is scored on, with the `columns` and `encoding` to read it.

    It is path-like, so it can be passed to any `exclude` option.
    """

    path: str
    columns: Mapping[str, Any] | None = None
    encoding: str | None = None

    def __fspath__(self) -> str:
        return self.path


def is_generated(item: Question | FactSentence) -> bool:
    """Return whether `item` has the evidence that one of the generators writes."""
    return bool(list_concept_pairs(item)) or (item.evidence or {}).keys() == {"sentence"}


def list_concept_pairs(item: Question | FactSentence) -> list[tuple[str, str]]:
    """Return the head and tail of each fact in the evidence of `item`."""
    match item.evidence:
        case {"fact": [str(head), str(), str(tail)]}:
            return [(head, tail)]
        case {"a": str(a), "r1": str(), "b": str(b), "r2": str(), "c": str(c)}:
            return [(a, b), (b, c)]
    return []


class DecontaminationFilter:
    """An index of evaluation questions, for testing whether facts, sentences or questions overlap with them.

    Args:
        files: Task files, benchmark names or `Question` objects.
        home: The home into which benchmarks are downloaded.

    Raises:
        InputError: A file is unreadable or has no choices.
    """

    def __init__(self, files: Iterable[StrPath | Question], home: Home) -> None:
        self._concepts_by_choice: defaultdict[tuple[str, ...], list[set[tuple[str, ...]]]] = defaultdict(list)
        self._contexts_by_word: defaultdict[str, list[int]] = defaultdict(list)
        self.contexts: list[set[str]] = []
        for file in files:
            if isinstance(file, Question):
                self._add_evaluation_question(file, {})
            else:
                self._add_file(file, home)

    def _add_file(self, file: StrPath, home: Home) -> None:
        add_question, options, has_choices = self._add_question, {}, False
        if isinstance(file, EvaluationFile):
            add_question, options = self._add_evaluation_question, {"columns": file.columns, "encoding": file.encoding}
            file = file.path
        for question, row in read_questions_with_rows(file, labels=False, home=home, **options):
            has_choices |= bool(question.choices)
            add_question(question, row)
        if not has_choices:
            raise InputError(file, "has no choices, which exclusion requires; name the columns choice1, choice2, ...")

    def _add_evaluation_question(self, question: Question, row: Mapping[str, Any]) -> None:
        """Index `question`. For a generated one, index only its evidence facts, not all facts of its event."""
        for head, tail in (pairs := list_concept_pairs(question)):
            self._concepts_by_choice[get_content_stems(tail)].append({get_content_stems(head)})
        if not pairs:
            self._add_question(question, row)

    def _add_question(self, question: Question, row: Mapping[str, Any]) -> None:
        concepts = _list_ngrams(get_content_stems(f"{question.context} {question.question}"))
        if isinstance(nested := row.get("question"), dict):  # CommonsenseQA nests its source concept
            row = nested
        concepts.add(get_content_stems(str(row.get("question_concept", ""))))
        for choice in question.choices:
            self._concepts_by_choice[get_content_stems(choice)].append(concepts)
        words = _get_event_stems(question.context or question.question)
        for word in words:
            self._contexts_by_word[word].append(len(self.contexts))
        self.contexts.append(words)

    def matches_evidence(self, item: Question | FactSentence) -> bool:
        """Return whether `item` was generated from a fact or a sentence that overlaps with an indexed question."""
        if not is_generated(item):
            return False
        pairs, evidence = list_concept_pairs(item), item.evidence or {}
        if len(pairs) > 1 and isinstance(item, Question):  # each choice of a `logic` question may be a neighbor
            (start, _), (_, stop) = pairs
            pairs += [(end, choice) for end in (start, stop) for choice in item.choices]
        if any(
            self.matches_concept_pair(head, tail) or self.matches_event(head) or self.matches_event(tail)
            for head, tail in pairs
        ):
            return True
        return "sentence" in evidence and self.matches_sentence(str(evidence["sentence"]))

    def matches_concept_pair(self, head: str, tail: str) -> bool:
        """Return whether one of `head` and `tail` occurs in a question and the other is its choice, by stems."""
        head_stems, tail_stems = get_content_stems(head), get_content_stems(tail)
        by_choice = self._concepts_by_choice
        return any(head_stems in concepts for concepts in by_choice.get(tail_stems, ())) or any(
            tail_stems in concepts for concepts in by_choice.get(head_stems, ())
        )

    def matches_event(self, name: str) -> bool:
        """Return whether `name` is an ATOMIC event that an indexed context paraphrases."""
        if not name.startswith("PersonX"):
            return False
        words = _get_event_stems(name)
        return any(overlap >= _MIN_OVERLAP * len(words) for overlap in self._count_shared_stems(words).values())

    def matches_question(self, question: Question) -> bool:
        """Return whether `question` is a near duplicate of an indexed question."""
        return self.matches_sentence(question.context or question.question, _MIN_QUESTION_OVERLAP)

    def matches_sentence(self, sentence: str, min_overlap: float = _MIN_OVERLAP) -> bool:
        """Return whether `sentence` and an indexed context share at least `min_overlap` of the longer one's stems."""
        words = _get_event_stems(sentence)
        overlap = self._count_shared_stems(words)
        return any(
            count >= min_overlap * max(len(words), len(self.contexts[index])) for index, count in overlap.items()
        )

    def _count_shared_stems(self, words: set[str]) -> Counter[int]:
        overlap: Counter[int] = Counter()
        for word in words:
            overlap.update(self._contexts_by_word.get(word, ()))
        return overlap


def _list_ngrams(words: Sequence[str]) -> set[tuple[str, ...]]:
    return {
        tuple(words[start : start + size]) for start in range(len(words)) for size in range(1, _MAX_CONCEPT_WORDS + 1)
    }


def _get_event_stems(text: str) -> set[str]:
    """Return the stems in `text`, including light verbs; otherwise "takes a nap" would match any text about a nap."""
    words = split_words(text)
    return {get_stem(w) for w in words if not is_stop_word(w) or (get_pos_tag(w) or "").startswith("VB")} - _AUXILIARIES
