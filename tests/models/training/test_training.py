"""End-to-end training runs with tiny models."""

import json
import platform
import random
import shutil
import signal
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec
import psutil
import pytest
import torch
import transformers
from safetensors.torch import load_file
from tiny import create_tiny_bert, create_tiny_sentence_encoder

from sensegraph.commands.demo import STARTER
from sensegraph.generation import Corpus, FactQuestions
from sensegraph.graph import Graph, load
from sensegraph.models import Scorer, Settings, evaluate, pretrain, train, train_transe, word_vector_encoder
from sensegraph.models.knowledge.store import KnowledgeStore
from sensegraph.models.training import loop
from sensegraph.models.training.data import split_holdout
from sensegraph.models.training.loop import TrainingLoop
from sensegraph.retrieval import Retriever
from sensegraph.storage import SensegraphError
from sensegraph.tasks import Question, read_questions
from sensegraph.text.words import split_words

MANAGE = Path(__file__).parents[3] / "manage.py"
TRAINING_OPTIONS = {"lr": 3e-3, "batch_size": 8, "precision": "fp32", "device": "cpu"}
QUESTIONS = [Question(id=str(n), question=f"what is {n}", choices=("a", "b", "c"), label=n % 3) for n in range(24)]


class Sample(NamedTuple):
    questions: list[Question]
    model: str
    encoder: str
    home: Path


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return create_tiny_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture
def task_file(write_file):
    return write_file("task.jsonl", b"\n".join(map(msgspec.json.encode, QUESTIONS)))


def create_bert_for_texts(directory, texts, **options):
    return create_tiny_bert(directory, sorted({word for text in texts for word in split_words(text)}), **options)


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """Questions, a home with the bundled ConceptNet facts, and tiny models whose vocabulary covers the questions."""
    directory = tmp_path_factory.mktemp("sample")
    load("conceptnet", STARTER / "starter-conceptnet.csv", home=directory / "home")
    with Graph.open(directory / "home") as graph:
        # Without evidence, these count as ordinary questions, and decontamination against `dev` keeps them.
        generated = FactQuestions(graph, count=16)
        questions = [Question(id=q.id, question=q.question, choices=q.choices, label=q.label) for q in generated]
    assert len(questions) == 16
    texts = [text for question in questions for text in question.get_texts()]
    return Sample(
        questions,
        create_bert_for_texts(directory / "bert", texts),
        create_tiny_sentence_encoder(directory / "encoder"),
        directory / "home",
    )


@pytest.mark.parametrize("method", ["plain", "mlm", "sentence", "hybrid", "transe", "retrofit", "numberbatch", "random"])  # fmt: skip
def test_each_choice_method_learns_and_saved_model_gives_same_scores(sample, method, tmp_path, write_file, monkeypatch):
    questions, model, encoder, home = sample
    vectors = write_file("vectors.txt", "3 2\nperson 1 0\nfriend 0.5 0.5\n/c/en/home 0 1\n")
    settings = {
        "plain": {},
        "mlm": {"mlm_weight": 1},
        "sentence": {"attention": "sentence", "encoder": encoder, "ranker": "paper"},
        "hybrid": {"attention": "sentence", "encoder": encoder, "ranker": "hybrid", "relations": ["UsedFor", "IsA"]},
        "transe": {"attention": "transe", "relations": ["UsedFor", "AtLocation"]},
        "retrofit": {"attention": "retrofit"},
        "numberbatch": {"attention": "numberbatch", "vectors": vectors},
        "random": {"attention": "retrofit", "ranker": "random"},
    }[method]
    scores_before_saving, run_loop = [], TrainingLoop.run

    def run_and_score(self, checkpoint):
        run_loop(self, checkpoint)
        scores_before_saving.extend(
            self._network(
                [self._objective.build_example(index, random.Random()) for index in range(16)]
            ).scores.tolist()
        )

    monkeypatch.setattr(TrainingLoop, "run", run_and_score)
    run = train(questions, model, tmp_path / "out", dev=questions, epochs=50, home=home, **TRAINING_OPTIONS, **settings)
    assert run.accuracy >= 0.9
    assert run.metrics["losses"][-1] < 0.8 * run.metrics["losses"][0]
    moved = shutil.move(tmp_path / "out", tmp_path / "moved")
    vectors.unlink()
    scores = [prediction.scores for prediction in evaluate(questions[::-1], str(moved)).predictions][::-1]
    torch.testing.assert_close(scores, scores_before_saving, atol=1e-4, rtol=0)
    if method == "transe":
        assert 0 < run.metrics["encoder"]["mrr"] < 1


def test_winograd_loss_learns_wscr(data_directory, tmp_path):
    questions = list(islice(read_questions(data_directory / "tasks/wscr/train.c.txt"), 16))
    model = create_bert_for_texts(
        tmp_path / "bert", [text for question in questions for text in question.get_texts()], dropout=0
    )
    run = train(questions, model, tmp_path / "out", dev=questions, loss="winograd", epochs=80, **TRAINING_OPTIONS)
    assert (run.metrics["scoring"], run.accuracy >= 0.9) == ("mask", True)
    assert [p.scores for p in evaluate(questions, str(tmp_path / "out")).predictions] == [
        p["scores"] for p in run.predictions
    ]


def test_exclude_removes_paraphrased_benchmark_questions(bert, write_file, tmp_path, run_cli):
    def write_task(name, *sentences):
        return write_file(name, b"\n".join(msgspec.json.encode(Question(question=text, choices=("a", "b"), label=0)) for text in sentences))  # fmt: skip

    benchmark = write_task("test.jsonl", "Paul tried to call George on the phone, but _ was not available.")
    paraphrase = "Sam tried calling George on the phone but _ wasn't available"
    data = write_task(
        "train.jsonl", paraphrase, "George fed the dog, since _ was hungry.", "The phone fell because _ was wet."
    )
    options = ["--model", bert, "--exclude", benchmark, "--epochs", 1, "--output"]
    assert run_cli("train", data, *options, tmp_path / "out").code == 0
    assert json.loads((tmp_path / "out/sensegraph.json").read_text())["train"]["items"] == 2
    assert "every training question duplicates" in run_cli("train", benchmark, *options, tmp_path / "none").err


def test_pretraining_learns_facts(sample, tmp_path):
    with Graph.open(sample.home) as graph:
        sentences = list(Corpus(graph, relations="AtLocation", count=16))
    model = create_bert_for_texts(tmp_path / "bert", [sentence.text for sentence in sentences], dropout=0)
    pretrain(sentences, model, tmp_path / "out", epochs=100, **TRAINING_OPTIONS)
    tails = [sentence.text[slice(*sentence.tail_span)] for sentence in sentences]
    questions = [
        Question(
            question=s.text[: s.tail_span[0]] + "[MASK].", choices=(tail, next(t for t in tails if t != tail)), label=0
        )
        for s, tail in zip(sentences, tails, strict=True)
    ]
    assert evaluate(questions, str(tmp_path / "out")).accuracy >= 0.9 > evaluate(questions, model).accuracy


def test_only_attention_model_answers_fact_dependent_questions(home, load_facts, tmp_path, run_cli):
    rng, colors = random.Random(0), ("red", "green", "blue")
    names = sorted({"".join(rng.choices("bcdfgkmpqvxz", k=7)) for _ in range(500)})
    questions = [Question(question=f"what is {name}", choices=colors, label=rng.randrange(3)) for name in names]
    load_facts("colors", *((name, "HasProperty", colors[q.label]) for name, q in zip(names, questions, strict=True)))
    load_facts("private", ("secret", "HasA", "plan"))
    model, options = create_tiny_bert(tmp_path / "bert", colors), {"holdout": 150, "epochs": 6, **TRAINING_OPTIONS}
    baseline = train(questions, model, tmp_path / "baseline", **options)
    options |= {"attention": "sentence", "sources": "colors"}
    attention = train(questions, model, tmp_path / "attention", head="paper", **options)
    shared = train(questions, model, tmp_path / "shared", **options | {"epochs": 10, "lr": 1e-3})
    assert baseline.accuracy < 0.45
    assert min(attention.accuracy, shared.accuracy) > 0.95

    assert list(Graph.open(tmp_path / "attention/knowledge").sources) == ["colors"]
    shutil.rmtree(home.path)
    result = run_cli("answer", f"what is {names[0]}", *colors, "--model", tmp_path / "attention")
    assert result.out.startswith(colors[questions[0].label])
    assert f"  {names[0]} can be described as {colors[questions[0].label]}" in result.out
    without_facts = json.loads(run_cli("answer", "what is it", *"xyz", "--model", tmp_path / "attention", "--json").out)
    assert (without_facts["facts"], len(without_facts["scores"])) == ([], 3)


def test_evidence_facts_are_removed_for_generated_questions(sample, tmp_path):
    model, home = sample.model, sample.home
    with Graph.open(home) as graph:
        questions = list(FactQuestions(graph))
        unfiltered = list(Retriever(graph).retrieve_many(questions))
    train(questions, model, tmp_path / "out", attention="retrofit", epochs=1, home=home, **TRAINING_OPTIONS)
    filtered = KnowledgeStore(tmp_path / "out/knowledge", Settings(attention="retrofit")).retrieve_facts(questions)

    def count_leaks(lists):
        return sum({f.head, f.tail} == set(q.evidence["fact"][::2]) for q, facts in zip(questions, lists, strict=True) for f in facts)  # fmt: skip

    assert (count_leaks(unfiltered) > 5, count_leaks(filtered), sum(map(len, filtered)) > 100) == (True, 0, True)


def test_fine_tuning_reuses_head_and_question_word_token(bert, tmp_path):
    five_choices = [Question(question=f"it is [QW] {n}", choices=tuple("abcde"), label=2) for n in range(16)]
    train(five_choices, bert, tmp_path / "refined", epochs=10, **TRAINING_OPTIONS)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "refined")
    assert tokenizer.encode("is [QW]", split_special_tokens=True)[2:-1] == [len(tokenizer) - 1]
    assert transformers.AutoModel.from_pretrained(tmp_path / "refined").config.vocab_size == len(tokenizer)
    two_choices = [Question(question=f"it is {n}", choices=("a", "c"), label=1) for n in range(8)]
    assert (
        train(
            two_choices, tmp_path / "refined", tmp_path / "tuned", dev=two_choices, **TRAINING_OPTIONS | {"lr": 1e-9}
        ).accuracy
        == 1
    )


def test_encoder_without_language_model_head_trains_but_rejects_token_scoring(tmp_path):
    model = create_tiny_bert(tmp_path / "bare", head=False)
    assert (
        train(QUESTIONS, model, tmp_path / "out", dev=QUESTIONS, mlm_weight=1, **TRAINING_OPTIONS).metrics["scoring"]
        == "choice"
    )
    with pytest.raises(SensegraphError, match="no trained language-model head"):
        Scorer.load(tmp_path / "out").score(QUESTIONS, "pll")


def load_weights(directory):
    return load_file(directory / "model.safetensors") | load_file(directory / "head.safetensors")


def test_killed_run_resumes_to_identical_weights(bert, task_file, home, tmp_path, run_cli, monkeypatch):
    for library in ("OMP", "MKL"):  # an earlier test's Dask cluster sets them to 1
        monkeypatch.setenv(f"{library}_NUM_THREADS", str(torch.get_num_threads()))
    arguments = [
        "train",
        task_file,
        "--model",
        bert,
        "--epochs",
        15,
        "--lr",
        1e-3,
        "--batch-size",
        4,
        "--device",
        "cpu",
    ]
    arguments += ["--mlm-weight", 1]  # the masks must be reproducible too
    command = [sys.executable, MANAGE, *arguments, "--output", tmp_path / "killed", "--checkpoint-seconds", 0.1]
    with subprocess.Popen(list(map(str, command))) as process:
        while not any(tmp_path.glob(".killed.training/*/checkpoint.pt")):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGKILL)
    assert not (tmp_path / "killed").exists()
    assert "Resuming after step" in run_cli(*arguments, "--output", tmp_path / "killed").err
    run_cli(*arguments, "--output", tmp_path / "uninterrupted")
    torch.testing.assert_close(
        load_weights(tmp_path / "killed"), load_weights(tmp_path / "uninterrupted"), atol=0, rtol=0
    )
    assert not any(tmp_path.glob(".*"))


def test_two_processes_match_single_process(task_file, home, tmp_path, run_cli):
    model = create_tiny_bert(tmp_path / "bert", dropout=0)
    sentences = [{"id": str(n), "text": f"{n} is a b", "head_span": [0, 1], "tail_span": [7, 8]} for n in range(9)]
    (tmp_path / "corpus.jsonl").write_text("\n".join(map(json.dumps, sentences)))
    # With nine sentences and a batch size of four, rank 1 has no example in the last batch.
    arguments = ["pretrain", tmp_path / "corpus.jsonl", "--model", model, "--epochs", 2, "--lr", 1e-3, "--batch-size", 4, "--precision", "fp32", "--device", "cpu", "--json"]  # fmt: skip
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2", MANAGE]  # fmt: skip
    two = json.loads(subprocess.check_output(list(map(str, [*launcher, *arguments, "--output", tmp_path / "two"])), timeout=300))  # fmt: skip
    one = json.loads(run_cli(*arguments, "--output", tmp_path / "one").out)
    assert two["metrics"]["losses"] == pytest.approx(one["metrics"]["losses"], abs=1e-4)
    torch.testing.assert_close(*(load_file(tmp_path / name / "model.safetensors") for name in ("one", "two")), atol=2e-4, rtol=0)  # fmt: skip


def test_padding_to_cuda_graph_capacity_does_not_change_losses(home, tmp_path, monkeypatch):
    """The eager layers substitute for the CUDA graph. Only some batches fit its capacity."""
    questions = [Question(question="it is" + " a" * n, choices=("b", "c d"), label=n % 2) for n in range(30)]
    model, options, replays = (
        create_tiny_bert(tmp_path / "bert", dropout=0),
        TRAINING_OPTIONS | {"batch_size": 4, "mlm_weight": 1},
        [],
    )
    plain = train(questions, model, tmp_path / "plain", **options)
    monkeypatch.setattr(loop, "supports_cuda_graph", lambda model: True)
    monkeypatch.setattr(loop, "_CAPACITY_SAMPLE_STEPS", 2)
    monkeypatch.setattr(
        torch.cuda, "make_graphed_callables", lambda layers, _: lambda hidden: replays.append(hidden.shape) or layers(hidden)
    )  # fmt: skip
    padded = train(questions, model, tmp_path / "padded", **options)
    assert (0 < len(replays) < 24, len(set(replays))) == (True, 1)
    assert padded.metrics["losses"] == pytest.approx(plain.metrics["losses"], abs=1e-4)


def test_non_finite_loss_stops_training(bert, task_file, tmp_path, run_cli):
    result = run_cli("train", task_file, "--model", bert, "--output", tmp_path / "out", "--lr", 1e30)
    assert (result.code, "is NaN or infinite at step 2" in result.err) == (2, True)
    assert {path.name for path in tmp_path.iterdir()} == {"home", "task.jsonl"}


def test_finished_model_is_reused_and_never_overwritten(bert, task_file, tmp_path, run_cli):
    arguments = ["train", task_file, "--model", bert, "--output", tmp_path / "out", "--dev", task_file]
    first, second = run_cli(*arguments), run_cli(*arguments)
    assert ("holds this model already" in second.err, second.out) == (True, first.out)
    assert "a model from other data or settings" in run_cli(*arguments, "--seed", 1).err
    assert "other files" in run_cli("train", task_file, "--model", bert, "--output", bert).err
    assert run_cli("evaluate", task_file, "--model", tmp_path / "out").out.count("choice scoring") == 1
    assert len(run_cli("runs", "--each").out.splitlines()) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--alpha", 1], "no effect without --loss winograd"),
        (["--loss", "winograd"], "question '0': has no blank"),
        (["--count", 99], "has only 24"),
        (["--fraction", 5], "<= 1"),
        (["--attention", "transe"], "no facts are loaded"),
        (["--model", "distilbert/distilgpt2"], "is a causal model"),
        (["--device", "nonsense"], "nonsense"),
    ],
)
def test_invalid_options_report_their_cause(bert, task_file, tmp_path, run_cli, options, cause):
    result = run_cli("train", task_file, "--model", bert, "--output", tmp_path / "out", *options)
    assert (result.code, cause in result.err) == (2, True), result.err


def test_subsets_are_nested_seed_independent_and_disjoint_from_holdout():
    items = [Question(id=str(n), context=f"c{n // 2}") for n in range(200)]
    small, held_out = split_holdout(items, Settings(fraction=0.05, holdout=20, seed=1))
    large, _ = split_holdout(items, Settings(fraction=0.2, holdout=20, seed=2))
    assert (len(small), small) == (10, large[:10])
    assert {question.context for question in large}.isdisjoint(question.context for question in held_out)


def test_transe_link_prediction_exceeds_chance(home, load_facts):
    cells = [(x, y) for x in range(12) for y in range(12)]
    steps = {"right": (1, 0), "up": (0, 1), "diagonal": (1, 1)}
    load_facts(
        "grid", *((f"p{x} {y}", name, f"p{x + dx} {y + dy}") for x, y in cells for name, (dx, dy) in steps.items())
    )
    with Graph.open() as graph:
        assert train_transe(graph, size=16, device="cpu").metrics["hits_at_10"] > 0.8


@pytest.mark.parametrize(("content", "cause"), [("2 2\nowl 1 0\n", "truncated"), ("owl 1 0\nwing 1 x\n", "line 2"), ("zebra 1 0\n", "no word")])  # fmt: skip
def test_malformed_word_vectors_are_rejected(home, load_facts, write_file, content, cause):
    load_facts("a", ("owl", "HasA", "wing"))
    with Graph.open() as graph, pytest.raises(SensegraphError, match=cause):
        word_vector_encoder(graph, write_file("v.txt", content), retrofit=False)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="requires glibc")
def test_freed_memory_is_released_during_training(bert, tmp_path, monkeypatch):
    step, megabytes = TrainingLoop.step, []

    def allocate_once_and_step(self):
        if not megabytes:
            torch.ones(400 << 20, dtype=torch.uint8)
        step(self)
        megabytes.append(psutil.Process().memory_info().rss >> 20)

    monkeypatch.setattr(TrainingLoop, "step", allocate_once_and_step)
    train(QUESTIONS, bert, tmp_path / "out", epochs=4, **TRAINING_OPTIONS)
    assert megabytes[-1] < megabytes[0] - 300
