"""TransE (Bordes et al. 2013): embeddings in which head + relation approximates tail."""

import math

import torch
from torch.nn.functional import embedding, normalize
from tqdm import trange

from ...graph import Graph
from ...graph.graph import Names
from ..backends.language_model import select_device
from .encoders import TableFactEncoder
from .indexed_facts import HEAD, RELATION, TAIL, IndexedFacts

_BATCH_SIZE = 1024
_MIN_STEPS = 500
_NEGATIVE_SAMPLE_COUNT = 256  # shared by a batch, so that scoring them is one matrix product
_TEMPERATURE = 0.2
_LEARNING_RATE = 0.1
_MAX_HOLDOUT_SIZE = 1000


def train_transe(
    graph: Graph,
    *,
    sources: Names = None,
    relations: Names = None,
    size: int = 100,
    epochs: int = 12,
    seed: int = 0,
    device: str | None = None,
    unfiltered: bool = False,
) -> TableFactEncoder:
    """Train TransE embeddings on a graph's facts.

    Args:
        graph: The graph to train on.
        sources: The sources to use. The default is all.
        relations: The relations to use. The default is all.
        size: The dimension of a concept or relation embedding. A fact vector is three times as long.
        epochs: The number of passes over the facts. It is increased if that would give fewer than 500 steps.
        seed: The seed for initialization, the holdout, shuffling and negative sampling.
        device: The training device. The default is CUDA if available.
        unfiltered: Whether to include the facts that the content filter blocks.

    Returns:
        The encoder. Its `metrics` hold filtered link-prediction scores (`mrr`, `hits_at_10`) on up to 1,000 held-out
        facts, and are empty if the graph is too small for a holdout.

    Raises:
        ParameterError: A source or relation is unknown.
    """
    facts = IndexedFacts.from_graph(graph, graph.select(sources, relations), unfiltered=unfiltered)
    rng = torch.Generator().manual_seed(seed)
    training, holdout = _split_triples(facts.triples, rng)
    concept_embeddings, relation_embeddings = (
        (torch.randn(len(names), size, generator=rng) * 0.1).to(select_device(device)).requires_grad_()
        for names in (facts.concepts, facts.relations)
    )
    optimizer = torch.optim.Adagrad([concept_embeddings, relation_embeddings], lr=_LEARNING_RATE)
    epochs = max(epochs, math.ceil(_MIN_STEPS / math.ceil(len(training) / _BATCH_SIZE)))
    endpoints = training[:, [HEAD, TAIL]].flatten()
    for _ in trange(epochs, desc="TransE", unit=" epochs", delay=1, disable=None):
        for batch in training[torch.randperm(len(training), generator=rng)].split(_BATCH_SIZE):
            # Sample half by degree and half uniformly, so that both hubs and rare concepts occur as negatives.
            negatives = torch.cat(
                [
                    endpoints[torch.randint(len(endpoints), (_NEGATIVE_SAMPLE_COUNT // 2,), generator=rng)],
                    torch.randint(len(concept_embeddings), (_NEGATIVE_SAMPLE_COUNT // 2,), generator=rng),
                ]
            )
            optimizer.zero_grad()
            batch, negatives = batch.to(concept_embeddings.device), negatives.to(concept_embeddings.device)
            _compute_loss(concept_embeddings, relation_embeddings, batch, negatives).backward()
            with torch.sparse.check_sparse_tensor_invariants(enable=False):
                optimizer.step()
    concept_table, relation_table = normalize(concept_embeddings.detach()).cpu(), relation_embeddings.detach().cpu()
    encoder = TableFactEncoder(facts.concepts, facts.relations, torch.cat([concept_table, relation_table]))
    if len(holdout):
        encoder.metrics = evaluate_link_prediction(concept_table, relation_table, holdout, facts.triples)
    return encoder


def _compute_loss(
    concept_embeddings: torch.Tensor, relation_embeddings: torch.Tensor, batch: torch.Tensor, negatives: torch.Tensor
) -> torch.Tensor:
    """Return the cross-entropy of each true head and tail against `negatives`, scored by squared distance.

    Concept embeddings are normalized to unit length, as in the paper.
    """
    concept_ids = torch.cat([batch[:, HEAD], batch[:, TAIL], negatives])
    vectors = normalize(embedding(concept_ids, concept_embeddings, sparse=True))
    heads, tails, negative_vectors = vectors.split([len(batch), len(batch), len(negatives)])
    translations = embedding(batch[:, RELATION], relation_embeddings)
    predictions, targets = torch.cat([tails - translations, heads + translations]), torch.cat([heads, tails])
    # Among unit vectors, the nearest has the largest dot product.
    is_target = concept_ids[: len(targets), None] == negatives
    negative_scores = (predictions @ negative_vectors.T).masked_fill(is_target, -math.inf)
    scores = torch.cat([(predictions * targets).sum(1, keepdim=True), negative_scores], dim=1) * 2 / _TEMPERATURE
    return -scores.log_softmax(1)[:, 0].sum()


def _split_triples(triples: torch.Tensor, rng: torch.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    """Return training and holdout triples. A held-out pair of concepts is unique, and both remain in training."""
    degrees = torch.bincount(triples[:, [HEAD, TAIL]].flatten()).tolist()
    pair_keys = triples[:, [HEAD, TAIL]].sort(1).values.matmul(torch.tensor([len(degrees), 1]))
    _, pair_ids, pair_counts = pair_keys.unique(return_inverse=True, return_counts=True)
    candidates = (pair_counts[pair_ids] == 1).nonzero()[:, 0]
    is_held_out = torch.zeros(len(triples), dtype=torch.bool)
    remaining_count = min(_MAX_HOLDOUT_SIZE, len(triples) // 20)
    for row in candidates[torch.randperm(len(candidates), generator=rng)].tolist():
        if not remaining_count:
            break
        head, _, tail = triples[row].tolist()
        if head != tail and min(degrees[head], degrees[tail]) > 1:
            is_held_out[row] = True
            remaining_count -= 1
            degrees[head] -= 1
            degrees[tail] -= 1
    return triples[~is_held_out], triples[is_held_out]


def evaluate_link_prediction(
    concept_embeddings: torch.Tensor,
    relation_embeddings: torch.Tensor,
    test_triples: torch.Tensor,
    true_triples: torch.Tensor,
) -> dict[str, float]:
    """Return the filtered MRR and hits at 10 of `concept_embeddings` and `relation_embeddings` on `test_triples`.

    Each head and tail is ranked among all concepts, excluding other answers in `true_triples`. Ties get the worst rank.
    """
    ranks, relation_count = [], len(relation_embeddings)
    for query, target, sign in ((HEAD, TAIL, 1), (TAIL, HEAD, -1)):
        keys = true_triples[:, query] * relation_count + true_triples[:, RELATION]
        for batch in test_triples.split(100):
            predictions = concept_embeddings[batch[:, query]] + sign * relation_embeddings[batch[:, RELATION]]
            for triple, distances in zip(batch, torch.cdist(predictions, concept_embeddings), strict=True):
                target_distance = distances[triple[target]].item()
                distances[true_triples[keys == triple[query] * relation_count + triple[RELATION], target]] = math.inf
                ranks.append(1 + int((distances <= target_distance).sum()))
    return {
        "held_out": len(test_triples),
        "mrr": math.fsum(1 / rank for rank in ranks) / len(ranks),
        "hits_at_10": sum(rank <= 10 for rank in ranks) / len(ranks),
    }
