"""Compare GPU results with CPU results. The models have random weights, so nothing is downloaded."""

import shutil

import numpy as np
import pytest
import torch
import transformers
from tiny import create_tiny_bert, create_tiny_sentence_encoder

from sensegraph.graph import Graph
from sensegraph.models import Scorer, evaluate, train, train_transe
from sensegraph.models.training import loop
from sensegraph.models.training.loop import TrainingLoop
from sensegraph.retrieval import build_index
from sensegraph.retrieval.dense.encoder import SentenceEncoder
from sensegraph.retrieval.dense.index import FactIndex
from sensegraph.retrieval.dense.search import NearestNeighborSearch, faiss
from sensegraph.tasks import Question

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")]

ORDERS = [("a", "b", "c"), ("c", "a", "b"), ("b", "c", "a")]  # "a" is correct in every order
CHOICE_QUESTIONS = [Question(question=f"what is thing{n}", choices=ORDERS[n % 3], label=n % 3) for n in range(24)]
BLANK_QUESTIONS = [
    Question(question=f"it is [MASK] because {n} was", choices=("a", "the b", "c"), label=n % 3) for n in range(24)
]
TRAINING_OPTIONS = {"lr": 3e-3, "batch_size": 8}


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return create_tiny_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="module")
def gpt2(bert, tmp_path_factory):
    directory = shutil.copytree(bert, tmp_path_factory.mktemp("gpt2"), dirs_exist_ok=True)
    size = transformers.AutoConfig.from_pretrained(bert).vocab_size
    config = transformers.GPT2Config(vocab_size=size, n_embd=32, n_layer=2, n_head=2, initializer_range=0.1)
    transformers.GPT2LMHeadModel(config).save_pretrained(directory)
    return str(directory)


@pytest.fixture
def encoder(load_facts, tmp_path):
    load_facts("a", *((f"thing{n}", "HasA", f"part{n}") for n in range(100)))
    build_index(directory := create_tiny_sentence_encoder(tmp_path / "encoder"), precision="fp16")
    return directory


def compute_scores(questions, scorer, scoring=None):
    return torch.tensor([prediction.scores for prediction in evaluate(questions, scorer, scoring).predictions])


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("fp16", 0.03), ("bf16", 0.2)])
@pytest.mark.parametrize(("model", "scoring"), [("gpt2", "partial"), ("bert", "mask"), ("bert", "pll")])
def test_scores_match_cpu(request, model, scoring, precision, tolerance):
    name = request.getfixturevalue(model)
    scorer = Scorer.load(name, precision=precision)
    assert scorer.model.model.device.type == "cuda"
    expected = compute_scores(BLANK_QUESTIONS, Scorer.load(name, device="cpu"), scoring)
    torch.testing.assert_close(compute_scores(BLANK_QUESTIONS, scorer, scoring), expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("precision", ["auto", "fp16"])
@pytest.mark.parametrize("method", ["plain", "winograd", "sentence", "transe"])
def test_mixed_precision_learns_and_scores_match_cpu(bert, encoder, tmp_path, method, precision):
    questions, settings = {
        "plain": (CHOICE_QUESTIONS, {"mlm_weight": 0.1}),
        "winograd": (BLANK_QUESTIONS, {"loss": "winograd"}),
        "sentence": (CHOICE_QUESTIONS, {"attention": "sentence", "ranker": "hybrid", "encoder": encoder}),
        "transe": (CHOICE_QUESTIONS, {"attention": "transe"}),
    }[method]
    run = train(
        questions,
        bert,
        tmp_path / "out",
        dev=questions,
        epochs=100,
        precision=precision,
        **TRAINING_OPTIONS,
        **settings,
    )
    assert run.metrics["precision"] != "fp32"
    assert run.accuracy >= 0.9
    assert run.metrics["losses"][-1] < run.metrics["losses"][0] / 2
    on_cpu = compute_scores(questions, Scorer.load(tmp_path / "out", device="cpu"))
    torch.testing.assert_close(torch.tensor([p["scores"] for p in run.predictions]), on_cpu, atol=1e-2, rtol=0)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_interrupted_run_resumes(bert, home, tmp_path, monkeypatch, precision):
    options, step, steps = (
        {"epochs": 4, "precision": precision, "checkpoint_seconds": 0, **TRAINING_OPTIONS},
        TrainingLoop.step,
        [],
    )

    def interrupt_once(self):
        steps.append(len(self.losses))
        if len(steps) == 6:
            raise KeyboardInterrupt
        step(self)

    monkeypatch.setattr(TrainingLoop, "step", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        train(CHOICE_QUESTIONS, bert, tmp_path / "resumed", **options)
    resumed = train(CHOICE_QUESTIONS, bert, tmp_path / "resumed", **options)
    assert steps == [*range(6), *range(5, 12)]
    uninterrupted = train(CHOICE_QUESTIONS, bert, tmp_path / "uninterrupted", **options)
    assert resumed.metrics["losses"] == pytest.approx(uninterrupted.metrics["losses"], abs=1e-2)


@pytest.mark.parametrize("method", [{"head": "shared"}, {"head": "separate"}, {"head": "paper"}, {"loss": "winograd"}])
@pytest.mark.parametrize("micro_batch_tokens", [4096, 100])
def test_cuda_graph_losses_match_cpu(home, tmp_path, monkeypatch, micro_batch_tokens, method):
    """Only some batches fit the graph's capacity, with and without gradient accumulation."""
    monkeypatch.setattr(loop, "_MICRO_BATCH_TOKENS", micro_batch_tokens)
    monkeypatch.setattr(loop, "_GPU_BYTES_PER_TOKEN", 2**60)
    monkeypatch.setattr(loop, "_CAPACITY_SAMPLE_STEPS", 2)
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    questions = [Question(question=f"it is [MASK] {'a ' * n}", choices=("b", "c d"), label=n % 2) for n in range(30)]
    model, options = create_tiny_bert(tmp_path / "bert", dropout=0), {"precision": "fp32", "batch_size": 4, **method}
    cpu, gpu = (
        train(questions, model, tmp_path / device, device=device, lr=1e-3, **options) for device in ("cpu", "cuda")
    )
    assert 0 < len(replays) < 2 * 24
    assert gpu.metrics["losses"] == pytest.approx(cpu.metrics["losses"], abs=1e-3)


def test_transe_learns_on_cuda(home, load_facts):
    steps = {"right": (1, 0), "up": (0, 1), "diagonal": (1, 1)}
    cells = [(x, y) for x in range(12) for y in range(12)]
    load_facts("a", *((f"p{x} {y}", name, f"p{x + dx} {y + dy}") for x, y in cells for name, (dx, dy) in steps.items()))
    with Graph.open() as graph:
        assert train_transe(graph, size=16, device="cuda").metrics["hits_at_10"] > 0.8


def test_index_built_in_fp16_matches_cpu_embeddings(home, encoder):
    on_cpu = SentenceEncoder(encoder, "cpu")
    cosines = on_cpu([f"thing{n} has part{n}" for n in range(100)]) @ FactIndex(home, on_cpu).vectors.T
    assert cosines.max(1).min() > 0.999


def test_search_runs_on_gpu_with_either_faiss_build(home, encoder):
    index = FactIndex(home, SentenceEncoder(encoder, "cuda"))
    search = NearestNeighborSearch(index, index.get_row_indexes(index.ids))
    assert type(search._faiss_index).__name__ == ("GpuIndexFlatIP" if faiss.get_num_gpus() else "TorchFlatIndex")
    vectors = index.vectors.astype(np.float32)
    cosines = vectors @ vectors.T
    neighbor_cosines = np.take_along_axis(cosines, np.array(search.search(vectors, 5)), axis=1)
    np.testing.assert_allclose(neighbor_cosines, -np.sort(-cosines)[:, :5], atol=2e-3)
