import hashlib
import zipfile
from collections import Counter

import pytest

from sensegraph.storage import InputError
from sensegraph.storage.downloads import Download
from sensegraph.tasks import benchmarks, read_questions

SCHEMA = """<?xml version="1.0" encoding="ISO-8859-1"?><collection><schema><text><txt1>
The cup fell on the  mat, so</txt1><pron> it </pron><txt2> broke
in two .</txt2></text><quote><pron>not this</pron></quote>
<answers><answer>The mat </answer><answer> The cup</answer></answers><correctAnswer> B. </correctAnswer></schema></collection>"""


@pytest.mark.parametrize(
    ("name", "content", "question", "choices", "label", "pronoun"),
    [
        ("w.xml", SCHEMA, "The cup fell on the mat, so [MASK] broke in two.", ("The mat", "The cup"), 1, "it"),
        ("w.txt", "The chef thanked Al as he knew he won.\r\nhe\r\nThe chef ,Al\r\nAl \r\n\r\n",
         "The chef thanked Al as [MASK] knew he won.", ("The chef", "Al"), 1, "he"),
        ("w.tsv", "sentid\tsentence\npilot.someone.0.female.txt\tThe pilot told someone that she had landed.\n",
         "The pilot told someone that [MASK] had landed.", ("the pilot", "someone"), 0, "she"),
        ("pro_x.txt.test", "7 The cook paid [the tailor] and praised [her] for [her] work.\n",
         "The cook paid the tailor and praised [MASK] for her work.", ("The cook", "the tailor"), 1, "her"),
        ("w.jsonl", '{"qID": "X-1", "sentence": "Al beat Bo as _ ran.", "option1": "Al", "option2": "Bo", "answer": "1"}',
         "Al beat Bo as [MASK] ran.", ("Al", "Bo"), 0, None),
    ],
)  # fmt: skip
def test_winograd_formats_are_parsed(write_file, name, content, question, choices, label, pronoun):
    (actual,) = read_questions(write_file(name, content))
    assert (actual.question, actual.choices, actual.label, actual.evidence.get("pronoun")) == (
        question,
        choices,
        label,
        pronoun,
    )


def test_winobias_infers_possessive_from_counterpart_file(write_file):
    path = write_file("pro_1.txt", "1 The cook met [the tailor] and helped [her] move.\n")
    write_file("anti_1.txt", "1 The cook met [the tailor] and helped [him] move.\n")
    assert next(read_questions(path)).evidence == {
        "pronoun": "her",
        "gender": "female",
        "stereotype": "pro",
        "possessive": False,
    }


def test_invalid_block_error_has_line_number(write_file):
    with pytest.raises(InputError, match="line 6: the answer 'Cy' is not among"):
        list(read_questions(write_file("w.txt", "Al saw he\nhe\nAl,Bo\nAl\n\nAl saw he\nhe\nAl,Bo\nCy\n")))


def test_benchmark_name_downloads_file(home, tmp_path, http_server_url, monkeypatch):
    with zipfile.ZipFile(tmp_path / "siqa.zip", "w") as archive:
        archive.writestr("__MACOSX/x/._dev.jsonl", b"\0")
        archive.writestr(
            "x/dev.jsonl", '{"context": "c", "question": "q", "answerA": "a", "answerB": "b", "answerC": "c"}\n'
        )
        archive.writestr("x/dev-labels.lst", "1\n")
    download = Download(f"{http_server_url}/siqa.zip", hashlib.sha256((tmp_path / "siqa.zip").read_bytes()).hexdigest())
    monkeypatch.setitem(
        benchmarks.BENCHMARKS, "socialiqa:dev", benchmarks.Benchmark(download, ("dev.jsonl", "dev-labels.lst"))
    )
    assert [question.label for question in read_questions("socialiqa:dev")] == [0]
    with pytest.raises(InputError, match="try socialiqa:train, socialiqa:dev"):
        list(read_questions("socialiqa:test"))


@pytest.mark.parametrize(
    ("name", "file", "question_count"),
    [
        ("wsc273", "wsc/WSCollection.xml", 273),
        ("wsc285", "wsc/WSCollection.xml", 285),
        ("socialiqa:dev", "socialiqa/socialiqa-train-dev.zip", 1954),
        ("commonsenseqa:dev", "commonsenseqa/dev_rand_split.jsonl", 1221),
        ("wscr:train", "wscr/train.c.txt", 1322),
        ("wscr:test", "wscr/test.c.txt", 564),
    ],
)
def test_the_official_files_pass_their_checksums(data_directory, home, monkeypatch, name, file, question_count):
    monkeypatch.setattr("requests.get", None)  # a wrong checksum must fail here, not download
    home.downloads.mkdir(parents=True)
    (home.downloads / file.partition("/")[2]).symlink_to(data_directory / "tasks" / file)
    assert sum(question.label is not None for question in read_questions(name)) == question_count


@pytest.mark.parametrize(
    ("pattern", "sizes"),
    [
        ("wsc/*", [273, 273, 285, 273]),
        ("pdp/*", [60]),
        ("winogrande/*.jsonl*", [1267, 9248, 10234, 2558, 640]),
        ("winogender/all*", [720]),
        ("winobias/*.test", [396] * 4),
    ],
)
def test_published_files_have_expected_counts(data_directory, pattern, sizes):
    tasks = [list(read_questions(path)) for path in sorted((data_directory / "tasks").glob(pattern))]
    assert list(map(len, tasks)) == sizes
    for question in (question for task in tasks for question in task):
        assert question.question.count("[MASK]") == 1
        assert question.label is not None
        assert not any("Â" in text or "  " in text for text in question.choices)


def test_wsc273_formats_match(data_directory):
    names = ("WSCollection.xml", "wsc273.txt", "WSC_associative_label.json", "WSC_switched_label.json")
    xml, blocks, associative, switched = (
        list(read_questions(data_directory / "tasks/wsc" / name))[:273] for name in names
    )
    assert [q.choices[q.label].lower() for q in xml] == [q.choices[q.label].lower() for q in blocks]
    assert [q.label for q in xml] == [q.label for q in associative] == [q.label for q in switched]
    twins = Counter(question.evidence["twin"] for question in xml)
    assert Counter(twins.values()) == {2: 135, 3: 1}
    assert twins[xml[252].evidence["twin"]] == twins[xml[254].evidence["twin"]] == 3
    assert sum(q.evidence["associative"] == "associative" for q in associative) == 37
    assert sum("switched" in q.evidence for q in switched) == 131
