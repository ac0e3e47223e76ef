"""The `train` and `pretrain` commands."""

import os
from argparse import SUPPRESS, ArgumentParser, Namespace
from functools import partial
from typing import TYPE_CHECKING, Any

from ..retrieval.rankers.registry import DEFAULT_RANKER, RANKER_NAMES
from .arguments import (
    Commands,
    add_device,
    add_encoding,
    add_json,
    add_task_options,
    get_task_options,
    parse_positive_integer,
)
from .scoring import add_labels

if TYPE_CHECKING:
    from ..storage.runs import Run


def register(commands: Commands) -> None:
    """Add `train` and `pretrain` to `commands`.

    An option for a field of `Settings` has no argparse default, so the field's default applies. Importing `Settings`
    here would slow down `--help`; a test checks that the choices and the defaults in the help text match it.
    """
    parser = commands.add("train", run_train, "train a BERT-like model on questions")
    _add_common_options(parser, "a task file, or a benchmark name such as socialiqa:train", default_epochs=3)
    parser.add_argument(
        "--dev", metavar="FILE", help="evaluate on this file, and remove generated questions that leak its answers"
    )
    parser.add_argument(
        "--exclude", action="append", default=[], metavar="FILE", help="remove near-duplicates of this benchmark"
    )
    add_labels(parser)
    add_task_options(parser)
    _add_method_options(parser)
    _add_attention_options(parser)
    _add_evaluation_options(parser)

    parser = commands.add("pretrain", run_pretrain, "train a masked language model on fact sentences")
    _add_common_options(parser, "the output of `generate corpus`", default_epochs=1)
    add_encoding(parser)


def _add_common_options(parser: ArgumentParser, files_help: str, default_epochs: int) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help=files_help)
    parser.add_argument("--model", required=True, metavar="NAME", help="a Hugging Face model name or a directory")
    parser.add_argument("--output", required=True, metavar="DIR", help="a new directory; repeat the command to resume")
    parser.add_argument("--name", help="the run's name in the catalog (the output directory's name)")
    parser.add_argument(
        "--checkpoint-seconds", type=float, default=300, metavar="X", help="the time between checkpoints (300)"
    )
    add_device(parser)
    add_json(parser)

    add_option = parser.add_argument_group("optimizer and data", argument_default=SUPPRESS).add_argument
    add_count = partial(add_option, type=parse_positive_integer, metavar="N")
    add_float = partial(add_option, type=float, metavar="X")
    add_count("--epochs", help=f"the number of passes over the data ({default_epochs})")
    add_float("--lr", help="the peak learning rate (2e-5)")
    add_count("--batch-size", help="examples per step, summed over all processes (16)")
    add_float("--warmup", help="the fraction of steps in which the learning rate rises (0.1)")
    add_float("--weight-decay", help="the weight decay of AdamW (0.01)")
    add_option("--seed", type=int, metavar="S", help="the seed for shuffling, masking, dropout and new weights (0)")
    add_option("--precision", choices=["auto", "fp32", "bf16", "fp16"], help="auto selects bf16 if supported (auto)")
    add_float("--fraction", help="train on this fraction of the examples")
    add_count("--count", help="train on this number of examples")
    add_option("--subset-seed", type=int, metavar="S", help="the seed that selects the subset and the holdout (0)")

    add_option = parser.add_argument_group("metric logging", argument_default=SUPPRESS).add_argument
    add_option("--report-to", action="append", metavar="NAME", help="a tracker such as tensorboard; repeatable")
    add_option("--logging-directory", metavar="DIR", help="where trackers write files; default: logs, next to --output")


def _add_method_options(parser: ArgumentParser) -> None:
    add_option = parser.add_argument_group("method", argument_default=SUPPRESS).add_argument
    add_float = partial(add_option, type=float, metavar="X")
    add_option("--loss", choices=["choice", "winograd"], help="the training objective (choice)")
    add_option("--head", choices=["shared", "separate", "paper"], help="how choices are encoded and pooled (shared)")
    add_float("--mlm-weight", help="the weight of a masked-LM loss added to the choice loss (0)")
    add_float("--alpha", help="the weight of the margin term in the winograd loss (5)")
    add_float("--beta", help="the margin of the winograd loss (0.2)")


def _add_attention_options(parser: ArgumentParser) -> None:
    add_option = parser.add_argument_group("knowledge attention", argument_default=SUPPRESS).add_argument
    add_names = partial(add_option, action="append", metavar="NAME")
    add_option("--attention", choices=["sentence", "transe", "numberbatch", "retrofit"], help="the fact encoder")
    add_option("--ranker", choices=[*RANKER_NAMES, "random"], help=f"the ranker for retrieval ({DEFAULT_RANKER})")
    add_option("-k", type=parse_positive_integer, help="the number of facts per question (30)")
    add_names("--source", dest="sources", help="use and save this source; repeatable; default: ConceptNet and ATOMIC")
    add_names("--relation", dest="relations", help="use only this relation; repeatable")
    add_option("--unfiltered", action="store_true", help="also use the facts that the content filter blocks")
    add_option("--encoder", metavar="NAME", help="a sentence-transformers model; default: all-MiniLM-L6-v2")
    add_option("--vectors", metavar="FILE", help="a word vector file, or a model whose input embeddings to use")


def _add_evaluation_options(parser: ArgumentParser) -> None:
    add_option = parser.add_argument_group("evaluation", argument_default=SUPPRESS).add_argument
    add_count = partial(add_option, type=parse_positive_integer, metavar="N")
    add_count("--holdout", help="reserve N training questions for evaluation, instead of --dev")
    add_option("--eval-every", type=_parse_interval, metavar="N|epoch", help="evaluate every N steps or every epoch")
    add_option("--keep-best", action="store_true", help="save the weights of the best evaluation")
    add_count("--early-stopping", help="stop after N consecutive evaluations without improvement")
    add_option("--best-metric", choices=["accuracy", "loss"], help="the metric that ranks evaluations (accuracy)")


def _parse_interval(text: str) -> int | str:
    return text if text == "epoch" else parse_positive_integer(text)


def run_train(arguments: Namespace) -> None:
    """Call `train` with the parsed `arguments`, and print the run."""
    from ..models import train

    options = _get_common_options(arguments) | get_task_options(arguments) | {"labels": arguments.labels}
    _print_run(train(**options, dev=arguments.dev, exclude=arguments.exclude), arguments)


def run_pretrain(arguments: Namespace) -> None:
    """Call `pretrain` with the parsed `arguments`, and print the run."""
    from ..models import pretrain

    _print_run(pretrain(**_get_common_options(arguments), encoding=arguments.encoding, home=arguments.home), arguments)


def _get_common_options(arguments: Namespace) -> dict[str, Any]:
    from ..models import Settings

    names = ("model", "output", "name", "device", "checkpoint_seconds", "graph", *Settings.__struct_fields__)
    return {"data": arguments.files} | {name: getattr(arguments, name) for name in names if name in arguments}


def _print_run(run: Run, arguments: Namespace) -> None:
    import msgspec

    from .output import print_json

    if os.environ.get("RANK", "0") != "0":
        return
    if arguments.json:
        print_json({key: value for key, value in msgspec.structs.asdict(run).items() if key != "predictions"})
        return
    print(f"Saved in {arguments.output}. Loss by epoch: {', '.join(f'{loss:.3f}' for loss in run.metrics['losses'])}")
    if "saved_step" in run.metrics:
        print(f"Saved the weights of step {run.metrics['saved_step']:,} ({run.note}).")
    if run.accuracy is not None:
        low, high = run.metrics["interval"]
        print(f"Accuracy on {run.metrics['n']:,} questions: {run.accuracy:.2%} (95% interval {low:.1%} to {high:.1%})")
