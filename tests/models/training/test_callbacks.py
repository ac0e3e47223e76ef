"""Evaluation during training, checkpoint selection, early stopping and trackers."""

import json
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
import torch
from safetensors.torch import load_file
from tiny import create_tiny_bert

from sensegraph.experiments import run_experiment
from sensegraph.models import Settings, pretrain, train
from sensegraph.models.metadata import read_metadata
from sensegraph.models.training import callbacks, loop
from sensegraph.models.training.api import _create_metadata
from sensegraph.models.training.loop import TrainingLoop
from sensegraph.storage import DependencyError, ParameterError
from sensegraph.storage.runs import DataSet
from sensegraph.tasks import Question

MANAGE = Path(__file__).parents[3] / "manage.py"
TRAINING_OPTIONS = {"lr": 3e-3, "batch_size": 8, "precision": "fp32", "device": "cpu"}
QUESTIONS = [Question(id=str(n), question=f"it is [MASK] {n}", choices=("a", "b", "c"), label=0) for n in range(24)]
# The labels contradict those of QUESTIONS, so the evaluation loss increases during training.
CONTRADICTING = [msgspec.structs.replace(question, label=1) for question in QUESTIONS[:7]]
MIXED = [msgspec.structs.replace(question, label=n % 3) for n, question in enumerate(QUESTIONS[:7])]

pytestmark = pytest.mark.usefixtures("home")


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return create_tiny_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture
def write_task(write_file):
    return lambda name, questions: write_file(name, b"\n".join(map(msgspec.json.encode, questions)))


def assert_same_weights(*directories):
    weights = [{path.name: load_file(path) for path in directory.glob("*.safetensors")} for directory in directories]
    assert all(weights)
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def compute_final_loss(run):
    scores, labels = ([prediction[key] for prediction in run.predictions] for key in ("scores", "label"))
    return torch.nn.functional.cross_entropy(torch.tensor(scores), torch.tensor(labels)).item()


def list_evaluated_steps(run):
    return [evaluation["step"] for evaluation in run.metrics["evaluations"]]


@pytest.mark.parametrize("method", [{"mlm_weight": 1}, {"loss": "winograd"}, {"attention": "retrofit", "sources": "facts"}])  # fmt: skip
def test_evaluation_does_not_change_weights_and_matches_final_evaluation(bert, load_facts, tmp_path, method):
    load_facts("facts", ("owl", "HasA", "wing"), ("fish", "HasA", "fin"))
    questions = [msgspec.structs.replace(question, context="owl") for question in QUESTIONS]
    dev = [msgspec.structs.replace(question, context="fish") for question in MIXED]
    options = TRAINING_OPTIONS | method | {"dev": dev}
    baseline = train(questions, bert, tmp_path / "baseline", **options)
    run = train(questions, bert, tmp_path / "evaluated", eval_every=4, **options)
    assert_same_weights(tmp_path / "baseline", tmp_path / "evaluated")
    assert "evaluations" not in baseline.metrics
    assert (list_evaluated_steps(run), run.note) == ([4, 8, 9], "")
    assert run.metrics["evaluations"][-1]["accuracy"] == pytest.approx(run.accuracy)
    if "loss" not in method:
        assert run.metrics["evaluations"][-1]["loss"] == pytest.approx(compute_final_loss(run), abs=1e-4)


def test_keep_best_saves_best_weights_and_sets_note(bert, tmp_path):
    options = {"dev": CONTRADICTING, "eval_every": "epoch", "keep_best": True, "best_metric": "loss"}
    run = train(QUESTIONS, bert, tmp_path / "model", **options, **TRAINING_OPTIONS)
    first, *_, last = run.metrics["evaluations"]
    assert (list_evaluated_steps(run), run.metrics["saved_step"]) == ([3, 6, 9], 3)
    assert compute_final_loss(run) == pytest.approx(first["loss"], abs=1e-4)
    assert last["loss"] > first["loss"] + 0.1
    assert run.note == "checkpoint selected on dev"


def test_early_stopping_ends_run_after_evaluations_without_improvement(bert, write_task, tmp_path, run_cli):
    arguments = ["train", write_task("task.jsonl", QUESTIONS), "--model", bert, "--output", tmp_path / "model"]
    arguments += ["--holdout", 8, "--epochs", 50, "--lr", 3e-3, "--eval-every", "epoch", "--early-stopping", 3]
    run = json.loads(run_cli(*arguments, "--json").out)
    accuracies = [evaluation["accuracy"] for evaluation in run["metrics"]["evaluations"]]
    assert len(accuracies) == accuracies.index(max(accuracies)) + 1 + 3 < 50
    assert run["metrics"]["saved_step"] == len(run["metrics"]["losses"]) == len(accuracies)
    assert "checkpoint selected on holdout" in run_cli(*arguments).out


@pytest.mark.parametrize("interrupted_step", [1, 4, None])
def test_resuming_restores_best_weights_and_early_stopping_state(bert, tmp_path, monkeypatch, interrupted_step):
    """With None, the interruption follows the checkpoint of the step that triggered early stopping."""
    options = {"dev": CONTRADICTING, "eval_every": 2, "keep_best": True, "early_stopping": 2, "best_metric": "loss"}
    options |= TRAINING_OPTIONS | {"epochs": 5, "checkpoint_seconds": 0}
    expected = train(QUESTIONS, bert, tmp_path / "uninterrupted", **options)
    assert (list_evaluated_steps(expected), expected.metrics["saved_step"]) == ([2, 4, 6], 2)
    save_checkpoint = TrainingLoop._save_checkpoint

    def save_and_interrupt(self, path):
        save_checkpoint(self, path)
        if len(self.losses) == (interrupted_step or 6):
            raise KeyboardInterrupt

    monkeypatch.setattr(TrainingLoop, "_save_checkpoint", save_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        train(QUESTIONS, bert, tmp_path / "resumed", **options)
    resumed = train(QUESTIONS, bert, tmp_path / "resumed", **options)
    assert resumed.metrics | {"seconds": 0} == expected.metrics | {"seconds": 0}
    assert_same_weights(tmp_path / "uninterrupted", tmp_path / "resumed")


def test_evaluation_bypasses_cuda_graph_and_saved_weights_keep_their_keys(tmp_path, monkeypatch):
    model = create_tiny_bert(tmp_path / "bert", dropout=0)
    options = TRAINING_OPTIONS | {"dev": CONTRADICTING, "eval_every": 3, "keep_best": True, "best_metric": "loss"}
    expected, replays = train(QUESTIONS, model, tmp_path / "eager", **options), []
    monkeypatch.setattr(loop, "supports_cuda_graph", lambda model: True)
    monkeypatch.setattr(torch.cuda, "make_graphed_callables", lambda layers, _: lambda hidden: replays.append(torch.is_grad_enabled()) or layers(hidden))  # fmt: skip
    run = train(QUESTIONS, model, tmp_path / "graphed", **options)
    assert replays == [True] * 9
    assert compute_final_loss(run) == pytest.approx(compute_final_loss(expected), abs=1e-3)


def test_two_processes_select_same_checkpoint_as_one(write_task, tmp_path, run_cli):
    pytest.importorskip("tensorboard")
    arguments = [
        "train",
        write_task("task.jsonl", QUESTIONS),
        "--dev",
        write_task("dev.jsonl", CONTRADICTING),
        "--json",
    ]
    arguments += [
        "--model",
        create_tiny_bert(tmp_path / "bert", dropout=0),
        "--loss",
        "winograd",
        "--report-to",
        "tensorboard",
    ]
    arguments += ["--lr", 1e-3, "--batch-size", 8, "--precision", "fp32", "--device", "cpu", "--eval-every", 2]
    arguments += ["--keep-best", "--early-stopping", 2, "--best-metric", "loss", "--checkpoint-seconds", 0]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2", MANAGE]  # fmt: skip
    command = list(map(str, [*launcher, *arguments, "--output", tmp_path / "two"]))
    distributed = json.loads(subprocess.check_output(command, timeout=300))["metrics"]
    assert len(list(tmp_path.glob("logs/two-*/events*"))) == 1  # only rank 0 logs
    single = json.loads(run_cli(*arguments, "--output", tmp_path / "one").out)["metrics"]
    assert distributed["evaluations"] == [pytest.approx(values, abs=1e-3) for values in single["evaluations"]]
    assert (distributed["saved_step"], len(distributed["evaluations"])) == (2, 3)
    torch.testing.assert_close(*(load_file(tmp_path / name / "model.safetensors") for name in ("one", "two")), atol=5e-4, rtol=0)  # fmt: skip


def test_tensorboard_receives_metrics_and_does_not_affect_saved_model(bert, tmp_path):
    event_accumulator = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    options = TRAINING_OPTIONS | {"dev": MIXED, "eval_every": "epoch"}
    run = train(QUESTIONS, bert, tmp_path / "logged", report_to="tensorboard", logging_directory=tmp_path / "events", **options)  # fmt: skip
    (run_directory,) = (tmp_path / "events").iterdir()
    events = event_accumulator.EventAccumulator(str(run_directory)).Reload()
    assert [event.step for event in events.Scalars("train/loss")] == list(range(1, 10))
    assert events.Scalars("train/learning_rate")[0].value == pytest.approx(3e-3)
    assert {event.step: event.value for event in events.Scalars("eval/loss")} == pytest.approx(
        {evaluation["step"]: evaluation["loss"] for evaluation in run.metrics["evaluations"]}
    )
    train(QUESTIONS, bert, tmp_path / "unlogged", **options)
    assert_same_weights(tmp_path / "logged", tmp_path / "unlogged")
    logged, unlogged = (read_metadata(tmp_path / name) for name in ("logged", "unlogged"))
    assert (logged.id, logged.settings) == (unlogged.id, unlogged.settings)


def test_recipes_accept_evaluation_and_tracker_settings(bert, write_task, write_file, tmp_path):
    pytest.importorskip("tensorboard")
    task = str(write_task("task.jsonl", QUESTIONS))
    options = {"do": "train", "model": bert, "data": task, "dev": task, "eval_every": "epoch", "keep_best": True}
    options |= {"report_to": "tensorboard", "logging_directory": str(tmp_path / "events")}
    recipe = "[stages.tuned]\n" + "".join(f"{name} = {json.dumps(value)}\n" for name, value in options.items())
    (job,) = run_experiment(write_file("recipe.toml", recipe))
    assert (list_evaluated_steps(job.run), job.run.note) == ([2, 4, 6], "checkpoint selected on dev")
    assert any(tmp_path.glob("events/*/events*"))


def test_model_id_depends_on_evaluation_questions_only_with_eval_every():
    def count_distinct_ids(settings):
        data = DataSet([], 1, "0")
        return len({_create_metadata("owner/name", settings, data, None, dev).id for dev in (MIXED, CONTRADICTING)})

    assert count_distinct_ids(Settings()) == 1
    assert count_distinct_ids(Settings(eval_every=1, keep_best=True)) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eval_every": 1}, "`eval_every` requires `dev` or `holdout`"),
        ({"eval_every": "day", "holdout": 4}, "invalid training setting"),
        ({"keep_best": True, "holdout": 4}, "`keep_best` has no effect without `eval_every`"),
        ({"early_stopping": 1, "holdout": 4}, "`early_stopping` has no effect without `eval_every`"),
        ({"eval_every": 1, "best_metric": "loss", "holdout": 4}, "`best_metric` has no effect"),
        ({"logging_directory": "logs"}, "`logging_directory` has no effect without `report_to`"),
        ({"report_to": "unknown"}, "expected one of .*tensorboard"),
    ],
)
def test_invalid_settings_are_rejected(bert, tmp_path, options, message):
    with pytest.raises(ParameterError, match=message):
        train(QUESTIONS, bert, tmp_path / "model", **options)


def test_pretraining_rejects_evaluation(bert, tmp_path):
    with pytest.raises(ParameterError, match="`eval_every` is not supported in pre-training"):
        pretrain([], bert, tmp_path / "model", eval_every=1)


def test_missing_tracker_package_is_reported(bert, tmp_path, monkeypatch):
    monkeypatch.setattr(callbacks, "get_available_trackers", list)
    with pytest.raises(DependencyError, match="pip install tensorboard"):
        train(QUESTIONS, bert, tmp_path / "model", report_to="tensorboard")
