"""Credit for duplicate choices, and the output files of `evaluate` and `answer`."""

import csv
import json
import shutil
from pathlib import Path

import msgspec
import polars as pl
import pytest
from tiny import create_tiny_bert

from sensegraph.experiments import compare, recorded_runs
from sensegraph.models import Prediction, Scores, train
from sensegraph.models.backends.loading import list_model_paths
from sensegraph.tasks import Question

TASK = "question,A,B,answer\nwhat is it,a,b,A\nwhat was it,c,d,B\n"


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return create_tiny_bert(tmp_path_factory.mktemp("bert"))


@pytest.mark.parametrize(
    ("label", "scores", "expected_prediction", "expected_credit"),
    [
        (0, [2, 2, 1], 0, 1),
        (1, [2, 2, 1], 1, 1),
        (1, [2.001, 2, 1], 1, 1),  # rounding can give duplicates different scores
        (2, [2, 2, 1], 0, 0),
        (2, [2, 2, 2], None, 0.5),
        (None, [2, 2, 1], 0, 0),
    ],
)
def test_duplicate_choices_count_as_one(label, scores, expected_prediction, expected_credit):
    prediction = Prediction.from_scores(Question(choices=("ice", "ice", "fire"), label=label), Scores(scores, False))
    stored = msgspec.json.decode(msgspec.json.encode(prediction), type=Prediction)
    assert (stored.prediction, stored.credit) == (expected_prediction, expected_credit)


def test_duplicate_correct_choice_has_full_credit_in_catalog(bert, home, tmp_path):
    questions = [Question(question="what is it", choices=("a", "a"), label=label) for label in (0, 1)]
    run = train(questions, bert, tmp_path / "model", dev=questions, epochs=1, device="cpu")
    assert (run.accuracy, run.metrics["ties"], compare(recorded_runs())[0].accuracy) == (1, 0, 1)


@pytest.mark.parametrize("command", ["evaluate", "answer"])
@pytest.mark.parametrize(
    "relative_path", ["model.safetensors", "config.json", "tokenizer.json", "knowledge/facts/part.parquet"]
)
def test_output_cannot_overwrite_model_file(bert, run_cli, write_file, tmp_path, command, relative_path):
    model = shutil.copytree(bert, tmp_path / "model")
    (model / "knowledge/facts").mkdir(parents=True)
    (model / "knowledge/facts/part.parquet").write_text("facts")
    content = (model / relative_path).read_bytes()
    arguments = (
        [write_file("task.csv", TASK), "--output"] if command == "evaluate" else ["what is it", "a", "b", "--html"]
    )
    result = run_cli(command, *arguments, model / relative_path, "--model", model)
    assert (result.code, "is also an input" in result.err, (model / relative_path).read_bytes()) == (2, True, content)


@pytest.mark.parametrize("name", ["predictions.jsonl", "predictions.json", "results/dev.csv"])
def test_output_in_model_directory_can_be_created_and_replaced(bert, run_cli, write_file, tmp_path, name):
    model = shutil.copytree(bert, tmp_path / "model")
    (model / "results").mkdir()
    arguments = ["evaluate", write_file("task.csv", TASK), "--model", model, "--output", model / name]
    assert run_cli(*arguments).code == 0
    expected = (model / name).read_bytes()
    (model / name).write_text("stale")
    assert (run_cli(*arguments).code, (model / name).read_bytes()) == (0, expected)


def test_every_file_of_trained_model_is_protected(bert, home, tmp_path):
    train([Question(question="what is it", choices=("a", "b"), label=0)], bert, tmp_path / "model", device="cpu")
    assert set((tmp_path / "model").iterdir()) <= set(list_model_paths(str(tmp_path / "model")))


def test_output_cannot_overwrite_hub_cache_file(run_cli, write_file, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    blob = tmp_path / "hub/models--owner--name/blobs/0123"
    blob.parent.mkdir(parents=True)
    blob.write_text("weights")
    result = run_cli("evaluate", write_file("task.csv", TASK), "--model", "owner/name", "--output", blob)
    assert (result.code, "is also an input" in result.err, blob.read_text()) == (2, True, "weights")


@pytest.mark.parametrize("output", ["out.json", "out.parquet", "out.csv", "-"])
def test_output_format_follows_suffix_and_rows_include_input_file(bert, run_cli, write_file, tmp_path, monkeypatch, output):  # fmt: skip
    monkeypatch.chdir(tmp_path)
    files = [write_file(name, TASK).name for name in ("a.csv", "b.csv")]
    result = run_cli("evaluate", *files, "--model", bert, "--output", output)
    rows = {
        "out.json": lambda: json.loads(Path(output).read_text()),
        "out.parquet": lambda: pl.read_parquet(output).to_dicts(),
        "out.csv": lambda: csv.DictReader(Path(output).read_text("utf-8-sig").splitlines()),
        "-": lambda: map(json.loads, result.out.splitlines()),
    }[output]()
    assert [(row["file"], int(row["index"]), row["id"], int(row["label"])) for row in rows] == [
        (file, index, str(index), index) for file in files for index in (0, 1)
    ]
    assert "4 questions" in (result.err if output == "-" else result.out)
    assert not Path("-").exists()
