"""The `evaluate` and `answer` commands."""

import logging
import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing, nullcontext, redirect_stdout
from typing import TYPE_CHECKING

from .arguments import Commands, add_device, add_html, add_json, add_task_options, get_task_options

if TYPE_CHECKING:
    from ..models import Answer, Evaluation, Scorer

log = logging.getLogger(__name__)
_MAX_PRINTED_FACTS = 10


def register(commands: Commands) -> None:
    """Add `evaluate` and `answer` to `commands`."""
    parser = commands.add("evaluate", run_evaluate, "score a model on a task")
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="a task file, or a name such as wsc273 or socialiqa:dev"
    )
    parser.add_argument(
        "--output", metavar="FILE", help="each question's scores and prediction: .jsonl, .json, .csv, .parquet or -"
    )
    add_labels(parser)
    _add_model_options(parser)
    add_task_options(parser)

    parser = commands.add("answer", run_answer, "answer one question, and show per-word ratios or attended facts")
    parser.add_argument("question", metavar="QUESTION", help="a question, or a sentence with _ or a [pronoun]")
    parser.add_argument("choices", nargs="+", metavar="CHOICE", help="two or more choices")
    parser.add_argument("--context", default="", metavar="TEXT", help="text that precedes the question")
    add_html(parser)
    _add_model_options(parser)


def add_labels(parser: ArgumentParser) -> None:
    """Add the option `--labels` to `parser`."""
    parser.add_argument("--labels", choices=["0", "1", "letter", "text"], help="how labels are written, if ambiguous")


def _add_model_options(parser: ArgumentParser) -> None:
    parser.add_argument("--model", required=True, metavar="NAME", help="a Hugging Face Hub name, or a directory")
    parser.add_argument(
        "--scoring",
        choices=["full", "partial", "answer", "answer-mean", "mask", "pll", "choice"],
        help="the scoring method (default: selected from the model and the questions)",
    )
    add_device(parser)
    parser.add_argument(
        "--precision",
        choices=["fp32", "bf16", "fp16"],
        default="fp32",
        help="the floating-point format (default: fp32)",
    )
    add_json(parser)


def _load_scorer(arguments: Namespace) -> Scorer:
    from ..models import Scorer

    return Scorer.load(arguments.model, device=arguments.device, precision=arguments.precision)


def run_evaluate(arguments: Namespace) -> None:
    """Evaluate the model on the files in `arguments`, write the predictions, and print the summary."""
    import msgspec

    from ..models import evaluate
    from ..models.backends.loading import list_model_paths
    from ..storage import Home
    from ..storage.files import STANDARD_STREAM
    from ..storage.records import open_record_writer
    from ..tasks import read_questions
    from ..tasks.reading import list_task_and_label_paths
    from .output import print_json

    options = get_task_options(arguments)
    options["labels"] = arguments.labels or True
    questions, origins = [], []
    for file in arguments.files:
        for index, question in enumerate(read_questions(file, **options)):
            questions.append(question)
            origins.append({"file": file, "index": index} if len(arguments.files) > 1 else {})
    if arguments.output:
        inputs = [*list_task_and_label_paths(*arguments.files), *list_model_paths(arguments.model)]
        Home(arguments.home).check_output_path(arguments.output, inputs)
    with open_record_writer(arguments.output) if arguments.output else nullcontext() as writer:
        with closing(_load_scorer(arguments)) as scorer:
            result = evaluate(questions, scorer, arguments.scoring)
        rows = [msgspec.structs.asdict(item) | origin for item, origin in zip(result.predictions, origins, strict=True)]
        if writer:
            for row in rows:
                writer.write(row)
    if result.truncated:
        log.warning("%d questions were too long for the model, so their context was truncated.", result.truncated)
    summary = msgspec.structs.asdict(result) | {"predictions": rows}
    if result.labelled or arguments.output:
        del summary["predictions"]
    with redirect_stdout(sys.stderr) if arguments.output == STANDARD_STREAM else nullcontext():
        if arguments.json:
            print_json(summary)
        elif "predictions" in summary:
            log.info("There are no labels, so these are the predictions, by %s scoring.", result.scoring)
            for row in rows:
                print_json(row)
        else:
            _print_evaluation(result)


def _print_evaluation(result: Evaluation) -> None:
    from ..models.evaluation.intervals import AccuracyDifference, Interval
    from .output import print_table

    print(f"{result.model}, {result.scoring} scoring: {result.n:,} questions, {result.ties:,} ties")
    if result.accuracy is None or result.interval is None:
        return

    def format_row(name: str, count: int | str, value: float, interval: Interval) -> tuple[str, ...]:
        return name, str(count), f"{100 * value:.2f}", f"{100 * interval.low:.1f} to {100 * interval.high:.1f}"

    rows = [format_row("accuracy", result.labelled, result.accuracy, result.interval)]
    for title, report in result.reports.items():
        for name, item in report.items():
            count, value = ("", item.gap) if isinstance(item, AccuracyDifference) else (item.n, item.accuracy)
            rows.append(format_row(f"{title}: {name}", count, value, item.interval))
    print_table(["", "n", "%", "95% interval"], rows)


def run_answer(arguments: Namespace) -> None:
    """Answer the question in `arguments`, and print the scores with the per-word ratios or the attended facts."""
    from ..models import answer
    from ..models.backends.loading import list_model_paths
    from ..storage import Home

    if arguments.html:
        Home(arguments.home).check_output_path(arguments.html, list_model_paths(arguments.model))
    with closing(_load_scorer(arguments)) as scorer:
        result = answer(
            arguments.question, arguments.choices, scorer, context=arguments.context, scoring=arguments.scoring
        )
    if result.truncated:
        log.warning("The text was too long for the model, so its context was truncated.")
    if arguments.html:
        result.page().save(arguments.html)
    if arguments.json:
        _print_answer_json(result)
    else:
        _print_answer(result)


def _print_answer_json(result: Answer) -> None:
    from msgspec.structs import asdict

    from .output import print_json

    print_json(
        {
            "scoring": result.scoring,
            "scores": result.scores,
            "prediction": result.prediction,
            "answer": result.answer,
            "deciding_word": result.explanation and result.explanation.deciding_word,
            "ratios": result.explanation and result.explanation.ratios,
            "facts": [asdict(fact) | {"attention": weight} for fact, weight in result.facts],
        }
    )


def _print_answer(result: Answer) -> None:
    from .output import escape_control_characters, print_table

    print(f"{escape_control_characters(result.answer) if result.answer else 'A tie'} ({result.scoring} scoring)\n")
    print_table(["score", "choice"], [(round(score, 3), choice) for score, choice in result.ranking])
    if facts := result.facts[:_MAX_PRINTED_FACTS]:
        print("\nThe facts that it attended to most:")
        print_table(["attention", "fact"], [(round(weight, 3), fact.text) for fact, weight in facts])
    if (explanation := result.explanation) and explanation.ratios:
        chosen, runner_up = map(escape_control_characters, (explanation.chosen, explanation.rival))
        print(f"\nHow much likelier each word is after {chosen!r} than after {runner_up!r}:")
        deciding_word = explanation.deciding_word
        rows = [(word, round(ratio, 2), "<- decides" * (word == deciding_word)) for word, ratio in explanation.ratios]
        print_table(["word", "ratio", ""], rows)
