"""Read questions from task files and named benchmarks."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TypedDict, Unpack

from ..storage import Home, InputError
from ..storage.columns import IGNORE, ColumnRoles
from ..storage.files import InputFile, StrPath
from ..storage.tables import Row
from .benchmarks import resolve_task_path
from .column_mapping import ColumnMapping
from .formats.detection import read_task_rows
from .labels import LabelStyle
from .parsing import describe_required_columns, parse_rows
from .question import Question


class ReadOptions(TypedDict, total=False):
    """The keyword arguments of `read_questions`."""

    labels: LabelStyle | bool
    columns: ColumnRoles | None
    encoding: str | None
    home: StrPath | Home | None


def read_questions(path: StrPath, **options: Unpack[ReadOptions]) -> Iterator[Question]:
    """Read the questions of a task file or a named benchmark, lazily.

    The format is detected from the suffix and the content. Labels may also be in `NAME-labels.lst` next to the file.
    Errors are raised during iteration.

    Args:
        path: A file, or a benchmark name such as `socialiqa:dev`.
        **options: `labels`, `columns`, `encoding` and `home`, as for `read_questions_with_rows`.

    Returns:
        An iterator of questions. One without an ID gets its zero-based position.

    Raises:
        InputError: The file is unreadable or has no questions, or a row or label is invalid or ambiguous.
        ParameterError: `columns` has an invalid role.
        ServiceError: The benchmark cannot be downloaded.
    """
    return (question for question, _ in read_questions_with_rows(path, **options))


def read_questions_with_rows(
    path: StrPath,
    *,
    labels: LabelStyle | bool = True,
    columns: ColumnRoles | None = None,
    encoding: str | None = None,
    home: StrPath | Home | None = None,
) -> Iterator[tuple[Question, Row]]:
    """Read questions as `read_questions` does, each with its input row.

    Args:
        path: A file, or a benchmark name such as `socialiqa:dev`.
        labels: True infers the label style, False skips the labels, and `"0"`, `"1"`, `"letter"` or `"text"` sets it.
        columns: Column names by role, such as `{"question": "Frage", "choice": ["A1", "A2"], "ignore": "Notiz"}`.
        encoding: A text encoding other than UTF-8 and UTF-16.
        home: The home directory into which benchmarks are downloaded.

    Yields:
        Each question, and its row as a dict by column name.

    Raises:
        InputError: The file is unreadable or has no questions, or a row or label is invalid or ambiguous.
        ParameterError: `columns` has an invalid role.
        ServiceError: The benchmark cannot be downloaded.
    """
    path, question_limit = resolve_task_path(path, home)
    file, columns, labels_path = InputFile.from_path(path, encoding), columns or {}, get_labels_path(path)
    rows = read_task_rows(
        file,
        lambda keys: ColumnMapping.from_names(keys, columns).mapped_count,
        describe_required_columns(columns),
        is_table=bool(columns.keys() - {IGNORE}),
    )
    pairs = parse_rows(
        file.name,
        islice(rows, question_limit),
        labels=labels,
        columns=columns,
        labels_file=InputFile.from_path(labels_path) if labels_path.exists() else None,
    )
    if not (first := next(pairs, None)):
        raise InputError(file.name, "contains no questions")
    yield first
    yield from pairs


def get_labels_path(path: StrPath) -> Path:
    """Return the path of the `NAME-labels.lst` file for the task file `path`, whether or not it exists."""
    return Path(path).with_name(re.sub(r"(?i)\.jsonl(\.\w+)?$", "", Path(path).name) + "-labels.lst")


def list_task_and_label_paths(*paths: StrPath | None) -> list[StrPath]:
    """Return each of `paths` that is not None, followed by the path of its labels file."""
    return [file for path in paths if path and Path(path).name for file in (path, get_labels_path(path))]
