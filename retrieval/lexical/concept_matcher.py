"""Match the phrases of a text to concept names, regardless of inflection and determiners."""

import heapq
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

import marisa_trie

from ...graph import Graph, Selection
from ...text.lexicon import get_pos_tag, is_person_name
from ...text.words import get_stem, is_stop_word, split_words
from ..derived_files import load_or_build

_FORMAT_VERSION = 1
_MAX_PHRASE_WORDS = 4
_PREFETCHED_NAME_COUNT = 300_000
_MAX_NAMES_PER_PHRASE = 3  # those of highest degree, such as "play guitar", "playing guitar" and "play a guitar"
_DETERMINERS = frozenset(("a", "an", "the", "his", "her", "its", "their", "my", "your", "our", "some", "s"))
_CONTENT_WORD, _LIGHT_VERB, _STOP_WORD, _PERSON_NAME, _PUNCTUATION = range(5)
_TOKEN_PATTERN = re.compile(r"[^\W_]+|[.,;:!?\n]")


class PhraseMatch(NamedTuple):
    """A phrase of a text that matches at least one concept name."""

    key: str
    """The stems of its words, joined by spaces."""
    is_nested: bool
    """Whether it occurs only as part of a longer match."""


class _SerializedTries(NamedTuple):
    names_by_key: bytes
    degrees_by_name: bytes


class ConceptMatcher:
    """An index of the names and degrees of the concepts in `selection` of `graph`. It is cached in the home."""

    def __init__(self, graph: Graph, selection: Selection) -> None:
        facts_files = [graph.sources[name].facts_file for name in selection.sources]
        cache_key = (_FORMAT_VERSION, facts_files, selection.relations)
        self.__setstate__(
            load_or_build(graph.home, cache_key, _SerializedTries, lambda: _build_tries(graph.degrees(selection)))
        )

    def __getstate__(self) -> _SerializedTries:
        return self._serialized

    def __setstate__(self, serialized: _SerializedTries) -> None:
        self._serialized = serialized
        self._names = marisa_trie.BytesTrie().frombytes(serialized.names_by_key)
        self._degrees = marisa_trie.RecordTrie("<I").frombytes(serialized.degrees_by_name)
        self._has_key = lru_cache(1 << 18)(self._names.__contains__)
        self._has_prefix = lru_cache(1 << 18)(lambda key, names=self._names: any(names.iterkeys(f"{key} ")))

    def get_degree(self, name: str) -> int:
        """Return the number of selected edges of the concept `name`. Raises `KeyError` if it has none."""
        [(degree,)] = self._degrees[name]
        return degree

    def get_names(self, key: str) -> list[str]:
        """Return the concept names of highest degree that have the `key` of a `PhraseMatch`."""
        names = sorted(name.decode() for name in self._names[key])
        return sorted(names, key=self.get_degree, reverse=True)[:_MAX_NAMES_PER_PHRASE]

    def list_highest_degree_names(self) -> list[str]:
        """Return the concept names of highest degree, which are the most likely to occur in a text."""
        return [name for name, _ in heapq.nlargest(_PREFETCHED_NAME_COUNT, self._degrees.items(), key=itemgetter(1))]

    def match_phrases(self, texts: Iterable[str]) -> list[PhraseMatch]:
        """Return the distinct matches in one question's `texts`.

        A match does not cross punctuation, is not a person's name, and does not consist only of stop words.
        """
        tokens = list(map(_classify_token, _TOKEN_PATTERN.findall("\n".join(texts))))
        person_names = {stem for stem, kind in tokens if kind == _PERSON_NAME}
        tokens = [(stem, kind) for stem, kind in tokens if stem not in _DETERMINERS]
        is_nested_by_key: dict[str, bool] = {}
        max_match_end = 0
        for start, (key, kind) in enumerate(tokens):
            if kind not in (_CONTENT_WORD, _LIGHT_VERB):
                continue
            has_content_word = kind == _CONTENT_WORD
            matches = [(key, start + 1)] if has_content_word and key not in person_names and self._has_key(key) else []
            for end, (stem, next_kind) in enumerate(tokens[start + 1 : start + _MAX_PHRASE_WORDS], start + 2):
                if next_kind == _PUNCTUATION or not self._has_prefix(key):
                    break
                key, has_content_word = f"{key} {stem}", has_content_word or next_kind == _CONTENT_WORD
                if has_content_word and self._has_key(key):
                    matches.append((key, end))
            for key, end in reversed(matches):
                is_nested_by_key[key] = is_nested_by_key.get(key, True) and end <= max_match_end
                max_match_end = max(max_match_end, end)
        return [PhraseMatch(*item) for item in is_nested_by_key.items()]


@lru_cache(1 << 18)
def _classify_token(token: str) -> tuple[str, int]:
    """Return the stem of `token` and its kind, such as `_CONTENT_WORD`."""
    word = token.lower()
    if not word[0].isalnum():
        return word, _PUNCTUATION
    if word in _DETERMINERS:
        return word, _STOP_WORD
    if is_stop_word(word):
        return get_stem(word), _LIGHT_VERB if (get_pos_tag(word) or "").startswith("VB") else _STOP_WORD
    return get_stem(word), _PERSON_NAME if is_person_name(token) else _CONTENT_WORD


def _build_tries(degrees: dict[str, int]) -> _SerializedTries:
    def iter_keys_and_names() -> Iterator[tuple[str, bytes]]:
        for name in degrees:
            words = [word for word in split_words(name) if word not in _DETERMINERS]
            if 0 < len(words) <= _MAX_PHRASE_WORDS:
                yield " ".join(map(get_stem, words)), name.encode()

    degree_trie = marisa_trie.RecordTrie("<I", ((name, (degree,)) for name, degree in degrees.items()))
    return _SerializedTries(marisa_trie.BytesTrie(iter_keys_and_names()).tobytes(), degree_trie.tobytes())
