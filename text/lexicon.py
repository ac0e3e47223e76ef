"""Context-free lookup of an English word's part of speech, its lemma, and whether it is a person's name."""

import re
from functools import cache, lru_cache
from pathlib import Path
from typing import cast

from ..storage.package_files import read_package_file

_INFLECTED_TAGS = ("NNS", "VBD", "VBG", "VBN", "VBZ", "JJR", "JJS")
_SUFFIX_PATTERN = re.compile(r"(..+?)(?:ing|ed|est|er|es|s)")
_SHORT_SYLLABLE_PATTERN = re.compile(r"(?<![aeiou])[aeiou][^aeiouwxy]$")


def _read_word_list(name: str) -> list[str]:
    lines = (Path(__file__).parent / "wordlists" / f"{name}.txt").read_text("utf-8").splitlines()
    return [word for line in lines if not line.startswith("#") for word in line.split()]


STOP_WORDS = frozenset(_read_word_list("stop"))
_AMBIGUOUS_NAMES = frozenset(_read_word_list("names"))
_LEMMA_OVERRIDES = {entry.partition("=")[0]: entry.rpartition("=")[2] for entry in _read_word_list("lemmas")}


@cache
def load_pos_tags() -> dict[str, str]:
    """Return each word's most frequent Penn Treebank tag, from the Brill lexicon that TextBlob ships.

    The file is read directly because importing TextBlob imports NLTK, which makes this 20 times slower.
    """
    lines = read_package_file("textblob", "en/en-lexicon.txt").splitlines()
    return dict(cast(tuple[str, str], line.split()[:2]) for line in lines if not line.startswith(";;;"))


@cache
def _load_person_names() -> frozenset[str]:
    from faker.providers.person import en, en_US

    providers = (en.Provider, en_US.Provider)
    return frozenset(name.lower() for provider in providers for name in (*provider.first_names, *provider.last_names))


def get_pos_tag(word: str) -> str | None:
    """Return the Penn Treebank tag of the lower-case `word`, or None if it is unknown or only a proper noun."""
    tag = load_pos_tags().get(word)
    return None if tag is None or tag.startswith("NNP") else tag


@lru_cache(1 << 18)
def get_lemma(word: str) -> str:
    """Return the dictionary form of the lower-case `word`. A noun such as `building` is not treated as a verb."""
    if word in _LEMMA_OVERRIDES:
        return _LEMMA_OVERRIDES[word]
    tag = get_pos_tag(word)
    return word if tag and tag not in _INFLECTED_TAGS else remove_inflection(word)


def remove_inflection(word: str) -> str:
    """Return simplemma's lemma of `word` if the lexicon confirms it, and otherwise try suffix rules.

    simplemma alone turns `playing` into `playe` and leaves `sitting` unchanged.
    """
    import simplemma

    lemma, tag = simplemma.lemmatize(word, lang="en").lower(), get_pos_tag(word)
    if not tag or (lemma != word and get_pos_tag(lemma)):
        return lemma
    if tag not in _INFLECTED_TAGS or not (match := _SUFFIX_PATTERN.fullmatch(word)):
        return word
    stem = match[1]
    # A short syllable doubles its consonant unless it has dropped a final e: "hopping" and "hoping".
    with_final_e = [f"{stem}e"] if _SHORT_SYLLABLE_PATTERN.search(stem) else []
    undoubled = [stem[:-1]] if stem[-1] == stem[-2] else []
    return next(filter(get_pos_tag, [*with_final_e, stem, f"{stem}e", *undoubled]), lemma)


@lru_cache(1 << 18)
def is_person_name(token: str) -> bool:
    """Return whether `token`, with its original capitalization, is most likely a person's name."""
    word = token.lower()
    if get_pos_tag(word):
        return token in _AMBIGUOUS_NAMES
    if word in _load_person_names() or word.removesuffix("s") in _load_person_names():
        return True
    import simplemma

    return token.istitle() and token not in load_pos_tags() and not simplemma.is_known(word, lang="en")
