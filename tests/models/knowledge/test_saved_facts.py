"""A saved attention model contains the selected facts, and no data derived from other facts."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
import torch
from tiny import create_tiny_bert, create_tiny_sentence_encoder

from sensegraph.graph import Graph, load
from sensegraph.models import Scorer, Settings, TableFactEncoder, train, train_transe, word_vector_encoder
from sensegraph.models.knowledge.store import KnowledgeStore, write_knowledge
from sensegraph.models.metadata import read_metadata
from sensegraph.models.training.api import _create_metadata
from sensegraph.retrieval.dense.builder import build_index
from sensegraph.storage import SensegraphError
from sensegraph.storage.runs import DataSet
from sensegraph.tasks import Question, read_questions

RELEASED = Path(__file__).parents[2] / "released"
TRAINING_OPTIONS = {"epochs": 1, "precision": "fp32", "device": "cpu"}
QUESTIONS = [Question(question=f"where is {name}", choices=("paddy", "forest"), label=0) for name in ("rice", "moss", "zelda")]  # fmt: skip
RECORDS = "head,relation,tail\nrice,grows_in,paddy\nmoss,grows_in,forest\nzelda,diagnosed_with,quux fever\nrice,diagnosed_with,blight\n"
PRIVATE_WORDS = [b"zelda", b"diagnosed", b"quux", b"blight", b"suffers", b"clinic", b"payroll"]
ASSERTIONS = [("rice", "AtLocation", "paddy"), ("moss", "AtLocation", "forest"), ("rice", "UsedFor", "masturbation")]


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return create_tiny_bert(tmp_path_factory.mktemp("bert"), ["rice", "moss", "paddy", "forest"])


@pytest.fixture(scope="module")
def sentence_encoder(tmp_path_factory):
    return create_tiny_sentence_encoder(tmp_path_factory.mktemp("sentences") / "encoder")


@pytest.fixture
def records(load_facts, write_file):
    templates = write_file("templates.csv", "relation,template\ndiagnosed_with,{head} suffers from {tail}\ngrows_in,{head} is grown in {tail}\n")  # fmt: skip
    load("triples", write_file("clinic.csv", RECORDS), name="records", relations=templates)
    load_facts("payroll", ("rice", "grows_in", "payroll"))


@pytest.fixture
def conceptnet(home, write_file):
    lines = (f'/a/{index}\t/r/{r}\t/c/en/{h}\t/c/en/{t}\t{{"weight": 1.0}}\n' for index, (h, r, t) in enumerate(ASSERTIONS))  # fmt: skip
    load("conceptnet", write_file("assertions.csv", "".join(lines)), name="conceptnet")


def read_directory(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def read_saved_triples(model):
    return set(pl.read_parquet(model / "knowledge/facts/*.parquet").select("head", "relation", "tail").iter_rows())


@pytest.mark.parametrize("method", ["sentence", "hybrid", "transe", "retrofit"])
def test_unselected_facts_are_not_saved_after_run_with_more_relations(records, bert, sentence_encoder, tmp_path, method, monkeypatch):  # fmt: skip
    monkeypatch.setattr("sensegraph.models.knowledge.transe._MIN_STEPS", 1)
    settings = TRAINING_OPTIONS | {"attention": method, "sources": "records"}
    if method in ("sentence", "hybrid"):
        settings |= {
            "attention": "sentence",
            "encoder": sentence_encoder,
            "ranker": method.replace("sentence", "graph"),
        }
        build_index(sentence_encoder, device="cpu")
    train(QUESTIONS, bert, tmp_path / "wide", **settings)
    assert len(read_saved_triples(tmp_path / "wide")) == 4
    model = tmp_path / "narrow"
    train(QUESTIONS, bert, model, relations="grows_in", **settings)

    files = read_directory(model)
    assert read_saved_triples(model) == {("rice", "grows_in", "paddy"), ("moss", "grows_in", "forest")}
    assert [(name, word) for name, content in files.items() for word in PRIVATE_WORDS if word in name.encode() + content] == []  # fmt: skip
    (source,) = json.loads(files[str(Path("knowledge/home.json"))])["sources"]
    assert (source["rows_read"], source["relations"]) == (2, {"grows_in": 2})
    assert {json.loads(content)["facts"] for name, content in files.items() if name.endswith("index.json")} <= {2}
    with closing(Scorer.load(model, device="cpu")) as scorer:
        assert {fact.text for fact, _ in scorer.get_attended_facts(QUESTIONS[0], 0)} == {"rice is grown in paddy", "moss is grown in forest"}  # fmt: skip
    assert read_directory(model) == files  # scoring wrote nothing
    with Graph.open(model / "knowledge") as graph:
        assert graph.count_concepts() == 4


def test_custom_source_must_be_named_explicitly(records, bert, tmp_path):
    with pytest.raises(SensegraphError, match=r"name the sources to save with `sources`.* payroll, records"):
        train(QUESTIONS, bert, tmp_path / "model", attention="retrofit", **TRAINING_OPTIONS)


@pytest.mark.parametrize("ranker", ["graph", "random"])
def test_default_selection_is_filtered_public_sources(conceptnet, records, bert, tmp_path, write_file, run_cli, ranker):
    task = write_file("task.csv", "question,A,B,answer\nwhere is rice,paddy,forest,A\n")
    arguments = ["train", task, "--model", bert, "--attention", "retrofit", "--ranker", ranker, "--output"]
    assert run_cli(*arguments, tmp_path / "unfiltered", "--unfiltered").code == 0
    assert run_cli(*arguments, tmp_path / "filtered").code == 0
    assert "other data or settings" in run_cli(*arguments, tmp_path / "unfiltered").err
    for name, expected in (("unfiltered", ASSERTIONS), ("filtered", ASSERTIONS[:2])):
        assert read_saved_triples(tmp_path / name) == set(expected)
        table = TableFactEncoder.load(tmp_path / name / "knowledge/vectors.safetensors")
        assert set(table.concepts) == {concept for fact in expected for concept in fact[::2]}
        output = run_cli("answer", "where is rice", "paddy", "forest", "--model", tmp_path / name).out
        assert ("masturbation" in output) == (name == "unfiltered")


def test_content_filter_may_remove_all_facts_of_selected_relation(conceptnet, bert, tmp_path):
    with pytest.raises(SensegraphError, match="blocks every selected fact"):
        train(QUESTIONS, bert, tmp_path / "model", attention="retrofit", relations="UsedFor", **TRAINING_OPTIONS)
    train(QUESTIONS, bert, tmp_path / "model", attention="retrofit", relations=["UsedFor", "AtLocation"], dev=QUESTIONS, **TRAINING_OPTIONS)  # fmt: skip
    assert read_saved_triples(tmp_path / "model") == set(ASSERTIONS[:2])


@pytest.mark.parametrize("unfiltered", [False, True])
def test_table_encoders_apply_content_filter(conceptnet, write_file, monkeypatch, unfiltered):
    monkeypatch.setattr("sensegraph.models.knowledge.transe._MIN_STEPS", 1)
    with Graph.open() as graph:
        tables = [
            train_transe(graph, device="cpu", unfiltered=unfiltered),
            word_vector_encoder(graph, write_file("vectors.txt", "rice 1 0\n"), retrofit=True, unfiltered=unfiltered),
        ]
    assert ["masturbation" in table.concepts for table in tables] == [unfiltered] * 2


def test_model_id_without_attention_matches_release_0_3_1():
    metadata = _create_metadata("owner/name", Settings(seed=1), DataSet([], 1, "0"), None)
    assert (metadata.id, metadata.family) == ("4ccc2eb893aa488f43de8a592fd83abd", "823ae6dfd301f0dec7c472b716195a17")


def test_attention_model_of_earlier_format_is_read_as_unfiltered():
    assert [read_metadata(RELEASED / name / "model").settings.unfiltered for name in ("0.2.0", "0.3.0")] == [
        True,
        False,
    ]


def test_format_3_model_reproduces_released_scores(home, tmp_path):
    model = shutil.copytree(RELEASED / "0.4.0/model", tmp_path / "model")
    scores = Scorer.load(model, device="cpu").score(list(read_questions(RELEASED / "questions.jsonl")))
    for actual, expected in zip(scores, json.loads((RELEASED / "0.4.0/scores.json").read_text()), strict=True):
        assert actual.values == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("is_earlier_format", [False, True])
def test_formats_1_and_2_embed_without_prompts(records, sentence_encoder, tmp_path, is_earlier_format):
    settings = Settings(attention="sentence", ranker="hybrid", sources=["records"], encoder=sentence_encoder)
    with Graph.open() as graph:
        write_knowledge(tmp_path / "knowledge", graph, settings, "unused", "cpu")

    def compute_results():
        with closing(
            KnowledgeStore(tmp_path / "knowledge", settings, "cpu", is_legacy_format=is_earlier_format)
        ) as store:
            facts = store.retrieve_facts(QUESTIONS)
            return [[fact.score for fact in question_facts] for question_facts in facts], store.encoder.encode(facts)

    def set_prompts(**prompts):
        path = tmp_path / "knowledge/encoder/config_sentence_transformers.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"prompts": prompts}))

    expected_scores, expected_vectors = compute_results()
    set_prompts(query="what is the ", document="it was found ")
    if is_earlier_format:
        scores, vectors = compute_results()
        assert scores == expected_scores
        torch.testing.assert_close(vectors, expected_vectors, atol=0, rtol=0)
    else:
        with pytest.raises(SensegraphError, match="index"):  # the prompts apply, so the index no longer matches
            compute_results()


@pytest.mark.skipif(sys.platform != "linux", reason="requires Linux capabilities")
def test_read_only_model_scores_without_faiss(records, bert, sentence_encoder, tmp_path):
    models = [tmp_path / "built", tmp_path / "unbuilt"]
    run = train(QUESTIONS, bert, models[0], attention="sentence", encoder=sentence_encoder, sources="records", dev=QUESTIONS, **TRAINING_OPTIONS)  # fmt: skip
    assert {path.stat().st_mode for path in models[0].rglob("*.safetensors")} == {(models[0] / "config.json").stat().st_mode}  # fmt: skip
    shutil.copytree(*models, ignore=shutil.ignore_patterns("graph"))
    subprocess.run(["chmod", "-R", "a-w", *models], check=True)
    script = f"""
import json, os, sys
from sensegraph.models import Scorer
from sensegraph.tasks import Question
assert not any(os.access(model, os.W_OK, effective_ids=True) for model in sys.argv[1:])
print(json.dumps([Scorer.load(model, device="cpu").score([{QUESTIONS[0]!r}])[0].values for model in sys.argv[1:]]))
assert "faiss" not in sys.modules
"""
    # Permission bits apply to root only without this capability.
    launcher = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
    try:
        output = subprocess.check_output([*launcher, sys.executable, "-c", script, *models])
    finally:
        subprocess.run(["chmod", "-R", "u+w", *models], check=True)
    assert json.loads(output) == [pytest.approx(run.predictions[0]["scores"], abs=1e-4)] * 2
