import math

import pytest

from sensegraph.retrieval.lexical.idf import FittedIdf, get_general_idf
from sensegraph.retrieval.lexical.keywords import extract_keywords
from sensegraph.tasks import Question


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Cameron decided to have a barbecue and gathered her friends together.", "decide barbecue gather friend"),
        ("Ash didn't tell Skylar's children, so they quickly asked ash.", "tell child ask"),
        (
            "Dr. Brown felt tired after painting the brown building in Michigan.",
            "feel tired painting brown building michigan",
        ),
        ("Water flowed. Bill paid the bills", "water flow pay"),
        ("The robin’s wings are BIGGER than 3 cafés", "robin wing big café"),
        ("How would Others feel about jordan?", "feel"),
        ("playing, sitting, writing, buying and hoping", "play sit write buy hope"),
        ("", ""),
    ],
)
def test_extract_keywords(text, expected):
    assert extract_keywords([text]) == expected.split()


def test_general_idf_rises_with_rarity():
    assert 1 < get_general_idf("people") < get_general_idf("barbecue") < get_general_idf("qzxqzx")


def test_fitted_idf_counts_questions_not_words():
    idf = FittedIdf(
        [Question(question="dog dogs", choices=("cat",)), Question(context="dog"), Question(question="fish")]
    )
    assert [idf(word) for word in ("dog", "cat", "owl")] == [round(1 + math.log(4 / n), 4) for n in (3, 2, 1)]
