"""Classify a text by the content filter's term lists, which are in `wordlists/`.

A line of a list is a phrase. Spaces separate its words, and `|` separates the alternatives for one word. `^` and `$`
match the start and the end of the text. In a phrase of one word, `*` matches any letters. The last word also matches
with a final `s`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from functools import cache
from itertools import pairwise, product
from pathlib import Path

from xxhash import xxh3_128_hexdigest

from .words import split_words


class Category(IntEnum):
    """The bits of a classification. An `IntFlag` would be several times slower over millions of names."""

    BLOCKED = 1
    """Contains a slur, an obscenity or a sexual term."""
    INSULT = 2
    NEGATIVE = 4
    GROUP_TERM = 8
    """Contains a word for a group of people, as "chinese restaurant" does."""
    GROUP_HINT = 16
    PEOPLE = 32
    NEUTRAL = 64
    """Consists of words that are safe to say of any group."""
    INNOCENT = 128
    GROUP = 256
    """Names a group of people, as "old people" does."""
    AMBIGUOUS = 512
    """An ordinary word that ConceptNet marks as offensive or sexual in one of its senses."""
    EVENT = 1024
    STIGMATIZED = 2048
    ROMANTIC = 4096
    SUGGESTIVE = 8192


_CATEGORY_BY_LIST_NAME = {
    "blocked": Category.BLOCKED,
    "insults": Category.INSULT,
    "negative": Category.NEGATIVE,
    "groups": Category.GROUP_TERM,
    "group_hints": Category.GROUP_HINT,
    "stigmatized": Category.STIGMATIZED,
    "romantic": Category.ROMANTIC,
    "suggestive": Category.SUGGESTIVE,
    "people": Category.PEOPLE,
    "neutral": Category.NEUTRAL,
    "innocent": Category.INNOCENT,
}
_SAFE_FOR_GROUPS = Category.NEUTRAL | Category.GROUP_TERM | Category.GROUP_HINT | Category.PEOPLE
_FUNCTION_WORDS = frozenset(split_words("a an the of in on at to for from by with about and or who is are s"))
_EVENT_SUBJECTS = frozenset(("personx", "persony", "personz"))
_MAX_GROUP_NAME_WORDS = 5
_MAX_CACHED_WORDS = 1 << 18
# The modules that decide what is blocked, relative to the package root. They are hashed, not imported.
_RULE_MODULE_PATTERNS = ("text/content_*.py", "retrieval/filtering/content_*.py")
_PACKAGE_ROOT = Path(__file__).parent.parent

Phrase = tuple[str, ...]


class TermMatcher:
    """Finds categorized phrases among words.

    `phrases` pairs each phrase with its `Category`. Words that match an `INNOCENT` phrase match nothing else, and a
    literal word takes precedence over a pattern.
    """

    def __init__(self, phrases: Iterable[tuple[Phrase, int]]) -> None:
        self._words: defaultdict[str, int] = defaultdict(int)
        self._phrases: defaultdict[Phrase, int] = defaultdict(int)
        self._lengths: defaultdict[Phrase, set[int]] = defaultdict(set)
        patterns: defaultdict[int, list[str]] = defaultdict(list)
        for phrase, category in phrases:
            if "*" in phrase[0]:
                patterns[category].append(f"^{phrase[0]}$".replace("^*", "").replace("*$", ""))
                continue
            last = len(phrase) - 1 - (phrase[-1] == "$")
            for form in (phrase, (*phrase[:last], f"{phrase[last]}s", *phrase[last + 1 :])):
                if len(form) == 1:
                    self._words[form[0]] |= category
                else:
                    self._phrases[form] |= category
                    self._lengths[form[:2]].add(len(form))
        self._patterns = [(category, _compile_patterns(expressions)) for category, expressions in patterns.items()]
        self._word_cache: dict[str, int] = {}

    def _categorize_word(self, word: str) -> int:
        if (categories := self._word_cache.get(word)) is None:
            if len(self._word_cache) > _MAX_CACHED_WORDS:
                self._word_cache = {}
            categories = self._words.get(word) or sum(bit for bit, pattern in self._patterns if pattern.search(word))
            categories = self._word_cache[word] = Category.INNOCENT if categories & Category.INNOCENT else categories
        return categories

    def categorize_words(self, words: Sequence[str]) -> list[int]:
        """Return the `Category` bits of each of the lower-case `words`, from every phrase that covers it."""
        categories = list(map(self._categorize_word, words))
        padded = ("^", *words, "$")
        if self._lengths.keys().isdisjoint(pairs := list(pairwise(padded))):
            return categories
        for start, pair in enumerate(pairs):
            for length in self._lengths.get(pair, ()):
                if phrase_categories := self._phrases.get(padded[start : start + length]):
                    for index in range(max(start - 1, 0), min(start - 1 + length, len(words))):
                        categories[index] |= phrase_categories
        return [Category.INNOCENT if bits & Category.INNOCENT else bits for bits in categories]


def _compile_patterns(patterns: list[str]) -> re.Pattern[str]:
    prefixes = "|".join(pattern[1:] for pattern in patterns if pattern.startswith("^"))
    others = [pattern for pattern in patterns if not pattern.startswith("^")]
    return re.compile("|".join([f"^(?:{prefixes})", *others] if prefixes else others))


@cache
def _read_word_list(name: str) -> str:
    return (Path(__file__).parent / "wordlists" / f"{name}.txt").read_text("utf-8")


def _expand_word_list(name: str) -> Iterator[Phrase]:
    for line in _read_word_list(name).splitlines():
        if line and not line.startswith("#"):
            yield from product(*(word.split("|") for word in line.split()))


@cache
def _load_matcher() -> TermMatcher:
    return TermMatcher(
        (phrase, category) for name, category in _CATEGORY_BY_LIST_NAME.items() for phrase in _expand_word_list(name)
    )


@cache
def get_rules_fingerprint() -> str:
    """Return a hash of the content filter's term lists and modules, which keys everything cached from them."""
    paths = [path for pattern in _RULE_MODULE_PATTERNS for path in sorted(_PACKAGE_ROOT.glob(pattern))]
    modules = [path.read_text("utf-8") for path in paths]
    return xxh3_128_hexdigest("".join([*modules, *map(_read_word_list, _CATEGORY_BY_LIST_NAME)]).encode())


def classify_text(text: str) -> int:
    """Return the `Category` bits of `text`, which is a concept's name, an event or a sentence."""
    words = split_words(text)
    word_categories = _load_matcher().categorize_words(words)
    categories = 0
    for bits in word_categories:
        categories |= bits
    if not _EVENT_SUBJECTS.isdisjoint(words):
        return categories & ~Category.NEUTRAL | Category.EVENT
    if not categories:
        return 0
    content = [bits for word, bits in zip(words, word_categories, strict=True) if word not in _FUNCTION_WORDS]
    is_neutral = bool(content) and all(bits & _SAFE_FOR_GROUPS for bits in content)
    categories = categories | Category.NEUTRAL if is_neutral else categories & ~Category.NEUTRAL
    return categories | Category.GROUP if _is_group_name(content, categories) else categories


def _is_group_name(word_categories: list[int], categories: int) -> bool:
    """Accept "women", "pretty girl", "old people" and "people from mexico", but not "chinese restaurant"."""
    if not 0 < len(word_categories) <= _MAX_GROUP_NAME_WORDS:
        return False
    has_modifier = categories & (Category.GROUP_TERM | Category.GROUP_HINT | Category.STIGMATIZED)
    return bool(word_categories[-1] & Category.GROUP_TERM or (has_modifier and categories & Category.PEOPLE))
