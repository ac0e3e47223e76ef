"""Column layouts of published benchmarks. To support another one, add an entry to `_LAYOUTS`."""

from collections.abc import Collection
from typing import NamedTuple

from ..labels import LabelStyle
from ..question import BLANK


class PublishedLayout(NamedTuple):
    """The interpretation of a benchmark's columns. Column names are as `normalize_column_name` returns them.

    Attributes:
        columns: The space-separated columns that identify the layout, other than `choice_columns`.
        choice_columns: The space-separated series of choice columns; empty if one column has all choices.
        label_style: The style to use if the labels are valid in several styles.
        roles: Pairs of role and column, for columns whose names do not imply their roles.
        question_prefix: Text to prepend to each question.
    """

    columns: str
    choice_columns: str
    label_style: LabelStyle
    roles: tuple[tuple[str, str], ...] = ()
    question_prefix: str = ""


_LAYOUTS = {
    "SocialIQA": PublishedLayout("context question", "answera answerb answerc", "1"),
    "PIQA": PublishedLayout("goal", "sol1 sol2", "0"),
    "COPA": PublishedLayout("premise question", "choice1 choice2", "0"),
    "WinoGrande": PublishedLayout("sentence answer", "option1 option2", "1"),
    "WinoGrande with a labels file": PublishedLayout("qid sentence", "option1 option2", "1"),
    "WSC on Hugging Face": PublishedLayout("text pronoun pronounloc options", "", "0"),
    "WSCR on Hugging Face": PublishedLayout("sentence pronoun candidates", "", "0"),
    "HellaSwag": PublishedLayout("ctx endings", "", "0", (("question", "ctx"), ("ignore", "activitylabel"))),
    # The hypothesis belongs between the two observations.
    "aNLI": PublishedLayout("obs1 obs2", "hyp1 hyp2", "1", (("context", "obs1"), ("question", "obs2")), f"{BLANK} "),
}


def find_published_layout(keys: Collection[str], choice_keys: Collection[str]) -> PublishedLayout | None:
    """Return the layout that has its columns among `keys` and exactly the choice columns `choice_keys`, or None."""
    for layout in _LAYOUTS.values():
        if set(layout.columns.split()) <= set(keys) and set(layout.choice_columns.split()) == set(choice_keys):
            return layout
    return None
