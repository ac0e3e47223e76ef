"""Architectures that padding or packing could affect, compared with an unbatched forward pass."""

import pytest
import torch
import transformers
from tiny import create_tiny_bert

from sensegraph.models import Scorer
from sensegraph.models.backends.language_model import LanguageModel
from sensegraph.models.nn.choice_head import ChoiceHead
from sensegraph.models.nn.packing import Row, run_rows
from sensegraph.models.scoring.choice_head import ChoiceHeadScorer
from sensegraph.tasks import Question

SIZES = {"vocab_size": 200, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16, "initializer_range": 0.3, "pad_token_id": 0}  # fmt: skip
DECODER = SIZES | {"num_key_value_heads": 1, "head_dim": 8}
VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 8, "patch_size": 4}  # fmt: skip
LOCAL_ATTENTION = {
    "gemma3": {"text_config": DECODER | {"sliding_window": 12}, "vision_config": VISION, "mm_tokens_per_image": 4},
    "llama4_text": DECODER | {"attention_chunk_size": 12, "intermediate_size_mlp": 16, "num_local_experts": 2},
    "gpt_neo": {"vocab_size": 200, "hidden_size": 16, "num_layers": 2, "num_heads": 2, "attention_types": [[["global", "local"], 1]], "window_size": 12, "initializer_range": 0.3},
    "modernbert-decoder": SIZES | {"local_attention": 12},
    "recurrent_gemma": DECODER | {"attention_window_size": 12, "lru_width": 16, "block_types": ["recurrent", "attention"]},
}  # fmt: skip
ENCODERS = {
    "convbert": {"embedding_size": 16},
    "fnet": {},
    "mobilebert": {"embedding_size": 8, "intra_bottleneck_size": 8, "true_hidden_size": 8, "normalization_type": "layer_norm"},
    "nystromformer": {},
    "deberta-v2": {"conv_kernel_size": 3},
    "deberta": {},
    "modernbert": {},
    "mpnet": {},
}  # fmt: skip
QUESTIONS = [
    Question(question="it was" + " a b c" * count, choices=("d", "e f g"), label=0) for count in (1, 9, 3, 3, 14)
]


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    return transformers.AutoTokenizer.from_pretrained(create_tiny_bert(tmp_path_factory.mktemp("bert")))


def build_model(auto_class, model_type, settings):
    torch.manual_seed(0)
    return auto_class.from_config(transformers.AutoConfig.for_model(model_type, **settings)).eval()


@pytest.mark.parametrize("model_type", LOCAL_ATTENTION)
@torch.no_grad()
def test_local_attention_scores_match_unbatched_scores(tokenizer, model_type):
    model = build_model(transformers.AutoModelForCausalLM, model_type, LOCAL_ATTENTION[model_type])
    for question, scores in zip(QUESTIONS, Scorer.wrap(model, tokenizer).score(QUESTIONS), strict=True):
        for choice, score in zip(question.choices, scores.values, strict=True):
            ids = tokenizer.encode(f"Q: {question.question}\nA: {choice}")[:-1]
            log_probabilities = model(torch.tensor([ids]), use_cache=False).logits[0].log_softmax(-1)
            expected = sum(
                log_probabilities[index - 1, ids[index]] for index in range(len(ids) - len(choice.split()), len(ids))
            )
            assert score == pytest.approx(expected.item(), abs=1e-4)


@pytest.fixture(params=ENCODERS)
def encoder(request):
    return build_model(transformers.AutoModelForMaskedLM, request.param, SIZES | ENCODERS[request.param])


@torch.no_grad()
def test_masked_scores_match_unbatched_scores(tokenizer, encoder):
    for question, scores in zip(QUESTIONS, Scorer.wrap(encoder, tokenizer).score(QUESTIONS), strict=True):
        ids = tokenizer.encode(f"{question.question} [MASK].")
        expected = encoder(torch.tensor([ids])).logits[0, -3].log_softmax(-1)[tokenizer.convert_tokens_to_ids("d")]
        assert scores.values[0] == pytest.approx(expected.item(), abs=1e-4)


@torch.no_grad()
def test_choice_head_scores_match_unbatched_scores(tokenizer, encoder):
    head = ChoiceHead("separate", 16).eval()
    results = ChoiceHeadScorer(LanguageModel(encoder, tokenizer), head).score(QUESTIONS)
    for question, scores in zip(QUESTIONS, results, strict=True):
        for choice, score in zip(question.choices, scores.values, strict=True):
            inputs = tokenizer(question.question, choice, return_tensors="pt", return_attention_mask=False)
            states = encoder.base_model(**inputs).last_hidden_state[0, -len(choice.split()) - 1 :]
            assert score == pytest.approx(head.mlp(states.mean(0)).item(), abs=1e-4)


def test_run_rows_returns_unbatched_logits_with_gradients(encoder):
    rows = [[5, 6, 7], [8, 9, 10, 11, 12, 13], [14, 15, 16], [17, 18]]
    _, logits = run_rows(encoder, [Row(ids) for ids in rows], [], [11, 4, 2])
    expected = [encoder(torch.tensor([rows[row]])).logits[0, position] for row, position in ((2, 2), (1, 1), (0, 2))]
    torch.testing.assert_close(logits, torch.stack(expected), atol=1e-4, rtol=0)
    assert logits.requires_grad
