import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from tiny import create_tiny_sentence_encoder

from sensegraph.commands.demo import STARTER
from sensegraph.graph import Graph, load, unload
from sensegraph.graph.fact import compute_fact_id
from sensegraph.retrieval import Retriever, build_index
from sensegraph.retrieval.dense import builder
from sensegraph.retrieval.dense import search as search_module
from sensegraph.retrieval.dense.encoder import DEFAULT_ENCODER, SentenceEncoder
from sensegraph.retrieval.dense.index import FactIndex, get_fact_vectors
from sensegraph.retrieval.rankers.hybrid import WEIGHTS, replace_person_names
from sensegraph.storage import Home
from sensegraph.storage.errors import NoDataError
from sensegraph.tasks import Question

FACTS = [("owl", "HasA", "wing"), ("owl", "AtLocation", "barn"), ("kettle", "UsedFor", "boiling water"), ("owl", "RelatedTo", "night")]  # fmt: skip


@pytest.fixture(scope="module")
def minilm():
    return SentenceTransformer(DEFAULT_ENCODER, device="cpu")


@pytest.fixture(scope="module")
def tiny_encoder(tmp_path_factory):
    return create_tiny_sentence_encoder(tmp_path_factory.mktemp("encoders") / "tiny")


@pytest.fixture(scope="module")
def atomic_index(data_directory, tmp_path_factory):
    """12,000 real facts, embedded in int8 and compressed."""
    directory = tmp_path_factory.mktemp("atomic")
    load("atomic", data_directory / "atomic/v4_atomic_dev.csv.gz", home=directory)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(builder, "MAX_EXACT_SEARCH_SIZE", 1000)
        assert build_index(home=directory, relations="xWant").compressed
    return FactIndex(Home(directory), SentenceEncoder())


def test_indexed_and_on_demand_vectors_match_the_model(home, load_facts, run_cli, minilm):
    load_facts("a", *FACTS)
    report = json.loads(run_cli("index", "--json").out)
    assert (report["facts"], report["embedded"], report["compressed"]) == (3, 3, False)
    encoder = SentenceEncoder()
    index = FactIndex(home, encoder)
    ids, texts = (
        [compute_fact_id(*FACTS[2]), compute_fact_id(*FACTS[3])],
        ["kettle is used for boiling water", "owl is related to night"],
    )
    assert (index.get_row_indexes(np.array(ids)) >= 0).tolist() == [True, False]
    np.testing.assert_allclose(get_fact_vectors(ids, texts, encoder, index), minilm.encode(texts), atol=1e-3)


def test_only_new_sentences_are_embedded_and_a_stale_index_is_rejected(load_facts, write_file, tiny_encoder):
    def retrieve_tails():
        with Retriever.open("hybrid", encoder=tiny_encoder) as retriever:
            return {fact.tail for fact in retriever.retrieve("birds")}

    load_facts("a", *FACTS)
    with pytest.raises(NoDataError, match=r"missing or damaged; run `sensegraph index` with `encoder="):
        retrieve_tails()
    assert [build_index(tiny_encoder).embedded for _ in range(2)] == [3, 0]
    load_facts("b", ("bat", "HasA", "fur"), FACTS[0])
    with pytest.raises(NoDataError, match="lacks the source 'b'"):
        retrieve_tails()
    assert build_index(tiny_encoder).embedded == 1
    assert retrieve_tails() == {"wing", "barn", "boiling water", "fur"}
    assert [build_index(tiny_encoder, sources="b").facts, build_index(tiny_encoder, relations="RelatedTo").facts] == [
        4,
        5,
    ]
    unload("b")
    assert retrieve_tails() == {"wing", "barn", "boiling water"}
    load_facts("a", *FACTS, relations=write_file("r.csv", "relation,template\nHasA,{head} owns {tail}"))
    with pytest.raises(NoDataError, match="different sentence template for HasA"):
        retrieve_tails()
    assert build_index(tiny_encoder).embedded == 1


def test_changed_weights_and_truncated_files_are_detected(home, load_facts, tmp_path):
    load_facts("a", *FACTS)
    build_index(encoder := create_tiny_sentence_encoder(tmp_path / "e"))
    create_tiny_sentence_encoder(tmp_path / "e", seed=1)
    with pytest.raises(NoDataError, match="other weights"):
        Retriever.open("hybrid", encoder=encoder)
    assert build_index(encoder).embedded == 3
    (vectors,) = home.indexes.glob("*/*.vectors.npy")
    vectors.write_bytes(vectors.read_bytes()[:-20])
    with pytest.raises(NoDataError, match="damaged"):
        Retriever.open("hybrid", encoder=encoder)
    assert build_index(encoder).embedded == 3


def test_concurrent_builds_merge_and_invalidate_a_pickled_retriever(load_facts, tiny_encoder):
    load_facts("a", *FACTS)
    build_index(tiny_encoder)
    with Retriever.open("hybrid", encoder=tiny_encoder) as retriever:
        pickled = pickle.dumps(retriever)
    for name in "bc":
        load_facts(name, (name, "HasA", "fur"))
    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(lambda name: build_index(tiny_encoder, sources=name).facts, "bc")) == [4, 5]
    with pytest.raises(NoDataError, match="has changed since it was opened"):
        pickle.loads(pickled)


def test_an_interrupted_build_resumes_from_its_part_files(load_facts, tiny_encoder, monkeypatch):
    load_facts("a", *((f"h{n}", "HasA", f"t{n}") for n in range(10)))
    monkeypatch.setattr(builder, "PART_SIZE", 4)
    calls = iter(range(2))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(
            SentenceEncoder, "create_batch_encoder", lambda self, *_: lambda texts: (next(calls), self(texts))[1]
        )
        build_index(tiny_encoder)
    assert build_index(tiny_encoder).embedded == 2


def test_int8_vectors_are_close_to_fp32(atomic_index, minilm):
    with Graph.open(atomic_index.home) as graph:
        facts = graph.facts(graph.select(relations="xWant"))[::40]
    texts = [f"{head}. As a result, PersonX wants {tail}" for head, tail in facts.select("head", "tail").rows()]
    cosines = (atomic_index.vectors[::40].astype(np.float32) * minilm.encode(texts)).sum(1)
    assert 0.99 < cosines.mean() < 0.9999


@pytest.mark.parametrize("step", [1, 3])
def test_compressed_search_matches_exact_search_on_selected_rows(atomic_index, monkeypatch, step):
    monkeypatch.setattr(search_module, "MAX_EXACT_SEARCH_SIZE", 1000)
    rows = np.arange(len(atomic_index.ids))[::step]
    queries = atomic_index.encoder([f"PersonX {text}" for text in ("has a barbecue", "misses the bus", "fails a test", "adopts a dog", "moves abroad")])  # fmt: skip
    expected = rows[np.argsort(-(queries @ atomic_index.vectors[rows].astype(np.float32).T))[:, :30]]
    for exact, min_recall in ((False, 0.95), (True, 1)):
        search = pickle.loads(pickle.dumps(search_module.NearestNeighborSearch(atomic_index, rows, exact=exact)))
        results = search.search(queries, 30)
        assert search.is_exact == exact
        assert np.isin(results, rows).all()
        assert (
            np.mean(
                [
                    np.isin(actual_rows, expected_rows).mean()
                    for actual_rows, expected_rows in zip(results, expected, strict=True)
                ]
            )
            >= min_recall
        )


def test_hybrid_retrieves_events_that_match_no_keyword(atomic_index):
    options = {"home": atomic_index.home, "relations": "xWant", "k": 10}
    with Retriever.open("hybrid", **options) as hybrid, Retriever.open("graph", **options) as graph_retriever:
        assert not graph_retriever.retrieve("Cameron decided to have a barbecue")
        facts = hybrid.retrieve("Cameron decided to have a barbecue")
    words = ("cook", "food", "dinner", "grill", "eat", "meal", "party", "bbq")
    assert sum(any(word in fact.text for word in words) for fact in facts) >= 8


def test_hybrid_score_matches_the_formula(engine, load_facts, minilm):
    load_facts("a", *FACTS[:3], ("owl", "IsA", "bird"))
    build_index()
    with Retriever.open("graph") as graph_retriever, Retriever.open("hybrid") as hybrid:
        graph_scores = {fact.tail: fact.score for fact in graph_retriever.retrieve("Owls have wings")}
        facts = {fact.tail: fact for fact in hybrid.retrieve("Owls have wings")}
        assert not hybrid.retrieve(" ")
    for tail, extra in (("barn", 0), ("bird", WEIGHTS["taxonomic"]), ("boiling water", 0)):
        cosine = np.prod(minilm.encode(["Owls have wings", facts[tail].text]), axis=0).sum()
        relative_score = graph_scores.get(tail, 0) / max(graph_scores.values())
        expected = cosine + WEIGHTS["neighbor_score"] * np.log(0.01 + relative_score) + WEIGHTS["outgoing"] + extra
        assert facts[tail].score == pytest.approx(expected, abs=5e-3)
    assert (facts["barn"].keyword, facts["boiling water"].keyword) == ("owl", "")


class _RetrievalDataset(torch.utils.data.Dataset):
    def __init__(self, retriever, questions):
        self.retriever, self.questions = retriever, questions

    def __len__(self):
        return len(self.questions)

    def __getitem__(self, index):
        return [fact.text for fact in self.retriever.retrieve(self.questions[index])]


def test_batches_forks_and_pickles_give_the_same_facts(home):
    load("conceptnet", STARTER / "starter-conceptnet.csv")
    load("atomic", STARTER / "starter-atomic.csv")
    build_index()
    questions = ["Cameron has a barbecue.", Question(question="Where do fish live?", choices=("river", "desk")), "rain"]
    with Retriever.open("hybrid", k=5) as retriever, pickle.loads(pickle.dumps(retriever)) as copy:
        expected = [[fact.text for fact in facts] for facts in retriever.retrieve_many(questions)]
        assert list(_RetrievalDataset(copy, questions)) == expected
        loader = torch.utils.data.DataLoader(_RetrievalDataset(retriever, questions), None, num_workers=2, timeout=60)
        assert list(loader) == expected


def test_person_names_are_replaced_by_placeholders():
    assert (
        replace_person_names("Cameron met Sasha, and Cameron's dog barked.")
        == "PersonX met PersonY, and PersonX's dog barked."
    )
