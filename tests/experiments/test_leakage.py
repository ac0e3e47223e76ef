"""Generated training data excludes the items that overlap the evaluation questions."""

import json
import logging

import msgspec
import pytest
from tiny import create_tiny_bert

from sensegraph.experiments import run_experiment
from sensegraph.models import train
from sensegraph.storage import SensegraphError
from sensegraph.storage.runs import compute_fingerprint
from sensegraph.tasks import Question

FAST_TRAINING_OPTIONS = {"epochs": 1, "precision": "fp32", "device": "cpu"}
FACTS = [("otter", "river"), ("camel", "desert"), ("owl", "barn"), ("whale", "ocean"), ("monk", "abbey"), ("pilot", "cockpit")]  # fmt: skip
DEV = [
    Question(question="Where do otters swim?", choices=("rivers", "desks"), label=0),
    Question(context="Sam repaired the bicycle.", question="Why?", choices=("to ride", "to sleep"), label=0),
]
RECIPE = """
[stages.questions]
do = "generate"
kind = "qa"

[stages.refined]
do = "train"
model = "MODEL"
data = "@questions"
epochs = 1

[stages.tuned]
like = "refined"
model = "@refined"
data = "otters.csv"
dev = "otters.csv"
columns = { question = "blurb" }

[stages.scored]
do = "evaluate"
model = "@tuned"
data = "camels.csv"

[stages.unrelated]
do = "evaluate"
model = "MODEL"
data = "owls.csv"
"""


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return create_tiny_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture
def recipe(bert, load_facts, write_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load_facts("animals", *((head, "AtLocation", tail) for head, tail in FACTS))
    for (head, tail), column in zip(FACTS, ("blurb", "question", "question"), strict=False):
        write_file(f"{head}s.csv", f"{column},A,B,answer\nWhere does the {head} live?,{tail},desk,A\n")
    return write_file("recipe.toml", RECIPE.replace('"MODEL"', json.dumps(bert)))


def make_question(evidence, text="what is it", choices=("a", "b")):
    return Question(question=text, choices=choices, label=0, evidence=evidence)


def test_train_drops_only_generated_questions_that_overlap_dev(bert, home, tmp_path, caplog):
    leaking = [
        make_question({"fact": ["otter", "AtLocation", "river"]}),
        make_question({"fact": ["PersonX repairs the bicycle", "xIntent", "to be fit"]}),
        make_question({"a": "otter", "r1": "AtLocation", "b": "river", "r2": "HasA", "c": "bank", "subsets": [1]}),
        make_question({"sentence": "Sam repaired a bicycle."}),
    ]
    unrelated = [
        make_question({"fact": ["camel", "AtLocation", "desert"]}),
        DEV[0],
        make_question({"fact": "otter river"}),
    ]
    with caplog.at_level(logging.INFO, "sensegraph"):
        run = train(leaking + unrelated, bert, tmp_path / "model", dev=iter(DEV), **FAST_TRAINING_OPTIONS)
    assert (run.data["train"].items, run.data["dev"].items) == (3, 2)
    assert "Left out 4 generated examples" in caplog.text
    with pytest.raises(SensegraphError, match="removed every training example"):
        train(leaking, bert, tmp_path / "none", dev=DEV, **FAST_TRAINING_OPTIONS)


def test_a_generated_dev_set_excludes_its_own_facts_and_not_their_whole_event(bert, home, tmp_path):
    event = "PersonX repairs the bicycle"
    questions = [make_question({"fact": [event, "xWant", tail]}, "Sam repairs the bicycle.") for tail in ("to ride", "to rest")]  # fmt: skip
    assert (
        train(questions, bert, tmp_path / "model", dev=questions[:1], **FAST_TRAINING_OPTIONS).data["train"].items == 1
    )


def test_a_generate_stage_excludes_all_downstream_evaluation_files_when_run_alone(recipe, run_cli, write_file):
    assert "Left out 2 facts" in run_cli("experiment", recipe, "--stage", "questions").err
    (job,) = run_experiment(recipe, stages=["questions"], dry_run=True)
    heads = {json.loads(line)["evidence"]["fact"][0] for line in job.output.read_text().splitlines()}
    assert (job.done, heads) == (True, {"owl", "whale", "monk", "pilot"})
    assert all(job.done for job in run_experiment(recipe))
    write_file("camels.csv", "question,A,B,answer\nWhere does the whale live?,ocean,desk,A\n")
    assert not run_experiment(recipe, stages=["questions"], dry_run=True)[0].done


def test_a_file_generated_outside_the_recipe_is_filtered_too(recipe, write_file):
    questions = [make_question({"fact": [head, "AtLocation", tail]}) for head, tail in FACTS]
    write_file("generated.jsonl", b"\n".join(map(msgspec.json.encode, questions)))
    (job,) = run_experiment(recipe, changes={"refined.data": "generated.jsonl"}, stages=["refined"])
    assert job.run.data["train"].items == 4


def test_jobs_without_the_content_filter_are_not_reused_with_it(write_file, home):
    recipe = write_file("recipe.toml", '[stages.questions]\ndo = "generate"\nkind = "qa"\n\n[stages.attention]\ndo = "train"\nmodel = "m"\ndata = "d"\nattention = "transe"\n\n[stages.plain]\ndo = "train"\nmodel = "m"\ndata = "d"\n')  # fmt: skip
    inputs = {"model": [["m"]], "data": [["d"]]}
    keys_of_0_3_1 = [
        compute_fingerprint("generate", {"kind": "qa"}, []),
        compute_fingerprint("train 2", inputs | {"attention": "transe"}, []),
        compute_fingerprint("train 2", inputs, []),
    ]
    filtered = [job.key for job in run_experiment(recipe, dry_run=True)]
    changes = {"questions.unfiltered": True, "attention.unfiltered": True}
    unfiltered = [job.key for job in run_experiment(recipe, changes=changes, dry_run=True)]
    for other_keys in (keys_of_0_3_1, unfiltered):
        assert [key in other_keys for key in filtered] == [False, False, True]
