"""Substituting a choice for a blank or a pronoun."""

import pytest

from sensegraph.models.scoring.prompts import substitute_choice
from sensegraph.tasks import Question


@pytest.mark.parametrize(
    ("text", "pronoun", "choice", "expected"),
    [
        ("It fell, so [MASK] broke.", "it", "The cup", "It fell, so the cup broke."),
        ("It fell. [MASK] broke.", "It", "the cup", "It fell. The cup broke."),
        ("Bill came as [MASK] was free.", "he", "Bill", "Bill came as Bill was free."),
        ("I picked lemons as [MASK] were ripe.", "they", "Lemons", "I picked lemons as lemons were ripe."),
        ("Al lost [MASK] hat.", "his", "James", "Al lost James's hat."),
        ("Al fed [MASK] chicks.", "their", "The hens", "Al fed the hens' chicks."),
        ("Al broke [MASK] concentration.", "her", "Ann", "Al broke Ann's concentration."),
        ("Al thanked [MASK] for it.", "her", "Ann", "Al thanked Ann for it."),
        ("Al asked [MASK] many questions.", "her", "Ann", "Al asked Ann many questions."),
        ("The [MASK] broke.", None, "Cup", "The Cup broke."),
    ],
)
def test_substitute_choice_adjusts_capitalization_and_possessives(text, pronoun, choice, expected):
    assert (
        "".join(substitute_choice(Question(question=text, evidence=pronoun and {"pronoun": pronoun}), choice))
        == expected
    )
