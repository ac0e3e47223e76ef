import json
import os

import msgspec
import pytest

from sensegraph.storage import InputError
from sensegraph.tasks import Question, read_questions

EXPECTED = Question(id="0", context="It rains.", question="Take what?", choices=("a fan", "an umbrella"), label=1)


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("t.jsonl", msgspec.json.encode(EXPECTED), {}),
        ("t.csv", "Context,Question,Choice 1,Choice 2,Label\nIt rains.,Take what?,a fan,an umbrella,2\n", {}),
        ("t.csv", "context;question;A;B;C;answer\nIt\xa0rains.;Take what?;a fan;an umbrella;;b\n", {}),
        ("t.csv", "context,question,choices,answer\nIt rains.,Take what?,a fan|an umbrella,An umbrella\n", {}),
        (
            "t.csv",
            "context,question,choices,label\nIt rains.,Take what?,\"['a fan', 'an umbrella']\",1.0\n",
            {"labels": "0"},
        ),
        ("t.csv", "context,question,choices,label\nIt rains.,Take what?,['a fan' 'an umbrella'],B\n", {}),
        ("t.txt", "My quiz\ncontext|question|A|B|label\nIt rains.|Take what?|a fan|an umbrella|B\n", {}),
        (
            "t.txt",
            "context\tquestion\toption1\toption2\tlabel\nIt rains.\tTake what?\ta fan\tan umbrella\t1\n",
            {"labels": "0"},
        ),
        (
            "t.csv",
            "Lage,Frage,X,Y,Gut\nIt rains.,Take what?,a fan,an umbrella,B\n",
            {"columns": {"context": "Lage", "question": "Frage", "choice": ["X", "Y"], "label": "Gut"}},
        ),
        (
            "t.jsonl",
            json.dumps(
                {
                    "context": "It rains.",
                    "question": "Take what?",
                    "answerKey": "B",
                    "choices": {"label": ["A", "B"], "text": ["a fan", "an umbrella"]},
                }
            ),
            {},
        ),
    ],
)
def test_table_variants_give_same_question(write_file, name, content, options):
    assert list(read_questions(write_file(name, content), **options)) == [EXPECTED]


def test_plain_text_has_one_question_per_line(write_file):
    questions = read_questions(write_file("t.txt", '\ufeffFirst, a question\r\n\r\n"Second" one\r\n'))
    assert list(questions) == [
        Question(id="0", question="First, a question"),
        Question(id="1", question='"Second" one'),
    ]


def test_data_row_with_column_names_is_not_a_header(write_file):
    path = write_file("t.csv", "Question\nquestion,x,y\nfirst,a,b\nsecond,story,text\n")
    assert [question.question for question in read_questions(path)] == ["first", "second"]


def test_pipe_is_rejected(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="is a pipe"):
        list(read_questions(tmp_path / "pipe"))


def test_label_base_is_inferred_from_later_rows(write_file):
    path = write_file("t.csv", "question,option1,option2,label\nq,a,b,1.00\nq,a,b,n/a\nq,a,b,0E+00\n")
    assert [question.label for question in read_questions(path)] == [1, None, 0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "question,option1,option2,label\nq,a,b,1\n", "ambiguous; pass `labels='0'` or `labels='1'`"),
        ("t.csv", "question,option1,option2,label\nq,a,b,0\nq,a,b,2\n", "line 3: the label '2' matches none"),
        ("t.csv", "question,choices,label\nq,a|b|c,1\nq,a|b|c,2\n", "ambiguous"),
        ("t.csv", "frage,x\nq,a\nq,story\n", "found no header"),
        ("t.csv", "question,choices\nq,a or b\n", "line 2: cannot split the choices"),
        ("t.csv", "frage,antwort\nq,a\n", "ROLE=NAME in `columns`"),
        ("t.jsonl", '{"question": "q"}\n{"frage": "q"}\n', "line 2: needs a column"),
        ("t.jsonl", "\n", "contains no questions"),
        ("t.xml", "<copa-corpus><item>", "not well-formed"),
    ],
)
def test_invalid_files_raise_input_error(write_file, name, content, message):
    with pytest.raises(InputError, match=message):
        list(read_questions(write_file(name, content)))


def test_a_labels_file_must_match_in_length(write_file):
    path = write_file("dev.jsonl", '{"goal": "g", "sol1": "a", "sol2": "b"}\n' * 2)
    write_file("dev-labels.lst", "1\n")
    with pytest.raises(InputError, match="fewer labels"):
        list(read_questions(path))
    assert len(list(read_questions(path, labels=False))) == 2


@pytest.mark.parametrize(
    ("file", "row_count", "choice_count", "first_label"),
    [
        ("socialiqa/dev.jsonl", 1954, 3, 2),
        ("socialiqa/socialIQa_v1.4_dev.jsonl", 1954, 3, 2),
        ("socialiqa/train.jsonl.gz", 33410, 3, 0),
        ("commonsenseqa/dev_rand_split.jsonl", 1221, 5, 0),
        ("commonsenseqa/train_rand_split.jsonl.gz", 9741, 5, 0),
        ("openbookqa/dev.jsonl", 500, 4, 0),
        ("piqa/valid.jsonl", 1838, 2, 0),
        ("copa/copa-dev.xml", 500, 2, 0),
        ("copa/val.jsonl", 100, 2, 1),
    ],
)
def test_published_files_have_expected_counts(data_directory, file, row_count, choice_count, first_label):
    questions = list(read_questions(data_directory / "tasks" / file))
    assert (len(questions), len({question.id for question in questions})) == (row_count, row_count)
    assert all(len(question.choices) == choice_count and question.question for question in questions)
    assert {question.label for question in questions} == set(range(choice_count))
    assert questions[0].label == first_label


def test_copa_xml_and_jsonl_match(data_directory):
    xml = {question.context: question for question in read_questions(data_directory / "tasks/copa/copa-dev.xml")}
    pairs = [(xml[q.context], q) for q in read_questions(data_directory / "tasks/copa/val.jsonl") if q.context in xml]
    assert len(pairs) > 90
    assert all((a.question, a.label) == (b.question, b.label) for a, b in pairs)
