"""Compare training steps of roberta-base on SocialIQA with transformers' Trainer (defaults, dynamic padding).

The steps are interleaved, so that both are measured under the same machine load. The argument is the batch size.
"""

import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from itertools import islice
from statistics import fmean

import torch
import transformers
from harness import (
    create_empty_directory,
    format_median_and_range,
    get_data_directory,
    prepare_conceptnet_home,
    time_call,
)

from sensegraph.graph import Graph
from sensegraph.models import Settings
from sensegraph.models.backends.language_model import select_device
from sensegraph.models.knowledge.store import write_knowledge
from sensegraph.models.training.distributed import DistributedContext
from sensegraph.models.training.loop import TrainingLoop
from sensegraph.models.training.model_setup import ModelSetup
from sensegraph.storage import Home
from sensegraph.tasks import read_questions

MODEL, DEVICE, BATCH_SIZE = "FacebookAI/roberta-base", select_device(), int(sys.argv[1]) if sys.argv[1:] else 8
STEP_COUNT, WARMUP_STEP_COUNT = (14, 2) if DEVICE == "cpu" else (120, 20)
questions = list(
    islice(read_questions(get_data_directory() / "tasks/socialiqa/train.jsonl.gz"), BATCH_SIZE * STEP_COUNT)
)
work_directory = create_empty_directory("training")
distributed_context = DistributedContext(DEVICE)
step_seconds = defaultdict(list)
cuda_graphs = ExitStack()
with Graph.open(prepare_conceptnet_home()) as graph:
    write_knowledge(
        work_directory / "knowledge", graph, Settings(attention="sentence", sources=["english-edges"]), MODEL, DEVICE
    )


def read_synchronized_clock() -> float:
    """Wait for the device to finish its queued work, and return the time in seconds."""
    torch.get_device_module(DEVICE).synchronize()
    return time.perf_counter()


def run_synchronized_step(loop: TrainingLoop) -> None:
    """Run one step of `loop`, and wait for the device to finish it."""
    loop.step()
    torch.get_device_module(DEVICE).synchronize()


def create_training_loop(**options: object) -> TrainingLoop:
    """Return a sensegraph training loop whose `Settings` have `options`."""
    settings = Settings(batch_size=BATCH_SIZE, **options)
    network, objective = ModelSetup(MODEL, settings, questions, DEVICE).prepare_training(
        work_directory / "knowledge", Home(work_directory)
    )
    loop = TrainingLoop(network.train(), objective, settings, distributed_context)
    cuda_graphs.enter_context(loop.use_cuda_graph())
    return loop


class InterleavedStepTimer(transformers.TrainerCallback):
    """Times each Trainer step, and after it one step of each sensegraph loop."""

    def __init__(self, baseline_name: str, loops: dict[str, TrainingLoop]) -> None:
        """Record Trainer's steps under `baseline_name`, and those of `loops` under their keys."""
        self.baseline_name, self.loops = baseline_name, loops

    def on_step_begin(self, *_: object, **__: object) -> None:
        """Record the start time of Trainer's step."""
        self.start = read_synchronized_clock()

    def on_step_end(self, *_: object, **__: object) -> None:
        """Record the duration of Trainer's step, then run and time one step of each loop."""
        step_seconds[self.baseline_name].append(read_synchronized_clock() - self.start)
        for name, loop in self.loops.items():
            step_seconds[name].append(time_call(run_synchronized_step, loop)[1])


def compare_throughput(precision: str, loops: dict[str, TrainingLoop]) -> None:
    """Print the throughput of `loops` and of Trainer in `precision`, with the speedups over Trainer."""
    tokenizer, baseline_name = transformers.AutoTokenizer.from_pretrained(MODEL), f"transformers, {precision}"
    rows = [
        {**tokenizer([f"{question.context} {question.question}"] * 3, list(question.choices)), "label": question.label}
        for question in questions
    ]
    transformers.Trainer(
        transformers.AutoModelForMultipleChoice.from_pretrained(MODEL),
        transformers.TrainingArguments(
            work_directory,
            num_train_epochs=1,
            save_strategy="no",
            bf16=precision == "bf16",
            use_cpu=DEVICE == "cpu",
            disable_tqdm=True,
            per_device_train_batch_size=BATCH_SIZE,
        ),
        data_collator=transformers.DataCollatorForMultipleChoice(tokenizer),
        train_dataset=rows,
        callbacks=[InterleavedStepTimer(baseline_name, loops)],
    ).train()
    subset_means = {
        name: [fmean(durations[WARMUP_STEP_COUNT + start :: 3]) for start in range(3)]
        for name, durations in step_seconds.items()
    }
    for name, durations in subset_means.items():
        speedups = format_median_and_range(
            baseline_mean / mean for baseline_mean, mean in zip(subset_means[baseline_name], durations, strict=True)
        )
        print(f"{name}: {BATCH_SIZE / fmean(durations):.2f} questions/s | speedup on 3 subsets {speedups}", flush=True)
    step_seconds.clear()


default_loop = create_training_loop()
compare_throughput("fp32", {"fp32": create_training_loop(precision="fp32"), "auto precision": default_loop})
variants = {
    "with attention": create_training_loop(attention="sentence"),
    "with masked LM": create_training_loop(mlm_weight=1),
    "with masked LM and attention": create_training_loop(mlm_weight=1, attention="sentence"),
}
compare_throughput(default_loop.precision, {"auto precision": default_loop, **variants})
