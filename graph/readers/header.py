"""Detect a header with unknown column names in a table that was declared to have no header."""

from collections import Counter
from collections.abc import Collection, Sequence

from ...storage.columns import split_column_name
from ...storage.tables import normalize_column_name

_HEADER_WORDS = frozenset(
    """arg argument attribute col column concept destination dst edge entity feature from head item key link name
    node obj object pred predicate prop property rel relation relationship source src subj subject tail target term
    thing to type value verb word""".split()  # noqa: SIM905
)


def is_probable_header(
    first_row: Sequence[str], later_relations: Counter[str], known_relations: Collection[str]
) -> bool:
    """Return whether the head, relation and tail in `first_row` are more likely column names than a fact.

    A header's relation cell is in neither `known_relations` nor `later_relations`, the counts for the other rows.
    """
    known_keys = set(map(normalize_column_name, known_relations))
    _, relation, _ = map(str.strip, first_row)
    if normalize_column_name(relation) in known_keys.union(map(normalize_column_name, later_relations)):
        return False
    is_head_name, is_relation_name, is_tail_name = (
        bool(words) and _HEADER_WORDS.issuperset(words) for words in map(split_column_name, first_row)
    )
    if is_relation_name or (is_head_name and is_tail_name):
        return True
    if not later_relations:
        return False
    recurring_count = sum(
        count for name, count in later_relations.items() if count > 1 or normalize_column_name(name) in known_keys
    )
    is_capitalized = all(cell.strip()[:1].isupper() for cell in first_row)
    differs_in_case = is_capitalized and not any(name.strip()[:1].isupper() for name in later_relations)
    return differs_in_case or 2 * recurring_count > later_relations.total()
