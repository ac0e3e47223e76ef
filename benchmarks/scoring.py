"""Compare scoring on the CPU with lm-evaluation-harness and minicons: time without model loading, and scores."""

import json
import math
import sys
from itertools import batched

from harness import (
    BENCHMARK_DIRECTORY,
    create_empty_directory,
    format_median_and_range,
    get_data_directory,
    get_required_path,
    time_call,
    time_command,
)

from sensegraph.models import Scorer, evaluate
from sensegraph.tasks import read_questions

baseline_python = get_required_path(
    "SENSEGRAPH_REFERENCE_PYTHON", "a Python interpreter with lm-eval[hf]==0.4.13 and minicons"
)
work_directory = create_empty_directory("scoring")
WINOGRANDE = get_data_directory() / "tasks/winogrande/dev.jsonl"
SOCIALIQA = get_data_directory() / "tasks/socialiqa/dev.jsonl"


def build_winogrande_requests(row: dict) -> list[tuple[str, str]]:
    """Return a (context, continuation) request for each option of the WinoGrande `row`."""
    prefix, suffix = row["sentence"].split("_")
    return [(prefix + row[option], " " + suffix.strip()) for option in ("option1", "option2")]


def build_socialiqa_requests(row: dict) -> list[tuple[str, str]]:
    """Return a (context, continuation) request for each answer of the SocialIQA `row`."""
    return [(f"Q: {row['context']} {row['question']}\nA:", " " + row[f"answer{letter}"]) for letter in "ABC"]


def build_sentence_requests(row: dict) -> list[tuple[str]]:
    """Return the sentence of the WinoGrande `row` with each option filled in."""
    return [(row["sentence"].replace("_", row[option]),) for option in ("option1", "option2")]


def build_blank_requests(row: dict) -> list[tuple[str, str, str]]:
    """Return a (prefix, option, suffix) request for each option of the WinoGrande `row`."""
    prefix, suffix = row["sentence"].split("_")
    return [(prefix.strip(), row[option], suffix.strip()) for option in ("option1", "option2")]


JOBS = {
    "winogrande": ("harness", "openai-community/gpt2", "partial", WINOGRANDE, build_winogrande_requests, None),
    "socialiqa": ("harness", "openai-community/gpt2", "answer", SOCIALIQA, build_socialiqa_requests, None),
    "pll": ("minicons", "google-bert/bert-base-uncased", "pll", WINOGRANDE, build_sentence_requests, 24),
    "mask": ("minicons", "google-bert/bert-base-uncased", "mask", WINOGRANDE, build_blank_requests, 400),
}

for job in sys.argv[1:] or JOBS:
    tool, model, scoring, task_path, build_requests, question_limit = JOBS[job]
    scorer = Scorer.load(model, device="cpu")
    items = zip(map(json.loads, task_path.read_text("utf-8").splitlines()), read_questions(task_path), strict=True)
    if scoring == "mask":  # minicons masks one token at a time, which is equivalent only for one-token candidates
        items = (item for item in items if len(scorer.model.tokenizer.tokenize(" ".join(item[1].choices))) == 2)
    selected_items = list(items)[:question_limit]
    # Contiguous subsets keep WinoGrande's sentence pairs together.
    subsets = list(batched(selected_items, math.ceil(len(selected_items) / 3), strict=False))
    requests = [[request for row, _ in subset for request in build_requests(row)] for subset in subsets]
    (work_directory / "requests.json").write_text(json.dumps(requests), "utf-8")
    time_command(
        baseline_python,
        BENCHMARK_DIRECTORY / "baselines/reference_scorers.py",
        tool,
        model,
        work_directory / "requests.json",
        work_directory / f"{job}.json",
    )
    baseline_results, timings, differences = json.loads((work_directory / f"{job}.json").read_text("utf-8")), [], []
    for subset, (baseline_seconds, baseline_scores) in zip(subsets, baseline_results["parts"], strict=True):
        result, seconds = time_call(evaluate, [question for _, question in subset], scorer, scoring)
        scores = (value for prediction in result.predictions for value in prediction.scores)
        differences += (abs(actual - expected) for actual, expected in zip(scores, baseline_scores, strict=True))
        timings.append((seconds, baseline_seconds))
    total_seconds, baseline_total_seconds = map(sum, zip(*timings, strict=True))
    speedups = [baseline_seconds / seconds for seconds, baseline_seconds in timings]
    print(
        f"{job}: {total_seconds:.1f} s | {tool}, batch {baseline_results['batch_size']}: "
        f"{baseline_total_seconds:.1f} s | "
        f"speedup on 3 subsets {format_median_and_range(speedups)} | "
        f"max score difference {max(differences):.1e}",
        flush=True,
    )
