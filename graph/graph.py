"""The read API of the graph: the built-in queries, and users' Cypher."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import count, islice
from typing import TYPE_CHECKING, Any, Self

from ..storage import Home, ParameterError, Source
from ..storage.files import StrPath
from ..storage.runs import compute_fingerprint
from .engines import Engine, create_engine
from .engines.base import PerProcess, Record, read_query
from .engines.query_worker import QueryLimits, WorkerPool
from .fact import normalize_concept_name, normalize_event_name
from .hints import find_query_names, find_similar_names, format_unknown_name
from .html.page import Page
from .html.result_page import build_result_page
from .records import NeighborRecord, Selection, Subgraph, rank_records
from .relations import UNINFORMATIVE_RELATIONS, RelationNameResolver, collect_relations, get_builtin_relations
from .result import Result
from .sampling import sample_subgraphs

if TYPE_CHECKING:
    import polars as pl

Names = str | Iterable[str] | None
WILDCARD = "*"


class Graph:
    """A read-only view of the loaded facts. It can be shared by threads, pickled, and inherited through a fork.

    Create one with `Graph.open`, and close it or use it as a context manager.

    Args:
        engine: The engine that runs the queries.
        home: The home directory.
        limits: The limits on each call of `cypher`.

    Attributes:
        sources: The loaded sources, by name.
        relations: Their relations, by name.
        revision: A hash that changes whenever `sources` or `relations` do.
    """

    def __init__(self, home: Home, engine: Engine, limits: QueryLimits | None = None) -> None:
        self.home, self.limits = home, limits or QueryLimits()
        self._engine, self._workers = engine, PerProcess(WorkerPool)
        self._change_marker: object = ()
        self.refresh()

    @classmethod
    def open(
        cls, home: StrPath | Home | None = None, graph: str | None = None, *, limits: QueryLimits | None = None
    ) -> Self:
        """Open a graph.

        Args:
            home: The home directory; by default `SENSEGRAPH_HOME` or the platform's data directory.
            graph: `embedded`, `local` or a Neo4j URL; by default `SENSEGRAPH_GRAPH` or `embedded`.
            limits: The limits on each call of `cypher`.

        Returns:
            The graph.

        Raises:
            NothingLoadedError: If no facts are loaded.
            ServiceError: If Neo4j is unreachable or lacks the home's facts.
        """
        home = Home(home)
        engine = create_engine(home, graph)
        try:
            return cls(home, engine, limits)
        except BaseException:
            engine.close()
            raise

    def refresh(self) -> None:
        """Update `sources`, `relations` and `revision` after a load or an unload. The query methods call this.

        Raises:
            NothingLoadedError: If no source is left.
        """
        if (marker := self._engine.get_change_marker()) != self._change_marker:
            sources = self._engine.open().sources
            self.sources: dict[str, Source] = {source.name: source for source in sources}
            self.relations = collect_relations(sources)
            self._resolve_spelling = RelationNameResolver(self.relations)
            self.revision, self._change_marker = compute_fingerprint(sources), marker

    def close(self) -> None:
        """Close the engine and stop the query workers."""
        if workers := self._workers.take():
            workers.close()
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def select(
        self, sources: Names = None, relations: Names = None, *, atomic: bool = True, informative: bool = False
    ) -> Selection:
        """Validate source and relation names.

        Args:
            sources: A source name or several; all by default.
            relations: A relation name or several; by default all that the sources have.
            atomic: Whether the default sources include ATOMIC.
            informative: Whether the default relations leave out RelatedTo and the lexical ones, if there are others.

        Returns:
            The selected names, sorted.

        Raises:
            ParameterError: If a name is unknown, or nothing is selected.
        """
        self.refresh()
        names = _to_name_list(sources) or [s.name for s in self.sources.values() if atomic or s.kind != "atomic"]
        if not names:
            raise ParameterError(f"only ATOMIC is loaded, which is used only if named: `sources={min(self.sources)!r}`")
        for name in names:
            if name not in self.sources:
                raise ParameterError(format_unknown_name("source", name, find_similar_names(name, self.sources)))
        available = sorted({relation for name in names for relation in self.sources[name].relations})
        requested = {self.resolve_relation_name(name) for name in _to_name_list(relations)}
        if requested and requested.isdisjoint(available):
            raise ParameterError(f"the sources {', '.join(names)} have no {' or '.join(sorted(requested))} facts")
        if informative and not requested:
            requested = set(available).difference(UNINFORMATIVE_RELATIONS)
        return Selection(sorted(set(names)), [name for name in available if name in requested or not requested])

    def resolve_relation_name(self, text: str) -> str:
        """Return the stored spelling of the relation `text`. Raises `ParameterError` if there is no such relation."""
        name = self._resolve_spelling(text)
        if name not in self.relations and name not in get_builtin_relations():
            raise ParameterError(format_unknown_name("relation", text, self.suggest_relations(text)))
        return name

    def cypher(self, query: str, /, **parameters: Any) -> Result:
        """Run a query that only reads, in Neo4j's dialect on either engine.

        Args:
            query: One Cypher statement.
            **parameters: The values of its parameters.

        Returns:
            The result. Iterating over it gives a dict for each row.

        Raises:
            QueryLimitError: If the query exceeds the time, rows or memory of `limits`.
            QueryError: If it is invalid, writes, or needs a feature that the embedded engine lacks.
        """
        self.refresh()
        function = self._engine.prepare_user_query(query, _to_builtin_value(parameters), self.limits)
        return Result(*self._workers.get().run(function, self.limits))

    def page(self, result: Result, title: str = "") -> Page:
        """Return a page named `title` that draws the nodes, relationships and paths of `result` above its table."""
        return build_result_page(result, title, self.relations, self._engine.run)

    def to_py2neo(self) -> Any:
        """Return a py2neo `Graph` on the same server and database. Raises `ParameterError` on the embedded engine."""
        from .py2neo_bridge import create_py2neo_graph

        return create_py2neo_graph(self._engine)

    def suggest_relations(self, text: str) -> list[str]:
        """Return the relation names that are spelled most like `text`."""
        return find_similar_names(text, self.relations)

    def suggest_concepts(self, text: str) -> list[str]:
        """Return `[text]` if it names a concept, and otherwise the concept names that are spelled most like it."""
        from rapidfuzz.distance import OSA
        from rapidfuzz.process import extract

        self.refresh()
        if self._engine.run("MATCH (c:Concept) WHERE c.name = $name RETURN 1", {"name": text}):
            return [text]
        names = sorted(name for (name,) in self._engine.run("MATCH (c:Concept) RETURN c.name", {}))
        normalized = (normalize_event_name if "person" in text.lower() else normalize_concept_name)(text)
        return [name for name, _, _ in extract(normalized, names, scorer=OSA.normalized_similarity, score_cutoff=0.6)]

    def describe_unknown_names(self, query: str, parameters: Mapping[str, Any]) -> Iterator[str]:
        """Yield a message, with suggestions, for each name in `query` or its `parameters` that the graph lacks."""
        names = find_query_names(query, parameters)
        for name in names.relations:
            if name not in self.relations:
                yield format_unknown_name("relation", name, self.suggest_relations(name))
        for name in names.concepts:
            if name not in (suggestions := self.suggest_concepts(name)):
                yield format_unknown_name("concept", name, suggestions)

    def count_concepts(self) -> int:
        """Return the number of concepts."""
        self.refresh()
        return self._engine.fetch_value("MATCH (c:Concept) RETURN count(c)")

    def degrees(self, selection: Selection) -> dict[str, int]:
        """Return, for each concept, the number of edges of `selection` that touch it."""
        degrees: Counter[str] = Counter()
        for name, edge_count in self._engine.run(read_query("degrees"), asdict(selection)):
            degrees[name] += edge_count
        return degrees

    def facts(self, selection: Selection) -> pl.DataFrame:
        """Return the facts of `selection` by ascending ID, each once at its largest weight.

        The columns are head, relation, tail, weight, source and id. Raises `InputError` if a facts file is damaged.
        """
        import polars as pl

        facts = self._engine.read_facts([self.sources[name] for name in self.select(selection.sources).sources])
        ordered = facts.filter(pl.col("relation").is_in(selection.relations)).sort(
            "id", "weight", "source", descending=[False, True, False]
        )
        return ordered.unique("id", keep="first", maintain_order=True)

    def fetch_neighbors(
        self, idfs: Mapping[str, float], k: int, selection: Selection
    ) -> Mapping[str, list[NeighborRecord]]:
        """Return the best `k` facts of `selection` that touch each keyword in `idfs`, by weight x its IDF."""
        items = [{"keyword": keyword, "idf": float(idf)} for keyword, idf in idfs.items()]
        # A fact has one row for each source that holds it.
        shared_parameters = {
            "sources": selection.sources,
            "relations": selection.relations,
            "limit": k * len(selection.sources),
        }
        batch = self._engine.run_batch("one_hop", items, shared_parameters)
        return _LazyNeighbors(idfs, batch, k)

    def estimate_scan_cost(self) -> float:
        """Return the number of lookups by name that take about as long as one scan of all facts."""
        return self._engine.estimate_scan_cost()

    def distractors(self, head: str, relation: str, tail: str, *, sources: Names = None) -> list[str]:
        """Find the concepts that complete a fact.

        Args:
            head: A concept, or `*` to find heads.
            relation: A relation name.
            tail: A concept, or `*` to find tails.
            sources: A source name or several; all by default.

        Returns:
            The concept names, by descending weight.

        Raises:
            ParameterError: If not exactly one end is `*`, or the relation or a source is unknown.
        """
        if (head == WILDCARD) == (tail == WILDCARD):
            raise ParameterError("exactly one of `head` and `tail` must be '*' (quote it in a shell)")
        concept = tail if head == WILDCARD else head
        selection, relation = self.select(sources), self.resolve_relation_name(relation)
        for name in dict.fromkeys((concept, normalize_concept_name(concept), normalize_event_name(concept))):
            if names := self.match_patterns([(name, relation)], "head" if head == WILDCARD else "tail", selection)[0]:
                return names
        return []

    def match_patterns(self, patterns: Sequence[tuple[str, str]], end: str, selection: Selection) -> list[list[str]]:
        """For each (concept, relation) in `patterns`, return the concepts of `selection` at its unknown `end`."""
        items = [{"concept": concept, "relation": relation} for concept, relation in patterns]
        batch = self._engine.run_batch(f"wildcard_{end}s", items, {"sources": selection.sources})
        return [[name for _, _, _, name in rank_records(rows)] for rows in batch]

    def subgraphs(
        self, count: int = 10, *, seed: int = 0, sources: Names = None, relations: Names = None
    ) -> list[Subgraph]:
        """Sample distinct A-R1-B-R2-C paths.

        Args:
            count: The number of paths. A larger count extends the sample of a smaller one.
            seed: Determines the sample, which is the same on both engines.
            sources: A source name or several; all by default.
            relations: A relation name or several; all by default.

        Returns:
            The paths; fewer than `count` if the graph has no more.

        Raises:
            ParameterError: If a source or a relation is unknown.
        """
        return list(islice(self.sample_subgraphs(self.select(sources, relations), seed, expected=count), count))

    def sample_subgraphs(self, selection: Selection, seed: int, expected: int = 1000) -> Iterator[Subgraph]:
        """Yield the distinct paths of `selection` in the order of `seed`. `expected` sizes the first query."""
        counts = (self.sources[s].relations.get(r, 0) for s in selection.sources for r in selection.relations)
        return sample_subgraphs(self._engine, selection, sum(counts), seed, expected)


class _LazyNeighbors(Mapping[str, list[NeighborRecord]]):
    """Ranks a keyword's rows when it is read, since most prefetched keywords never are."""

    def __init__(self, keywords: Iterable[str], batch: Sequence[list[Record]], k: int) -> None:
        self._indexes, self._batch, self._k = dict(zip(keywords, count(), strict=False)), batch, k

    def __getitem__(self, keyword: str) -> list[NeighborRecord]:
        return list(map(NeighborRecord._make, rank_records(self._batch[self._indexes[keyword]])[: self._k]))

    def __iter__(self) -> Iterator[str]:
        return iter(self._indexes)

    def __len__(self) -> int:
        return len(self._indexes)


def _to_builtin_value(value: Any) -> Any:
    """Convert tuples, sets and NumPy values in `value` to lists and plain numbers."""
    if isinstance(value, Mapping):
        return {key: _to_builtin_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return list(map(_to_builtin_value, value))
    return value.tolist() if hasattr(value, "tolist") else value


def _to_name_list(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())
