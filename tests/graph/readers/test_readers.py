import csv
import gzip
import hashlib
import io
import json
import tarfile
import zipfile

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensegraph.graph import Graph, load
from sensegraph.graph.fact import compute_fact_id, normalize_concept_name, normalize_event_name
from sensegraph.graph.readers import atomic, conceptnet
from sensegraph.graph.relations import get_builtin_relations
from sensegraph.storage import InputError, ParameterError, ServiceError
from sensegraph.storage.downloads import Download


def read_stored_weights(home, report):
    frame = pl.read_parquet(home.facts / report.source.facts_file)
    return {(head, relation, tail): weight for head, relation, tail, weight, *_ in frame.iter_rows()}


def format_assertion(relation, start, end, weight=1.0):
    details = json.dumps({"surfaceText": 'a "weight": 9 of [[it]]', "weight": weight})
    return f"/a/[/r/{relation}/,{start}/,{end}/]\t/r/{relation}\t{start}\t{end}\t{details}\n"


DUMP = (
    format_assertion("IsA", "/c/en/ice_cream/n/wn/food", "/c/en/dessert", 2.0)
    + format_assertion("IsA", "/c/en/ice_cream", "/c/en/dessert/n", 3.5)
    + format_assertion("Synonym", "/c/fr/glace", "/c/en/ice_cream")
    + format_assertion("Synonym", "/c/en/ice_cream", "/c/enm/is")
    + format_assertion("ExternalURL", "/c/en/null", "http://example.org/c/en/null")
    + format_assertion("dbpedia/genre", "/c/en/null", "/c/en/nan")
)
DUMP_FACTS = {("ice cream", "IsA", "dessert"): 3.5, ("null", "dbpedia/genre", "nan"): 1.0}


def format_v4_csv(*rows):
    text = io.StringIO()
    lines = [(event, json.dumps(want), json.dumps(attribute), "trn") for event, want, attribute in rows]
    csv.writer(text).writerows([("event", "xWant", "xAttr", "split"), *lines])
    return text.getvalue()


V4 = format_v4_csv(
    ("PersonX eats ___", ["To thank person y.", "to thank Y", "NONE"], ["hungry"]),
    ("PersonX eats ___", ["to thank PersonY", ""], []),
)
V4_AGGREGATED = format_v4_csv(("PersonX eats ___", ["To thank person y.", "none", "to thank PersonY"], ["hungry"]))
V4_FACTS = {("PersonX eats ___", "xWant", "to thank PersonY"): 2.0, ("PersonX eats ___", "xAttr", "hungry"): 1.0}


def build_tar(members):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, text in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(text.encode())
            tar.addfile(info, io.BytesIO(text.encode()))
    return archive.getvalue()


@pytest.mark.parametrize("text", [DUMP, "\ufeff" + DUMP.replace("\n", "\r\n\r\n"), "Edges\nuri\trel\n" + DUMP.strip()])
@pytest.mark.parametrize("block_bytes", [100, 1 << 20])
def test_conceptnet_keeps_english_terms_at_their_largest_weight(home, write_file, monkeypatch, text, block_bytes):
    monkeypatch.setattr(conceptnet, "_BLOCK_BYTES", block_bytes)
    report = load("conceptnet", write_file("dump.csv.gz", gzip.compress(text.encode())))
    assert read_stored_weights(home, report) == DUMP_FACTS
    assert (report.source.name, report.source.rows_read) == ("dump", 6)
    assert report.source.dropped == {"not English": 3, "repeat": 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (DUMP[:-20], "line 6: not a complete assertion"),
        ("head\trelation\ttail\ndog\tIsA\tpet\n", "line 1: .*the kind 'triples'"),
        (DUMP.replace('"weight": 3.5', '"w": 1'), "line 2: the assertion has no weight"),
        (format_assertion("IsA", "/c/fr/a", "/c/fr/b"), r"contains no facts \(1 not English\)"),
        (DUMP.encode("utf-16"), "not UTF-8"),
    ],
    ids=range(5),
)
def test_invalid_dump_is_rejected_and_nothing_is_stored(home, write_file, content, message):
    with pytest.raises(InputError, match=message):
        load("conceptnet", write_file("dump.csv", content))
    assert home.read_manifest().sources == []


def test_atomic_weight_is_annotator_count(home, write_file):
    report = load("atomic", write_file("v4.csv", V4))
    assert read_stored_weights(home, report) == V4_FACTS
    assert report.source.dropped == {"repeat": 2, "tail is none": 1, "empty tail": 1}
    assert read_stored_weights(home, load("atomic", write_file("aggregated.csv", V4_AGGREGATED))) == V4_FACTS


def test_overlapping_atomic_files_do_not_increase_weights(home, write_file):
    files = {"v4_atomic_trn.csv": V4, "v4_atomic_all.csv": V4, "v4_atomic_all_agg.csv": V4_AGGREGATED, "README.md": "#"}
    assert read_stored_weights(home, load("atomic", write_file("atomic_data.tgz", build_tar(files)))) == V4_FACTS
    report = load("atomic", write_file("v4_trn.csv", V4), write_file("v4_agg.csv", V4_AGGREGATED))
    assert (report.source.name, read_stored_weights(home, report)) == ("v4", V4_FACTS)


def test_atomic_2020_loads_from_archive(home, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a/train.tsv", 'PersonX waves\tisBefore\tPersonX says "hi"\n' * 2 + "Nap\tHasSubEvent\tdream")
        archive.writestr("__MACOSX/a/._train.tsv", b"\0\5\26")
    facts = {("PersonX waves", "isBefore", 'PersonX says "hi"'): 2.0, ("nap", "HasSubevent", "dream"): 1.0}
    assert read_stored_weights(home, load("atomic", tmp_path / "a.zip")) == facts


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Person X thanks person y.", "PersonX thanks PersonY"),
        ("personx's dog bites Z's PERSONZ", "PersonX's dog bites z's PersonZ"),
        ("to take PersonYs hat from X", "to take PersonY's hat from PersonX"),
        ("PersonX gets an x ray and an x-box", "PersonX gets an x ray and an x-box"),
        ("PersonX sees the patient 's ___", "PersonX sees the patient's ___"),
        ("PersonX does n't say 'stop'", "PersonX doesn't say 'stop'"),
        ("the person yells", "the person yells"),
    ],
)
def test_event_names_are_normalized(text, name):
    assert normalize_event_name(text) == name


@given(st.text("aÉß_ .\t'\\"))
def test_name_normalization_is_idempotent(text):
    assert normalize_concept_name(normalize_concept_name(text)) == normalize_concept_name(text)


def test_fact_id_is_stable():
    assert compute_fact_id("dog", "IsA", "pet") == 7275846441150374447


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        ("t.csv", "Tail,Head,Relation,Weight\npet, Hot_Dog ,is_a,2.5\nbark,dog,CapableOf,\n", None),
        ("t.csv", "subject;predicate;object;score\nhot dog;IsA;pet;2,5\ndog;capable of;bark\n", None),
        ("t.csv", "source,type,target,start,end,label,weight\nhot dog,IsA,pet,1,2,1,2.5\ndog,CapableOf,bark,1,2,1\n"
                  "\ufeffsource,type,target,start,end,label,weight\ndog,IsA,fish,1,2,0,1\n", None),
        ("t.tsv", "node1\tlabel\tnode2\tweight\n/c/en/hot_dog/n\t/r/IsA\tvg:pet+/c/en/pet+rg:pet\t2.5\n"
                  "/c/en/dog\t/r/CapableOf\t/c/en/bark\t1\n/c/fr/chat\t/r/IsA\t/c/en/pet\t1\n", None),
        ("t.tsv", "node1\trelation\tnode2\tnode1;label\tnode2;label\tweight\nQ1\tIsA\tQ2\thot dog|frank\tpet\t2.5\n"
                  "dog\tCapableOf\tQ3\t\tbark\t\n", None),
        ("t.txt", "IsA\thot dog\tpet\t2.5\t1\nCapableOf\tdog\tbark\t1\t1\nIsA\tdog\tfish\t1\t0\n",
         ["relation", "head", "tail", "weight", "label"]),
        ("t.jsonl", '{"head":"hot dog","relation":"IsA","tail":"pet","weight":2.5}\n'
                    '{"head":"dog","relation":"CapableOf","tail":"bark","label":true}\n'
                    '{"head":"dog","relation":"IsA","tail":"fish","label":false}', None),
    ],
)  # fmt: skip
def test_triples_are_read_by_column_name(home, write_file, name, content, columns):
    report = load("triples", write_file(name, content), columns=columns)
    assert read_stored_weights(home, report) == {("hot dog", "IsA", "pet"): 2.5, ("dog", "CapableOf", "bark"): 1.0}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("dog,IsA,pet\n", "`columns`"),
        ("head,relation,tail\ndog,IsA\n", "line 2: has no tail"),
        ("head,relation,tail,weight\ndog,IsA,pet,heavy\n", "line 2: the weight 'heavy'"),
        ("head,relation,tail,weight\ndog,IsA,pet,inf\n", "not a finite number"),
        ("head;relation;tail;weight\ndog;IsA;pet;1,234\n", "could be 1.234 or 1234"),
        ("head,relation,tail,label\ndog,IsA,pet,maybe\n", "neither true nor false"),
        (f"head,relation,tail\n{'x' * 2001},IsA,pet\n", "longer than 2,000"),
        ("head,relation,tail\n" + "".join(f"a,r{n},b\n" for n in range(501)), "more than 500 relations"),
    ],
    ids=range(8),
)
def test_invalid_triples_are_rejected(home, write_file, content, message):
    with pytest.raises(InputError, match=message):
        load("triples", write_file("t.csv", content))


def test_every_table_in_an_archive_is_loaded(home, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv.gz", gzip.compress(b"head,relation,tail\ndog,IsA,pet\n"))
        archive.writestr("b.json", '[{"head": "cat", "relation": "IsA", "tail": "pet"}]')
        archive.writestr("README.txt", "Two facts.")
    assert read_stored_weights(home, load("triples", tmp_path / "a.zip")) == {
        ("dog", "IsA", "pet"): 1,
        ("cat", "IsA", "pet"): 1,
    }


def test_changed_encoding_reloads_file(home, write_file):
    path = write_file("t.csv", "head,relation,tail\ncafé,IsA,shop\n".encode("cp1252"))
    load("triples", path, encoding="cp1251")
    assert read_stored_weights(home, load("triples", path, encoding="cp1252")) == {("café", "IsA", "shop"): 1}


def test_relations_file_overrides_default_template(load_facts, write_file):
    facts = [("rice", "growsIn", "paddy", 1), ("tea", "GROWS_IN", "india", 1), ("tea", "pairs_with", "{rice}", 1)]
    load_facts("crops", *facts)
    with Graph.open() as graph:
        assert list(graph.relations) == ["growsIn", "pairs_with"]
        assert graph.relations["growsIn"].format_sentence("rice", "paddy") == "rice grows in paddy"
    table = "Relation,Template,Negation,Symmetric\nPairs With,{tail} suits {head},{tail} ruins {head},yes\n"
    assert load_facts("crops", *facts, relations=write_file("relations.csv", table)).changed
    assert not load_facts("crops", *facts).changed
    with Graph.open() as graph:
        relation = graph.relations["pairs_with"]
        assert (relation.format_sentence("tea", "{head}"), relation.symmetric) == ("{head} suits tea", True)
        assert relation.negation == "{tail} ruins {head}"
    with pytest.raises(InputError, match="line 2: the template must contain"):
        load_facts("crops", *facts, relations=write_file("bad.csv", "relation,template\ngrowsIn,{head} grows\n"))


def test_symmetric_relations_match_conceptnet():
    symmetric = {name for name, relation in get_builtin_relations().items() if relation.symmetric}
    assert symmetric == {"RelatedTo", "SimilarTo", "EtymologicallyRelatedTo", "Synonym", "Antonym", "DistinctFrom"}


def test_the_official_dump_is_downloaded_once_and_checked(home, write_file, http_server_url, monkeypatch):
    path = write_file("official.csv", DUMP)
    monkeypatch.setattr(conceptnet, "OFFICIAL_DOWNLOAD", Download(f"{http_server_url}/official.csv", "0" * 64))
    with pytest.raises(ServiceError, match="SHA-256"):
        load("conceptnet")
    monkeypatch.setattr(
        conceptnet,
        "OFFICIAL_DOWNLOAD",
        Download(f"{http_server_url}/official.csv", hashlib.sha256(DUMP.encode()).hexdigest()),
    )
    report = load("conceptnet")
    assert (report.source.name, read_stored_weights(home, report)) == ("conceptnet", DUMP_FACTS)
    path.unlink()
    assert not load("conceptnet").changed


def test_a_split_of_the_official_atomic_archive_is_downloaded_and_named(home, write_file, http_server_url, monkeypatch):
    dev = format_v4_csv(("PersonX naps", ["to rest"], []))
    archive = build_tar({"./v4_atomic_trn.csv": V4, "./v4_atomic_dev.csv": dev, "./v4_atomic_all.csv": V4 + dev})
    write_file("atomic_data.tgz", archive)
    monkeypatch.setitem(
        atomic.OFFICIAL_DOWNLOADS,
        "v4",
        Download(f"{http_server_url}/atomic_data.tgz", hashlib.sha256(archive).hexdigest()),
    )
    report = load("atomic", split="train")
    assert (report.source.name, read_stored_weights(home, report)) == ("atomic-train", V4_FACTS)
    assert not load("atomic", split="train").changed
    with pytest.raises(ParameterError, match="add `replace=True`"):
        load("atomic", split="dev", name="atomic-train")
    with pytest.raises(InputError, match="has no test split"):
        load("atomic", split="test")


def test_split_is_selected_from_atomic_2020_archive(home, run_cli, tmp_path):
    with zipfile.ZipFile(tmp_path / "train-test.zip", "w") as archive:
        for split in ("train", "dev", "test"):
            rows = f'PersonX naps\txWant\t"to\t{split}"\nPersonX naps\txReact\tnan\n'
            archive.writestr(f"atomic2020_data-feb2021/{split}.tsv", rows)
        archive.writestr("atomic2020_data-feb2021/LICENSE", "CC BY")
        archive.writestr("atomic2020_data-feb2021/README.md", "# Data")
    assert run_cli("load", "atomic", tmp_path / "train-test.zip", "--split", "test").out.startswith(
        "atomic2020-test: 2 "
    )
    report = load("atomic", tmp_path / "train-test.zip", split="test")
    assert read_stored_weights(home, report) == {("PersonX naps", "xWant", "to test"): 1.0}
    assert report.source.dropped == {"tail is nan": 1}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "v4_atomic_all.csv",
            format_v4_csv(("PersonX naps", ["to rest"], [])) + 'PersonX runs,"[""to win""]",[],dev\n',
        ),
        ("all.csv", "Split,Head,Relation,Tail\ntrain,PersonX naps,xWant,to rest\nval,PersonX runs,xWant,to win\n"),
    ],
)
def test_a_split_column_selects_rows(home, write_file, name, content):
    assert read_stored_weights(home, load("atomic", write_file(name, content), split="dev")) == {
        ("PersonX runs", "xWant", "to win"): 1
    }


def test_file_without_split_is_rejected(home, write_file):
    with pytest.raises(InputError, match="has no train split"):
        load("atomic", write_file("all.tsv", "PersonX naps\txWant\tto rest\n"), split="train")
