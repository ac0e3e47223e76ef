"""Inverse document frequency: 1 - ln(the fraction of documents that contain the word)."""

import math
from collections import Counter
from collections.abc import Callable, Iterable

from ...tasks import Question
from .keywords import extract_keywords

Idf = Callable[[str], float]

_WORDS_PER_DOCUMENT = 30
_MIN_WORD_FREQUENCY = 1e-8
_COMMON_WORD_COUNT = 30_000


def _compute_idf(document_fraction: float) -> float:
    return round(1 - math.log(document_fraction), 4)  # rounded so that every platform gives the same ranking


def get_general_idf(word: str) -> float:
    """Return the IDF of `word` in general English, where a document is 30 words drawn at wordfreq's frequencies."""
    import wordfreq

    frequency = wordfreq.get_frequency_dict("en", "large").get(word, _MIN_WORD_FREQUENCY)
    return _compute_idf(-math.expm1(-_WORDS_PER_DOCUMENT * frequency))


def list_common_words() -> list[str]:
    """Return the most frequent English words, which the `paper` ranker prefetches."""
    import wordfreq

    return wordfreq.top_n_list("en", _COMMON_WORD_COUNT, "large")


class FittedIdf:
    """An IDF fitted on `questions`, with add-one smoothing. Each question, with its choices, is one document."""

    def __init__(self, questions: Iterable[Question]) -> None:
        self._document_count = 0
        self._document_frequencies: Counter[str] = Counter()
        for question in questions:
            self._document_count += 1
            self._document_frequencies.update(extract_keywords(question.get_texts()))

    def __call__(self, word: str) -> float:
        """Return the IDF of `word`."""
        return _compute_idf((1 + self._document_frequencies[word]) / (1 + self._document_count))
