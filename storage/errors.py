"""The exception hierarchy.

A message names a parameter in backticks, as `name` or `name=value`. The command line shows it as the matching option.
"""

from importlib.util import find_spec


class SensegraphError(Exception):
    """The base class of the errors that a caller can handle. The command line prints the message and exits with 2."""


class ParameterError(SensegraphError):
    """A parameter has an invalid value, names something that does not exist, or conflicts with another."""


class InputError(SensegraphError):
    """A file, or data in memory, cannot be read.

    Args:
        file: The name of the input.
        cause: What is wrong with it.
        location: A line number, or a description such as `row 3`.
    """

    def __init__(self, file: object, cause: str, location: int | str | None = None) -> None:
        super().__init__(str(file), cause, location)

    def __str__(self) -> str:
        file, cause, location = self.args
        if isinstance(location, int):
            location = f"line {location}"
        return f"{file}, {location}: {cause}" if location else f"{file}: {cause}"


class EncodingError(InputError):
    """A text file is not in the encoding in which it was read."""


class NoDataError(SensegraphError):
    """The operation has nothing to work on: no facts are loaded, an index is missing, or filters removed every item."""


class QueryError(SensegraphError):
    """A Cypher query is invalid, unsupported, or exceeds a limit."""


class ModelError(SensegraphError):
    """A model cannot be loaded, does not support the operation, or gives values that are not numbers."""


class ServiceError(SensegraphError):
    """A graph engine, the catalog, a download or a cluster failed, is unreachable, or is in use by another writer."""


class DependencyError(SensegraphError):
    """An optional package is not installed."""


def require_extra(extra: str, *modules: str) -> None:
    """Raise `DependencyError`, naming the package extra `extra`, unless all of `modules` can be imported."""
    if not all(map(find_spec, modules)):
        raise DependencyError(f"the '{extra}' extra is not installed: run pip install '.[{extra}]' in the checkout")
