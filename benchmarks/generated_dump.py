"""Generate a synthetic dump shaped like ConceptNet 5.7: 34M sorted lines, 3.4M of them English to English."""

import random
from pathlib import Path

import polars as pl
import wordfreq
from harness import WORK_DIRECTORY
from xopen import xopen

from sensegraph.graph.relations import get_builtin_relations
from sensegraph.storage.files import atomic_path

LINE_COUNT, ENGLISH_LINE_COUNT, TERM_COUNT = 34_074_917, 3_423_004, 1_300_000
_RELATION_FRACTIONS = {
    "RelatedTo": 0.5,
    "FormOf": 0.11,
    "DerivedFrom": 0.095,
    "HasContext": 0.068,
    "IsA": 0.067,
    "Synonym": 0.065,
}
_LANGUAGES = ["de", "es", "fi", "fr", "it", "ja", "la", "nl", "pt", "ru", "zh"]
_METADATA_PREFIX = (
    '{"dataset": "/d/wiktionary/en", "license": "cc:by-sa/4.0", "sources": [{"contributor": '
    '"/s/resource/wiktionary/en", "process": "/s/process/wikiparsec/2"}], "weight": '
)


def write_dump() -> Path:
    """Write the synthetic dump unless it exists, and return its path."""
    path = WORK_DIRECTORY / "generated-assertions.csv.gz"
    if path.exists():
        return path
    rng = random.Random(0)
    words = [word for word in wordfreq.top_n_list("en", 300_000) if word.isalpha()][100:]
    terms = pl.Series(words + [f"{rng.choice(words)}_{rng.choice(words)}" for _ in range(TERM_COUNT - len(words))])
    other_relations = [
        name for name in get_builtin_relations() if name[0].isupper() and name not in _RELATION_FRACTIONS
    ][:41]
    fractions = _RELATION_FRACTIONS | dict.fromkeys(
        other_relations, (1 - sum(_RELATION_FRACTIONS.values())) / len(other_relations)
    )
    with atomic_path(path) as temporary_path, xopen(temporary_path, "wb", compresslevel=6, threads=0) as stream:
        for seed, (relation, fraction) in enumerate(sorted(fractions.items())):
            for lines in _generate_assertions(relation, round(LINE_COUNT * fraction), terms, seed).iter_slices(200_000):
                stream.write(lines.select(_format_line(relation)).to_series().str.join("").item().encode())
    return path


def _generate_assertions(relation: str, row_count: int, terms: pl.Series, seed: int) -> pl.DataFrame:
    """Return `row_count` sorted assertions for `relation`, sampled from `terms` with `seed`."""

    def sample_uniform(stream_index: int) -> pl.Expr:
        """Return uniform values in [0, 1) from the independent random stream `stream_index`."""
        return pl.int_range(row_count).hash(10 * seed + stream_index) / 2.0**64

    def select_values(values: pl.Series, fraction: pl.Expr) -> pl.Expr:
        """Return the element of `values` at each relative position in `fraction`."""
        return pl.lit(values).gather((fraction * (len(values) - 1)).cast(pl.Int64))

    is_english = sample_uniform(0) < ENGLISH_LINE_COUNT / LINE_COUNT
    other_language = select_values(pl.Series([*_LANGUAGES, _LANGUAGES[0]]), sample_uniform(1))
    head_language = pl.when(is_english).then(pl.lit("en")).otherwise(other_language)
    # Many rows in other languages have an English tail.
    tail_language = pl.when(sample_uniform(0) < 0.4).then(pl.lit("en")).otherwise(other_language)
    # The exponents skew the sample toward common words, which gives them a high degree.
    return pl.select(
        head=pl.format("/c/{}/{}/n", head_language, select_values(terms, sample_uniform(2) ** 2)),
        tail=pl.format("/c/{}/{}", tail_language, select_values(terms, sample_uniform(3) ** 3)),
        weight=pl.when(sample_uniform(4) < 0.85).then(1.0).otherwise((sample_uniform(5) * 4).round(3)),
    ).sort("head", "tail")


def _format_line(relation: str) -> pl.Expr:
    """Return an expression that formats an assertion of `relation` as a line of the dump."""
    row = pl.format(f"/a/[/r/{relation}/,{{}}/,{{}}/]\t/r/{relation}\t{{}}\t{{}}\t", "head", "tail", "head", "tail")
    return pl.concat_str(row, pl.lit(_METADATA_PREFIX), "weight", pl.lit("}\n"))


if __name__ == "__main__":
    print(write_dump())
