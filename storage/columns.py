"""User-defined mappings from roles to the columns of a table."""

import re
from collections.abc import Mapping, Sequence

from .errors import ParameterError

ColumnRoles = Mapping[str, str | Sequence[str]]
"""Column names by role, such as `{"question": "Frage", "choice": ["A1", "A2"]}`."""

IGNORE = "ignore"
"""The role of columns that are not to be read."""


def normalize_roles(roles: ColumnRoles, single: Sequence[str], repeated: Sequence[str] = ()) -> dict[str, list[str]]:
    """Return `roles` with a list of column names for each role.

    Raises:
        ParameterError: A role in `single` has several columns, or a role is not in `single`, `repeated` or `ignore`.
    """
    normalized = {role: [names] if isinstance(names, str) else list(names) for role, names in roles.items() if names}
    for role, names in normalized.items():
        if role not in (valid_roles := (*single, *repeated, IGNORE)):
            raise ParameterError(f"a column role must be one of {', '.join(valid_roles)}, not {role!r}")
        if role in single and len(names) > 1:
            raise ParameterError(f"the role {role!r} takes one column, but got {len(names)}: {', '.join(names)}")
    return normalized


def split_column_name(name: str) -> list[str]:
    """Return the lower-case words of the column `name`, without digits: `wrongAnswer_2` gives wrong and answer."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
