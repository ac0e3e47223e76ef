"""The `Fact` record, and the normalization of concept and event names."""

import re
import unicodedata

import msgspec
from xxhash import xxh3_64_intdigest

MAX_NAME_LENGTH = 2_000  # Neo4j cannot index a key of more than about 8 kB

_BLANK = re.compile(r"_{2,}")
_DETACHED_CLITIC = re.compile(r" (?=(?:n't|'s|'d|'ll|'ve|'re)\b)")
# Annotators wrote "person x", "personX", "PerosnX" and a bare "X"; "x-ray" must not match.
_PERSON = re.compile(
    r"\b(?:(?:person|perosn|peron|perso)[ -]?([xyz])(s?)\b"
    r"|(?<![-'.&/])(?<!an )([xy])\b(?![-/&]| ?(?:rays?|box|axis)\b))"
)


class Fact(msgspec.Struct, frozen=True, gc=False):
    """One edge of the graph.

    Attributes:
        head: The normalized name of the start concept.
        relation: The relation name, such as `IsA`.
        tail: The normalized name of the end concept.
        weight: The positive weight that the source gives the fact.
        source: The name of the source.
    """

    head: str
    relation: str
    tail: str
    weight: float
    source: str

    @property
    def id(self) -> int:
        """The 63-bit hash of `head`, `relation` and `tail`."""
        return compute_fact_id(self.head, self.relation, self.tail)


def compute_fact_id(head: str, relation: str, tail: str) -> int:
    """Return a 63-bit hash of `head`, `relation` and `tail`.

    It is stable across sources, engines and releases, and is used for tie-breaking and sampling.
    """
    return xxh3_64_intdigest(f"{head}\t{relation}\t{tail}".encode()) >> 1


def normalize_concept_name(text: str) -> str:
    """Return `text` trimmed and lower-cased, with underscores as spaces: `Ice_Cream` gives `ice cream`."""
    return " ".join(unicodedata.normalize("NFC", text).lower().replace("_", " ").split())


def normalize_event_name(text: str) -> str:
    """Return the ATOMIC event or tail `text` as a concept name with `___` and `PersonX`, and no final period."""
    name = " ___ ".join(map(normalize_concept_name, _BLANK.split(text))).rstrip(". ").lstrip()
    name = _DETACHED_CLITIC.sub("", name) if "'" in name else name
    return _PERSON.sub(_format_person_placeholder, name) if re.search("[xyz]", name) else name


def _format_person_placeholder(match: re.Match[str]) -> str:
    return f"Person{(match[1] or match[3]).upper()}" + ("'s" if match[2] else "")
