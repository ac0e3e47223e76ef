"""English templates for the 14 logical forms.

With P for "A R1 it" and Q for "it R2 C": S1 is P and not Q, S2 is both, S3 is Q and not P, and S4 is neither.
"""

from functools import cache

from ...graph import Relation, Subgraph
from ...graph.relations import fill_template, get_builtin_relations, split_template

Form = tuple[int, ...]
"""The numbers of the subsets that contain the answer."""

_QUESTION_PREFIX = "Which of the following "
FORMS: dict[Form, str] = {
    (1,): _QUESTION_PREFIX + "{p} but {not_q}?",
    (2,): _QUESTION_PREFIX + "{p} and also {q}?",
    (3,): _QUESTION_PREFIX + "{not_p} but {q}?",
    (4,): _QUESTION_PREFIX + "{not_p} and also {not_q}?",
    (1, 2): _QUESTION_PREFIX + "{p}?",
    (2, 3): _QUESTION_PREFIX + "{q}?",
    (3, 4): _QUESTION_PREFIX + "{not_p}?",
    (1, 4): _QUESTION_PREFIX + "{not_q}?",
    (1, 3): _QUESTION_PREFIX + "{p}, or {q}, but not both?",
    (2, 4): "For which of the following are these both true or both false: it {p}; it {q}?",
    (1, 2, 3): _QUESTION_PREFIX + "{p}, or {q}, or both?",
    (1, 2, 4): _QUESTION_PREFIX + "{p}, or {not_q}, or both?",
    (2, 3, 4): _QUESTION_PREFIX + "{not_p}, or {q}, or both?",
    (1, 3, 4): _QUESTION_PREFIX + "{not_p}, or {not_q}, or both?",
}


# Noun phrases for a tail. The generic "is something that trout is a kind of" is hard to read in a logical form.
_TAIL_PHRASES = {
    "AtLocation": "a place to find {}",
    "CapableOf": "something {} can do",
    "Causes": "an effect of {}",
    "CausesDesire": "a wish caused by {}",
    "CreatedBy": "a creator of {}",
    "DefinedAs": "a definition of {}",
    "Desires": "wanted by {}",
    "Entails": "entailed by {}",
    "HasA": "something {} has",
    "HasFirstSubevent": "the first step of {}",
    "HasLastSubevent": "the last step of {}",
    "HasPrerequisite": "needed for {}",
    "HasProperty": "a property of {}",
    "HasSubevent": "involved in {}",
    "InstanceOf": "a category that includes {}",
    "IsA": "a category that includes {}",
    "MadeOf": "a material of {}",
    "MannerOf": "a more general word for {}",
    "MotivatedByGoal": "a reason for {}",
    "PartOf": "a whole that contains {}",
    "ReceivesAction": "something that can happen to {}",
    "SymbolOf": "symbolised by {}",
    "UsedFor": "a use of {}",
}


def format_question(form: Form, path: Subgraph, first: Relation, second: Relation) -> str:
    """Return the question text of `form` for `path`, whose relations R1 and R2 are `first` and `second`."""
    p, not_p = (text.replace("\0", path.a) for text in _format_predicate_pair(first, "{tail}"))
    q, not_q = (text.replace("\0", path.c) for text in _format_predicate_pair(second, "{head}"))
    return FORMS[form].format(p=p, not_p=not_p, q=q, not_q=not_q)


@cache
def _format_predicate_pair(relation: Relation, slot: str) -> tuple[str, str]:
    """Return the affirmative and negative predicates of `relation` for `slot`, with NUL for the other concept."""
    if slot == "{tail}" and relation.name in _TAIL_PHRASES and relation == get_builtin_relations()[relation.name]:
        phrase = _TAIL_PHRASES[relation.name].format("\0")
        return f"is {phrase}", f"is not {phrase}"
    affirmative, negative = (
        _format_predicate(template, slot, relation.symmetric) for template in (relation.template, relation.negation)
    )
    if affirmative and negative:
        return affirmative, negative
    if affirmative:  # the relation has no negation template
        return affirmative, f"is not {affirmative.removeprefix('is ')}" if affirmative.startswith(
            "is "
        ) else f"is not something that {affirmative}"
    head, tail = ("___", "\0") if slot == "{head}" else ("\0", "___")
    sentence = fill_template(relation.template, head, tail)
    return f'fits "{sentence}"', f'does not fit "{sentence}"'


def _format_predicate(template: str, slot: str, symmetric: bool) -> str | None:
    prefix, first, infix, _, suffix = split_template(template)
    if prefix or not infix.startswith(" ") or infix.split()[:1] in (["because"], ["after"], ["before"]):
        return None
    suffix = suffix.rstrip(". ")
    if first == slot or symmetric:
        return f"{infix.lstrip()}\0{suffix}"
    return None if suffix else f"is something that \0{infix.rstrip()}"
