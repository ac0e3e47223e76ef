import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer
from tiny import create_tiny_sentence_encoder

from sensegraph.graph import Graph
from sensegraph.retrieval import Retriever, build_index
from sensegraph.retrieval.dense import encoder as encoder_module
from sensegraph.retrieval.dense import quantization
from sensegraph.retrieval.dense.builder import index_facts
from sensegraph.retrieval.dense.encoder import SentenceEncoder
from sensegraph.retrieval.dense.index import FactIndex
from sensegraph.retrieval.rankers.hybrid import WEIGHTS
from sensegraph.storage.errors import ModelError, NoDataError


@pytest.fixture(scope="module")
def e5_directory(tmp_path_factory):
    """Like the published model, it has no prompts in its configuration."""
    return create_tiny_sentence_encoder(tmp_path_factory.mktemp("encoders") / "e5-small-v2")


def encode_without_prompt(directory, text):
    return SentenceTransformer(str(directory), device="cpu").encode(text, prompt="", normalize_embeddings=True)


def test_facts_and_queries_get_their_prompts(home, load_facts, e5_directory, monkeypatch):
    load_facts("birds", ("owl", "HasA", "wing"))
    build_index(e5_directory)
    document = encode_without_prompt(e5_directory, "passage: owl has wing")
    np.testing.assert_allclose(FactIndex(home, SentenceEncoder(e5_directory)).vectors[0], document, atol=1e-3)
    for name in WEIGHTS.keys() - {"cosine"}:
        monkeypatch.setitem(WEIGHTS, name, 0)
    with Retriever.open("hybrid", encoder=e5_directory) as retriever:
        (fact,) = retriever.retrieve("a bird")
    assert fact.score == pytest.approx(document @ encode_without_prompt(e5_directory, "query: a bird"), abs=1e-3)


def test_a_saved_encoder_keeps_its_prompts_under_another_name(e5_directory, tmp_path):
    SentenceEncoder(e5_directory).save(tmp_path / "saved")
    saved, without_prompts = (
        SentenceEncoder(tmp_path / "saved"),
        SentenceEncoder(shutil.copytree(e5_directory, tmp_path / "without_prompts")),
    )
    np.testing.assert_allclose(saved(["owl"])[0], encode_without_prompt(e5_directory, "passage: owl"), atol=1e-5)
    np.testing.assert_allclose(
        saved.encode_queries(["owl"])[0], encode_without_prompt(e5_directory, "query: owl"), atol=1e-5
    )
    np.testing.assert_allclose(without_prompts(["owl"])[0], encode_without_prompt(e5_directory, "owl"), atol=1e-5)


def test_an_index_that_was_built_without_prompts_is_rejected_and_rebuilt(load_facts, e5_directory, monkeypatch):
    load_facts("birds", ("owl", "HasA", "wing"))
    with monkeypatch.context() as patch:
        patch.setattr(encoder_module, "_FAMILY_PROMPTS", {})
        build_index(e5_directory)
    with pytest.raises(NoDataError, match="other weights or prompts"):
        Retriever.open("hybrid", encoder=e5_directory)
    assert build_index(e5_directory).embedded == 1


def test_use_prompts_false_disables_prompts_and_survives_pickling(home, load_facts, e5_directory):
    encoder = pickle.loads(pickle.dumps(SentenceEncoder(e5_directory, use_prompts=False)))
    for vectors in (encoder(["owl"]), encoder.encode_queries(["owl"])):
        np.testing.assert_allclose(vectors[0], encode_without_prompt(e5_directory, "owl"), atol=1e-5)
    load_facts("birds", ("owl", "HasA", "wing"))
    with Graph.open() as graph:
        index_facts(graph, graph.select(), encoder)
        assert [fact.tail for fact in Retriever(graph, "hybrid", encoder=encoder).retrieve("a bird")] == ["wing"]


def test_int8_gets_the_document_prompt(e5_directory, monkeypatch):
    texts = []
    monkeypatch.setattr(
        quantization, "Int8Encoder", lambda model, _: lambda batch: texts.extend(batch) or model.encode(batch)
    )
    SentenceEncoder(e5_directory).create_batch_encoder(["owl"], "int8")
    assert texts == ["passage: owl"]


def test_only_automatic_int8_falls_back_when_the_export_fails(load_facts, e5_directory, monkeypatch):
    def fail_export(*_, **__):
        raise ValueError("unsupported operator")

    load_facts("birds", ("owl", "HasA", "wing"))
    monkeypatch.setattr(encoder_module, "_MIN_TEXTS_FOR_QUANTIZATION", 1)
    monkeypatch.setattr("torch.onnx.export", fail_export)
    with pytest.raises(ModelError, match=r"cannot run in int8 \(unsupported operator\)"):
        build_index(e5_directory, precision="int8", device="cpu")
    assert build_index(e5_directory, device="cpu").embedded == 1


def test_indexing_succeeds_when_old_files_cannot_be_deleted(load_facts, e5_directory, monkeypatch):
    unlink = Path.unlink

    def unlink_unless_mapped(path, missing_ok=False):
        if path.suffix == ".npy" and path.exists():
            raise PermissionError
        unlink(path, missing_ok)

    load_facts("birds", ("owl", "HasA", "wing"))
    build_index(e5_directory)
    load_facts("cats", ("cat", "HasA", "fur"))
    monkeypatch.setattr(Path, "unlink", unlink_unless_mapped)
    assert build_index(e5_directory).facts == 2
