"""ATOMIC v4 (CSV with a JSON list for each relation) and ATOMIC-2020 (head, relation and tail)."""

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Literal

import msgspec
import polars as pl

from ...storage import InputError
from ...storage.downloads import Download
from ...storage.files import InputFile, StrPath, get_format_suffix, iter_input_files
from ...storage.tables import KEYED_SUFFIXES, Location, Row, has_header, normalize_column_name, read_rows
from ..fact import normalize_event_name
from ..relations import RelationNameResolver, get_builtin_relations
from .collector import TRIPLE, FactCollector

Split = Literal["train", "dev", "test"]
Version = Literal["v4", "2020"]

OFFICIAL_DOWNLOADS = {
    "v4": Download(
        "https://storage.googleapis.com/ai2-mosaic/public/atomic/v1.0/atomic_data.tgz",
        "f22779944e6613044d530875dd9592a333be2e3cb83d25493b36bba7c59b2ba9",
    ),
    "2020": Download(
        "https://ai2-atomic.s3-us-west-2.amazonaws.com/data/atomic2020_data-feb2021.zip",
        "47c5f362ab4a3ea58c4962eebfdfd1c5420d3780e74cd3fe09efeef64f941c2b",
    ),
}
SPLIT_NAMES = {"train": {"train", "trn"}, "dev": {"dev", "val", "valid", "validation"}, "test": {"test", "tst"}}
"""The words by which a file's name, or its `split` column, gives the split."""
V4_FILES = ("v4_atomic_trn.csv", "v4_atomic_dev.csv", "v4_atomic_tst.csv")
V4_RELATIONS = ("oEffect", "oReact", "oWant", "xAttr", "xEffect", "xIntent", "xNeed", "xReact", "xWant")

_V4_COLUMNS = {normalize_column_name(name): name for name in V4_RELATIONS}
_Rows = Iterator[tuple[Location, Row]]
_Annotation = tuple[str, str, str, int]
"""Head, relation, tail and annotator index. A plain tuple, because millions are passed to polars as rows."""


def read_atomic(
    path: StrPath, collector: FactCollector, encoding: str | None = None, split: Split | None = None
) -> None:
    """Add the facts of the file or archive at `path` to `collector`; with `split`, only those of that split.

    `encoding` is the text encoding. Annotators are counted per file, because the v4 files overlap. Raises `InputError`
    if a file is not ATOMIC or lacks the split.
    """
    for file in _select_files(path, encoding, split):
        if is_v4 := _is_v4(file):
            rows = read_rows(file, _count_v4_columns, "the column event and ATOMIC's relations")
        else:
            rows = _read_2020_rows(file)
        if split and not _get_named_splits(file):
            rows = _filter_split(file, rows, split)
        annotations = _parse_v4_annotations(file, rows) if is_v4 else _parse_2020_annotations(file, rows, collector)
        schema = dict.fromkeys(TRIPLE, pl.String) | {"annotator": pl.Int64}
        frame = normalize_event_rows(collector, file.name, pl.DataFrame(list(annotations), schema, orient="row"))
        head_count, tail_count = (frame[end].str.starts_with("PersonX").sum() for end in ("head", "tail"))
        if tail_count > max(head_count, len(frame) / 2):
            raise InputError(file.name, "has events in the tail column; the order is head, relation, tail")
        facts = frame.group_by(TRIPLE, maintain_order=True).agg(weight=pl.col("annotator").n_unique())
        collector.dropped["repeat"] += len(frame) - len(facts)
        collector.add_facts(facts)


def normalize_event_rows(collector: FactCollector, file_name: str, frame: pl.DataFrame) -> pl.DataFrame:
    """Return `frame` with normalized event names and without missing tails, which `collector` counts.

    Raises `InputError`, naming `file_name`, if a name is too long.
    """
    frame = collector.normalize_rows(file_name, frame, normalize_event_name)
    # "nan" is pandas' spelling of a missing value. It occurs only in xReact, oReact and xIntent.
    for placeholder in ("none", "nan"):
        frame = collector.drop_rows(frame, f"tail is {placeholder}", pl.col("tail") == placeholder)
    return frame


def is_rejected_by_critic(row: Row) -> bool:
    """Return whether `row` is an ATOMIC-10x fact whose critic score `p_valid_model` is below 0.5."""
    try:
        return "p_valid_model" in row and float(row["p_valid_model"]) < 0.5
    except TypeError, ValueError:  # an empty cell
        return False


def detect_version(path: StrPath, encoding: str | None, split: Split) -> Version:
    """Return the ATOMIC version of `split` in the file or archive at `path`, decoded with `encoding`.

    Raises `InputError` if it has no such split.
    """
    with closing(_select_files(path, encoding, split)) as files:
        return "v4" if _is_v4(next(files)) else "2020"


def _select_files(path: StrPath, encoding: str | None, split: Split | None) -> Generator[InputFile]:
    has_v4_splits = any(file.name != str(path) for file in iter_input_files(path, V4_FILES.__contains__))

    def is_data_file(name: str) -> bool:
        return name in V4_FILES if has_v4_splits else get_format_suffix(name) in (".csv", ".tsv")

    has_split = False
    for file in iter_input_files(path, is_data_file, encoding):
        if not split or split in (_get_named_splits(file) or [split]):
            has_split = True
            yield file
    if split and not has_split:
        raise _build_split_error(str(path), split)


def _get_named_splits(file: InputFile) -> list[str]:
    words = re.findall("[a-z]+", re.split(r"[:/\\]", file.name.lower())[-1])
    return [split for split, names in SPLIT_NAMES.items() if names.intersection(words)]


def _filter_split(file: InputFile, rows: _Rows, split: Split) -> _Rows:
    for location, row in rows:
        if "split" not in row:
            raise _build_split_error(file.name, split)
        if str(row["split"]).strip().lower() in SPLIT_NAMES[split]:
            yield location, row


def _build_split_error(name: str, split: Split) -> InputError:
    return InputError(name, f"has no {split} split; expected {split!r} in a file name or in a column named split")


def _count_v4_columns(keys: Sequence[str]) -> int:
    return len(_V4_COLUMNS.keys() & keys) if "event" in keys else 0


def _is_v4(file: InputFile) -> bool:
    if file.suffix in KEYED_SUFFIXES:
        rows = islice(read_rows(file, _count_v4_columns, "event"), 1)
        return any(_count_v4_columns(list(map(normalize_column_name, row))) for _, row in rows)
    with closing(file.iter_lines()) as lines:
        return any(
            sum(key in normalize_column_name(line[:500]) for key in _V4_COLUMNS) > 1 for line in islice(lines, 50)
        )


def _parse_v4_annotations(file: InputFile, table: _Rows) -> Iterator[_Annotation]:
    decode = msgspec.json.Decoder(list[str]).decode
    annotations: list[_Annotation] = []
    events: set[str] = set()
    row_count = 0
    for location, row in table:
        cells = {normalize_column_name(key): value for key, value in row.items()}
        events.add(cells.get("event", ""))
        row_count += 1
        for key, relation in _V4_COLUMNS.items():
            cell = cells.get(key) or "[]"
            try:
                tails = decode(cell) if isinstance(cell, str) else cell
            except msgspec.DecodeError:
                raise InputError(
                    file.name, f"{relation} is not a JSON list of strings: {cell[:40]!r}", location
                ) from None
            annotations += [(cells.get("event", ""), relation, tail, row_count) for tail in tails]
    if len(events) < row_count:
        return iter(annotations)
    # The aggregated form has one row per event, and each list entry comes from a different annotator.
    return ((head, relation, tail, index) for index, (head, relation, tail, _) in enumerate(annotations))


def _read_2020_rows(file: InputFile) -> _Rows:
    """Return the rows of `file`. The official files have no header; copies may have one, and extra columns."""

    def is_header(keys: Sequence[str]) -> int:
        return len(TRIPLE) if set(TRIPLE) <= set(keys) else 0

    columns = None if has_header(file, is_header) else TRIPLE
    rows = read_rows(file, is_header, "head, relation and tail", columns)
    return (
        rows if columns else ((location, {key.lower(): value for key, value in row.items()}) for location, row in rows)
    )


def _parse_2020_annotations(file: InputFile, rows: _Rows, collector: FactCollector) -> Iterator[_Annotation]:
    resolve_relation_name = RelationNameResolver()
    valid_relations: set[str] = set()
    for index, (location, row) in enumerate(rows):
        relation = str(row.get("relation", ""))
        if relation not in valid_relations:
            if resolve_relation_name(relation) not in get_builtin_relations():
                cause = f"{relation[:40]!r} is not a relation of ATOMIC; load other tables as the kind 'triples'"
                raise InputError(file.name, cause, location)
            valid_relations.add(relation)
        if is_rejected_by_critic(row):
            collector.dropped["labelled false"] += 1
            continue
        yield str(row.get("head") or ""), relation, str(row.get("tail") or ""), index
