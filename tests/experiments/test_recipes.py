import json
import sqlite3
from contextlib import closing

import msgspec
import pytest
from tiny import create_tiny_bert, create_tiny_sentence_encoder

from sensegraph.commands.demo import STARTER
from sensegraph.experiments import Recipe, compare, recorded_runs, run_experiment
from sensegraph.experiments.recipe import BUILTIN_RECIPE_DIRECTORY
from sensegraph.graph import load
from sensegraph.tasks import Question

RECIPE = """
[values]
model = "none"
data = "q.jsonl"

[stages.baseline]
do = "train"
model = "$model"
data = "$data"
dev = "$data"
epochs = 8
precision = "fp32"
vary = { seed = [0, 1] }
grid = { lr = [1e-9, 1e-2] }

[stages.again]
like = "baseline"
model = "@baseline"
lr = 1e-9
epochs = 1
keep = false
"""


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return create_tiny_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture
def questions(write_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    items = [
        Question(question=f"a barbecue {n} is for [MASK].", choices=("cooking", "rain", "sleep")[n % 3 :] + ("cooking", "rain", "sleep")[: n % 3], label=-n % 3)
        for n in range(20)
    ]  # fmt: skip
    return str(write_file("q.jsonl", b"\n".join(map(msgspec.json.encode, items))))


def test_stages_chain_by_seed_select_the_best_grid_point_and_reuse_jobs(
    bert, questions, write_file, run_cli, home, tmp_path
):
    recipe = write_file("mine.toml", "\ufeff" + RECIPE.replace("\n", "\r\n"))
    arguments = ["experiment", recipe, "--set", f"model={bert}", "--json"]
    assert [job["done"] for job in json.loads(run_cli(*arguments, "--dry-run").out)] == [False] * 6
    assert not home.path.exists()

    groups = json.loads(run_cli(*arguments, "--plot", "plot.png").out)
    assert [(group["name"], len(group["runs"]), group["note"]) for group in groups] == [
        ("mine/baseline lr=1e-09", 2, ""),
        ("mine/baseline lr=0.01", 2, "best of 2 on dev"),
        ("mine/again", 2, ""),
    ]
    assert (groups[2]["accuracy"], groups[2]["baseline"], groups[2]["gain"]["gap"]) == (1, "mine/baseline lr=0.01", 0)
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert [path for path in home.path.glob("experiments/mine/again-*") if path.is_dir()] == []
    seeds_by_output = {run.output: run.settings["seed"] for run in recorded_runs("baseline")}
    assert [seeds_by_output[run.model] == run.settings["seed"] for run in recorded_runs("again")] == [True, True]

    assert "==" not in run_cli(*arguments).err
    run_cli(*arguments, "--stage", "baseline", "--set", "baseline.keep=false", "--set", "again.model=none")
    assert len(list(home.path.glob("experiments/mine/baseline-*/model.safetensors"))) == 4
    assert run_cli(*arguments, "--set", "again.epochs=2").err.count("==") == 2
    assert "+0.0 (+0.0 to +0.0)" in run_cli("runs", "again", "--baseline", "baseline lr=0.01").out
    write_file("q.jsonl", (tmp_path / "q.jsonl").read_text().replace("rain", "snow"))
    assert not any(job["done"] for job in json.loads(run_cli(*arguments, "--dry-run").out))
    with closing(sqlite3.connect(home.path / "catalog.sqlite")) as catalog:
        query = (
            "SELECT DISTINCT json_array_length(predictions), length(data ->> '$.train.checksum') FROM sensegraph_runs"
        )
        assert catalog.execute(query).fetchall() == [(20, 64)]


def test_holdout_can_replace_dev(bert, questions, write_file):
    changes = {"model": bert, "baseline.dev": [], "baseline.holdout": 5, "baseline.epochs": 1}
    jobs = run_experiment(write_file("r.toml", RECIPE), changes=changes, stages=["baseline"])
    assert {(job.run.data["train"].items, job.run.data["holdout"].items) for job in jobs} == {(15, 5)}
    assert {job.run.note for job in jobs} == {"", "best of 2 on holdout"}
    one_seed = [job.run for job in jobs if job.vary_values["seed"] == 0 and job.grid_values["lr"] == 1e-9]
    two_seeds = [job.run for job in jobs if job.grid_values["lr"] == 1e-2]
    notes = [group.note for group in compare(one_seed + two_seeds, "baseline lr=1e-09")]
    assert "one seed: no seed variance" in notes[0]
    assert "one baseline seed" in notes[1]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("epochs = 1", "epoch = 1", "stage again: invalid training setting: Object contains unknown field `epoch`"),
        ("@baseline", "@later", "@later names no earlier stage"),
        ('"$model"', '"$modle"', "$modle is not in [values]"),
        ('dev = "$data"', "", "`dev` or `holdout` to select the best settings"),
        ("[0, 1]", "[]", "seed has no values"),
        ("epochs = 8", "epochs = ", "line 11"),
        ('do = "train"', 'do = "trian"', "trian"),
        ("lr = 1e-9\n", "lr = 1e-9\nseed = 5\n", None),
    ],
)
def test_an_invalid_stage_is_reported_before_any_job_runs(write_file, run_cli, old, new, cause):
    result = run_cli("experiment", write_file("r.toml", RECIPE.replace(old, new)), *([] if cause else ["--dry-run"]))
    assert (result.code, (cause or "") in result.err, "==" in result.err) == (2 if cause else 0, True, False), (
        result.err
    )


def test_like_inherits_axes_and_missing_inputs_fail_before_any_job(write_file, run_cli):
    recipe = write_file("r.toml", RECIPE + "vary = { warmup = [0, 0.5] }")
    assert Recipe.read(recipe).stages["again"].vary == {"seed": [0, 1], "warmup": [0, 0.5]}
    assert (
        run_cli("experiment", "ye-ams").err == "error: ye-ams, stage questions: the source 'conceptnet' is not loaded\n"
    )


def test_chang_recipes_use_the_published_settings():
    table1, table2 = Recipe.read("chang-table1").stages, Recipe.read("chang-table2").stages
    assert table1["attention-transe"].grid == {"lr": [5e-6, 1e-5, 2.5e-5], "batch_size": [8, 16, 32]}
    assert table2["atomic-pretrain"].vary["fraction"] == table2["baseline"].vary["fraction"] == [0.05, 0.1, 0.2]
    for stage in (table1["attention-transe"], table1["attention-retrofit"], table2["attention-sentence"]):
        actual = [stage.options[key] for key in ("model", "ranker", "sources", "k")]
        assert actual == ["FacebookAI/roberta-large", "paper", "conceptnet", 30]
    assert len(run_experiment("chang-table1", dry_run=True)) == 6 * 9 + 4


BUILTIN_RECIPE_NAMES = [path.stem for path in sorted(BUILTIN_RECIPE_DIRECTORY.glob("*.toml"))]


@pytest.mark.parametrize("name", BUILTIN_RECIPE_NAMES)
def test_each_builtin_recipe_sets_unfiltered_and_uses_only_the_atomic_train_split(name):
    stages = Recipe.read(name).stages.values()
    assert stages
    for stage in stages:
        if stage.do == "generate" or "attention" in stage.options:
            assert stage.options["unfiltered"] is not name.endswith("-few")
            assert stage.options.get("kind") == "masked" or stage.options["sources"] in ("conceptnet", "atomic-train")


@pytest.mark.parametrize("name", BUILTIN_RECIPE_NAMES)
def test_each_builtin_recipe_runs_with_a_tiny_model(name, home, questions, write_file, tmp_path):
    load("conceptnet", STARTER / "starter-conceptnet.csv", name="conceptnet")
    load("atomic", STARTER / "starter-atomic.csv", name="atomic-train")
    bert = create_tiny_bert(tmp_path / "bert", ["food", "friend", "cooking", "rain", "sleep"])
    test_questions = str(write_file("others.jsonl", (tmp_path / "q.jsonl").read_text().replace("barbecue", "friend")))
    small_overrides = {
        "model": "distilbert/distilgpt2" if name == "trinh-zero-shot" else bert, "filler": bert, "train": questions,
        "dev": questions, "test": test_questions, "count": 5, "lr": [1e-3], "batch_size": [8], "epochs": 1, "seeds": [0], "counts": [5],
        "fractions": [0.5], "questions": 10, "focused_questions": 10, "sentences": 10, "text": str(STARTER / "starter-text.txt"),
        "attention-sentence.encoder": create_tiny_sentence_encoder(tmp_path / "encoder"),
        "attention-retrofit.vectors": str(write_file("vectors.txt", "barbecue 1 0\nrain 0 1\n")),
    }  # fmt: skip
    text = (BUILTIN_RECIPE_DIRECTORY / f"{name}.toml").read_text()
    values = text.partition("[values]")[2].partition("[stages")[0]
    changes = {key: value for key, value in small_overrides.items() if f"\n{key} =" in values or f"[stages.{key.rpartition('.')[0]}]" in text}  # fmt: skip
    jobs = run_experiment(name, changes=changes)
    assert {job.stage for job in jobs if job.done} == Recipe.read(name).stages.keys()
    assert {job.run.metrics["n"] for job in jobs if job.run and job.run.predictions} == {20}
