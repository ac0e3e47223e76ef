"""The engine interface, and the helpers that both engines use."""

import math
import os
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...storage import Home, InputError, NoDataError, Source
from ...storage.home import Manifest
from .query_worker import QueryLimits

if TYPE_CHECKING:
    import polars as pl

Record = Sequence[Any]
Parameters = Mapping[str, Any]


class Engine(ABC):
    """A Cypher engine that serves the facts of `home`. Its methods raise `ServiceError` if it fails."""

    name: str

    def __init__(self, home: Home) -> None:
        self._home = home

    @abstractmethod
    def open(self) -> Manifest:
        """Prepare to read the current facts, and return the manifest of the sources that the graph holds."""

    def get_change_marker(self) -> object:
        """Return a value that is cheap to get and changes whenever the result of `open` may."""
        with suppress(FileNotFoundError):
            status = (self._home.path / "home.json").stat()
            return status.st_ino, status.st_mtime_ns, status.st_size

    def read_facts(self, sources: Sequence[Source]) -> pl.DataFrame:
        """Return the stored facts of `sources`: head, relation, tail, weight, source and id."""
        return read_facts(self._home, sources)

    @abstractmethod
    def check_write_access(self, manifest: Manifest, take_over: bool = False) -> None:
        """Raise `ServiceError` if the home of `manifest` may not write here. `take_over` overrides another owner."""

    @abstractmethod
    def publish(self, manifest: Manifest) -> None:
        """Make the graph hold exactly the sources of `manifest`. The caller holds the write lock."""

    @abstractmethod
    def run(self, query: str, parameters: Parameters) -> list[Record]:
        """Return the rows of the internal `query` with `parameters`. It is not translated or limited."""

    @abstractmethod
    def run_batch(self, name: str, items: Sequence[Parameters], shared: Parameters) -> Sequence[list[Record]]:
        """Return the unordered rows of the query `name` for each of `items`, whose parameters add to `shared`.

        Rows start with a score, a fact ID and a source. With a shared `limit`, they include at least that many of the
        best. The query needs a file in `queries/`, and one for each engine in `queries/batch/`.
        """

    def fetch_value(self, query: str, **parameters: object) -> Any:
        """Return the one value that the internal `query` gives with `parameters`."""
        ((value,),) = self.run(query, parameters)
        return value

    def estimate_scan_cost(self) -> float:
        """Return the number of lookups by name that cost as much as one scan; infinity if the engine never scans."""
        return math.inf

    @abstractmethod
    def prepare_user_query(self, query: str, parameters: Parameters, limits: QueryLimits) -> Callable[[], Any]:
        """Return a picklable function that gives the columns and rows of `query` with `parameters`, within `limits`."""

    @abstractmethod
    def close(self) -> None:
        """Release the connections of this process."""


@cache
def read_query(name: str) -> str:
    """Return the text of `queries/{name}.cypher`, without its comment lines."""
    text = (Path(__file__).parent.parent / "queries" / f"{name}.cypher").read_text("utf-8")
    return re.sub(r"(?m)^//.*\n", "", text)


def quote_identifier(identifier: str) -> str:
    """Return `identifier` in backticks, escaped for Cypher."""
    return "`" + identifier.replace("`", "``") + "`"


class NothingLoadedError(NoDataError):
    """The home has no sources."""


def make_empty_graph_error(home: Home) -> NothingLoadedError:
    """Return the error that says that `home` has no sources."""
    return NothingLoadedError(f"no facts are loaded in {home.path}; start with `sensegraph load conceptnet`")


def read_facts(home: Home, sources: Sequence[Source]) -> pl.DataFrame:
    """Return the facts of `sources` from the Parquet files of `home`. Raises `InputError` for a damaged file."""
    import polars as pl

    frames = []
    for source in sources:
        try:
            frames.append(pl.read_parquet(home.facts / source.facts_file, glob=False))
        except OSError, pl.exceptions.PolarsError:
            cause = f"the facts of {source.name!r} are missing or damaged; load it again with `replace=True`"
            raise InputError(home.facts / source.facts_file, cause) from None
    return pl.concat(frames)


def list_concept_names(facts: pl.DataFrame) -> pl.Series:
    """Return the distinct heads and tails of `facts`, in order of first appearance."""
    return facts["head"].clone().append(facts["tail"]).unique(maintain_order=True).rename("name")


_INHERITED: list[object] = []


class PerProcess[T]:
    """A handle that each process creates with `opener` on first use.

    A handle inherited through a fork is never released, because using, closing or collecting it hangs the child or
    closes the parent's connection.
    """

    def __init__(self, opener: Callable[[], T]) -> None:
        self._opener = opener
        self._handles: dict[int, T] = {}
        self._locks: dict[int, threading.Lock] = {}

    def get(self) -> T:
        """Return the handle of this process, creating it if necessary."""
        process_id = os.getpid()
        if process_id not in self._handles:
            with self._locks.setdefault(process_id, threading.Lock()):
                if process_id not in self._handles:
                    self._handles[process_id] = self._opener()
        return self._handles[process_id]

    def take(self) -> T | None:
        """Remove and return the handle of this process, or None if it has none."""
        return self._handles.pop(os.getpid(), None)

    def __getstate__(self) -> dict[str, object]:
        return {"_opener": self._opener, "_handles": {}, "_locks": {}}

    def __del__(
        self, process_id: Callable[[], int] = os.getpid, retain: Callable[[object], None] = _INHERITED.append
    ) -> None:
        for owner, handle in self._handles.items():
            if owner != process_id():
                retain(handle)
