"""Logical questions over sampled subgraphs (Li et al. 2019)."""

import logging
import random
import re
from collections import Counter
from collections.abc import Generator as Stream
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, get_args

import polars as pl

from ...graph import Graph, Selection, Subgraph
from ...graph.relations import UNINFORMATIVE_RELATIONS
from ...retrieval.revisions import RevisionCache
from ...storage import NoDataError, ParameterError
from ...tasks import Question
from ..config import LogicConfig, Sampling
from ..filters.answer_bias import AnswerBiasFilter
from .base import build_question, validate_choice_count
from .graph_generator import GraphGenerator
from .logic_subsets import RelationSetIndex, SubsetSampler
from .logic_templates import FORMS, Form, format_question

log = logging.getLogger(__name__)

# The negation of these relations cannot be verified from the graph, or is a double negative.
_UNSUITABLE_RELATION = re.compile("|".join([*UNINFORMATIVE_RELATIONS, r"Not[A-Z]\w+"]))
_CONNECTIVE = re.compile(r"\b(?:and|or|not|nor|but|both|either|neither|no)\b|n't\b|[;?]")
_FIRST_BATCH_SIZE, _BATCH_SIZE = 2_000, 12_000
_COMPLEMENT_OF_S2 = (1, 3, 4)
_MAX_CONSECUTIVE_FAILURES = 2_000  # subgraphs without a question, after which the rarest form is deactivated
_MAX_ATTEMPTS = 4


class Logic(GraphGenerator[Question, LogicConfig]):
    """Generates multiple-choice questions that combine the two relations of a subgraph with and, or and not.

    Args:
        graph: The graph that provides the facts.
        **options: The fields of `LogicConfig`: `choices`, `sampling`, `sources`, `relations` and those of
            `GeneratorConfig`. `sampling` selects the distractors: `random` from all concepts, `nearest` from the
            subsets S1 to S3, and `uniform` from each wrong subset equally often.

    Raises:
        ParameterError: An option is out of range, or `sources` or `relations` contains an unknown name.
        InputError: An input file is missing or cannot be read.
    """

    def __init__(self, graph: Graph, **options: Any) -> None:
        super().__init__(graph, LogicConfig(**options), atomic=False)
        if (sampling := self.config.sampling) not in get_args(Sampling):
            raise ParameterError(f"`sampling` must be one of {', '.join(get_args(Sampling))}, not {sampling!r}")
        self._distractor_count = validate_choice_count(self.config.choices) - 1
        self._set_index = RevisionCache(graph, self._build_set_index)

    def question(self, path: Subgraph, subsets: Form) -> Question | None:
        """Build one question about one subgraph.

        Args:
            path: The subgraph A-R1-B-R2-C.
            subsets: The logical form: the numbers, in ascending order, of the subsets that contain the answer.

        Returns:
            The question, or `None` if the graph has too few choices for it.

        Raises:
            NoDataError: The filters removed every fact.
        """
        set_index, rng = self._set_index.get_value(), random.Random(self.config.seed)
        set_index.prefetch_sets([path])
        choices = self._draw_choices(SubsetSampler(set_index, path, rng, lambda *_: True), subsets, rng)
        return choices and self._build_question(path, subsets, *choices, rng)

    def _build_set_index(self) -> RelationSetIndex:
        all_facts, facts = self._read_current_facts()
        if not self._has_explicit_relations:
            unsuitable_relations = list(filter(_UNSUITABLE_RELATION.fullmatch, self._selection.relations))
            facts = self._fact_filter.drop(
                facts, "a vague, lexical or negative relation", pl.col("relation").is_in(unsuitable_relations)
            )
        selection = Selection(self._selection.sources, sorted(facts["relation"].unique()))
        return RelationSetIndex(
            self._graph,
            selection,
            all_facts,
            self._fact_filter.drop_blocked(facts, self._selection),
            self._fact_filter.create_choice_filter(self._selection),
        )

    def _generate(self, rng: random.Random) -> Stream[tuple[Question, bool]]:
        set_index = self._build_set_index()
        bias_filter = AnswerBiasFilter(set_index.concepts.degree)
        form_counts: Counter[Form] = Counter(dict.fromkeys(FORMS, 0))
        active_forms = list(FORMS)
        consecutive_failures = 0
        for path in self._iter_subgraphs(set_index):
            path_sampler = self._create_sampler(set_index, path, rng)
            max_form_count = min(form_counts[form] for form in active_forms) + 2 + form_counts.total() // 1000
            has_yielded = False
            for form in [form for form in FORMS if form_counts[form] < max_form_count]:
                sampler = path_sampler
                if form == _COMPLEMENT_OF_S2 and path_sampler.get_max_size(2) < self._distractor_count:
                    joined = set_index.join_for_larger_overlap(path, self._distractor_count, rng)
                    if joined and self._is_usable(joined, set_index):
                        sampler = self._create_sampler(set_index, joined, rng)
                if choices := self._draw_unbiased_choices(sampler, form, bias_filter, rng):
                    form_counts[form] += 1
                    has_yielded = True
                    question = self._build_question(sampler.path, form, *choices, rng)
                    yield question, self._is_in_validation_split(sampler.path.a, sampler.path.b)
            consecutive_failures = 0 if has_yielded else consecutive_failures + 1
            if consecutive_failures == _MAX_CONSECUTIVE_FAILURES:
                rarest = min(active_forms, key=form_counts.__getitem__)
                active_forms.remove(rarest)
                log.warning("Few subgraphs support the form with subsets %s, so it will be underrepresented.", rarest)
                consecutive_failures = 0
                if not active_forms:
                    return

    def _create_sampler(self, set_index: RelationSetIndex, path: Subgraph, rng: random.Random) -> SubsetSampler:
        is_validation = self._is_in_validation_split(path.a, path.b)
        return SubsetSampler(set_index, path, rng, lambda *names: self._is_in_validation_split(*names) == is_validation)

    def _iter_subgraphs(self, set_index: RelationSetIndex) -> Iterator[Subgraph]:
        """Yield usable subgraphs after prefetching their sets in `set_index`.

        The batch sizes do not depend on `count`, so a shorter run is a prefix of a longer one.
        """
        batch_size = _FIRST_BATCH_SIZE
        paths = self._graph.sample_subgraphs(set_index.selection, self.config.seed, expected=batch_size)
        has_sampled = False
        while batch := list(islice(paths, batch_size)):
            has_sampled = True
            usable = [path for path in batch if self._is_usable(path, set_index)]
            set_index.prefetch_sets(usable)
            yield from usable
            batch_size = _BATCH_SIZE
        if not has_sampled:
            raise NoDataError("nothing was generated: the graph has no path A-R1-B-R2-C over two usable relations")

    def _is_usable(self, path: Subgraph, set_index: RelationSetIndex) -> bool:
        if not (
            set_index.is_fact_allowed(path.a, path.r1, path.b) and set_index.is_fact_allowed(path.b, path.r2, path.c)
        ):
            reason = "use a fact that was dropped"
        elif _CONNECTIVE.search(f"{path.a} {path.c}"):
            reason = "and, or or not in a concept would blur the logic"
        elif self._is_in_validation_split(path.a, path.b) != self._is_in_validation_split(path.b, path.c):
            reason = "their facts lie on both sides of the split"
        else:
            return True
        self.dropped[f"questions: {reason}"] += 1
        return False

    def _draw_unbiased_choices(
        self, sampler: SubsetSampler, form: Form, bias_filter: AnswerBiasFilter, rng: random.Random
    ) -> tuple[str, list[str]] | None:
        for _ in range(_MAX_ATTEMPTS):
            if not (choices := self._draw_choices(sampler, form, rng)):
                self.dropped["questions: the subgraph has too few choices for the form"] += 1
                return None
            if bias_filter.accepts(*choices):
                return choices
        self.dropped["questions: the answer stands out by its length or frequency"] += 1
        return None

    def _draw_choices(self, sampler: SubsetSampler, form: Form, rng: random.Random) -> tuple[str, list[str]] | None:
        distractor_subsets = [subset for subset in (1, 2, 3, 4) if subset not in form]
        if self.config.sampling == "nearest" and distractor_subsets != [4]:
            distractor_subsets = [subset for subset in distractor_subsets if subset != 4]
        if sum(map(sampler.get_max_size, distractor_subsets)) < self._distractor_count:
            return None
        chosen: list[str] = []
        for index in range(1 + self._distractor_count):
            subsets = list(distractor_subsets if index else form)
            weight_by_size = bool(index) and self.config.sampling != "uniform"
            while subsets:
                weights = [sampler.get_max_size(subset) for subset in subsets] if weight_by_size else None
                subset = _choose_subset(subsets, weights, rng)
                if name := sampler.draw_member(subset, chosen):
                    chosen.append(name)
                    break
                subsets.remove(subset)
            else:
                return None
        answer, *distractors = chosen
        return answer, distractors

    def _build_question(
        self, path: Subgraph, form: Form, answer: str, distractors: Sequence[str], rng: random.Random
    ) -> Question:
        text = format_question(form, path, self._graph.relations[path.r1], self._graph.relations[path.r2])
        return build_question(rng, "logic", text, answer, distractors, {**path._asdict(), "subsets": list(form)})


def _choose_subset(subsets: list[int], weights: list[int] | None, rng: random.Random) -> int:
    return rng.choices(subsets, weights)[0] if weights and any(weights) else subsets[int(rng.random() * len(subsets))]
