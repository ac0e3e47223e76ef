import gzip
import json

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensegraph.storage import InputError, parquet
from sensegraph.storage.files import InputFile
from sensegraph.storage.records import open_record_writer
from sensegraph.storage.tables import read_rows
from sensegraph.tasks import FactSentence, Question, read_questions, read_sentences

SUFFIXES = ["jsonl", "json", "csv", "tsv", "parquet", "out", "json.gz", "tsv.zst", "parquet.xz"]
# Readers strip the ends of a text, and read a lone underscore as a blank.
TEXT = st.text("a1é =+-@'\",;|\t\n[{\\", min_size=1, max_size=8).map(str.strip).filter(bool)
VALUE = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**62), 2**62) | st.floats(-9, 9) | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)
QUESTION = st.builds(
    Question,
    id=TEXT,
    context=st.just("") | TEXT,
    question=TEXT,
    choices=st.lists(TEXT, min_size=3, max_size=4).map(tuple),
    label=st.none() | st.integers(0, 2),
    evidence=st.none() | st.dictionaries(TEXT, VALUE, max_size=2),
)
SENTENCE = st.builds(
    lambda identifier, text, fact: FactSentence(identifier, text, (0, 1), (0, len(text)), {"fact": fact}),
    TEXT,
    TEXT,
    st.lists(TEXT, max_size=3),
)


def write_records(path, records):
    with open_record_writer(path) as writer:
        for record in records:
            writer.write(record)
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
@given(questions=st.lists(QUESTION, min_size=1, max_size=3), sentences=st.lists(SENTENCE, min_size=1, max_size=2))
def test_questions_and_sentences_round_trip(tmp_path, suffix, questions, sentences):
    assert list(read_questions(write_records(tmp_path / f"q.{suffix}", questions))) == questions
    assert list(read_sentences(write_records(tmp_path / f"s.{suffix}", sentences))) == sentences


@given(st.lists(st.fixed_dictionaries({"a": VALUE, "b": VALUE}), max_size=4))
def test_arbitrary_values_round_trip_through_parquet(tmp_path, monkeypatch, records):
    monkeypatch.setattr(parquet, "_BATCH_SIZE", 2)
    file = InputFile.from_path(write_records(tmp_path / "r.parquet", records))
    assert [row for _, row in read_rows(file, len, "")] == records


def test_output_formats_are_readable_by_standard_parsers(tmp_path):
    records = [{"id": "=1", "scores": [0.5, -1.0]}, {"id": "-2", "extra": {"k": True}}]
    assert json.loads(write_records(tmp_path / "r.json", records).read_text()) == records
    lines = gzip.decompress(write_records(tmp_path / "r.jsonl.gz", records).read_bytes()).splitlines()
    assert list(map(json.loads, lines)) == records
    expected = 'id,scores,extra\n\'=1,"[0.5,-1.0]",\n-2,,"{""k"":true}"\n'
    assert write_records(tmp_path / "r.CSV", records).read_bytes() == expected.encode("utf-8-sig")
    columns = pq.read_table(write_records(tmp_path / "r.parquet", records)).to_pydict()
    assert columns == {"id": ["=1", "-2"], "scores": [[0.5, -1.0], None], "extra": [None, '{"k":true}']}
    assert json.loads(write_records(tmp_path / "empty.json", []).read_text()) == []


def test_dash_path_writes_to_stdout(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_records("-", [{"a": 1}, {"a": 2}])
    assert (capsys.readouterr().out, list(tmp_path.iterdir())) == ('{"a":1}\n{"a":2}\n', [])


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "parquet"])
def test_failed_record_write_preserves_existing_file(write_file, suffix):
    path = write_file(f"r.{suffix}", "old")
    with pytest.raises(ZeroDivisionError):
        write_records(path, ({"a": 1 / n} for n in (1, 0)))
    assert [(file, file.read_text()) for file in path.parent.iterdir()] == [(path, "old")]


def test_unsupported_output_format_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"cannot write \.xlsx"):
        write_records(tmp_path / "r.xlsx", [{"a": 1}])
