"""Retrieve facts for each question of a file, and write them as records."""

import logging
from collections.abc import Iterable, Iterator
from itertools import islice, tee
from typing import Any

from ..storage.errors import InputError
from ..storage.files import STANDARD_STREAM, StrPath, get_format_suffix
from ..storage.records import open_record_writer
from ..tasks import Question, read_questions_with_rows
from ..tasks.labels import LabelError
from .metrics import AnswerRecall
from .results import Facts
from .retriever import Retriever

log = logging.getLogger(__name__)
_TABLE_SUFFIXES = (".csv", ".tsv")
_OUTPUT_COLUMNS = {"keywords", "facts"}


def retrieve_file(
    retriever: Retriever,
    questions: StrPath,
    output: StrPath | None = None,
    *,
    keep_input: bool = False,
    **read_options: Any,
) -> AnswerRecall:
    """Write a record with `id`, `keywords` and `facts` for each question of a file, as `retrieve --input` does.

    Args:
        retriever: An open retriever.
        questions: A task file or the name of a benchmark.
        output: The output file, whose suffix selects the format. The default is JSON Lines on standard output.
        keep_input: Also copy the columns of each input row to its record.
        **read_options: Options of `read_questions`. `home` defaults to the retriever's.

    Returns:
        The recall over the labeled questions, with the overlap if the retriever has `choices=False`. After an invalid
        label, a warning is logged and the remaining labels are ignored.

    Raises:
        InputError: If `questions` cannot be read, or `keep_input` would overwrite one of its columns.
        OSError: If `output` cannot be written.
    """
    from tqdm import tqdm

    recall = AnswerRecall(with_overlap=not retriever.choices)
    pairs, retrieval_pairs = tee(_read_with_optional_labels(questions, {"home": retriever.graph.home} | read_options))
    results = zip(pairs, retriever.retrieve_many(question for question, _ in retrieval_pairs), strict=True)

    def iter_records() -> Iterator[dict[str, Any]]:
        for (question, row), facts in tqdm(results, "Retrieving", unit=" questions", delay=1, disable=None):
            recall.add(question, facts)
            if keep_input and (conflicts := row.keys() & _OUTPUT_COLUMNS):
                raise InputError(questions, f"`keep_input` would overwrite its column {min(conflicts)!r}; rename it")
            yield create_record(question.id, facts, row if keep_input else {})

    write_records(iter_records(), output)
    return recall


def create_record(question_id: str | None, facts: Facts, input_row: dict[str, Any]) -> dict[str, Any]:
    """Return `input_row` with the keywords and `facts` added, and with `question_id` unless it has an ID column."""
    id_column = {} if any(name.lower() == "id" for name in input_row) else {"id": question_id}
    return {**id_column, **input_row, "keywords": facts.keywords, "facts": facts}


def write_records(records: Iterable[dict[str, Any]], output: StrPath | None) -> None:
    """Write `records` from `create_record` to `output`, or to standard output. Raises `OSError` on failure."""
    is_table = get_format_suffix(output or "") in _TABLE_SUFFIXES
    with open_record_writer(output or STANDARD_STREAM) as writer:
        for record in records:
            writer.write(_flatten_record(record) if is_table else record)


def _flatten_record(record: dict[str, Any]) -> dict[str, Any]:
    """Join the keywords of `record` into one table cell, and the sentences of its facts into another."""
    sentences = " | ".join(fact.text for fact in record["facts"])
    return record | {"keywords": ", ".join(record["keywords"]), "facts": sentences}


def _read_with_optional_labels(path: StrPath, options: dict[str, Any]) -> Iterator[tuple[Question, dict[str, Any]]]:
    """Yield each question of `path` with its row. Only the recall needs labels, so an invalid one is not an error."""
    row_count = 0
    try:
        for pair in read_questions_with_rows(path, **options):
            yield pair
            row_count += 1
    except LabelError as error:
        log.warning("Recall counts no label from here on. %s", error)
        options = {**options, "labels": False}
        yield from islice(read_questions_with_rows(path, **options), row_count, None)
