"""Task files with ambiguous columns or labels. The fixtures are model-written."""

import json
import logging
from pathlib import Path

import pytest

from sensegraph.storage import InputError
from sensegraph.tasks import read_questions

CHOICES = ["ash", "tin", "wax"]


@pytest.fixture
def read_task(write_file):
    def read_task(*rows, **options):
        is_csv = isinstance(rows[0], str)
        path = write_file("t.csv" if is_csv else "t.jsonl", "\n".join(rows if is_csv else map(json.dumps, rows)))
        return list(read_questions(path, **options))

    return read_task


def get_answers(questions):
    return [question.choices[question.label] for question in questions]


@pytest.mark.parametrize("extra", [{}, {"quote": "it sank", "quote_loc": 35, "source": "a test"}])
def test_the_pronoun_at_its_offset_becomes_the_blank(read_task, extra):
    text = "As it hit the reef, the raft broke; it sank."
    row = {"text": text, "pronoun": "it", "pronoun_loc": 36, "options": ["the reef", "the raft"], "label": 1} | extra
    (question,) = read_task(row)
    assert question.question == "As it hit the reef, the raft broke; [MASK] sank."
    assert (question.label, question.evidence) == (1, {"pronoun": "it"})
    with pytest.raises(InputError, match="line 1: the pronoun 'it' is not in the text at pronoun_loc 5"):
        read_task(row | {"pronoun_loc": 5})


def test_article_column_maps_to_context(read_task):
    (question,) = read_task("article,question,options,answer", "The oar broke.,What broke?,oar|mast,A")
    assert (question.context, question.label) == ("The oar broke.", 0)


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("Vorgeschichte", "The oar broke."),
        ("背景", "船のオールが折れた"),
        ("hint", "wood"),
        ("distractor_1", "wax"),
        ("Wrong Answer", "wax"),
        ("D", "wax"),
        ("Antwort1,Antwort2", "wax,clay"),
        ("passage,story", "It is old.,It broke."),
    ],
)
def test_unmapped_content_column_raises_error(read_task, columns, cells):
    lines = [f"question,A,B,label,{columns}", "Made of?,ash,tin,A" + "," * len(columns.split(",")), f"Made of?,ash,tin,A,{cells}"]  # fmt: skip
    with pytest.raises(InputError, match=r"line 3: the column .* may be part of the question.*`columns`.*'ignore="):
        read_task(*lines)
    assert get_answers(read_task(*lines, columns={"ignore": columns.split(",")})) == ["ash", "ash"]


def test_unmapped_label_column_raises_error_only_when_reading_labels(read_task):
    lines = ["question,A,B,Right One", "Made of?,ash,tin,A"]
    with pytest.raises(InputError, match="the column 'Right One' has no role"):
        read_task(*lines)
    assert read_task(*lines, labels=False)[0].choices == ("ash", "tin")


def test_other_unused_columns_are_logged_once(read_task, caplog):
    header = "question,A,B,label,Topic,Reviewed By,explanation,answer_text,year,lot"
    row = "Made of?,ash wood,tin,A,boat building,Kim Lee,Tin bends easily.,ash wood,2020,x7"
    with caplog.at_level(logging.INFO, "sensegraph"):
        assert get_answers(read_task(header, row, row)) == ["ash wood"] * 2
    (message,) = caplog.messages
    assert message.endswith("not using the columns Topic, Reviewed By, explanation, answer_text, year, lot")


def test_several_columns_can_form_the_context(read_task):
    (question,) = read_task("s1,s2,question", "It rained.,We hid.,Why?", columns={"context": ["s1", "s2"]})
    assert question.context == "It rained. We hid."


@pytest.mark.parametrize(
    "names",
    [list("ABCDEFGHIJKLMNOPQRSTU"), [f"answer_option{n}" for n in range(12)], [f"Choice {x}" for x in "ABCDEFGHIJKLMNOPQRST"]],
)  # fmt: skip
def test_every_choice_column_is_read_in_order(read_task, names):
    (question,) = read_task({"question": "Pick?"} | {name: f"text {name}" for name in reversed(names)})
    assert question.choices == tuple(f"text {name}" for name in names)


@pytest.mark.parametrize(
    "rows",
    [
        [{"choices": [{"label": "B", "text": "tin"}, {"label": "A", "text": "ash"}], "answerKey": "A"}],
        [{"choices": {"label": ["B", "A"], "text": ["tin", "ash"]}, "answerKey": "A"}],
        [{"options": {"B": "tin", "A": "ash"}, "answer": "a"}],
        [{"options": {"2": "tin", "1": "ash"}, "answer": 1}],
        [{"options": {"F": "tin", "G": "ash"}, "answer": "G"}],
        [{"options": {"1": "tin", "2": "ash"}, "answer": "2"}, {"options": {"A": "ash", "B": "tin"}, "answer": "A"}],
        [{"Option A": "tin", "Option B": "ash", "Correct Option": "B"}],
        [{"option_1": "tin", "option_2": "ash", "answer": "Option 2"}],
    ],
)
def test_label_selects_choice_by_key(read_task, rows):
    assert get_answers(read_task(*({"question": "Made of?"} | row for row in rows))) == ["ash"] * len(rows)


@pytest.mark.parametrize(
    "row",
    [
        {"choices": CHOICES},
        {"choices": CHOICES, "evidence": {"book": "Boats"}},
        {"id": "q", "context": "", "choices": CHOICES, "evidence": "Lee 2001"},
        {"choices": "ash|tin|wax", "evidence": "Lee 2001"},
        {"premise": "An oar.", "choices": CHOICES},
        {"answerA": "ash", "answerB": "tin", "answerC": "wax"},
    ],
)
def test_ambiguous_label_base_raises_error(read_task, row):
    rows = [{"question": "Made of?", "label": label} | row for label in (1, 2)]
    with pytest.raises(InputError, match="`labels='0'` or `labels='1'`"):
        read_task(*rows)
    assert get_answers(read_task(*rows, labels="1")) == ["ash", "tin"]


def test_empty_question_error_has_line_number(read_task):
    with pytest.raises(InputError, match="line 3: the question is empty"):
        read_task("id,question,A,B", "1,Made of?,ash,tin", "2, ,ash,tin")


@pytest.mark.parametrize(("yes", "no"), [("yes", "no"), ("Yes.", "NO"), (True, False)])
def test_boolean_labels_imply_yes_no_choices(read_task, yes, no):
    rows = [{"question": "Does ash float?", "answer": answer} for answer in (no, None, yes)]
    assert [(q.choices, q.label) for q in read_task(*rows)] == [(("yes", "no"), label) for label in (1, None, 0)]
    assert {q.choices for q in read_task(*rows, {"question": "What floats?", "answer": "ash"})} == {()}


@pytest.mark.parametrize(
    ("row", "context", "text"),
    [
        ({"question_stem": "Oars are", "choices": {"text": CHOICES, "label": list("ABC")}, "answerKey": "B"}, "", "Oars are"),
        ({"activity_label": "Rowing a boat", "ctx_a": "He rows.", "ctx": "He rows. It is", "endings": CHOICES, "label": 1}, "", "He rows. It is"),
        ({"story_id": "s", "obs1": "Dry.", "obs2": "Wet.", "hyp1": "ash", "hyp2": "tin", "label": 2}, "Dry.", "[MASK] Wet."),
    ],
)  # fmt: skip
def test_published_layouts_are_detected(read_task, row, context, text):
    (question,) = read_task(row)
    assert (question.context, question.question, question.choices[question.label]) == (context, text, "tin")


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_the_output_of_keep_input_gives_the_same_questions(run_cli, load_facts, write_file, tmp_path, suffix):
    load_facts("boats", ("oar", "MadeOf", "ash wood", 1))
    choices = [{"label": "A", "text": "tin"}, {"label": "B", "text": "ash"}]
    path = write_file("t.jsonl", json.dumps({"question": {"stem": "An oar is?", "choices": choices}, "answerKey": "B"}))
    output = tmp_path / f"kept.{suffix}"
    assert run_cli("retrieve", "--input", path, "--keep-input", "--output", output).code == 0
    assert list(read_questions(output)) == list(read_questions(path))


def test_twin_keys_depend_on_content_not_path(write_file, tmp_path, monkeypatch):
    block = "Al met Bo as he {}.\nhe\nAl,Bo\nAl\n\n"
    path = write_file("one.txt", block.format("left") + block.format("came"))
    other = write_file("other.txt", block.format("left") + block.format("sang"))
    monkeypatch.chdir(tmp_path)
    assert list(read_questions(Path("one.txt"))) == list(read_questions(path))
    twins = [question.evidence["twin"] for file in (path, other) for question in read_questions(file)]
    assert twins[0] == twins[1] != twins[2] == twins[3]
