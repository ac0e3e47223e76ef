"""Align, mask and select (Ye et al. 2019): mask one concept in a sentence that contains both concepts of a fact."""

import random
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Generator as Stream
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from typing import Any

import polars as pl
from rapidfuzz.distance import Levenshtein

from ...graph import Graph
from ...graph.fact import compute_fact_id
from ...graph.relations import LEXICAL_RELATIONS
from ...storage.files import StrPath, to_path_list
from ...tasks import QUESTION_WORD, Question
from ...text.lexicon import get_pos_tag
from ...text.words import get_content_stems, get_stem, split_words
from ..concept_index import ConceptIndex
from ..config import AmsConfig
from ..corpora.alignment import Aligner, Span, find_spans, lowercase_preserving_offsets
from ..corpora.documents import list_text_files, read_shards
from ..corpora.sharding import WorkerPool
from ..filters.answer_bias import AnswerBiasFilter
from .base import build_question, validate_choice_count
from .graph_generator import GraphGenerator

_GENERAL_RELATIONS = ("RelatedTo", "IsA")
_NOT_ENGLISH = r"[\p{L}&&\P{Latin}]|^\P{L}*$"
_FINAL_PUNCTUATION = re.compile(r"""[.!?:;]+(["'”’)]*)$""")
_ARTICLE = re.compile(r"""(?i)\b(an?) ["“]?$""")
_MAX_ATTEMPTS = 4
_Triple = tuple[str, str, str]
_Pattern = tuple[str, str, str]
"""A wildcard search: the masked end (`head` or `tail`), the concept at the other end, and the relation."""


class Ams(GraphGenerator[Question, AmsConfig]):
    """Generates multiple-choice questions by aligning facts with sentences and masking one concept.

    Args:
        graph: The graph that provides the facts.
        text: Text files, archives or directories.
        **options: The other fields of `AmsConfig`: `choices`, `literal`, `per_fact`, `encoding`, `workers`, `cluster`,
            `sources`, `relations` and those of `GeneratorConfig`. With `literal=True`, only the paper's filters, the
            content filter, `blocklist` and `exclude` apply.

    Raises:
        ParameterError: An option is out of range, or `sources` or `relations` contains an unknown name.
        InputError: An input file is missing or cannot be read.
    """

    aligner_class = Aligner

    def __init__(self, graph: Graph, text: StrPath | Sequence[StrPath], **options: Any) -> None:
        super().__init__(graph, AmsConfig(text=text, **options), atomic=False)
        self._files = list_text_files(to_path_list(text))
        self._input_paths += self._files
        self._distractor_count = validate_choice_count(self.config.choices) - 1
        self._worker_pool = WorkerPool(self.config.workers, self.config.cluster)

    def _generate(self, rng: random.Random) -> Stream[tuple[Question, bool]]:
        all_facts, selected = self._read_current_facts()
        facts, pools = self._select_facts_and_pools(selected)
        builder = _QuestionBuilder(
            pools, self._distractor_count, rng, None if self.config.literal else ConceptIndex(all_facts)
        )
        del all_facts, selected
        pairs = [(head, tail) for head, _, tail in facts]
        aligner = self.aligner_class(pairs, self._text_filter, clean_only=not self.config.literal)
        question_counts: Counter[int] = Counter()
        shards = read_shards(self._files, self.config.encoding)
        for aligned, dropped in self._worker_pool.map(aligner, shards, self._checkpoint_directory):
            self.dropped.update(dropped)
            for sentence, fact_indexes in aligned:
                if self._decontamination_filter and self._decontamination_filter.matches_sentence(sentence):
                    self.dropped["sentences: close to an excluded question"] += 1
                    continue
                used_answers: set[str] = set()
                # A sentence states all of its facts, so they must all be in the same split.
                splits = [self._is_in_validation_split(*pairs[fact_index]) for fact_index in fact_indexes]
                if any(splits) != all(splits):
                    self.dropped["sentences: hold facts from both sides of the split"] += 1
                    continue
                for fact_index in fact_indexes:
                    if not self.config.literal and question_counts[fact_index] >= self.config.per_fact:
                        self.dropped["questions: their fact has enough"] += 1
                    elif isinstance(result := builder.build_question(sentence, facts[fact_index], used_answers), str):
                        self.dropped[f"questions: {result}"] += 1
                    else:
                        question_counts[fact_index] += 1
                        yield result, splits[0]

    def _select_facts_and_pools(self, facts: pl.DataFrame) -> tuple[list[_Triple], dict[_Pattern, list[str]]]:
        """Return the `facts` to align, and the wildcard results of each pattern that has enough distractors."""
        ends = pl.col("head", "tail")
        facts = self._fact_filter.drop(facts, "RelatedTo or IsA", pl.col("relation").is_in(_GENERAL_RELATIONS))
        if not self.config.literal:
            facts = self._fact_filter.drop(
                facts, "about a word's form, origin or usage", pl.col("relation").is_in(LEXICAL_RELATIONS)
            )
        facts = self._fact_filter.drop(facts, "not English words", pl.any_horizontal(ends.str.contains(_NOT_ENGLISH)))
        facts = self._fact_filter.drop(
            facts, "a concept of more than four words", pl.any_horizontal(ends.str.count_matches(" ") > 3)
        )
        distances = pl.Series(map(Levenshtein.distance, facts["head"].to_list(), facts["tail"].to_list(), strict=True))
        facts = self._fact_filter.drop(facts, "edit distance under four", distances < 4)
        if not self.config.literal:
            facts = self._fact_filter.drop_stop_words(facts)
        facts = self._fact_filter.drop_blocked(facts, self._selection)
        has_enough_distractors = {
            masked: pl.len().over(known_end, "relation") > self._distractor_count
            for masked, known_end in (("head", "tail"), ("tail", "head"))
        }
        allowed_ids = set(facts["id"].to_list())
        pools: dict[_Pattern, list[str]] = {}
        for masked, known_end in (("head", "tail"), ("tail", "head")):
            patterns = (
                facts.filter(has_enough_distractors[masked])
                .select(known_end, "relation")
                .unique(maintain_order=True)
                .rows()
            )
            for (concept, relation), names in zip(
                patterns, self._graph.match_patterns(patterns, masked, self._selection), strict=True
            ):
                pools[masked, concept, relation] = [
                    name
                    for name in names
                    if (
                        compute_fact_id(name, relation, concept)
                        if masked == "head"
                        else compute_fact_id(concept, relation, name)
                    )
                    in allowed_ids
                ]
        facts = self._fact_filter.drop(
            facts,
            f"fewer than {self._distractor_count} distractors for either end",
            ~(has_enough_distractors["head"] | has_enough_distractors["tail"]),
        )
        return facts.select("head", "relation", "tail").rows(), pools


class _QuestionBuilder:
    """Masks a concept and selects distractors from `pools`. Without `concepts`, only the paper's rules apply."""

    def __init__(
        self, pools: dict[_Pattern, list[str]], distractor_count: int, rng: random.Random, concepts: ConceptIndex | None
    ) -> None:
        self._pools, self._distractor_count, self._rng, self._concepts = pools, distractor_count, rng, concepts
        self._candidate_cache: dict[tuple[_Pattern, str, str], list[str]] = {}
        if concepts:
            self._bias_filter = AnswerBiasFilter(concepts.degree)
            for pool in pools.values():
                pool.sort(key=concepts.degree.__getitem__)

    def build_question(self, sentence: str, fact: _Triple, used_answers: set[str]) -> Question | str:
        """Return a question on `fact` from `sentence`, or a drop reason. Adds its answer to `used_answers`."""
        head, relation, tail = fact
        lowered = lowercase_preserving_offsets(sentence)
        tail_spans = list(find_spans(lowered, tail, reject_compounds=bool(self._concepts)))
        for head_span in find_spans(lowered, head, reject_compounds=bool(self._concepts)):
            if tail_span := _find_disjoint_span(head_span, tail_spans):
                break
        else:
            return "the concepts overlap or are parts of longer words"
        ends = [("head", tail, head, head_span), ("tail", head, tail, tail_span)]
        if self._rng.random() < 0.5:
            ends.reverse()
        distractors: list[str] | str = ""
        for masked_end, concept, answer, (start, end) in ends:
            pattern = (masked_end, concept, relation)
            if pattern not in self._pools:
                continue
            if not self._concepts:
                distractors = self._rng.sample(
                    [name for name in self._pools[pattern] if name != answer], self._distractor_count
                )
            elif answer in used_answers:
                distractors = "the sentence was asked with this answer already"
            else:
                distractors = self._select_unbiased_distractors(self._concepts, sentence, (start, end), pattern, answer)
            if not isinstance(distractors, str):
                used_answers.add(answer)
                text = _FINAL_PUNCTUATION.sub(r"\1", f"{sentence[:start]}{QUESTION_WORD}{sentence[end:]}") + "?"
                evidence = {"fact": list(fact), "masked": masked_end, "sentence": sentence}
                return build_question(self._rng, "ams", text, answer, distractors, evidence)
        return str(distractors)

    def _select_unbiased_distractors(
        self, concepts: ConceptIndex, sentence: str, span: Span, pattern: _Pattern, answer: str
    ) -> list[str] | str:
        start, end = span
        before, surface_form, after = sentence[:start], sentence[start:end], sentence[end:]
        if before and surface_form[0].isupper() and get_pos_tag(answer.partition(" ")[0]):
            return "the answer is part of a name"
        stems = get_content_stems(answer)
        initials = {word[0] for word in (*stems, *answer.split())}  # avoids lemmatizing the whole sentence
        if {get_stem(word) for word in split_words(f"{before} {after}") if word[0] in initials}.issuperset(stems):
            return "the answer still shows"
        article = match[1].lower() if (match := _ARTICLE.search(before[-5:])) else ""
        key = (pattern, answer, article)
        if key not in self._candidate_cache:
            compatible_names = (
                name
                for name in _iter_by_degree_distance(self._pools[pattern], answer, concepts)
                if not (concepts.are_variants(answer, name) or (article and (name[0] in "aeiou") != (article == "an")))
            )
            self._candidate_cache[key] = list(islice(compatible_names, 2 * self._distractor_count + 2))
        candidates = self._candidate_cache[key]
        if len(candidates) < self._distractor_count:
            return "too few distractors that differ from the answer and fit its article"
        for _ in range(_MAX_ATTEMPTS if len(candidates) > self._distractor_count else 1):
            distractors = sorted(candidates, key=lambda _: self._rng.random())[: self._distractor_count]
            if self._bias_filter.accepts(answer, distractors):
                return distractors
        return "the answer stands out by its length or frequency"


def _find_disjoint_span(span: Span, candidates: list[Span]) -> Span | None:
    start, end = span
    for candidate_start, candidate_end in candidates:
        if end <= candidate_start or candidate_end <= start:
            return candidate_start, candidate_end
    return None


def _iter_by_degree_distance(pool: list[str], answer: str, concepts: ConceptIndex) -> Iterator[str]:
    """Yield the names in `pool` by distance from `answer` in degree rank, alternating lower and higher."""
    position = pool.index(answer, bisect_left(pool, concepts.degree[answer], key=concepts.degree.__getitem__))
    index_pairs = zip_longest(range(position - 1, -1, -1), range(position + 1, len(pool)))
    return (pool[index] for pair in index_pairs for index in pair if index is not None)
