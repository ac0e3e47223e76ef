"""Training on a file whose labels could be zero-based or one-based."""

import json

import pytest
from tiny import create_tiny_bert

from sensegraph.experiments import run_experiment
from sensegraph.models import train
from sensegraph.storage import SensegraphError


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return create_tiny_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture
def task(write_file):
    return write_file("task.csv", "question,A,B,C,answer\nwhat is it,a,b,c,1\nwhat was it,d,e,f,2\n")


def test_train_accepts_labels_option_suggested_by_error(bert, task, run_cli, write_file, tmp_path):
    generated = write_file("generated.jsonl", '{"question": "q", "choices": ["a", "b"], "label": 0, "evidence": {"fact": ["x", "IsA", "y"]}}')  # fmt: skip
    arguments = ["train", task, generated, "--dev", task, "--model", bert, "--output", tmp_path / "model"]
    assert "--labels" in run_cli(*arguments).err
    assert run_cli(*arguments, "--labels", "1").code == 0
    assert [row["label"] for row in json.loads(run_cli("runs", "--each").out)["predictions"]] == [0, 1]
    with pytest.raises(SensegraphError, match="`labels` must be one of"):
        train(task, bert, tmp_path / "other", labels="2")


def test_recipes_accept_labels_option(bert, task, home, write_file):
    shared = f"model = {json.dumps(bert)}\ndata = {json.dumps(str(task))}\n"
    text = f'[stages.a]\ndo = "train"\n{shared}dev = {json.dumps(str(task))}\nlabels = 1\n[stages.b]\ndo = "evaluate"\n{shared}labels = "0"\n'
    jobs = run_experiment(write_file("recipe.toml", text))
    assert [[row["label"] for row in job.run.predictions] for job in jobs] == [[0, 1], [1, 2]]
