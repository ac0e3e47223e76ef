"""Tune the hybrid ranker's weights, using only training splits.

All weights except `event` are fitted with a softmax over each CommonsenseQA question's candidates. `event` trades
CommonsenseQA recall for SocialIQA overlap margin: choose the largest value within one point of the best recall.
"""

from itertools import islice

import numpy as np
import torch
from harness import get_data_directory, prepare_indexed_home
from torch.nn.utils.rnn import pad_sequence

from sensegraph.graph import Graph
from sensegraph.graph.fact import normalize_concept_name
from sensegraph.retrieval import AnswerRecall
from sensegraph.retrieval.lexical.idf import get_general_idf
from sensegraph.retrieval.rankers.hybrid import WEIGHTS, HybridRanker
from sensegraph.tasks import read_questions

CSQA, SIQA = "commonsenseqa/train_rand_split.jsonl.gz", "socialiqa/train.jsonl.gz"
graph = Graph.open(prepare_indexed_home())


def collect_candidates(ranker: HybridRanker, task: str, question_count: int) -> list[tuple]:
    """Return the first `question_count` questions of `task`, each with its candidate facts from `ranker`."""
    questions = list(islice(read_questions(get_data_directory() / "tasks" / task), question_count))
    return list(
        zip(
            questions,
            ranker.find_candidates([question.get_texts(choices=False) for question in questions]),
            strict=True,
        )
    )


def fit_weights(pairs: list[tuple]) -> np.ndarray:
    """Return the feature weights fitted on the (question, candidates) `pairs`, scaled so that the first is 1."""
    is_correct = [
        torch.tensor(
            [
                candidate.neighbor == normalize_concept_name(question.choices[question.label])
                for candidate in candidate_set.candidates
            ]
        )
        for question, candidate_set in pairs
    ]
    features = [torch.tensor(candidate_set.features) for _, candidate_set in pairs]
    is_candidate, is_correct, features = (
        pad_sequence(rows, True) for rows in ([row | True for row in is_correct], is_correct, features)
    )
    weights = torch.zeros(len(WEIGHTS), requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=60, line_search_fn="strong_wolfe")

    def compute_loss() -> torch.Tensor:
        """Return the negative log-likelihood of the correct candidates, after computing its gradient."""
        optimizer.zero_grad()
        log_total, log_correct = (
            (features @ weights).masked_fill(~mask, -1e9).logsumexp(1) for mask in (is_candidate, is_correct)
        )
        loss = (log_total - log_correct)[is_correct.any(1)].mean()
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    return (weights / weights[0]).detach().double().numpy().round(2)


weights = fit_weights(collect_candidates(HybridRanker(graph, "english-edges", None, get_general_idf, 30), CSQA, 3000))
print(dict(zip(WEIGHTS, weights.tolist(), strict=True)))
ranker = HybridRanker(graph, None, None, get_general_idf, 30)
samples = [collect_candidates(ranker, task, 2000) for task in (CSQA, SIQA)]
for weights[-1] in (-0.1, -0.05, 0, 0.05, 0.1, 0.15):
    recalls = [AnswerRecall(), AnswerRecall()]
    for answer_recall, pairs in zip(recalls, samples, strict=True):
        for question, candidate_set in pairs:
            answer_recall.add(question, ranker.select_top_facts(candidate_set, weights))
    recall, margin = recalls[0].recall, np.subtract(*recalls[1].coverage)
    print(f"event {weights[-1]}: recall {recall:.1%}, margin {margin:.1%}", flush=True)
