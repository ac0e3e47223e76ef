"""Print the accuracy tables. Each finished run is appended to a file in results/, so any machine can add runs.

accuracy.py RECIPE [--baseline STAGE]                 print its table
accuracy.py RECIPE STAGE... [--seeds 0 1 2]           first run the missing jobs of these stages
accuracy.py RECIPE STAGE... --trial baseline.lr=4e-5  the same, scored on held-out training questions
accuracy.py RECIPE --release 0.3.1                    print the table of the runs that an earlier release made
"""

import json
import logging
import shutil
import time
from argparse import ArgumentParser
from collections import defaultdict
from itertools import product
from pathlib import Path

import msgspec
from harness import BENCHMARK_DIRECTORY, WORK_DIRECTORY, get_data_directory, time_sensegraph

from sensegraph.experiments import run_experiment
from sensegraph.models import Prediction
from sensegraph.models.evaluation.intervals import AccuracyDifference, average_over_seeds

TASK_DIRECTORY = get_data_directory() / "tasks"
INPUTS = {
    "socialiqa-few": {
        "train": str(TASK_DIRECTORY / "socialiqa/train.jsonl.gz"),
        "dev": str(TASK_DIRECTORY / "socialiqa/dev.jsonl"),
        "atomic": "atomic2020-train",
    },
    "commonsenseqa-few": {
        "train": str(TASK_DIRECTORY / "commonsenseqa/train_rand_split.jsonl.gz"),
        "dev": str(TASK_DIRECTORY / "commonsenseqa/dev_rand_split.jsonl"),
        "text": str(get_data_directory() / "text/enwiki"),
    },
    "winograd-base": {"train": str(TASK_DIRECTORY / "wscr/train.c.txt")},
}
HOLDOUT_CHANGES = {
    "socialiqa-few": {"baseline.dev": [], "baseline.holdout": 1000},
    "commonsenseqa-few": {"shared-head.dev": [], "shared-head.holdout": 1000},
    "winograd-base": dict.fromkeys(["baseline.data", "wscr.dev"], str(TASK_DIRECTORY / "wscr/test.c.txt")),
}


class Result(msgspec.Struct):
    """One finished run, stored as a JSON line in the results file."""

    stage: str
    seed: int
    trial: dict | None
    key: str
    """The job's hash, which covers its options and the contents of its inputs."""
    seconds: int
    """CPU time, summed over all threads."""
    precision: str
    losses: list[float]
    answers: str
    """One digit per question: 0 if incorrect, otherwise the number of choices tied for the highest score."""

    @property
    def question_scores(self) -> list[float]:
        """Return each question's score: 0 if incorrect, otherwise 1 divided by the number of tied choices."""
        return [int(digit) and 1 / int(digit) for digit in self.answers]


def prepare_home() -> Path:
    """Return a home with English ConceptNet and the train split of ATOMIC-2020."""
    home = WORK_DIRECTORY / "accuracy"
    conceptnet = get_data_directory() / "conceptnet/assertions-5.7-english-rebuilt.csv.gz"
    time_sensegraph(home, "load", "conceptnet", conceptnet, "--name", "conceptnet")
    time_sensegraph(
        home, "load", "atomic", get_data_directory() / "atomic/atomic2020-train.tsv.gz", "--name", "atomic2020-train"
    )
    (home / "downloads").mkdir(exist_ok=True)
    shutil.copyfile(
        TASK_DIRECTORY / "wsc/WSCollection.xml", home / "downloads/WSCollection.xml"
    )  # the file for `wsc273`
    return home


def read_results() -> list[Result]:
    """Return the recorded results of the recipe."""
    return msgspec.json.Decoder(Result).decode_lines(RESULTS_PATH.read_bytes()) if RESULTS_PATH.exists() else []


def run_jobs(changes: dict, **options: object) -> list:
    """Run the recipe with `changes`, passing `options` to `run_experiment`, and return its jobs."""
    return run_experiment(RECIPE, WORK_DIRECTORY / RECIPE, changes=INPUTS[RECIPE] | changes, home=home, **options)


def record_stage(stage: str, seed: int, trial: dict | None) -> None:
    """Run and record `stage` with `seed` unless it is recorded; `trial` changes options and scores a holdout set."""
    changes = {"seeds": [seed]} | ({} if trial is None else HOLDOUT_CHANGES[RECIPE] | trial)
    *upstream_jobs, planned_job = run_jobs(changes, stages=[stage], dry_run=True)
    if planned_job.key in {result.key for result in read_results()}:
        return
    if upstream_jobs:  # run these first, so that only the last stage is timed
        run_jobs(changes, stages=[job.stage for job in upstream_jobs])
    start = time.process_time()
    finished_run = run_jobs(changes, stages=[stage])[-1].run
    predictions = msgspec.convert(finished_run.predictions, list[Prediction])
    answers = "".join(str(len(prediction.best) * (prediction.label in prediction.best)) for prediction in predictions)
    losses = [round(loss, 3) for loss in finished_run.metrics.get("losses", ())]
    seconds, precision = round(time.process_time() - start), finished_run.metrics.get("precision", "fp32")
    result = Result(stage, seed, trial, planned_job.key, seconds, precision, losses, answers)
    RESULTS_PATH.parent.mkdir(exist_ok=True)
    with RESULTS_PATH.open("ab") as file:
        file.write(msgspec.json.encode(result) + b"\n")


def print_table() -> None:
    """Print the results whose job is still in the recipe; with `--release`, the last result of each seed."""
    groups = defaultdict(list)
    if arguments.release:
        current_keys = set({(r.stage, r.seed): r.key for r in read_results() if r.trial is None}.values())
    else:
        current_keys = {job.key for job in run_jobs({}, dry_run=True)}
    for result in sorted(read_results(), key=lambda result: result.seed):
        if result.trial is not None:
            groups[f"held out: {result.stage} {json.dumps(result.trial)}"].append(result)
        elif result.key in current_keys:
            groups[result.stage].append(result)
    for name, results in groups.items():
        question_scores = [result.question_scores for result in results]
        mean = average_over_seeds(question_scores)
        seed_accuracies = " ".join(f"{sum(seed_scores) / len(seed_scores):.1%}" for seed_scores in question_scores)
        line = (
            f"{name}: {mean.accuracy:.1%} ({mean.interval[0]:.1%} to {mean.interval[1]:.1%}); seeds {seed_accuracies}"
        )
        if results[0].trial is None and name != arguments.baseline and arguments.baseline in groups:
            difference = AccuracyDifference.from_paired(
                question_scores, [result.question_scores for result in groups[arguments.baseline]]
            )
            line += f"; gain {difference.gap:+.1%} ({difference.interval[0]:+.1%} to {difference.interval[1]:+.1%})"
        if len(results) == 1 and results[0].losses:
            line += "; one seed: no seed variance in the intervals"
        print(f"{line}; {results[0].seconds} s per run")


parser = ArgumentParser(usage=__doc__)
parser.add_argument("recipe", choices=INPUTS)
parser.add_argument("stages", nargs="*")
parser.add_argument("--seeds", nargs="+", type=int, default=[0])
parser.add_argument("--trial", nargs="*", metavar="KEY=VALUE")
parser.add_argument("--baseline", default="baseline", metavar="STAGE")
parser.add_argument("--release", metavar="VERSION")
arguments = parser.parse_args()
if arguments.release and arguments.stages:
    parser.error("--release only prints a table and cannot be combined with STAGE arguments")
RECIPE = arguments.recipe
RESULTS_PATH = BENCHMARK_DIRECTORY / "results" / (arguments.release or "") / f"{arguments.recipe}.jsonl"
home = None if arguments.release else prepare_home()
logging.basicConfig(format="%(asctime)s %(message)s")
logging.getLogger("sensegraph").setLevel(logging.INFO)
trial_changes = {
    key: json.loads(value) for key, value in (assignment.split("=", 1) for assignment in arguments.trial or ())
}
for seed, stage in product(arguments.seeds, arguments.stages):
    record_stage(stage, seed, None if arguments.trial is None else trial_changes)
print_table()
