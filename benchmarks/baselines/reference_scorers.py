"""Score requests with lm-evaluation-harness or minicons, at the batch size that is fastest on a sample.

Arguments: `harness` or `minicons`, the model, a JSON file with lists of requests, and the output file. A request is
[context, continuation] for lm-evaluation-harness, and [sentence] or [prefix, word, suffix] for minicons.
"""

import json
import sys
import time
from pathlib import Path

tool, model_name, input_path, output_path = sys.argv[1:]
subsets = json.loads(Path(input_path).read_text("utf-8"))
requests = [request for subset in subsets for request in subset]

if tool == "harness":
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    model = HFLM(model_name, device="cpu", dtype="float32")
    batch_sizes, sample_size = (8, 16, 32, 64), 192

    def score_requests(requests: list, batch_size: int) -> list[float]:
        """Return the score of each of `requests`, computed in batches of `batch_size`."""
        model.batch_size_per_gpu = batch_size
        instances = [Instance("loglikelihood", {}, tuple(request), index) for index, request in enumerate(requests)]
        return [value for value, _ in model.loglikelihood(instances, disable_tqdm=True)]

else:
    from minicons import scorer

    model = scorer.MaskedLMScorer(model_name, "cpu")
    whole_sentences = len(requests[0]) == 1
    batch_sizes, sample_size = ((1, 2, 4), 8) if whole_sentences else ((8, 16, 32, 64), 128)

    def score_batch(batch: list) -> list[float]:
        """Return the summed log-probability of each request in `batch`."""
        columns = [list(column) for column in zip(*batch, strict=True)]
        method = model.sequence_score if whole_sentences else model.conditional_score
        return method(*columns, reduction=lambda values: values.sum().item())

    def score_requests(requests: list, batch_size: int) -> list[float]:
        """Return the score of each of `requests`, computed in batches of `batch_size`."""
        return [
            value
            for start in range(0, len(requests), batch_size)
            for value in score_batch(requests[start : start + batch_size])
        ]


def time_scoring(requests: list, batch_size: int) -> tuple[float, list[float]]:
    """Return the elapsed seconds and the scores for `requests` at `batch_size`."""
    start = time.perf_counter()
    scores = score_requests(requests, batch_size)
    return time.perf_counter() - start, scores


# Sample requests of median length, so that they need as little padding as a full run sorted by length.
sample = sorted(requests, key=lambda request: len("".join(request)))[len(requests) // 2 :][:sample_size]
time_scoring(sample[:2], 2)
best_batch_size = min(batch_sizes, key=lambda batch_size: time_scoring(sample, batch_size)[0])
Path(output_path).write_text(
    json.dumps({"batch_size": best_batch_size, "parts": [time_scoring(subset, best_batch_size) for subset in subsets]}),
    "utf-8",
)
