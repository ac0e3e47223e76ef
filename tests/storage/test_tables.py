import csv
import gzip
import io
import json

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensegraph.storage import InputError
from sensegraph.storage.files import InputFile
from sensegraph.storage.tables import read_rows

ROWS = [{"a": "café", "b": "x, y"}, {"a": "2", "b": 'say "hi"'}]
CSV_TEXT = 'a,b\ncafé,"x, y"\n2,"say ""hi"""\n'


def read_table(path, **options):
    located_rows = read_rows(InputFile.from_path(path, **options), lambda keys: len({"a", "b"} & set(keys)), "a and b")
    return [row for _, row in located_rows]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", CSV_TEXT),
        ("t.csv", CSV_TEXT.encode("utf-8-sig")),
        ("t.csv", CSV_TEXT.encode("utf-16")),
        ("t.csv", CSV_TEXT.replace("\n", "\r\n")),
        ("t.csv", CSV_TEXT.replace("\n", "\r")),
        ("t.csv", "My export\n\n" + CSV_TEXT.replace("\n", "\n,\n\n")),
        ("t.csv", 'sep=;\na;b;;\ncafé;x, y;;\n2;"say ""hi""";;'),
        ("t.csv", 'a, b\ncafé, "x, y"\na,b\n2, "say ""hi"""\n'),
        ("t.tsv", 'a\tb\ncafé\tx, y\n2\tsay "hi"\n'),
        ("t.tsv", 'a\tb\ncafé\tx, y\n2\t"say ""hi"""\n'),
        ("T.CSV.GZ", gzip.compress(CSV_TEXT.encode())),
        ("t.jsonl", '{"a": "café", "b": "x, y"}\n\n{"a": "2", "b": "say \\"hi\\""}'),
        ("t.jsonl", json.dumps(ROWS, indent=1)),
        ("t.json", '[{"a": "café", "b": "x, y"},\n{"a": "2", "b": "say \\"hi\\""}]'),
    ],
)
def test_table_format_variants_give_same_rows(write_file, name, content):
    assert read_table(write_file(name, content)) == ROWS


def test_parquet_rows_are_read(tmp_path):
    pl.DataFrame(ROWS).write_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet") == ROWS


def test_literal_quote_in_tsv_does_not_merge_rows(write_file):
    assert read_table(write_file("t.tsv", 'a\tb\n1\t"open\n2\tshut"\n')) == [
        {"a": "1", "b": '"open'},
        {"a": "2", "b": 'shut"'},
    ]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('1\t"x\ty"', {"a": "1", "b": "x\ty"}),
        ('"x\t""y""\t\nz"\t2', {"a": 'x\t"y"\t\nz', "b": "2"}),
        ('"open\tshut"', {"a": '"open', "b": 'shut"'}),
        ('5" nail\t"x\ty"', {"a": '5" nail', "b": "x\ty"}),
    ],
)
def test_quotes_around_a_tab_are_read_as_the_column_count_requires(write_file, line, expected):
    assert read_table(write_file("t.tsv", f"a\tb\n{line}\n3\t4\n")) == [expected, {"a": "3", "b": "4"}]


def test_explicit_encoding_is_used(write_file):
    assert read_table(write_file("t.csv", CSV_TEXT.encode("cp1252")), encoding="cp1252") == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", CSV_TEXT.encode("cp1252"), "line 2: not utf-8 text; save it as UTF-8$"),
        ("t.csv", "a,b\n1,2\n1,2,3\n", "line 3: has 3 fields for 2 columns"),
        ("t.csv", 'a,b\n1,"open\n2,3\n', "line 2: a quoted field is not closed"),
        ("t.csv", "a,b,A\n", "two columns are named"),
        ("t.csv", "x,y\n1,2\n", "found no header with a and b; the file starts with 'x,y'"),
        ("t.csv", "", "the file is empty"),
        ("t.csv", "a,b\n" + "x" * 1_000_001, "line 2: longer than 1,000,000"),
        ("t.jsonl", '{"a": 1}\n{"a": \n', "line 2: not one JSON object"),
        ("t.csv.gz", gzip.compress(CSV_TEXT.encode() * 99)[:-20], "truncated"),
        ("t.csv.gz", b"\x1f\x8b\x08\0\0\0\0\0\0\0" + b"\xff" * 50, "corrupt"),
        ("t.parquet", "a,b", "not a readable Parquet file"),
        ("t.xlsx", "PK", "save the sheet as CSV"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_file_error_has_location_and_cause(write_file, name, content, message):
    with pytest.raises(InputError, match=message):
        read_table(write_file(name, content))


CELL = st.text('xé ,;|"\\\n', max_size=6).map(lambda text: f"x{text}")


@given(st.lists(st.tuples(CELL, CELL), max_size=5), st.sampled_from(",;|\t"))
def test_csv_writer_output_round_trips(write_file, table, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("a", "b"), *table])
    assert read_table(write_file("t.csv", text.getvalue())) == [{"a": a, "b": b} for a, b in table]
