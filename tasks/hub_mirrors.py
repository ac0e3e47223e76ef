"""Parquet mirrors of benchmarks on the Hugging Face Hub, used when the official URL fails."""

from functools import partial
from pathlib import Path

from ..storage import InputError
from ..storage.downloads import Download
from ..storage.files import InputFile
from .formats.detection import read_task_rows
from .formats.winograd import HUB_WSC_COLUMNS
from .parsing import parse_rows

_HUB_URL = "https://huggingface.co/datasets"
_PARQUET_REVISION = "refs%2Fconvert%2Fparquet"
_WINOGRANDE_TRAIN_ROWS = {"xs": 160, "s": 640, "m": 2_558, "l": 10_234, "xl": 40_398, "debiased": 9_248}


def validate_mirror(path: Path, *, columns: tuple[str, ...], row_count: int, is_labeled: bool) -> None:
    """Raise `InputError` unless the table at `path` has `row_count` questions and exactly `columns`.

    With `is_labeled`, every question must also have a valid label.
    """
    from ..storage.parquet import read_parquet_rows

    file = InputFile.from_path(path)
    rows = list(read_parquet_rows(file))
    if len(rows) != row_count:
        raise InputError(path, f"has {len(rows):,} rows, expected {row_count:,}")
    if rows[0].keys() != set(columns):
        raise InputError(path, f"has the columns {', '.join(rows[0])}, expected {', '.join(columns)}")
    for question, _ in parse_rows(file.name, read_task_rows(file, len, ""), labels=True, columns={}):
        if not question.choices or (is_labeled and question.label is None):
            raise InputError(path, f"question {question.id} has no choices or no label")


def _define_mirror(
    repository: str, path: str, columns: tuple[str, ...], row_count: int, *, is_labeled: bool = True
) -> Download:
    check = partial(validate_mirror, columns=columns, row_count=row_count, is_labeled=is_labeled)
    file_name = "-".join([repository, *path.split("/")[1:]]).replace("/", "-")
    return Download(f"{_HUB_URL}/{repository}/resolve/{path}", check=check, file_name=file_name)


def _define_socialiqa(split: str, row_count: int) -> Download:
    columns = ("context", "question", "answerA", "answerB", "answerC", "label")
    return _define_mirror(
        "allenai/social_i_qa", f"{_PARQUET_REVISION}/default/{split}/0000.parquet", columns, row_count
    )


def _define_commonsenseqa(split: str, row_count: int) -> Download:
    columns = ("id", "question", "question_concept", "choices", "answerKey")
    return _define_mirror("tau/commonsense_qa", f"main/data/{split}-00000-of-00001.parquet", columns, row_count)


def _define_winogrande(size: str, split: str, row_count: int) -> Download:
    path, columns = (
        f"main/winogrande_{size}/{split}-00000-of-00001.parquet",
        ("sentence", "option1", "option2", "answer"),
    )
    return _define_mirror("allenai/winogrande", path, columns, row_count, is_labeled=split != "test")


_WSC = _define_mirror("lighteval/winograd_wsc", f"{_PARQUET_REVISION}/wsc285/test/0000.parquet", HUB_WSC_COLUMNS, 285)

HUB_MIRRORS = {
    "wsc273": _WSC,
    "wsc285": _WSC,
    "socialiqa:train": _define_socialiqa("train", 33_410),
    "socialiqa:dev": _define_socialiqa("validation", 1_954),
    "commonsenseqa:train": _define_commonsenseqa("train", 9_741),
    "commonsenseqa:dev": _define_commonsenseqa("validation", 1_221),
    "winogrande:dev": _define_winogrande("xl", "validation", 1_267),
    "winogrande:test": _define_winogrande("xl", "test", 1_767),
    **{
        f"winogrande:train_{size}": _define_winogrande(size, "train", row_count)
        for size, row_count in _WINOGRANDE_TRAIN_ROWS.items()
    },
}
"""Mirrors by benchmark name. They have no published checksums, so their columns and row counts are validated."""
