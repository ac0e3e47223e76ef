"""Split texts into words, and reduce words to stems for comparison."""

import re
from functools import lru_cache

from .lexicon import STOP_WORDS, get_lemma, get_pos_tag, remove_inflection

_NON_ASCII_PUNCTUATION = re.compile(r"[^\w\x00-\x7f]")
_PUNCTUATION_TO_SPACE = bytes(code if code > 127 or chr(code).isalnum() else 32 for code in range(256))


def split_words(text: str) -> list[str]:
    """Return the runs of letters and digits in `text`, in lower case."""
    if not text.isascii():
        text = _NON_ASCII_PUNCTUATION.sub(" ", text)
    # Translating bytes is several times as fast as a regular expression.
    return text.lower().encode().translate(_PUNCTUATION_TO_SPACE).decode().split()


@lru_cache(1 << 19)
def get_stem(word: str) -> str:
    """Return the form shared by all inflections of `word`. Unlike `get_lemma`, this maps `painting` to `paint`."""
    # For a word that the lexicon lacks, `get_lemma` has already called `remove_inflection`.
    return remove_inflection(get_lemma(word)) if get_pos_tag(word) else get_lemma(word)


@lru_cache(1 << 19)
def get_content_stems(text: str) -> tuple[str, ...]:
    """Return the stems of the words of `text` that are not stop words, or of all its words if there are none."""
    words = split_words(text)
    return tuple(map(get_stem, [word for word in words if not is_stop_word(word)] or words))


def is_stop_word(word: str) -> bool:
    """Return whether the lower-case `word` is on the stop list or is a single ASCII character."""
    return word in STOP_WORDS or (len(word) == 1 and word.isascii())
