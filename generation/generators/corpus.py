"""Facts as sentences, for masked-language-model pre-training (Chang et al. 2020, section 3.2)."""

import os
import random
from collections.abc import Callable, Iterable, Sequence
from collections.abc import Generator as Stream
from functools import partial
from itertools import accumulate, islice
from typing import Any, NamedTuple

import polars as pl

from ...graph import Graph
from ...graph.relations import split_template
from ...retrieval import Retriever
from ...retrieval.filtering.content_filter import FILTERED_KINDS
from ...retrieval.revisions import RevisionCache
from ...storage.files import StrPath
from ...tasks import FactSentence, Question, read_questions
from ...tasks.reading import list_task_and_label_paths
from ...text.lexicon import get_pos_tag
from ..config import CorpusConfig
from ..person_names import PersonNameSubstituter, get_last_names
from .base import iter_shuffled_rows
from .graph_generator import GraphGenerator

EVENT_BLANK = "___"
BlankFiller = Callable[[Sequence[str]], list[list[str]]]
"""Takes sentences, and returns for each one a word for every `___` in it."""

_BATCH_SIZE = 4096
_INFINITIVE_VERBS = (" needed ", " wanted ", " wants ", " want ")


class _SentenceParts(NamedTuple):
    """A sentence, split at the boundaries of its two concepts."""

    prefix: str
    first_concept: str
    infix: str
    second_concept: str
    suffix: str

    @property
    def has_blank(self) -> bool:
        return EVENT_BLANK in self.first_concept + self.second_concept

    def fill_blanks(self, words: Iterable[str]) -> _SentenceParts:
        parts = list(self)
        for word in words:
            index = next(index for index, part in enumerate(parts) if EVENT_BLANK in part)
            parts[index] = parts[index].replace(EVENT_BLANK, word, 1)
        return _SentenceParts(*parts)


class Corpus(GraphGenerator[FactSentence, CorpusConfig]):
    """Generates one `FactSentence` per fact.

    Args:
        graph: The graph that provides the facts.
        questions: A task file or `Question` objects. If given, only the facts retrieved for them are used.
        fill_blanks: Returns the words for the `___` blanks of ATOMIC events, such as a `MaskedBlankFiller`. Without it,
            facts with a blank are dropped.
        device: The device of the ranker's sentence encoder.
        **options: The other fields of `CorpusConfig`: `ranker`, `encoder`, `k`, `sources`, `relations` and those of
            `GeneratorConfig`.

    Raises:
        ParameterError: An option is out of range, or `sources` or `relations` contains an unknown name.
        InputError: An input file is missing or cannot be read.
    """

    def __init__(
        self,
        graph: Graph,
        questions: StrPath | Iterable[Question] | None = None,
        *,
        fill_blanks: BlankFiller | None = None,
        device: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(graph, CorpusConfig(questions=questions, **options))
        self._fill_blanks = fill_blanks
        self._retrieved_ids: RevisionCache[list[int]] | None = None
        if isinstance(questions, str | os.PathLike):
            self._input_paths += list_task_and_label_paths(questions)
            questions = read_questions(questions, labels=False, home=graph.home)
        if questions is not None:
            retriever = Retriever(
                graph,
                self.config.ranker,
                self.config.k,
                sources=self._sources,
                relations=self._relations,
                encoder=self.config.encoder,
                device=device,
                unfiltered=self.config.unfiltered,
            )
            self._retrieved_ids = RevisionCache(graph, partial(_retrieve_ids, retriever, list(questions)))

    def _generate(self, rng: random.Random) -> Stream[tuple[FactSentence, bool]]:
        self._refresh_selection()
        facts = self._graph.facts(self._selection)
        if self._retrieved_ids is not None:
            facts = self._fact_filter.drop(
                facts, "not retrieved for any question", ~pl.col("id").is_in(self._retrieved_ids.get_value())
            )
        facts = self._fact_filter.drop(facts, "only say what fills a blank", pl.col("relation") == "isFilledBy")
        if not self._fill_blanks:
            has_blank = pl.any_horizontal(pl.col("head", "tail").str.contains(EVENT_BLANK))
            facts = self._fact_filter.drop(facts, "hold a blank, and no model was given to fill it", has_blank)
        facts = self._fact_filter.drop_blocked(facts, self._selection)
        rows = iter_shuffled_rows(facts.select("head", "relation", "tail", "id", "source"), rng)
        while batch := list(islice(rows, min(_BATCH_SIZE, self.config.count or _BATCH_SIZE))):
            sentences = [self._build_sentence_parts(head, relation, tail, rng) for head, relation, tail, *_ in batch]
            self._fill_sentence_blanks(sentences)
            for (head, relation, tail, fact_id, source), parts in zip(batch, sentences, strict=True):
                text = "".join(parts)
                is_exempt = self._graph.sources[source].kind not in FILTERED_KINDS
                if EVENT_BLANK in head + tail and (
                    reason := self._text_filter.find_block_reason(text, exempt=is_exempt)
                ):
                    self.dropped[f"sentences: with the blank filled, {reason}"] += 1
                    continue
                first_start, first_end, second_start, second_end, _ = accumulate(map(len, parts))
                head_span, tail_span = (first_start, first_end), (second_start, second_end)
                _, first_slot, _, _, _ = split_template(self._graph.relations[relation].template)
                if first_slot == "{tail}":
                    head_span, tail_span = tail_span, head_span
                evidence = {"fact": [head, relation, tail]}
                yield (
                    FactSentence(f"corpus-{fact_id:016x}", text, head_span, tail_span, evidence),
                    self._is_in_validation_split(head, tail),
                )

    def _build_sentence_parts(self, head: str, relation: str, tail: str, rng: random.Random) -> _SentenceParts:
        """Fill the template of `relation` with `head` and `tail`, and replace PersonX with a name from `rng`."""
        prefix, first_slot, infix, _, suffix = split_template(self._graph.relations[relation].template)
        first, second = (head, tail) if first_slot == "{head}" else (tail, head)
        if infix.endswith(_INFINITIVE_VERBS) and get_pos_tag(second.partition(" ")[0]) == "VB":
            infix += "to "  # many ATOMIC tails omit it
        if not (second + suffix).endswith((".", "!", "?")):
            suffix += "."
        parts = (prefix, first, infix, second, suffix)
        if "Person" in "".join(parts):
            return _SentenceParts._make(map(PersonNameSubstituter(get_last_names(), rng), parts))
        return _SentenceParts._make(parts)

    def _fill_sentence_blanks(self, sentences: list[_SentenceParts]) -> None:
        """Fill the blanks of `sentences` in place, with one call of `fill_blanks`."""
        if self._fill_blanks and (indexes := [index for index, parts in enumerate(sentences) if parts.has_blank]):
            texts = ["".join(sentences[index]) for index in indexes]
            for index, words in zip(indexes, self._fill_blanks(texts), strict=True):
                sentences[index] = sentences[index].fill_blanks(words)


def _retrieve_ids(retriever: Retriever, questions: Sequence[Question]) -> list[int]:
    return [fact.id for fact in {fact for facts in retriever.retrieve_many(questions) for fact in facts}]
