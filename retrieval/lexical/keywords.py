"""Keywords as in Chang et al., section 3.1: lemmatized nouns, verbs and adjectives, without stop words or names."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from ...text.lexicon import STOP_WORDS, get_lemma, get_pos_tag, is_person_name

# A token is a title with the name that follows it, or a word with its clitic: "Dr. Brown", "didn't", "dog's".
_TOKEN_PATTERN = re.compile(r"\b(?:(?:Mrs?|Ms|Dr|Miss|Prof)\.? +[A-Z]\w*|[^\W\d_][^\W_]*(?:['’][^\W\d_]+)*)")
_CLITIC_PATTERN = re.compile(r"(?i)(?:['’](?:s|d|m|ll|re|ve))+$")
_CONTENT_TAGS = ("NN", "VB", "JJ")


def split_tokens(text: str) -> list[str]:
    """Return the word tokens of `text`, in their original case."""
    return _TOKEN_PATTERN.findall(unicodedata.normalize("NFC", text))


def extract_keywords(texts: Iterable[str]) -> list[str]:
    """Return the distinct keywords of one question's `texts`, in order of appearance."""
    keywords: dict[str, None] = {}
    person_names = []
    for keyword, names_person in map(_analyze_token, split_tokens("\n".join(texts))):
        if names_person:
            person_names.append(keyword)
        else:
            keywords[keyword] = None
    for keyword in ("", *person_names):  # a lower-case "ash" is a name too if the question has "Ash"
        keywords.pop(keyword, None)
    return list(keywords)


@lru_cache(1 << 18)
def _analyze_token(token: str) -> tuple[str, bool]:
    """Return the keyword of `token`, or an empty string if it has none, and whether it is a person's name."""
    token = _CLITIC_PATTERN.sub("", token)
    word = token.lower().replace("’", "'")
    if len(word) < 2 or word in STOP_WORDS or word.endswith("n't") or " " in word:
        return "", False
    if is_person_name(token):
        return word, True
    tag = get_pos_tag(word) or ("RB" if word.endswith("ly") else "NN")
    if not tag.startswith(_CONTENT_TAGS) or get_lemma(word) in STOP_WORDS:
        return "", False
    return get_lemma(word), False
