"""A scorer shared by threads returns the same results as in a single thread."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import transformers
from tiny import create_tiny_bert

from sensegraph.models import MaskedBlankFiller, Scorer, train
from sensegraph.tasks import Question

NOUNS = ["basil", "rice", "moss", "paddy", "forest", "garden"]
QUESTIONS = [
    Question(question=f"{NOUNS[index % 3]}{' a' * index} is in [MASK] and it was", choices=("paddy", "a forest"), label=0)
    for index in range(8)
]  # fmt: skip


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return create_tiny_bert(tmp_path_factory.mktemp("bert"), NOUNS)


def assert_thread_safe(function):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(function, QUESTIONS * 5))
    assert results == list(map(function, QUESTIONS)) * 5


@pytest.mark.parametrize("kind", ["causal", "masked"])
def test_score_and_explain_are_thread_safe(bert, kind):
    tokenizer = transformers.AutoTokenizer.from_pretrained(bert)
    torch.manual_seed(0)
    model = (
        transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=200, n_embd=16, n_layer=2, n_head=2))
        if kind == "causal"
        else transformers.AutoModelForMaskedLM.from_pretrained(bert)
    )
    scorer, second_scorer = Scorer.wrap(model, tokenizer), Scorer.wrap(model, tokenizer)
    assert_thread_safe(lambda question: (scorer.score([question]), second_scorer.explain(question, 0, 1)))


@pytest.mark.parametrize("settings", [{}, {"attention": "retrofit", "sources": "plants"}], ids=["head", "attention"])
def test_choice_head_is_thread_safe(bert, load_facts, tmp_path, settings):
    load_facts("plants", *((NOUNS[index], "AtLocation", NOUNS[index + 3]) for index in range(3)))
    train(QUESTIONS, bert, tmp_path / "model", epochs=1, device="cpu", precision="fp32", **settings)
    scorer = Scorer.load(tmp_path / "model", device="cpu")
    assert bool(scorer.get_attended_facts(QUESTIONS[0], 0)) == bool(settings)
    assert_thread_safe(lambda question: (scorer.score([question]), scorer.get_attended_facts(question, 0)))


def test_blank_filler_is_thread_safe(bert):
    filler = MaskedBlankFiller(bert, device="cpu")
    assert_thread_safe(lambda question: filler([question.question.replace("[MASK]", "___")]))
