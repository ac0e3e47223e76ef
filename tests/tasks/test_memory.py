from itertools import count, islice

import datasets
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sensegraph.storage import InputError
from sensegraph.tasks import Question, to_questions

ROWS = [
    {"Passage": "It rains.", "Question": "Take what?", "options": ["a fan", "a coat"], "label": 1},
    {"Passage": None, "Question": "Wear what?", "options": ["a hat", "a pan"], "label": 1},
]
EXPECTED = [
    Question(id="0", context="It rains.", question="Take what?", choices=("a fan", "a coat")),
    Question(id="1", question="Wear what?", choices=("a hat", "a pan")),
]


@pytest.mark.parametrize(
    "convert",
    [
        iter,
        pd.DataFrame,
        lambda rows: pa.Table.from_pylist(rows).to_pandas(),  # lists become NumPy arrays
        pl.DataFrame,
        pa.Table.from_pylist,
        datasets.Dataset.from_list,
        lambda rows: datasets.Dataset.from_list(rows).to_iterable_dataset(),
    ],
)
def test_table_types_convert_to_questions(convert):
    assert list(to_questions(convert(ROWS))) == EXPECTED


def test_labels_and_columns_are_read_on_request():
    rows = [{"Frage": "Take what?", "options": ("a fan", "a coat"), "label": 1}]
    (question,) = to_questions(rows, labels="1", columns={"question": "Frage"})
    assert (question.question, question.label) == ("Take what?", 0)


def test_strings_questions_and_dicts_can_be_mixed():
    question = Question(id="mine", question="Why?", label=0)
    expected = [Question(id="0", question="Who?"), question, Question(id="2", question="How?")]
    assert list(to_questions(["Who?", question, {"text": "How?"}])) == expected


def test_an_iterable_is_read_lazily():
    numbers = count()
    assert [q.question for q in islice(to_questions({"text": f"q{n}"} for n in numbers), 2)] == ["q0", "q1"]
    assert next(numbers) == 2


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("one text", "found str"),
        ({"question": ["Why?"]}, "found dict"),
        (["Why?", 7], "row 2: .*found int"),
        (pd.DataFrame({"frage": ["Why?"]}), "row 1: needs a column named question"),
    ],
)
def test_unsupported_data_is_rejected(data, message):
    with pytest.raises(InputError, match=message):
        list(to_questions(data))
