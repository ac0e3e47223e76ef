"""The scores of pretrained models, compared with an unbatched forward pass."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import create_tiny_bert

from sensegraph.generation import Corpus
from sensegraph.graph import Graph, load
from sensegraph.models import MaskedBlankFiller, Scorer, evaluate
from sensegraph.storage import ModelError, ParameterError
from sensegraph.tasks import Question, read_questions

GPT2, BERT, ROBERTA = "openai-community/gpt2", "google-bert/bert-base-uncased", "FacebookAI/roberta-base"
TROPHY = Question(
    question="The trophy doesn't fit in the suitcase because [MASK] is too big.",
    choices=("The trophy", "The brown suitcase"),
    label=0,
    evidence={"pronoun": "it"},
)
BEFORE, CANDIDATES, AFTER = (
    "The trophy doesn't fit in the suitcase because",
    (" the trophy", " the brown suitcase"),
    " is too big.",
)
RAIN = Question(
    context="It rains.", question="What should Al take?", choices=("an umbrella", "an old fan", "soup"), label=0
)


@pytest.fixture(scope="module")
def gpt2():
    return Scorer.load(GPT2, device="cpu")


@pytest.fixture(scope="module", params=[BERT, ROBERTA, "distilbert/distilbert-base-uncased"])
def masked_scorer(request):
    return Scorer.load(request.param, device="cpu")


@torch.no_grad()
def compute_causal_reference(model, tokenizer, context, continuation):
    before, ids = tokenizer.encode(context), tokenizer.encode(context + continuation)
    log_probabilities = model(torch.tensor([ids])).logits[0].log_softmax(-1)
    return [log_probabilities[index - 1, ids[index]].item() for index in range(len(before), len(ids))]


@torch.no_grad()
def compute_masked_reference(scorer, before, middle, after, *, at_once):
    model, tokenizer = scorer.model.model, scorer.model.tokenizer
    ids = tokenizer.encode(before + middle + after)
    positions = range(len(tokenizer.encode(before)) - 1, len(tokenizer.encode(before + middle)) - 1)
    values = []
    for position in positions:
        masked_ids = [
            tokenizer.mask_token_id if (i in positions if at_once else i == position) else token
            for i, token in enumerate(ids)
        ]
        values.append(model(torch.tensor([masked_ids])).logits[0, position].log_softmax(-1)[ids[position]].item())
    return values


def test_causal_methods_match_reference(gpt2):
    reference_model = transformers.AutoModelForCausalLM.from_pretrained(GPT2), gpt2.model.tokenizer
    prompt = "Q: It rains. What should Al take?\nA:"
    answers = [compute_causal_reference(*reference_model, prompt, f" {choice}") for choice in RAIN.choices]
    for question, scoring, expected in [
        (TROPHY, "partial", [sum(compute_causal_reference(*reference_model, BEFORE + c, AFTER)) for c in CANDIDATES]),
        (
            TROPHY,
            "full",
            [sum(compute_causal_reference(*reference_model, "<|endoftext|>", BEFORE + c + AFTER)) for c in CANDIDATES],
        ),
        (RAIN, "answer", list(map(sum, answers))),
        (RAIN, "answer-mean", list(map(fmean, answers))),
    ]:
        assert gpt2.score([question], scoring)[0].values == pytest.approx(expected, abs=1e-3)
    assert gpt2._token_scorer._supports_tree_attention


def test_masked_methods_match_reference(masked_scorer):
    prompt = "It rains. What should Al take?"
    for question, scoring, expected in [
        (
            TROPHY,
            "mask",
            [fmean(compute_masked_reference(masked_scorer, BEFORE, c, AFTER, at_once=True)) for c in CANDIDATES],
        ),
        (
            TROPHY,
            "pll",
            [
                sum(compute_masked_reference(masked_scorer, "", BEFORE + c + AFTER, "", at_once=False))
                for c in CANDIDATES
            ],
        ),
        (
            RAIN,
            "pll",
            [fmean(compute_masked_reference(masked_scorer, prompt, f" {c}", ".", at_once=False)) for c in RAIN.choices],
        ),
    ]:
        assert masked_scorer.score([question], scoring)[0].values == pytest.approx(expected, abs=1e-3)


def test_scores_match_lm_evaluation_harness(gpt2, data_directory):
    for file, expected in (("winogrande", [-27.390, -26.200]), ("socialiqa", [-26.553, -21.281, -18.341])):
        first = next(read_questions(data_directory / "tasks" / file / "dev.jsonl"))
        assert gpt2.score([first])[0].values == pytest.approx(expected, abs=1e-3)


TINY_CONFIG = {
    "vocab_size": 50257,
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "initializer_range": 0.3,
}
ARCHITECTURES = {
    "llama": {"intermediate_size": 16},
    "opt": {"ffn_dim": 16, "word_embed_proj_dim": 16},
    "bloom": {},
    "mistral": {"intermediate_size": 16, "num_key_value_heads": 1, "sliding_window": 9},
    "mamba": {},
}
TEXTS = st.lists(st.sampled_from(["a", "dog", "ran", "far"]), min_size=1, max_size=6).map(" ".join)


@pytest.mark.parametrize("model_type", ARCHITECTURES)
def test_batched_scores_match_unbatched_scores(gpt2, model_type):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(model_type, **TINY_CONFIG, **ARCHITECTURES[model_type])
    )
    scorer = Scorer.wrap(model, gpt2.model.tokenizer)

    @settings(max_examples=10)
    @given(st.lists(st.tuples(TEXTS, st.tuples(TEXTS, TEXTS)), min_size=1, max_size=4))
    def check_scores(items):
        results = scorer.score([Question(question=text, choices=choices) for text, choices in items])
        for (text, choices), result in zip(items, results, strict=True):
            expected = [
                sum(compute_causal_reference(model, gpt2.model.tokenizer, f"Q: {text}\nA:", f" {c}")) for c in choices
            ]
            assert result.values == pytest.approx(expected, abs=1e-3)

    check_scores()
    assert scorer._token_scorer._supports_tree_attention == (model_type in ("llama", "opt"))


def test_default_scoring_depends_on_model_kind_and_blanks(gpt2, masked_scorer):
    final_blank = Question(question="Fish live in [MASK].", choices=("water", "sand"))
    assert [gpt2.select_scoring([q]) for q in (TROPHY, RAIN, final_blank)] == ["partial", "answer", "full"]
    assert [masked_scorer.select_scoring([q]) for q in (TROPHY, RAIN)] == ["mask", "pll"]
    for scorer, scoring in ((gpt2, "mask"), (masked_scorer, "full"), (gpt2, "partial")):
        with pytest.raises(ParameterError):
            scorer.score([RAIN], scoring)


def test_explain_returns_per_word_probability_ratios(gpt2):
    model_and_tokenizer = gpt2.model.model, gpt2.model.tokenizer
    chosen, runner_up = (
        compute_causal_reference(*model_and_tokenizer, BEFORE + candidate, AFTER) for candidate in CANDIDATES
    )
    explanation = gpt2.explain(TROPHY, 0, 1)
    assert [word for word, _ in explanation.ratios] == ["is", "too", "big", "."]
    assert [ratio for _, ratio in explanation.ratios] == pytest.approx(
        [math.exp(a - b) for a, b in zip(chosen, runner_up, strict=True)], rel=1e-3
    )
    barking = Question(question="The dog saw the car, and [MASK] started barking.", choices=("the dog", "the car"))
    assert gpt2.explain(barking, 0, 1).deciding_word == "barking"


def test_ties_are_not_broken_by_choice_index(gpt2):
    empty_suffix = Question(question="It was [MASK]", choices=("hot", "cold"), label=0)
    duplicate_choices = Question(question="It was [MASK] outside.", choices=("hot", "hot", "hot", "hot"), label=2)
    result = evaluate([empty_suffix, duplicate_choices], gpt2, "partial")
    assert (result.ties, result.accuracy) == (1, (1 / 2 + 1) / 2)
    assert [prediction.prediction for prediction in result.predictions] == [None, 2]


@pytest.mark.parametrize("name", ["gpt2", "masked"])
def test_truncation_removes_only_context(gpt2, masked_scorer, name, monkeypatch):
    scorer = {"gpt2": gpt2, "masked": masked_scorer}[name]
    monkeypatch.setattr(scorer.model, "max_length", 24)
    long_questions = [
        Question(context=f"{word} " * 50 + "word " * 50, question="Fish live in what?", choices=("water", "sand"))
        for word in ("a", "b")
    ]
    first, second = scorer.score(long_questions)
    assert first.truncated and first.values == second.values and first.values[0] > first.values[1]
    with pytest.raises(ModelError, match="more than the 24"):
        scorer.score([Question(question="Why?", choices=("word " * 30, "no"))])


def test_max_length_matches_pretrained_models(gpt2, masked_scorer):
    assert (gpt2.model.max_length, masked_scorer.model.max_length) == (1024, 512)


def test_load_rejects_unsupported_models(gpt2, tmp_path):
    transformers.T5Config().save_pretrained(tmp_path / "t5")
    transformers.BertModel(transformers.BertConfig(**TINY_CONFIG)).save_pretrained(tmp_path / "headless")
    gpt2.model.tokenizer.save_pretrained(tmp_path / "headless")
    for directory, message in (
        ("t5", "causal or a masked"),
        ("headless", "no trained language-model head"),
        ("none", "cannot load"),
    ):
        with pytest.raises(ModelError, match=message):
            Scorer.load(tmp_path / directory)


def test_evaluate_and_answer_commands_print_results(run_cli, write_file, tmp_path):
    path = write_file(
        "t.csv", "question,A,B,answer\nWhere do fish swim?,in the water,in the oven,A\nWhat barks?,a fridge,a dog,B\n"
    )
    result = json.loads(run_cli("evaluate", path, "--model", GPT2, "--json", "--output", tmp_path / "out.jsonl").out)
    assert (result["n"], result["accuracy"], result["ties"], result["scoring"]) == (2, 1, 0, "answer")
    assert result["interval"] == pytest.approx([0.3424, 1], abs=1e-4)
    rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [(row["id"], len(row["scores"]), row["prediction"]) for row in rows] == [("0", 2, 0), ("1", 2, 1)]
    unlabeled = write_file("u.csv", "question,A,B\nWhat barks?,a fridge,a dog\n")
    assert json.loads(run_cli("evaluate", unlabeled, "--model", GPT2).out)["prediction"] == 1
    out = run_cli("answer", "The dog saw the car, and [it] started barking.", "The car", "The dog", "--model", GPT2).out
    assert out.startswith("The dog (partial scoring)")
    assert "decides" in next(line for line in out.splitlines() if line.startswith("barking"))


def test_blank_filler_predicts_nouns(home, write_file):
    load(
        "atomic",
        write_file(
            "e.tsv", "PersonX drinks a cup of ___\txWant\tto wake up\nPersonX locks the ___ with a ___\txAttr\tsafe\n"
        ),
    )
    with Graph.open() as graph:
        heads = sorted(
            item.text[slice(*item.head_span)].partition(" ")[2]
            for item in Corpus(graph, fill_blanks=MaskedBlankFiller(BERT))
        )
    assert heads[0] == "drinks a cup of coffee"
    assert heads[1].startswith("locks the door with a ") and "_" not in heads[1]


def test_concurrent_loading_keeps_embeddings_tied(tmp_path):
    name = create_tiny_bert(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        models = list(pool.map(lambda _: Scorer.load(name, device="cpu").model.model, range(32)))
    assert all(model.get_output_embeddings().weight is model.get_input_embeddings().weight for model in models)
