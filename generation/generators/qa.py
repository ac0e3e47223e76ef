"""Questions generated from single facts (Ma et al. 2021): the question states the head, and the answer is the tail."""

import random
import re
from collections.abc import Generator as Stream
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from ...graph import Graph, Relation
from ...graph.relations import fill_template, get_builtin_relations, split_template
from ...tasks import Question
from ...text.words import get_content_stems
from ..concept_index import ConceptIndex, NeighborIndex, collect_stems
from ..config import FactQuestionsConfig
from ..filters.answer_bias import AnswerBiasFilter
from ..person_names import FIRST_NAMES, PERSON, PersonNameSubstituter
from .base import build_question, iter_shuffled_rows, validate_choice_count
from .graph_generator import GraphGenerator

_DEGREE_RANK_WINDOW = 150
_MAX_DRAWS = 60
_SUBJECT_POSSESSIVE = re.compile(r"(?<=.)PersonX's")
# Relations whose tails have similar wording but refer to a different time or person.
_CONTRASTING_RELATIONS = {
    "xNeed": ("xWant", "xEffect"),
    "xIntent": ("xWant", "oWant"),
    "xWant": ("xNeed", "oWant"),
    "xEffect": ("xNeed", "oEffect"),
    "oWant": ("xWant", "xNeed"),
    "oEffect": ("xEffect", "xNeed"),
    "xAttr": ("oReact",),
    "xReact": ("oReact",),
    "oReact": ("xReact", "xAttr"),
    "isAfter": ("isBefore",),
    "isBefore": ("isAfter",),
}


class FactQuestions(GraphGenerator[Question, FactQuestionsConfig]):
    """Generates one multiple-choice `Question` per fact, whose answer is the fact's tail.

    Args:
        graph: The graph that provides the facts.
        **options: The fields of `FactQuestionsConfig`: `choices`, `switched`, `sources`, `relations` and those of
            `GeneratorConfig`.

    Raises:
        ParameterError: An option is out of range, or `sources` or `relations` contains an unknown name.
        InputError: An input file is missing or cannot be read.
    """

    def __init__(self, graph: Graph, **options: Any) -> None:
        super().__init__(graph, FactQuestionsConfig(**options))
        self._distractor_count = validate_choice_count(self.config.choices) - 1

    def _generate(self, rng: random.Random) -> Stream[tuple[Question, bool]]:
        all_facts, facts = self._read_current_facts()
        if not self._has_explicit_relations:
            untemplated_relations = list(get_builtin_relations().keys() - _load_question_templates().keys())
            facts = self._fact_filter.drop(
                facts, "a vague or lexical relation", pl.col("relation").is_in(untemplated_relations)
            )
        known_facts = facts.select("head", "relation", "tail")
        facts = self._fact_filter.drop(
            facts, "hold a blank", pl.any_horizontal(pl.col("head", "tail").str.contains("___"))
        )
        facts = self._fact_filter.drop_stop_words(facts)
        facts = self._fact_filter.drop_blocked(facts, self._selection).select(known_facts.columns)
        concepts = ConceptIndex(all_facts)
        sampler = _DistractorSampler(known_facts, facts, self._graph.relations, concepts)
        bias_filter = AnswerBiasFilter(concepts.degree)
        is_blocked = self._fact_filter.create_choice_filter(self._selection)
        for head, relation, tail, rank in iter_shuffled_rows(sampler.ranked_facts, rng):
            if not set(get_content_stems(head)).isdisjoint(get_content_stems(tail)):
                self.dropped["questions: the answer shares a word with the head"] += 1
                continue
            if not _find_person_placeholders(tail) <= _find_person_placeholders(head):
                self.dropped["questions: the answer names a person that the event lacks"] += 1
                continue
            substitute_names = PersonNameSubstituter(FIRST_NAMES, rng) if PERSON.search(head) else str
            reason = "too few distractors that are surely wrong"
            distractors: list[str] = []
            names = sampler.iter_candidates(head, relation, rank, rng)
            if self.config.switched:
                names = chain.from_iterable(
                    zip(sampler.iter_switched_candidates(head, relation, rng), names, strict=False)
                )
            for name in names:
                if any(concepts.are_variants(name, other) for other in distractors) or is_blocked(head, relation, name):
                    continue
                distractors = [*distractors, name][-self._distractor_count :]
                if len(distractors) == self._distractor_count:
                    choice_texts = [substitute_names(choice) for choice in (tail, *distractors)]
                    if bias_filter.accepts(tail, distractors, choice_texts):
                        context, text = map(
                            substitute_names, _format_context_and_question(head, self._graph.relations[relation])
                        )
                        evidence = {"fact": [head, relation, tail]}
                        yield (
                            build_question(rng, "qa", text, choice_texts[0], choice_texts[1:], evidence, context),
                            self._is_in_validation_split(head, tail),
                        )
                        break
                    reason = "the answer stands out by its length or frequency"
            else:
                self.dropped[f"questions: {reason}"] += 1


class _DistractorSampler:
    """Samples tails of the same relation whose degree is close to the answer's and whose heads are unrelated."""

    def __init__(
        self,
        known_facts: pl.DataFrame,
        usable_facts: pl.DataFrame,
        relations: dict[str, Relation],
        concepts: ConceptIndex,
    ) -> None:
        self._concepts = concepts
        symmetric = known_facts.filter(
            pl.col("relation").is_in([name for name in relations if relations[name].symmetric])
        )
        known_facts = pl.concat([known_facts, symmetric.with_columns(head="tail", tail="head")])
        tails, heads = NeighborIndex(known_facts, "head", "tail"), NeighborIndex(known_facts, "tail", "head")
        self._answers = cache(lambda *key: set(tails.get_neighbors(*key)))
        self._answer_stems = cache(lambda *key: collect_stems(self._answers(*key)))
        self._head_stems = cache(lambda *key: collect_stems(heads.get_neighbors(*key)))
        self._get_implied_names = lru_cache(4096)(
            lambda head, relation: concepts.find_implied_tails(self._answers(head, relation), relation)
        )
        self._contrasting_tails = NeighborIndex(
            usable_facts.filter(pl.col("relation").is_in(list(_CONTRASTING_RELATIONS))), "head", "tail"
        )
        ranked = concepts.sort_by_degree(usable_facts.select("relation", "tail").unique(maintain_order=True), "tail")
        self._tails: dict[str, list[str]] = dict(ranked.group_by("relation").agg("tail").iter_rows())
        ranks = ranked.with_columns(rank=pl.int_range(pl.len()).over("relation"))
        self.ranked_facts = usable_facts.join(ranks, ["relation", "tail"], maintain_order="left")
        """The usable facts, each with the degree rank of its tail among the tails of its relation."""

    def iter_candidates(self, head: str, relation: str, rank: int, rng: random.Random) -> Iterator[str]:
        """Yield random tails of `relation` near the degree rank `rank` that are not answers for `head`."""
        tails = self._tails[relation]
        low, high = max(rank - _DEGREE_RANK_WINDOW, 0), min(rank + _DEGREE_RANK_WINDOW, len(tails))
        head_stems, placeholders = set(get_content_stems(head)), _find_person_placeholders(head)
        answers, answer_stems = self._answers(head, relation), self._answer_stems(head, relation)
        implied_names = self._get_implied_names(head, relation)
        for _ in range(_MAX_DRAWS):
            name = tails[low + int(rng.random() * (high - low))]
            stems = get_content_stems(name)
            if (
                name not in answers
                and name not in implied_names
                and answer_stems.isdisjoint(stems)
                and head_stems.isdisjoint(stems)
                and head_stems.isdisjoint(self._head_stems(name, relation))
                and not self._concepts.is_synonym_or_hyponym_of_any(name, answers)
                and _find_person_placeholders(name) <= placeholders
            ):
                yield name

    def iter_switched_candidates(self, head: str, relation: str, rng: random.Random) -> Iterator[str]:
        """Yield tails of `head` in the relations that contrast with `relation`, as in SocialIQA (Sap et al. 2019)."""
        names = [
            name
            for other in _CONTRASTING_RELATIONS.get(relation, ())
            for name in self._contrasting_tails.get_neighbors(head, other)
        ]
        answers, excluded_stems = (
            self._answers(head, relation),
            {*get_content_stems(head), *self._answer_stems(head, relation)},
        )
        for name in rng.sample(names, len(names)):
            if (
                name not in answers
                and excluded_stems.isdisjoint(get_content_stems(name))
                and _find_person_placeholders(name) <= _find_person_placeholders(head)
            ):
                yield name


def _find_person_placeholders(text: str) -> set[str]:
    return set(PERSON.findall(text))


@cache
def _load_question_templates() -> dict[str, str]:
    lines = Path(__file__).with_name("questions.tsv").read_text("utf-8").splitlines()[1:]
    return {relation: question for relation, _, question in (line.partition("\t") for line in lines)}


def _format_context_and_question(head: str, relation: Relation) -> tuple[str, str]:
    """Return the context and the question that ask for the tail of `head` in `relation`."""
    question = _load_question_templates().get(relation.name)
    if question is None or relation != get_builtin_relations()[relation.name]:
        _, first_slot, _, _, suffix = split_template(relation.template)
        if first_slot == "{head}" and not suffix.strip(". "):
            return "", _capitalize_first_letter(fill_template(relation.template, head, "what").rstrip(". ")) + "?"
        return "", f'What completes "{fill_template(relation.template, head, "...")}"?'
    if "{head}" in question:
        return "", question.replace("{head}", head)
    if "PersonY" not in head:
        question, head = question.replace("PersonY", "others"), _SUBJECT_POSSESSIVE.sub("their", head)
    return _capitalize_first_letter(head) + ".", question


def _capitalize_first_letter(text: str) -> str:
    return text[:1].upper() + text[1:]
