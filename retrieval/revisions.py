"""Cache a value that is derived from a graph, and rebuild it after each load or unload."""

import os
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from ..graph import Graph
from ..graph.engines.base import PerProcess
from ..graph.graph import Names
from ..storage.errors import ServiceError


class _Entry[Value](NamedTuple):
    revision: str
    value: Value


class RevisionCache[Value]:
    """Holds the result of `build` for the current revision of `graph`. It can be shared by threads and pickled.

    `fork_safe=False` declares that `build` uses polars, which hangs in a forked process.
    """

    def __init__(self, graph: Graph, build: Callable[[], Value], *, fork_safe: bool = True) -> None:
        self._graph, self._build, self._fork_safe = graph, build, fork_safe
        self._entry: _Entry[Value] | None = None
        self._lock, self._process_id = PerProcess(threading.Lock), os.getpid()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _process_id=os.getpid())

    def get_value(self) -> Value:
        """Refresh the graph and return the value for its revision, calling `build` if the revision is new.

        Raises `NoDataError` if no source is left, `ServiceError` if `build` would hang after a fork, and whatever
        `build` raises.
        """
        with self._lock.get():
            self._graph.refresh()
            revision = self._graph.revision
            if not self._entry or self._entry.revision != revision:
                if not self._fork_safe and self._process_id != os.getpid():
                    raise ServiceError("the loaded sources changed after this process forked; restart the workers")
                self._entry = _Entry(revision, self._build())
            return self._entry.value


def freeze_names(names: Names) -> Names:
    """Return `names` in a form that can be iterated again for each revision."""
    return names if names is None or isinstance(names, str) else tuple(names)
