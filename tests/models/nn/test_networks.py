"""Compare each equation and loss with a reference: manual values, NumPy, or an unmodified Hugging Face model."""

import math
import random
import subprocess
import sys
from itertools import permutations

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import create_tiny_bert

from sensegraph.models import KnowledgeAttention, max_pool
from sensegraph.models.backends.language_model import LanguageModel
from sensegraph.models.knowledge.retrofit import retrofit_vectors
from sensegraph.models.knowledge.transe import evaluate_link_prediction
from sensegraph.models.nn.choice_head import ChoiceHead
from sensegraph.models.nn.network import Network
from sensegraph.models.scoring.choice_encoding import build_choice_example, encode_choices
from sensegraph.models.training.objectives import MaskedEntity, MultipleChoice, Winograd
from sensegraph.tasks import FactSentence, Question

QUESTION = Question(context="it was wet", question="what is used", choices=("a", "the b c", "d e"), label=1)


@pytest.fixture(scope="module", params=["Bert", "Roberta", "Electra", "Albert", "DebertaV2"])
def model_directory(request, tmp_path_factory):
    return create_tiny_bert(tmp_path_factory.mktemp("tiny"), architecture=request.param)


@pytest.fixture(scope="module")
def model(model_directory):
    return LanguageModel.load(model_directory, device="cpu")


@pytest.fixture(scope="module")
def reference_model(model_directory):
    return transformers.AutoModelForMaskedLM.from_pretrained(model_directory).eval().requires_grad_(False)


def compute_numpy_attention(layer, states, facts):
    (w0, b0), (w1, b1), (w2, b2) = (
        (part.weight.detach().numpy().T, part.bias.detach().numpy())
        for part in (layer.project, layer.shared, layer.fuse)
    )
    attended = np.zeros_like(states)
    if len(facts):
        h_kg = facts @ w0 + b0
        scores = np.exp((states @ w1 + b1) @ (h_kg @ w1 + b1).T / math.sqrt(states.shape[1]))
        attended = scores / scores.sum(1, keepdims=True) @ h_kg
    return np.hstack([states, attended]) @ w2 + b2


def test_attention_matches_manually_computed_values():
    layer = KnowledgeAttention(2, 2).requires_grad_(False)
    layer.project.weight[:], layer.shared.weight[:] = torch.eye(2), 2 * torch.eye(2)
    layer.fuse.weight[:] = torch.tensor([[1.0, 0, 1, 0], [0, 1, 0, -1]])
    layer.project.bias[:], layer.shared.bias[:], layer.fuse.bias[:] = 0, 0, 1
    fused = layer(torch.tensor([[[1.0, 0], [0, 0]]]), torch.eye(2)[None], torch.ones(1, 2))
    p = 1 / (1 + math.exp(-4 / math.sqrt(2)))  # the first token's scores are 2 x 2 / sqrt(2) and 0
    assert fused[0].flatten().tolist() == pytest.approx([2 + p, p, 1.5, 0.5])
    assert max_pool(fused, torch.tensor([[1, 1]]))[0].tolist() == pytest.approx([2 + p, p])
    assert max_pool(fused, torch.tensor([[0, 1]]))[0].tolist() == [1.5, 0.5]


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(0, 5)), min_size=1, max_size=4), st.integers(0, 99))
def test_attention_is_invariant_to_token_and_fact_padding(sizes, seed):
    torch.manual_seed(seed)
    layer, states, facts = KnowledgeAttention(8, 3), torch.randn(len(sizes), 6, 8), torch.randn(len(sizes), 5, 3)
    token_mask, fact_mask = (torch.arange(n) < torch.tensor(sizes)[:, [position]] for position, n in enumerate((6, 5)))
    pooled = max_pool(layer(states, facts.masked_fill(~fact_mask[..., None], math.nan), fact_mask), token_mask)
    pooled.sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in layer.parameters())
    for row, (length, k) in enumerate(sizes):
        expected = compute_numpy_attention(layer, states[row, :length].numpy(), facts[row, :k].numpy()).max(0)
        np.testing.assert_allclose(pooled[row].detach(), expected, atol=1e-5)


def compute_separate_states(reference_model, tokenizer, question, choice):
    inputs = tokenizer(f"{question.context} {question.question}", choice, return_tensors="pt")
    return reference_model.base_model(**inputs).last_hidden_state[0]


def apply_mlp(head, vector):
    first, last = head.mlp[0], head.mlp[-1]
    return (torch.tanh(first.weight @ vector + first.bias) @ last.weight[0] + last.bias).item()


def test_choice_loss_with_masked_lm_matches_reference(model, reference_model):
    head = ChoiceHead("paper", 32)
    objective = MultipleChoice(model, [QUESTION], head, mlm_weight=0.5)
    example = objective.build_example(0, random.Random(3))
    loss = objective.compute_losses(Network(model.model, head).eval()([example]), torch.tensor([1]))

    scores = [
        apply_mlp(head, compute_separate_states(reference_model, model.tokenizer, QUESTION, choice)[0])
        for choice in QUESTION.choices
    ]
    original, masked = model.tokenizer("it was wet what is used", "the b c"), example.rows[3].ids
    table = (
        reference_model(torch.tensor([masked]), token_type_ids=torch.tensor([original.token_type_ids]))
        .logits[0]
        .log_softmax(-1)
    )
    mlm = -np.mean([table[target.position, original.input_ids[target.position]] for target in example.targets[0]])
    assert loss.item() == pytest.approx(math.log(sum(map(math.exp, scores))) - scores[1] + 0.5 * mlm, abs=1e-4)


@pytest.mark.parametrize("kind", ["shared", "paper"])
def test_masking_selects_15_percent_and_does_not_leak_label(model, kind):
    head = ChoiceHead(kind, 32)
    with_mlm, without_mlm = (MultipleChoice(model, [QUESTION], head, weight) for weight in (1, 0))
    examples = [with_mlm.build_example(0, random.Random(seed)) for seed in range(1000)]
    unmasked = without_mlm.build_example(0, random.Random())
    assert all((example.rows[:-1], example.choices) == (unmasked.rows, unmasked.choices) for example in examples)
    words = len(model.tokenizer.tokenize("it was wet what is used the b c"))
    assert np.mean([len(example.targets[0]) / words for example in examples]) == pytest.approx(0.15, abs=0.01)


def compute_shared_states(reference_model, tokenizer, question):
    """Return each choice's states from one sequence, with an explicit attention mask and position IDs."""
    prefix = tokenizer.encode(f"{question.context} {question.question}")
    tokens = [(token, position, None) for position, token in enumerate(prefix)]
    for branch, choice in enumerate(question.choices):
        tokens += [
            (token, position, branch) for position, token in enumerate(tokenizer.encode(choice)[1:], len(prefix))
        ]
    ids, positions, branches = zip(*tokens, strict=True)
    offset = reference_model.config.pad_token_id + 1 if reference_model.config.model_type == "roberta" else 0
    states = reference_model.base_model(
        torch.tensor([ids]),
        attention_mask=torch.tensor([[[[a == b or None in (a, b) for a in branches] for b in branches]]]),
        token_type_ids=torch.tensor([[int(branch is not None) for branch in branches]]),
        position_ids=torch.tensor([positions]) + offset,
    ).last_hidden_state[0]
    return [states[[branch == index for branch in branches]] for index in range(len(question.choices))]


def compute_scores(model, head, questions, facts=None, vectors=None):
    examples = [build_choice_example(model, head, encode_choices(model, question).rows) for question in questions]
    network = Network(model.model, head).eval()
    for example, question_values in zip(examples, facts or (), strict=False):
        example.facts, network.fact_vectors = question_values, vectors
    return network(examples).scores.tolist()


@pytest.mark.parametrize("kind", ["shared", "separate", "paper"])
@settings(max_examples=8)
@given(st.lists(st.tuples(st.lists(st.text("abc ", max_size=9).map("x{}".format), min_size=2, max_size=4), st.lists(st.integers(0, 6), max_size=4)), min_size=1, max_size=4), st.booleans())  # fmt: skip
def test_batched_scores_match_single_question_reference(model, reference_model, kind, cases, has_attention):
    torch.manual_seed(0)
    head, vectors = ChoiceHead(kind, 32, 5 if has_attention else None), torch.randn(8, 5)
    questions = [Question(context=choices[0], question="what", choices=tuple(choices)) for choices, _ in cases]
    scores = compute_scores(model, head, questions, [facts for _, facts in cases], vectors)
    for question, (_, facts), question_values in zip(questions, cases, scores, strict=True):
        for index, (choice, score) in enumerate(zip(question.choices, question_values, strict=False)):
            states = compute_separate_states(reference_model, model.tokenizer, question, choice)
            if kind == "shared" and reference_model.config.model_type != "deberta-v2":
                states = compute_shared_states(reference_model, model.tokenizer, question)[index]
            elif kind != "paper":
                states = states[1 - len(model.tokenizer.encode(choice)) :]
            if has_attention:
                states = torch.tensor(compute_numpy_attention(head.attention, states.numpy(), vectors[facts].numpy()))
            pooled = states.mean(0) if kind != "paper" else states.amax(0) if has_attention else states[0]
            assert score == pytest.approx(apply_mlp(head, pooled), abs=1e-4)


def test_shared_head_is_invariant_to_choice_order(model):
    orders = list(permutations(range(3)))
    questions = [
        Question(question="what is used", choices=tuple(QUESTION.choices[position] for position in o)) for o in orders
    ]
    first, *others = compute_scores(model, ChoiceHead("shared", 32), questions)
    assert len(set(first)) == 3
    for order, scores in zip(orders[1:], others, strict=True):
        assert scores == pytest.approx([first[position] for position in order], abs=1e-5)


def test_shared_head_falls_back_to_separate_rows_when_too_long(model):
    question = Question(question="what", choices=("a " * (model.max_length - 10), "b " * 20))
    head = ChoiceHead("shared", 32)
    shared = compute_scores(model, head, [question])
    head.kind = "separate"
    assert shared == compute_scores(model, head, [question])


def compute_mean_log_probability(reference_model, tokenizer, before, masked_text, after):
    tokens, start = tokenizer.encode(masked_text, add_special_tokens=False), len(tokenizer.encode(before)) - 1
    ids = tokenizer.encode(f"{before} {'[MASK] ' * len(tokens)}{after}")
    table = reference_model(torch.tensor([ids])).logits[0].log_softmax(-1)
    return np.mean([table[start + offset, token].item() for offset, token in enumerate(tokens)])


@pytest.mark.parametrize(("label", "beta"), [(0, 0.0), (1, 0.0), (1, 3.0)])
def test_winograd_loss_matches_reference(model, reference_model, label, beta):
    question = Question(question="it was [MASK] to you", choices=("the a", "b"), label=label)
    objective = Winograd(model, [question], alpha=5, beta=beta)
    loss = objective.compute_losses(
        Network(model.model).eval()([objective.build_example(0, random.Random())]), torch.tensor([label])
    )
    values = [
        compute_mean_log_probability(reference_model, model.tokenizer, "it was", choice, "to you")
        for choice in question.choices
    ]
    assert loss.item() == pytest.approx(-values[label] + 5 * max(0, values[1 - label] - values[label] + beta), abs=1e-4)


def test_pretraining_masks_entire_head_or_tail(model, reference_model):
    objective = MaskedEntity(model, [FactSentence("0", "owl is found at a barn.", (0, 3), (16, 22))])
    examples = [objective.build_example(0, random.Random(seed)) for seed in range(20)]
    losses = objective.compute_losses(Network(model.model).eval()(examples), torch.zeros(20)).tolist()
    parts = [("", "owl", "is found at a barn."), ("owl is found at", "a barn", ".")]
    expected = sorted(-compute_mean_log_probability(reference_model, model.tokenizer, *part) for part in parts)
    assert [min(losses), max(losses)] == pytest.approx(expected, abs=1e-4)
    assert all(min(abs(loss - value) for value in expected) < 1e-4 for loss in losses)


def test_truncation_keeps_choice_and_special_tokens_are_split(model):
    question = Question(context="a " * 400, question="is [SEP] b", choices=("the c", "d"))
    rows, truncated = encode_choices(model, question)
    assert truncated
    assert len(rows[0].ids) == model.max_length
    assert model.tokenizer.decode(rows[0].ids).endswith("is [ sep ] b [SEP] the c [SEP]")


def test_retrofitting_matches_manually_computed_values():
    original = torch.tensor([[4.0, 0], [0, 2], [0, 0], [7, 7]])
    edges = torch.tensor([[0, 1], [1, 0], [1, 2], [3, 3]])
    assert retrofit_vectors(original, edges, iterations=1).tolist() == [[2, 1], [1, 1], [0, 2], [7, 7]]


def test_filtered_link_prediction_matches_manually_computed_values():
    concept_embeddings, relation_embeddings = torch.tensor([[0.0], [1], [1.2], [5]]), torch.tensor([[1.0]])
    test_triples = torch.tensor([[0, 0, 2]])
    # For the tail, point 1 is nearer than point 2 unless it is a true tail too. The head ranks first.
    assert evaluate_link_prediction(concept_embeddings, relation_embeddings, test_triples, test_triples)["mrr"] == 0.75
    assert (
        evaluate_link_prediction(
            concept_embeddings, relation_embeddings, test_triples, torch.tensor([[0, 0, 2], [0, 0, 1]])
        )["mrr"]
        == 1
    )


def test_networks_and_loop_import_without_graph_engine_or_faiss():
    script = (
        "import sys; sys.modules.update(ladybug=None, neo4j=None, faiss=None); "
        "from sensegraph.models import KnowledgeAttention, TableFactEncoder, train; import sensegraph.models.training.loop"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == ""
