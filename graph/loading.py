"""Adding and removing sources."""

import hashlib
import os
import re
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from ..storage import Home, InputError, ParameterError, Source
from ..storage.columns import ColumnRoles
from ..storage.files import InputFile, StrPath, compute_checksum
from ..storage.home import Manifest, SourceKind
from .engines import create_engine
from .relations import RelationNameResolver, read_definitions

_FILE_SUFFIXES = re.compile(r"(?i)(\.(csv|tsv|txt|jsonl?|ndjson|parquet|pq|gz|bz2|xz|zst|zip|tar|tgz))+$")


@dataclass(frozen=True, slots=True)
class LoadReport:
    """The result of `load`.

    Attributes:
        source: The stored source, with its counts of rows, facts and dropped rows.
        changed: False if the same source was already loaded.
    """

    source: Source
    changed: bool


def load(
    kind: SourceKind,
    *files: StrPath,
    name: str | None = None,
    replace: bool = False,
    columns: Sequence[str] | None = None,
    column_roles: ColumnRoles | None = None,
    no_header: bool = False,
    relations: StrPath | None = None,
    encoding: str | None = None,
    atomic_version: Literal["v4", "2020"] = "v4",
    split: Literal["train", "dev", "test"] | None = None,
    home: StrPath | Home | None = None,
    graph: str | None = None,
) -> LoadReport:
    """Store `files` as one source and add its facts to the graph.

    Loading the same files again changes nothing. If the call fails, the existing sources are unchanged.

    Args:
        kind: The file format: `conceptnet`, `atomic` or `triples`.
        *files: Files or archives. Without any, the official ConceptNet or ATOMIC file is downloaded.
        name: The source name (default: derived from the file names, or from `kind` and `split`).
        replace: Replace an existing source of that name.
        columns: For triples without a header, the column names in order.
        column_roles: For triples, header names by role, such as `{"head": "Thing"}`.
        no_header: With `columns`, read the first row as a fact even if it looks like a header.
        relations: A table with the columns relation, template, negation and symmetric.
        encoding: A text encoding other than UTF-8 and UTF-16.
        atomic_version: The version of ATOMIC to download.
        split: Read only this split of ATOMIC. The default name is then `atomic-SPLIT` or `atomic2020-SPLIT`.
        home: The home directory (default: `SENSEGRAPH_HOME`, or the platform's data directory).
        graph: The graph engine, as for `Graph.open`.

    Returns:
        The stored source, and whether it changed.

    Raises:
        ParameterError: A parameter is invalid, or `name` belongs to a different source and `replace` is False.
        InputError: A file is unreadable or ambiguous, or contains no facts.
        ServiceError: The download, the catalog or the graph engine failed.
    """
    from .readers import atomic, download_official_file, store_source  # slow to import, and not needed for queries
    from .readers.triple_columns import normalize_triple_roles

    if kind not in ("conceptnet", "atomic", "triples"):
        raise ParameterError(f"`kind` must be conceptnet, atomic or triples, not {kind!r}")
    if (columns or column_roles) and kind != "triples":
        raise ParameterError(f"`columns` and `column_roles` apply only to the kind 'triples', not {kind!r}")
    if no_header and not columns:
        raise ParameterError("`no_header=True` requires `columns`, the column names in order")
    roles = normalize_triple_roles(column_roles or {}) or None
    if split and kind != "atomic":
        raise ParameterError(f"`split` applies only to the kind 'atomic', not {kind!r}")
    if split and split not in atomic.SPLIT_NAMES:
        raise ParameterError(f"`split` must be train, dev or test, not {split!r}")
    home = Home(home)
    definitions = read_definitions(InputFile.from_path(relations, encoding)) if relations else None
    with _SourceTransaction(home, graph) as transaction:
        if files and split:
            atomic_version = atomic.detect_version(files[0], encoding, split)
        if split or not files:
            dataset = f"{kind}2020" if (kind, atomic_version) == ("atomic", "2020") else kind
            name = name or (f"{dataset}-{split}" if split else dataset)
        files = files or (download_official_file(kind, atomic_version, home),)
        name = _validate_source_name(name or _derive_source_name(files))
        paths_by_checksum = {compute_checksum(path): path for path in files}
        digest, columns = _combine_checksums(sorted(paths_by_checksum)), list(columns) if columns else None
        other_sources = [source for source in transaction.initial_manifest.sources if source.name != name]
        existing = next((source for source in transaction.initial_manifest.sources if source.name == name), None)
        contents = (kind, digest, columns, roles, split)
        if (
            existing
            and contents != (existing.kind, existing.checksum, existing.columns, existing.column_roles, existing.split)
            and not replace
        ):
            raise ParameterError(
                f"the source {name!r} was loaded from {', '.join(existing.files)} with different content or options; "
                "add `replace=True`, or choose another `name`"
            )
        source = existing
        if not source or replace or encoding not in (None, source.encoding):
            paths = list(paths_by_checksum.values())
            source = store_source(
                home,
                paths,
                name=name,
                kind=kind,
                checksum=digest,
                columns=columns,
                encoding=encoding,
                other_sources=other_sources,
                split=split,
                column_roles=roles,
                no_header=no_header,
            )
        if relations and definitions is not None:
            source = _apply_definitions(source, definitions, relations)
        elif existing:
            source = msgspec.structs.replace(source, templates=existing.templates)
        transaction.commit([*other_sources, source])
        return LoadReport(source, changed=source != existing)


def unload(name: str, *, home: StrPath | Home | None = None, graph: str | None = None) -> Source:
    """Remove a source, and the concepts that no other source mentions.

    Args:
        name: The source name.
        home: The home directory, as for `load`.
        graph: The graph engine, as for `Graph.open`.

    Returns:
        The removed source.

    Raises:
        ParameterError: No source is named `name`.
        ServiceError: The catalog or the graph engine failed.
    """
    with _SourceTransaction(Home(home), graph) as transaction:
        sources = {source.name: source for source in transaction.initial_manifest.sources}
        if name not in sources:
            raise ParameterError(f"no source is named {name!r}; loaded: {', '.join(sources) or 'none'}")
        removed = sources.pop(name)
        transaction.commit(list(sources.values()))
        return removed


def migrate(*, home: StrPath | Home | None = None, graph: str | None = None, take_over: bool = False) -> list[Source]:
    """Update the catalog and the graph to this release's schema and the stored facts.

    Args:
        home: The home directory, as for `load`.
        graph: The graph engine, as for `Graph.open`.
        take_over: Replace the facts that another home has written to the Neo4j server.

    Returns:
        The loaded sources.

    Raises:
        InputError: A newer release wrote the home, the catalog or the server's data.
        ServiceError: The catalog or the graph engine failed, or the server belongs to another home.
    """
    with _SourceTransaction(Home(home), graph, take_over) as transaction:
        transaction.commit(transaction.initial_manifest.sources)
        return transaction.initial_manifest.sources


class _SourceTransaction:
    """Write transaction on `home`. Entering acquires the write lock and checks catalog and engine access."""

    def __init__(self, home: Home, graph: str | None, take_over: bool = False) -> None:
        self._home, self._graph, self._take_over = home, graph, take_over

    def __enter__(self) -> _SourceTransaction:
        from ..storage.catalog import Catalog

        with ExitStack() as stack:
            self.initial_manifest = stack.enter_context(self._home.acquire_write_lock())
            stack.callback(self._delete_unreferenced_files)
            self._catalog = Catalog(self._home)
            self._engine = stack.enter_context(closing(create_engine(self._home, self._graph)))
            self._engine.check_write_access(self.initial_manifest, self._take_over)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def commit(self, sources: Sequence[Source]) -> None:
        """Make `sources` the home's sources: update the graph, then the manifest, then the catalog."""
        new_manifest = Manifest(self.initial_manifest.id, sorted(sources, key=lambda source: source.name))
        self._engine.publish(new_manifest)
        if new_manifest != self.initial_manifest:
            self._home.commit(new_manifest)
        self._catalog.record_sources(new_manifest)

    def _delete_unreferenced_files(self) -> None:
        from .engines.ladybug.engine import get_graph_file_name

        manifest = self._home.read_manifest()
        self._home.delete_unreferenced_files(self._home.facts, [source.facts_file for source in manifest.sources])
        name_index_files = [
            path.name for path in self._home.graphs.glob("*.names") if manifest == self.initial_manifest
        ]
        self._home.delete_unreferenced_files(self._home.graphs, [get_graph_file_name(manifest), *name_index_files])


def _derive_source_name(files: Sequence[StrPath]) -> str:
    stems = [_FILE_SUFFIXES.sub("", Path(path).name) for path in files]
    if len(set(stems)) == 1:
        return stems[0]
    return re.sub(r"[-_. ]*[^-_. ]*$", "", os.path.commonprefix(stems)) or min(stems)  # noqa: RUF071


def _validate_source_name(name: str) -> str:
    if not (0 < len(name) <= 200 and name.isprintable() and name == name.strip()):
        raise ParameterError(f"invalid source name {name[:40]!r}; `name` must have 1 to 200 printable characters")
    return name


def _combine_checksums(checksums: Sequence[str]) -> str:
    return checksums[0] if len(checksums) == 1 else hashlib.sha256("".join(checksums).encode()).hexdigest()


def _apply_definitions(source: Source, definitions: list[dict[str, str | bool]], file: StrPath) -> Source:
    resolve_name = RelationNameResolver(source.relations)
    normalized = [definition | {"name": resolve_name(str(definition["name"]))} for definition in definitions]
    used = [definition for definition in normalized if definition["name"] in source.relations]
    if not used:
        raise InputError(file, f"defines none of this source's relations: {', '.join(source.relations)}")
    return msgspec.structs.replace(source, templates=used)
