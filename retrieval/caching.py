"""Cache one-hop query results by keyword, and prefetch frequent keywords once lookups have cost as much as a scan."""

import copy
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from cachetools import FIFOCache

from ..graph import Graph, Selection
from ..graph.records import NeighborRecord
from .lexical.idf import Idf

_MAX_CACHED_FACTS = 3_000_000
_MIN_PREFETCH_THRESHOLD = 500  # lookups; the scan of a small graph is mostly fixed cost

# Guards every `KeywordCache`, and is never held during a query. A fork waits for it, so that the child process inherits
# consistent caches and a released lock.
_CACHE_LOCK = threading.Lock()
if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(
        before=_CACHE_LOCK.acquire, after_in_parent=_CACHE_LOCK.release, after_in_child=_CACHE_LOCK.release
    )


class KeywordCache[Value]:
    """A bounded cache that fetches its misses in one batch. It is thread-safe, fork-safe and picklable.

    Args:
        facts_per_entry: The most facts that one value holds, which determines the capacity. The oldest entries are
            evicted first, because a hit costs several times less in a FIFO cache than in an LRU cache.
        fetch: A function that returns the values of a list of keys, in order.
    """

    def __init__(self, facts_per_entry: int, fetch: Callable[[list[str]], Iterable[Value]]) -> None:
        self._entries: FIFOCache[str, Value] = FIFOCache(max(1, _MAX_CACHED_FACTS // facts_per_entry))
        self._fetch = fetch

    def __getstate__(self) -> dict[str, Any]:
        with _CACHE_LOCK:
            return self.__dict__ | {"_entries": copy.copy(self._entries)}

    def get_or_fetch_many(self, keys: Iterable[str]) -> dict[str, Value]:
        """Return the value of each of `keys`, even if they exceed the capacity. Raises whatever `fetch` raises."""
        values: dict[str, Any] = dict.fromkeys(keys)
        entries, missing_keys = self._entries, []
        with _CACHE_LOCK:
            for key in values:
                try:
                    values[key] = entries[key]
                except KeyError:
                    missing_keys.append(key)
        if missing_keys:
            fetched = dict(zip(missing_keys, self._fetch(missing_keys), strict=True))
            with _CACHE_LOCK:
                entries.update(fetched)
            values.update(fetched)
        return values


class NeighborPrefetcher:
    """Calls `Graph.fetch_neighbors`, and prefetches frequent names in one scan once lookups have cost as much.

    Args:
        graph: The graph to query.
        selection: The sources and relations to use.
        limit: The number of facts to fetch for each name.
        list_frequent_names: A function that returns the names to prefetch.
        idf: The IDF by which a name's weights are multiplied. The default is 1 for every name.
    """

    def __init__(
        self,
        graph: Graph,
        selection: Selection,
        limit: int,
        list_frequent_names: Callable[[], Iterable[str]],
        idf: Idf | None = None,
    ) -> None:
        self._graph, self._selection, self._limit, self._idf = graph, selection, limit, idf
        self._list_frequent_names = list_frequent_names
        self._prefetch_threshold = max(_MIN_PREFETCH_THRESHOLD, graph.estimate_scan_cost())
        self._lookup_count = 0
        self._prefetched: Mapping[str, list[NeighborRecord]] | None = None

    def __call__(self, names: list[str]) -> dict[str, list[NeighborRecord]]:
        """Return the top `limit` facts of each of `names`."""
        if self._prefetched is None and len(names) < self._prefetch_threshold:
            self._lookup_count += len(names)
            if self._lookup_count > self._prefetch_threshold:
                self._prefetched = {}  # other threads query by name until the scan has finished
                self._prefetched = self.query_graph(self._list_frequent_names(), self._limit)
        prefetched = self._prefetched or {}
        records_by_name = {name: records for name in names if (records := prefetched.get(name)) is not None}
        if missing_names := [name for name in names if name not in records_by_name]:
            records_by_name |= self.query_graph(missing_names, self._limit)
        return records_by_name

    def query_graph(self, names: Iterable[str], limit: int) -> Mapping[str, list[NeighborRecord]]:
        """Return the top `limit` facts of each of `names` from the graph, without prefetching."""
        idfs = {name: self._idf(name) if self._idf else 1 for name in names}
        return self._graph.fetch_neighbors(idfs, limit, self._selection)
