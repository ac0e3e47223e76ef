"""Relation definitions: names, sentence templates and symmetry."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from ..storage import InputError, Source
from ..storage.files import InputFile
from ..storage.tables import normalize_column_name, read_rows

MAX_RELATIONS = 500  # the embedded engine has a table for each, and every query visits them all
MAX_RELATION_LENGTH = 200

LEXICAL_RELATIONS = (
    "DerivedFrom",
    "EtymologicallyDerivedFrom",
    "EtymologicallyRelatedTo",
    "ExternalURL",
    "FormOf",
    "HasContext",
)
"""Relations that describe a word's form, origin or usage rather than its meaning."""
UNINFORMATIVE_RELATIONS = (*LEXICAL_RELATIONS, "RelatedTo")

_SLOT = re.compile(r"(\{head\}|\{tail\})")
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[_\s]+")
_FIELD_BY_COLUMN = {"relation": "name", "name": "name", "template": "template", "negation": "negation",
            "negative": "negation", "symmetric": "symmetric", "symmetry": "symmetric"}  # fmt: skip
BOOLEAN_LITERALS = {"1": True, "1.0": True, "true": True, "yes": True, "y": True, "t": True,
                    "0": False, "0.0": False, "-1": False, "false": False, "no": False, "n": False,
                    "f": False}  # fmt: skip


class Relation(msgspec.Struct, frozen=True):
    """The definition of a relation.

    Attributes:
        name: The relation name, such as `IsA`.
        template: A sentence with the slots `{head}` and `{tail}`.
        negation: The template of the negated sentence.
        symmetric: Whether the relation holds in both directions.
    """

    name: str
    template: str
    negation: str
    symmetric: bool = False

    def format_sentence(self, head: str, tail: str) -> str:
        """Return `template` with its slots replaced by `head` and `tail`."""
        return fill_template(self.template, head, tail)


class TemplateParts(NamedTuple):
    """A template split at its two slots. `first_slot` and `second_slot` are `{head}` and `{tail}`, in either order."""

    before: str
    first_slot: str
    between: str
    second_slot: str
    after: str


@cache
def split_template(template: str) -> TemplateParts:
    """Split `template` at `{head}` and `{tail}`. Any other braces are literal text."""
    return TemplateParts(*_SLOT.split(template))


def fill_template(template: str, head: str, tail: str) -> str:
    """Return `template` with its slots replaced by `head` and `tail`, whose own braces are literal text."""
    parts = split_template(template)
    if parts.first_slot == "{head}":
        return f"{parts.before}{head}{parts.between}{tail}{parts.after}"
    return f"{parts.before}{tail}{parts.between}{head}{parts.after}"


def define_relation(name: str, template: str = "", negation: str = "", symmetric: bool = False) -> Relation:
    """Return the relation `name`, deriving an empty `template` or `negation` from the name.

    For example, `grows_in` gives "{head} grows in {tail}". `symmetric` is stored unchanged.
    """
    words = " ".join(_WORD_BREAK.split(re.split("[/:#]", name)[-1] or name)).lower().strip()
    template = template or f"{{head}} {_SLOT.sub('', words)} {{tail}}"
    return Relation(name, template, negation or f"it is not true that {template}", symmetric)


@cache
def get_builtin_relations() -> dict[str, Relation]:
    """Return the ConceptNet and ATOMIC relations defined in `relations.tsv`, by name."""
    file = InputFile.from_path(Path(__file__).with_name("relations.tsv"))
    return {str(definition["name"]): define_relation(**definition) for definition in read_definitions(file)}  # type: ignore[arg-type]


def collect_relations(sources: Iterable[Source]) -> dict[str, Relation]:
    """Return the relations in `sources` by name. User definitions override built-in ones field by field."""
    sources = list(sources)
    fields_by_name = {name: msgspec.structs.asdict(relation) for name, relation in get_builtin_relations().items()}
    for definition in (definition for source in sources for definition in source.templates):
        fields_by_name[str(definition["name"])] = fields_by_name.get(str(definition["name"]), {}) | definition
    names = sorted({name for source in sources for name in source.relations})
    return {name: define_relation(**fields_by_name.get(name, {"name": name})) for name in names}  # type: ignore[arg-type]


class RelationNameResolver:
    """Maps spelling variants of a relation name to one canonical name.

    The embedded engine's table names are case-insensitive. Built-in names and `in_use` are canonical from the start.
    """

    def __init__(self, in_use: Iterable[str] = ()) -> None:
        self._by_key = {normalize_column_name(name): name for name in (*get_builtin_relations(), *in_use)}

    def __call__(self, text: str) -> str:
        """Return the canonical name for `text`. The first spelling of a new relation becomes canonical."""
        name = re.sub(r"^/r/|^at:(?=[xo][A-Z])|/$", "", " ".join(text.split()))
        name = name.replace(".", "_")  # the embedded engine parses a dot as a database qualifier
        if name.lower() == "concept":  # the name of the embedded engine's node table
            name += "_"
        return self._by_key.setdefault(normalize_column_name(name), name)


def read_definitions(file: InputFile) -> list[dict[str, str | bool]]:
    """Return the non-empty cells of each row of `file`, a table of relation, template, negation and symmetric.

    Raises `InputError` for a missing name, a template without both slots, or an invalid boolean.
    """

    def is_header(keys: Sequence[str]) -> int:
        fields = {_FIELD_BY_COLUMN[key] for key in keys if key in _FIELD_BY_COLUMN}
        return len(fields) if "name" in fields and len(fields) > 1 else 0

    definitions = []
    for location, row in read_rows(file, is_header, "the columns relation and template"):
        cells = {
            _FIELD_BY_COLUMN.get(normalize_column_name(key)): " ".join(str(value).split())
            for key, value in row.items()
            if value is not None
        }
        definition: dict[str, str | bool] = {field: value for field, value in cells.items() if field and value}
        if "name" not in definition:
            raise InputError(file.name, "the relation column is empty", location)
        for field in definition.keys() & {"template", "negation"}:
            definition[field] = re.sub(r"(?i)\{\s*(head|tail)\s*\}", lambda m: f"{{{m[1].lower()}}}", cells[field])
            if sorted(_SLOT.findall(str(definition[field]))) != ["{head}", "{tail}"]:
                raise InputError(file.name, f"the {field} must contain {{head}} and {{tail}}, once each", location)
        if "symmetric" in definition:
            if cells["symmetric"].lower() not in BOOLEAN_LITERALS:
                raise InputError(file.name, f"symmetric is {cells['symmetric']!r}; expected yes or no", location)
            definition["symmetric"] = BOOLEAN_LITERALS[cells["symmetric"].lower()]
        definitions.append(definition)
    return definitions
