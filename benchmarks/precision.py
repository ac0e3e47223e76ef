"""Measure the effect of reduced precision on roberta-base's time and accuracy on WSC273."""

from itertools import islice

from harness import format_median_and_range, get_data_directory, time_call

from sensegraph.models import Scorer, evaluate
from sensegraph.tasks import read_questions

questions = list(islice(read_questions(get_data_directory() / "tasks/wsc/WSCollection.xml"), 273))
fp32_result = None
for precision in ("fp32", "bf16"):
    scorer = Scorer.load("FacebookAI/roberta-base", precision=precision)
    results, seconds = zip(*(time_call(evaluate, questions, scorer) for _ in range(3)), strict=True)
    result, fp32_result = results[0], fp32_result or results[0]
    changed_count = sum(
        expected.prediction != actual.prediction
        for expected, actual in zip(fp32_result.predictions, result.predictions, strict=True)
    )
    print(
        f"{precision}: {format_median_and_range(seconds)} s, accuracy {result.accuracy:.2%}, {result.ties} ties, "
        f"{changed_count} predictions changed",
        flush=True,
    )
