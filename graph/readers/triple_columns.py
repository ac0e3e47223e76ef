"""Map the columns of a table to the parts of a fact."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...storage.columns import IGNORE, ColumnRoles, normalize_roles, split_column_name
from ...storage.tables import normalize_column_name
from .collector import TRIPLE

# In order of preference: beside source and target, "from" and "start" are more likely dates.
_ENDPOINT_NAMES = (("head", "tail"), ("subject", "object"), ("node1", "node2"), ("subj", "obj"),
                   ("concept1", "concept2"), ("entity1", "entity2"), ("h", "t"), ("s", "o"), ("source", "target"),
                   ("from", "to"), ("start", "end"))  # fmt: skip
# KGTK's `label` is the relation, unless another column is.
_ROLE_NAMES = {
    "relation": ("relation", "predicate", "rel", "relationship", "pred", "r", "p", "type", "label"),
    "weight": ("weight", "score", "confidence"),
    "truth": ("label", "truth", "istrue"),
    "negated": ("negated", "isnegated", "negative", "isnegative", "negation", "neg", "isneg", "isfalse"),
    "head_text": ("node1;label",),
    "tail_text": ("node2;label",),
}
_USER_ROLES = (*TRIPLE, "weight", "truth", "negated")
_NEGATION_WORDS = {"neg", "negate", "negated", "negation", "negative", "not", "false", "incorrect", "invalid"}
_TRUTH_WORDS = {"correct", "holds", "label", "plausible", "polarity", "true", "truth", "valid"}


class FlagColumn(NamedTuple):
    """An unused column whose `name` suggests a truth or negation flag. `false_fact_value` would mark a false fact."""

    name: str
    false_fact_value: bool


@dataclass(frozen=True, slots=True)
class TripleColumns:
    """The roles of one set of column names.

    Attributes:
        by_role: The column name of each role.
        unused: The columns without a role, except ignored ones.
        flag_candidates: The unused columns that may mark false facts.
    """

    by_role: dict[str, str]
    unused: tuple[str, ...] = ()
    flag_candidates: tuple[FlagColumn, ...] = ()

    @property
    def mapped_count(self) -> int:
        """The number of columns with a role; 0 unless head, relation and tail are among them."""
        return len(self.by_role) if self.by_role.keys() >= set(TRIPLE) else 0


def normalize_triple_roles(roles: ColumnRoles) -> dict[str, list[str]]:
    """Return the user's `roles` as lists of names. Raises `ParameterError` for a role that a fact does not have."""
    return normalize_roles(roles, _USER_ROLES)


def assign_roles(names: Sequence[str], user_roles: ColumnRoles) -> TripleColumns:
    """Return the roles of the columns `names`, with `user_roles` taking precedence over default names.

    The result has no roles if a column in `user_roles` is missing.
    """
    unassigned = {normalize_column_name(name): name for name in names}
    user_roles = normalize_triple_roles(user_roles)
    for name in user_roles.pop(IGNORE, ()):
        unassigned.pop(normalize_column_name(name), None)
    by_role = {role: unassigned.pop(normalize_column_name(name), "") for role, (name,) in user_roles.items()}
    if not all(by_role.values()):
        return TripleColumns({})
    head, tail = max(_ENDPOINT_NAMES, key=lambda pair: sum(key in unassigned for key in pair))
    for role, keys in {"head": (head,), "tail": (tail,), **_ROLE_NAMES}.items():
        if role not in by_role and (key := next((key for key in keys if key in unassigned), None)):
            by_role[role] = unassigned.pop(key)
    words = {name: set(split_column_name(name)) for name in unassigned.values()}
    flag_candidates = [
        FlagColumn(name, bool(words[name] & _NEGATION_WORDS))
        for name in words
        if words[name] & (_NEGATION_WORDS | _TRUTH_WORDS)
    ]
    return TripleColumns(by_role, tuple(unassigned.values()), tuple(flag_candidates))
