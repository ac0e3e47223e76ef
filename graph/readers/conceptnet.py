"""ConceptNet's assertions dump: URI, relation, start, end and JSON, separated by tabs."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import polars as pl
from tqdm import tqdm

from ...storage import InputError
from ...storage.downloads import Download
from ...storage.files import MAX_LINE_LENGTH, InputFile, StrPath, get_format_suffix, iter_input_files
from ..fact import normalize_concept_name
from .collector import FactCollector

OFFICIAL_DOWNLOAD = Download(
    "https://s3.amazonaws.com/conceptnet/downloads/2019/edges/conceptnet-assertions-5.7.0.csv.gz",
    "accd65fe94038584295574ddc26e1500c1919c8c4532bf771811cafd0948af7e",
)
_BLOCK_BYTES = 1 << 22
_FIELDS = ("uri", "relation", "head", "tail", "json")
_MAX_TITLE_LINES = 5
_HEADER = re.compile(r"(?i)\W*uri\W+rel")


def read_conceptnet(path: StrPath, collector: FactCollector) -> None:
    """Add the English facts of the dump or archive at `path` to `collector`. Raises `InputError` for a bad row."""
    for file in iter_input_files(path, lambda name: get_format_suffix(name) in (".csv", ".tsv")):
        with ThreadPoolExecutor(1) as executor:  # filters one block while the next is decompressed
            english_frames = list(
                executor.map(partial(_filter_english_rows, file.name, collector), _read_line_blocks(file), buffersize=2)
            )
        if english_frames:
            collector.add_facts(collector.normalize_rows(file.name, pl.concat(english_frames), parse_uri_term))


def parse_uri_term(uri: str) -> str:
    """Return the normalized term of the concept `uri`: `/c/en/ice_cream/n/wn/food` gives `ice cream`."""
    return normalize_concept_name(uri.split("/", 4)[3])


def _read_line_blocks(file: InputFile) -> Iterator[pl.DataFrame]:
    """Yield the numbered lines of `file` in blocks of about `_BLOCK_BYTES`, without decoding them in Python."""
    line_count = 0
    with (
        file.open_binary() as stream,
        tqdm(desc="Reading", unit=" rows", unit_scale=True, disable=None) as progress,
    ):
        while block := stream.read(_BLOCK_BYTES):
            remainder = stream.readline(MAX_LINE_LENGTH)
            if len(remainder) == MAX_LINE_LENGTH:
                raise InputError(file.name, f"has a line longer than {MAX_LINE_LENGTH:,} characters")
            try:
                lines = pl.read_lines(block + remainder, name="line")
            except pl.exceptions.ComputeError:
                raise InputError(
                    file.name, "not UTF-8 text; the assertions dump must be UTF-8", f"after line {line_count}"
                ) from None
            yield lines.with_row_index("number", line_count + 1)
            line_count += len(lines)
            progress.update(len(lines))


def _filter_english_rows(name: str, collector: FactCollector, lines: pl.DataFrame) -> pl.DataFrame:
    line = pl.col("line")
    is_assertion = line.str.starts_with("/a/") & line.str.ends_with("}")
    if not lines.select(is_assertion.all()).item():
        lines = lines.with_columns(line.str.strip_chars("\ufeff \t\r")).filter(line != "")
        for line_number, text in lines.remove(is_assertion).iter_rows():
            is_title = (
                line_number <= _MAX_TITLE_LINES and "/" not in text and (text.count("\t") < 2 or _HEADER.match(text))
            )
            if not is_title:
                raise _build_assertion_error(name, line_number)
        lines = lines.filter(is_assertion)
    rows = (
        lines.filter(line.str.contains("\t/c/en/", literal=True))
        .select("number", line.str.splitn("\t", 5).struct.rename_fields(_FIELDS))
        .unnest("line")
        .filter(pl.col("head").str.starts_with("/c/en/"), pl.col("tail").str.starts_with("/c/en/"))
        .select(
            "number",
            # Copy the strings, so that the block that these slices reference can be freed.
            *(pl.concat_str(pl.col(field), pl.lit("")) for field in ("head", "relation", "tail")),
            weight=pl.col("json").str.extract(r'"weight": ?([-+.\deE]+)').cast(pl.Float64, strict=False),
        )
    )
    for line_number in rows.filter(pl.col("weight").is_null())["number"].head(1):
        raise InputError(name, "the assertion has no weight", line_number)
    collector.dropped["not English"] += len(lines) - len(rows)
    return rows


def _build_assertion_error(name: str, line_number: int) -> InputError:
    cause = "not a complete assertion (five tab-separated fields); load other tables as the kind 'triples'"
    return InputError(name, cause, line_number)
