import bz2
import gzip
import json
import subprocess
import sys
import time
from collections import Counter

import polars as pl
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensegraph.generation import Masked
from sensegraph.generation.corpora import documents, sharding
from sensegraph.generation.corpora.alignment import Aligner, find_spans
from sensegraph.storage import InputError
from sensegraph.text.content_text import TextFilter

FIRST_SENTENCE, SECOND_SENTENCE = "Salt & pepper are kept in the kitchen.", "Dr. Lee says that a river runs to the sea."
ESCAPED = FIRST_SENTENCE.replace("&", "&amp;")
PAGES = f"""<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.10/">
<page><title>Old</title><ns>0</ns><redirect title="Salt"/><revision><text>This page only leads elsewhere.</text></revision></page>
<page><title>Talk</title><ns>1</ns><revision><text>This page is not an article at all.</text></revision></page>
<page><title>Salt</title><ns>0</ns><revision><text>{{{{Infobox|a=b}}}}
[[File:Salt.jpg|thumb|This caption is not part of the prose.]]
'''Salt''' &amp; [[Black pepper|pepper]] are kept in the kitchen.&lt;ref&gt;A source.&lt;/ref&gt;
== Rivers ==
* This item of a list is not prose either.
{SECOND_SENTENCE} It is {{{{convert|5|km}}}} long from end to end.</text></revision></page></mediawiki>"""


def read_sentences(*paths):
    shards = documents.read_shards(documents.list_text_files(paths))
    return [sentence for shard in shards for sentence in documents.iter_sentences(shard, Counter(), clean_only=True)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.txt", f"\ufeffA heading\r\n{FIRST_SENTENCE} Dr. Lee says that\r\na river runs to the sea.\r\n"),
        (
            "wiki_00.gz",
            gzip.compress(
                f'<doc id="1" title="T">\nThe title of this page.\n\n{ESCAPED}\nRivers.\n{SECOND_SENTENCE}\n</doc>\n'.encode()
            ),
        ),
        ("wiki_01", json.dumps({"id": "1", "title": "T", "text": f"{ESCAPED}\n{SECOND_SENTENCE}"})),
        ("t.csv", f"id;Text\n1;{FIRST_SENTENCE}\n2;{SECOND_SENTENCE}\n"),
        ("pages.xml-p1p2.bz2", bz2.compress(PAGES.encode())),
    ],
    ids=range(5),
)
def test_every_format_gives_the_same_sentences(write_file, name, content):
    assert read_sentences(write_file(name, content)) == [FIRST_SENTENCE, SECOND_SENTENCE]


def test_directories_and_parquet_files_are_read(tmp_path, write_file):
    pl.DataFrame({"text": [SECOND_SENTENCE, None]}).write_parquet(tmp_path / "b.parquet")
    write_file("a.txt", FIRST_SENTENCE), write_file(".hidden", FIRST_SENTENCE)
    assert read_sentences(tmp_path) == [FIRST_SENTENCE, SECOND_SENTENCE]
    with pytest.raises(InputError, match="line 1: has no string column"):
        read_sentences(write_file("c.jsonl", '{"words": "x"}'))


WORDS = st.lists(st.sampled_from(["ice", "cream", "nice", "é", "creams"]), min_size=1, max_size=3).map(" ".join)


@given(
    st.lists(st.tuples(WORDS, WORDS), min_size=1, max_size=6), st.lists(WORDS, min_size=1, max_size=4).map(", ".join)
)
def test_alignment_matches_a_naive_substring_search(pairs, sentence):
    aligned, _ = Aligner(pairs, TextFilter(), clean_only=False)([("plain", sentence.upper())])
    found = {
        n
        for _, pair_indexes in aligned
        for n in pair_indexes
        if all(list(find_spans(sentence, name, reject_compounds=False)) for name in pairs[n])
    }
    padded = f" {sentence.replace(',', ' ,')} "
    assert found == {index for index, pair in enumerate(pairs) if all(f" {name} " in padded for name in pair)}


@pytest.fixture
def corpus(write_file):
    nouns = ["dog", "cat", "horse", "farmer", "teacher", "bird", "doctor"]
    lines = (
        f"The {nouns[n % 7]} met the {nouns[n % 5]} on day {n} before the {nouns[n % 7]} slept." for n in range(130_000)
    )
    return write_file("corpus.txt", "\n".join(lines))


def test_workers_and_a_cluster_give_the_same_output(corpus, monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr(documents, "SHARD_CHARACTERS", 5000)
    expected = list(Masked(corpus, workers=1, count=2000))
    assert list(Masked(corpus, workers=3, count=2000)) == expected
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        assert list(Masked(corpus, cluster=cluster.scheduler_address, count=2000)) == expected
        assert cluster.scheduler.n_tasks > 20


def test_a_killed_run_resumes_to_the_same_output(corpus, tmp_path, monkeypatch):
    output = tmp_path / "out.jsonl"
    script = f"from sensegraph.generation import Masked; Masked({str(corpus)!r}, workers=2).write({str(output)!r})"
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.DEVNULL) as process:
        while len(list(tmp_path.glob(".out.jsonl.parts/[0-9a-f]*.gz"))) < 2:
            assert process.poll() is None
            time.sleep(0.01)
        workers = [
            child for child in psutil.Process(process.pid).children() if "popen_loky" in " ".join(child.cmdline())
        ]
        process.kill()
    assert len(workers) == 2
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in psutil.wait_procs(workers, timeout=5)[1])
    assert not output.exists()
    saved_shard_count = len(list(tmp_path.glob(".out.jsonl.parts/[0-9a-f]*.gz")))

    calls, run_job = [], sharding._run_job
    monkeypatch.setattr(sharding, "_run_job", lambda *arguments: calls.append(1) or run_job(*arguments))
    Masked(corpus, workers=1).write(output)
    resumed_shard_count = len(calls)
    Masked(corpus, workers=1).write(tmp_path / "whole.jsonl")
    assert len(calls) - resumed_shard_count == resumed_shard_count + saved_shard_count
    assert output.read_bytes() == (tmp_path / "whole.jsonl").read_bytes()
    assert not list(tmp_path.glob(".*"))
