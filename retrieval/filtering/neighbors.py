"""One-hop queries whose limit counts only the facts that the content filter permits."""

from collections.abc import Callable, Iterable
from itertools import islice

from ...graph import Graph, Selection
from ...graph.records import NeighborRecord, rank_records
from ..caching import NeighborPrefetcher
from ..lexical.idf import Idf
from .content_filter import ContentFilter

_MIN_EXTRA_ROWS = 10
_LIMIT_GROWTH_FACTOR = 16


class FilteredNeighborFetcher:
    """A replacement for `NeighborPrefetcher`, with the same parameters, that skips blocked facts."""

    def __init__(
        self,
        graph: Graph,
        selection: Selection,
        limit: int,
        list_frequent_names: Callable[[], Iterable[str]],
        idf: Idf | None = None,
    ) -> None:
        self._filter, self._limit = ContentFilter(graph, selection), limit
        self._initial_query_limit = limit + max(limit // 2, _MIN_EXTRA_ROWS)
        self._fetch_filtered = NeighborPrefetcher(
            graph, self._filter.filtered_selection, self._initial_query_limit, list_frequent_names, idf
        )
        # Queried separately, because a blocked copy of a fact would otherwise hide the user's own copy.
        self._fetch_exempt = NeighborPrefetcher(graph, self._filter.exempt_selection, limit, list_frequent_names, idf)

    def __call__(self, names: list[str]) -> dict[str, list[NeighborRecord]]:
        """Return the top `limit` permitted facts of each of `names`."""
        if not self._filter.filtered_selection.sources:
            return self._fetch_exempt(names)
        permitted = self._fetch_permitted(names)
        if not self._filter.exempt_selection.sources:
            return permitted
        return {
            name: rank_records([*records, *permitted[name]])[: self._limit]
            for name, records in self._fetch_exempt(names).items()
        }

    def _fetch_permitted(self, names: list[str]) -> dict[str, list[NeighborRecord]]:
        """Query the filtered sources, and repeat with a larger limit for the `names` that have too few facts left."""
        permitted: dict[str, list[NeighborRecord]] = {name: [] for name in names}
        query_limit, is_blocked = self._initial_query_limit, self._filter.is_blocked
        records_by_name = self._fetch_filtered([name for name in names if not self._filter.is_blocked_concept(name)])
        while True:
            truncated_names = []
            for name, records in records_by_name.items():
                candidates = (record for record in records if not is_blocked(record.head, record.relation, record.tail))
                permitted[name] = list(islice(candidates, self._limit))
                if len(permitted[name]) < self._limit and len(records) == query_limit:
                    truncated_names.append(name)
            if not truncated_names:
                return permitted
            query_limit *= _LIMIT_GROWTH_FACTOR
            records_by_name = self._fetch_filtered.query_graph(truncated_names, query_limit)
