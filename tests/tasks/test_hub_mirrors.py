"""Benchmark mirrors. The fixtures use the Hub's layouts, and both URLs point to the loopback server."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sensegraph.storage.downloads import DownloadError
from sensegraph.tasks import Question, read_questions
from sensegraph.tasks.benchmarks import BENCHMARKS

SOCIALIQA_ROW = {"context": "c", "question": "q", "answerA": "x", "answerB": "y", "answerC": "z", "label": "2"}


@pytest.fixture
def serve_mirror(home, tmp_path, http_server_url, monkeypatch):
    def serve_mirror(name, rows):
        pq.write_table(pa.Table.from_pylist(rows), tmp_path / "mirror.parquet")
        benchmark = BENCHMARKS[name]
        download = replace(benchmark.download, url=f"{http_server_url}/missing")
        mirror = replace(benchmark.mirror, url=f"{http_server_url}/mirror.parquet")
        monkeypatch.setitem(BENCHMARKS, name, replace(benchmark, download=download, mirror=mirror))

    return serve_mirror


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_mirror_is_used_and_cached_when_official_url_fails(serve_mirror, tmp_path, capsys):
    serve_mirror("socialiqa:dev", [SOCIALIQA_ROW] * 1954)
    expected = Question(id="0", context="c", question="q", choices=("x", "y", "z"), label=1)
    assert next(read_questions("socialiqa:dev")) == expected
    assert "GET /missing" in capsys.readouterr().err
    assert next(read_questions("socialiqa:dev")) == expected
    assert "GET" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([SOCIALIQA_ROW] * 1953, "1,953 rows, expected 1,954"),
        ([SOCIALIQA_ROW | {"extra": 1}] * 1954, "has the columns"),
        ([SOCIALIQA_ROW | {"label": "7"}] * 1954, "matches none of the 3 choices"),
        ([SOCIALIQA_ROW | {"label": ""}] * 1954, "no label"),
    ],
)
def test_invalid_mirror_is_rejected(serve_mirror, home, rows, message):
    serve_mirror("socialiqa:dev", rows)
    with pytest.raises(DownloadError, match=f"404.*mirror also failed.*{message}"):
        list(read_questions("socialiqa:dev"))
    assert not list(home.downloads.glob("*.parquet"))


def test_socialiqa_gives_the_official_questions(data_directory, serve_mirror):
    path = data_directory / "tasks/socialiqa/dev.jsonl"
    labels = path.with_name("dev-labels.lst").read_text().split()
    serve_mirror(
        "socialiqa:dev", [row | {"label": label} for row, label in zip(read_json_lines(path), labels, strict=True)]
    )
    assert list(read_questions("socialiqa:dev")) == list(read_questions(path))


def test_commonsenseqa_gives_the_official_questions(data_directory, serve_mirror):
    path = data_directory / "tasks/commonsenseqa/dev_rand_split.jsonl"
    rows = [
        {
            "id": row["id"],
            "question": row["question"]["stem"],
            "question_concept": row["question"]["question_concept"],
            "choices": {key: [choice[key] for choice in row["question"]["choices"]] for key in ("label", "text")},
            "answerKey": row["answerKey"],
        }
        for row in read_json_lines(path)
    ]
    serve_mirror("commonsenseqa:dev", rows)
    assert list(read_questions("commonsenseqa:dev")) == list(read_questions(path))


def test_winogrande_gives_the_official_questions_without_their_ids(data_directory, serve_mirror):
    path = data_directory / "tasks/winogrande/dev.jsonl"
    serve_mirror("winogrande:dev", [{key: row[key] for key in row if key != "qID"} for row in read_json_lines(path)])
    actual, expected = ([(q.question, q.choices, q.label) for q in read_questions(p)] for p in ("winogrande:dev", path))
    assert actual == expected


def test_wsc_gives_the_official_questions(data_directory, serve_mirror):
    path, rows = data_directory / "tasks/wsc/WSCollection.xml", []

    def clean_text(text):
        return " ".join(text.replace("Â\xa0", " ").split())

    for schema in ElementTree.parse(path).iter("schema"):
        before, pronoun, after = (clean_text(schema.findtext(f"text/{tag}")) for tag in ("txt1", "pron", "txt2"))
        rows.append(
            {
                "text": f"{before} {pronoun} {after}",
                "pronoun": pronoun,
                "pronoun_loc": len(before) + 1,
                "quote": "",
                "quote_loc": 0,
                "options": [clean_text(answer.text) for answer in schema.iter("answer")],
                "label": int("B" in schema.findtext("correctAnswer")),
                "source": "",
            }
        )
    serve_mirror("wsc273", rows)
    assert list(read_questions("wsc273")) == list(read_questions(path))[:273]
