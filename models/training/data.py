"""Read, validate, decontaminate and split the examples of a training run."""

import logging
import os
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast, get_args

from ...storage import Home
from ...storage.errors import InputError, NoDataError, ParameterError
from ...storage.files import StrPath
from ...tasks import Question, read_questions
from ...tasks.benchmarks import BENCHMARKS
from ...tasks.decontamination import DecontaminationFilter, is_generated
from ...tasks.labels import LabelStyle
from ..config import Settings
from ..scoring.prompts import has_blank

log = logging.getLogger(__name__)
Data = StrPath | Iterable[Any]
"""A file, several files, or the items themselves."""


class LoadedItems(NamedTuple):
    """Questions or sentences (`items`), and the `files` that they were read from."""

    items: list[Any]
    files: list[str]


class DataSplit(NamedTuple):
    """The `training` items and the `holdout` items."""

    training: list[Any]
    holdout: list[Any]


def read_items(data: Data, read_file: Callable[[StrPath], Iterator[Any]], settings: Settings) -> LoadedItems:
    """Return the items of `data`, using `read_file` for paths.

    Raises `InputError` for a question that the loss of `settings` cannot use, and `NoDataError` if there is no item.
    """
    items, files = [], []
    for entry in [data] if isinstance(data, str | os.PathLike) else data:
        is_file = isinstance(entry, str | os.PathLike)
        files += [str(entry)] if is_file else []
        for item in read_file(entry) if is_file else [entry]:
            if isinstance(item, Question) and (cause := _get_validation_error(item, settings)):
                raise InputError(entry if is_file else "the data", cause, f"question {item.id!r}")
            items.append(item)
    if not items:
        raise NoDataError(f"there are no examples in {', '.join(files) or 'the data'}")
    return LoadedItems(items, files)


def _get_validation_error(question: Question, settings: Settings) -> str | None:
    if len(question.choices) < 2 or not all(choice.strip() for choice in question.choices):
        return "expected at least two choices, all non-empty"
    if question.label not in range(len(question.choices)):
        return f"expected a label from 0 to {len(question.choices) - 1}, got {question.label}"
    if settings.loss == "winograd" and not has_blank(question):
        return "has no blank (_), which `loss='winograd'` requires"
    return None


def remove_excluded_questions(items: Sequence[Question], files: Sequence[StrPath], home: Home) -> list[Question]:
    """Return `items` without near-duplicates of the questions in `files`. `home` holds the downloads.

    Raises `NoDataError` if no item remains.
    """
    decontamination = DecontaminationFilter(files, home)
    remaining = [item for item in items if not decontamination.matches_question(item)]
    if not remaining:
        raise NoDataError("every training question duplicates a question in `exclude`")
    log.info("Left out %d training questions that duplicate an excluded question.", len(items) - len(remaining))
    return remaining


def remove_leaking_items(items: list[Any], evaluation: Sequence[StrPath | Question], home: Home) -> list[Any]:
    """Return `items` without the generated ones that leak answers of `evaluation`, which holds files or questions.

    `home` holds the downloads. Raises `NoDataError` if no item remains.
    """
    if not (evaluation and any(map(is_generated, items))):
        return items
    decontamination = DecontaminationFilter(evaluation, home)
    remaining = [item for item in items if not decontamination.matches_evidence(item)]
    if not remaining:
        raise NoDataError("decontamination removed every training example: all leak answers of evaluation questions")
    log.info("Left out %d generated examples that leak answers of evaluation questions.", len(items) - len(remaining))
    return remaining


def read_task(path: StrPath, *, labels: LabelStyle | None = None, **options: Any) -> Iterator[Question]:
    """Return `read_questions(path, **options)`, with the label style `labels` if `path` is a custom file.

    A run has one `labels` value for all files, so generated files and named benchmarks ignore it and keep their known
    style. Raises `ParameterError` if `labels` is invalid.
    """
    if labels is None:
        return read_questions(path, **options)
    if str(labels) not in get_args(LabelStyle):
        raise ParameterError(f"`labels` must be one of {', '.join(get_args(LabelStyle))}, not {labels!r}")
    is_benchmark = str(path).lower() in BENCHMARKS and not Path(path).exists()
    has_known_style = is_benchmark or is_generated(next(read_questions(path, labels=False, **options)))
    return read_questions(path, labels=has_known_style or cast(LabelStyle, str(labels)), **options)


def split_holdout(items: Sequence[Any], settings: Settings) -> DataSplit:
    """Return the training subset and the holdout of `items` that `settings` specify.

    The split depends on `subset_seed`, not on `seed`, and a smaller subset is a prefix of a larger one. Raises
    `ParameterError` if there are too few items.
    """
    if not (settings.fraction or settings.count or settings.holdout):
        return DataSplit(list(items), [])
    shuffled = random.Random(settings.subset_seed).sample(items, len(items))
    holdout = shuffled[-settings.holdout :] if settings.holdout else []
    if holdout:
        holdout_keys = set(map(_get_group_key, holdout))
        shuffled = [item for item in shuffled if _get_group_key(item) not in holdout_keys]
    subset_size = settings.count or (max(1, round(settings.fraction * len(items))) if settings.fraction else 0)
    if settings.fraction == 1:
        subset_size = 0
    if not shuffled or subset_size > len(shuffled):
        available = f"{len(shuffled):,} outside `holdout={settings.holdout}`" if holdout else f"{len(shuffled):,}"
        raise ParameterError(
            f"{subset_size or 1:,} training examples were requested, but the data has only {available}"
        )
    return DataSplit(shuffled[: subset_size or None], holdout)


def _get_group_key(question: Question) -> str:
    """Return a key that keeps questions with the same context, and WinoGrande twins, in the same split."""
    return (question.evidence or {}).get("twin") or question.context or question.question
