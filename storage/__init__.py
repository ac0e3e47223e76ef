"""The home directory, the catalog, downloads, file input and output, and the exception hierarchy."""

from .errors import (
    DependencyError,
    InputError,
    ModelError,
    NoDataError,
    ParameterError,
    QueryError,
    SensegraphError,
    ServiceError,
)
from .home import Home, Source

__all__ = [
    "DependencyError",
    "Home",
    "InputError",
    "ModelError",
    "NoDataError",
    "ParameterError",
    "QueryError",
    "SensegraphError",
    "ServiceError",
    "Source",
]
