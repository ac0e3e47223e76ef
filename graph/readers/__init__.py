"""Readers that turn graph files into one stored source."""

import uuid
from collections.abc import Sequence
from pathlib import Path

from ...storage import Home, InputError, ParameterError, Source
from ...storage.files import StrPath, atomic_path
from ...storage.home import SourceKind
from . import atomic, conceptnet, triples
from .collector import FactCollector


def download_official_file(kind: SourceKind, atomic_version: str, home: Home) -> Path:
    """Return the path in `home` of the official file of `kind` and `atomic_version`, downloading it if needed.

    Raises `ParameterError` for the kind `triples`, and `DownloadError` if the download fails.
    """
    if kind == "triples":
        raise ParameterError("the kind 'triples' requires at least one file")
    download = conceptnet.OFFICIAL_DOWNLOAD if kind == "conceptnet" else atomic.OFFICIAL_DOWNLOADS[atomic_version]
    return download.fetch(home.downloads)


def store_source(
    home: Home,
    files: Sequence[StrPath],
    *,
    name: str,
    kind: SourceKind,
    checksum: str,
    columns: list[str] | None,
    encoding: str | None,
    other_sources: Sequence[Source],
    split: atomic.Split | None = None,
    column_roles: dict[str, list[str]] | None = None,
    no_header: bool = False,
) -> Source:
    """Read `files` into a new Parquet file in `home`, and return its `Source`. The manifest is not changed.

    `checksum` is recorded as given, and `other_sources` determine the spelling of relation names. `name`, `kind`,
    `columns`, `encoding`, `split`, `column_roles` and `no_header` are as for `load`. Raises `InputError` if a file is
    unreadable or no fact remains.
    """
    collector = FactCollector(relation for other in other_sources for relation in other.relations)
    for path in files:
        if kind == "conceptnet":
            conceptnet.read_conceptnet(path, collector)
        elif kind == "atomic":
            atomic.read_atomic(path, collector, encoding, split)
        else:
            triples.read_triples(path, collector, encoding, columns, column_roles, no_header=no_header)
    facts = collector.build_facts(name)
    dropped = {reason: count for reason, count in collector.dropped.most_common() if count}
    if facts.is_empty():
        drop_summary = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items())
        raise InputError(", ".join(map(str, files)), f"contains no facts ({drop_summary or 'no rows'})")
    facts_file = f"{uuid.uuid4().hex}.parquet"
    with atomic_path(home.facts / facts_file) as temporary_path:
        facts.write_parquet(temporary_path)
    return Source(
        name=name,
        kind=kind,
        files=[Path(path).name for path in files],
        checksum=checksum,
        columns=columns,
        column_roles=column_roles,
        split=split,
        encoding=encoding,
        facts_file=facts_file,
        rows_read=len(facts) + sum(dropped.values()),
        dropped=dropped,
        relations=dict(facts["relation"].value_counts().sort("relation").iter_rows()),
    )
