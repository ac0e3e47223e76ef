"""Find the sentences that contain both concepts of a fact."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from xxhash import xxh3_128_hexdigest

from ...text.content_text import TextFilter
from ...text.words import split_words
from .documents import Shard, iter_sentences

Span = tuple[int, int]
_JOINED_BEFORE, _JOINED_AFTER = re.compile(r"\w[-'’]"), re.compile(r"[-'’]\w")


class Aligner:
    """A shard job that returns each sentence with the indexes of the (head, tail) `pairs` whose words it contains.

    It drops the sentences that `text_filter` blocks and, with `clean_only`, malformed ones. For speed it compares
    words; `find_spans` later verifies the pairs that are used, by characters.
    """

    def __init__(self, pairs: Sequence[tuple[str, str]], text_filter: TextFilter, *, clean_only: bool) -> None:
        self._text_filter, self._clean_only = text_filter, clean_only
        self.fingerprint = xxh3_128_hexdigest(repr(("ams 1", pairs, text_filter.fingerprint, clean_only)).encode())
        keys = {name: " ".join(split_words(name)) for name in {name for pair in pairs for name in pair}}
        self._pairs: defaultdict[str, dict[str, list[int]]] = defaultdict(dict)
        for pair_index, (head, tail) in enumerate(pairs):
            self._pairs[keys[head]].setdefault(keys[tail], []).append(pair_index)
        self._words = {key for key in keys.values() if " " not in key}
        self._phrases: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
        for key in set(keys.values()) - self._words:
            self._phrases[tuple(key.split()[:2])].append(key)

    def __call__(self, shard: Shard) -> tuple[list[tuple[str, list[int]]], Counter[str]]:
        dropped: Counter[str] = Counter()
        aligned = []
        for sentence in iter_sentences(shard, dropped, clean_only=self._clean_only):
            words = split_words(sentence)
            concepts = self.find_concepts(sentence, words)
            pair_indexes = [
                pair_index
                for head in self._pairs.keys() & concepts
                for tail in self._pairs[head].keys() & concepts
                for pair_index in self._pairs[head][tail]
            ]
            if not pair_indexes:
                dropped["sentences: hold both concepts of no usable fact"] += 1
            elif reason := self._text_filter.find_block_reason(sentence):
                dropped[f"sentences: {reason}"] += 1
            else:
                aligned.append((sentence, sorted(pair_indexes)))
        return aligned, dropped

    def find_concepts(self, sentence: str, words: list[str]) -> set[str]:
        """Return the normalized names of the concepts that occur in `sentence`, whose tokens are `words`."""
        concepts = self._words.intersection(words)
        if starts := self._phrases.keys() & pairwise(words):
            padded_text = f" {' '.join(words)} "
            concepts.update(
                phrase for start in starts for phrase in self._phrases[start] if f" {phrase} " in padded_text
            )
        return concepts


def find_spans(lowered: str, name: str, *, reject_compounds: bool) -> Iterator[Span]:
    """Yield the spans of `name` as whole words in `lowered`. `reject_compounds` skips `well-known` and `dog's`."""
    start = lowered.find(name)
    while start >= 0:
        end = start + len(name)
        before, after = lowered[max(start - 2, 0) : start], lowered[end : end + 2]
        is_whole_word = not (before[-1:].isalnum() or after[:1].isalnum())
        if is_whole_word and not (
            reject_compounds and (_JOINED_BEFORE.fullmatch(before) or _JOINED_AFTER.fullmatch(after))
        ):
            yield start, end
        start = lowered.find(name, start + 1)


def lowercase_preserving_offsets(text: str) -> str:
    """Return `text` in lowercase with unchanged offsets. `İ` is the only character that `str.lower` expands."""
    return text.replace("İ", "I").lower()
