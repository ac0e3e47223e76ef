"""The `answer` function, and the command that calls it."""

import json
from contextlib import closing

import pytest
from tiny import create_tiny_bert

from sensegraph.models import Scorer, answer, train
from sensegraph.storage import ParameterError
from sensegraph.tasks import Question

SENTENCE, CHOICES = "rice is in a paddy because [it] was used", ["rice", "a paddy"]


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return create_tiny_bert(tmp_path_factory.mktemp("bert"), ["rice", "paddy"])


def test_answer_matches_score_and_explain(bert):
    result, scorer = answer(SENTENCE, CHOICES, bert, context="it was"), Scorer.load(bert)
    question = Question(
        context="it was",
        question=SENTENCE.replace("[it]", "[MASK]"),
        choices=tuple(CHOICES),
        evidence={"pronoun": "it"},
    )
    assert (result.scoring, result.scores) == ("mask", scorer.score([question])[0].values)
    assert result.answer == result.ranking[0].choice == CHOICES[result.scores.index(max(result.scores))]
    assert result.explanation == scorer.explain(question, result.prediction, 1 - result.prediction)
    assert [word for word, _ in result.page().ratios] == ["was", "used"]


def test_command_outputs_library_result(bert, run_cli, tmp_path):
    result = answer(SENTENCE, CHOICES, bert)
    output = json.loads(
        run_cli("answer", SENTENCE, *CHOICES, "--model", bert, "--json", "--html", tmp_path / "a.html").out
    )
    assert (output["answer"], output["scores"]) == (result.answer, result.scores)
    assert output["ratios"] == [list(item) for item in result.explanation.ratios]
    assert (tmp_path / "a.html").read_text("utf-8") == result.page().html()


def test_evidence_comes_from_selected_method(bert, load_facts, tmp_path):
    load_facts("plants", ("rice", "AtLocation", "paddy"), ("moss", "AtLocation", "forest"))
    questions = [Question(question="where is rice", choices=("paddy", "a"), label=0)]
    train(questions, bert, tmp_path / "model", epochs=1, device="cpu", attention="retrofit", sources="plants")
    with closing(Scorer.load(tmp_path / "model", device="cpu")) as scorer:
        by_head, by_mask = (answer(SENTENCE, CHOICES, scorer, scoring=scoring) for scoring in (None, "mask"))
    assert (by_head.scoring, by_head.explanation, [item.fact.tail for item in by_head.facts]) == ("choice", None, ["paddy"])  # fmt: skip
    assert [edge.tail for edge in by_head.page().edges] == ["paddy"]
    assert by_mask.explanation and not by_mask.facts


@pytest.mark.parametrize("choices", [["rice"], ["rice", " "], "rice"])
def test_answer_rejects_invalid_choices(bert, choices):
    with pytest.raises(ParameterError, match="choices"):
        answer(SENTENCE, choices, bert)
