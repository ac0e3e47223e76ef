"""Generate a synthetic graph with ten times the facts of the real one, with more concepts and higher degrees."""

import polars as pl
from harness import WORK_DIRECTORY, get_data_directory

from sensegraph.storage.files import atomic_path

SUFFIXES = ("amber", "beige", "coral", "ivory", "khaki", "lilac", "mauve", "olive", "sepia")
# Three copies keep their heads and three their tails, so the degree of a real concept grows about fourfold.
RENAMED_COLUMNS = (["head"], ["tail"], ["head", "tail"]) * 3

if not (path := WORK_DIRECTORY / "generated-edges.tsv").exists():
    real_edges = pl.read_csv(
        get_data_directory() / "conceptnet/english-edges.tsv.gz", separator="\t", quote_char=None, infer_schema=False
    )
    copies = [
        real_edges.with_columns(pl.col(columns) + f"_{suffix}")
        for suffix, columns in zip(SUFFIXES, RENAMED_COLUMNS, strict=True)
    ]
    with atomic_path(path) as temporary_path:
        pl.concat([real_edges, *copies]).write_csv(temporary_path, separator="\t", quote_style="never")
