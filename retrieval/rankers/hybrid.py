"""The `hybrid` ranker: rerank the `graph` ranker's candidates and the index's nearest facts by cosine similarity."""

import logging
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ...graph import Graph
from ...graph.graph import Names
from ...storage.files import StrPath
from ...text.lexicon import is_person_name
from ...text.words import get_content_stems
from ..dense.encoder import SentenceEncoder
from ..dense.index import FactIndex, find_positions, get_fact_vectors
from ..dense.search import NearestNeighborSearch
from ..filtering.content_filter import remove_blocked_facts
from ..lexical.idf import Idf
from ..results import Facts, RankedFact
from .neighbor_score import (
    SIMILARITY_RELATIONS,
    TAXONOMIC_RELATIONS,
    Candidate,
    FactRow,
    NeighborScoreRanker,
    NeighborScores,
)

WEIGHTS = {
    "cosine": 1.0,
    "neighbor_score": 0.05,
    "outgoing": 0.18,
    "taxonomic": -0.28,
    "repeats_question": -0.25,
    "event": -0.05,
}
"""The weight of each feature, tuned on training splits by benchmarks/tune_hybrid_ranker.py."""

log = logging.getLogger(__name__)
_GRAPH_CANDIDATE_COUNT = 300
_INDEX_CANDIDATE_COUNT = 100
_MIN_GRAPH_K = 50
_BATCH_SIZE = 256
_SCORE_SMOOTHING = 0.01  # added to a neighbor's score, relative to the highest, before taking the logarithm
_EVENT_SUBJECT = "PersonX"
_WORD_PATTERN = re.compile(r"[^\W\d_]+")


class CandidateSet(NamedTuple):
    """The candidates of one question, with their features and the IDF of each keyword."""

    candidates: list[Candidate]
    features: np.ndarray
    """Of shape (candidates, len(WEIGHTS))."""
    keywords: dict[str, float]


class HybridRanker:
    """A `BatchRanker` that scores lexical and dense candidates with a linear model. It takes `Retriever`'s parameters.

    ATOMIC's events are searched separately, with a query in which people's names are replaced by PersonX and PersonY.
    Raises `NoIndexError` if the index of `encoder` is missing or does not cover the selected sources.
    """

    def __init__(
        self,
        graph: Graph,
        sources: Names,
        relations: Names,
        idf: Idf,
        k: int,
        encoder: StrPath | SentenceEncoder | None = None,
        device: str | None = None,
        *,
        unfiltered: bool = False,
    ) -> None:
        self._graph, self._k = graph, k
        self._graph_ranker = NeighborScoreRanker(
            graph, sources, relations, idf, max(k, _MIN_GRAPH_K), unfiltered=unfiltered
        )
        selection = self._graph_ranker.selection
        if not isinstance(encoder, SentenceEncoder):
            encoder = SentenceEncoder(encoder, device)
        self._index = FactIndex(graph.home, encoder)
        self._index.check_coverage(graph, selection)
        facts = graph.facts(selection)
        if not unfiltered:
            facts = remove_blocked_facts(graph, facts, selection)
        # Stored in Arrow, because polars hangs in a forked worker.
        self._facts = facts.select(FactRow.__struct_fields__).to_arrow().combine_chunks()
        self._ids = facts["id"].to_numpy()
        rows, event_mask = self._index.get_row_indexes(self._ids), facts["head"].str.contains(_EVENT_SUBJECT).to_numpy()
        if unindexed := sorted(set(selection.relations) - self._index.manifest.templates.keys()):
            log.warning(
                "The index does not include %s, so those facts are found only by keyword.", ", ".join(unindexed)
            )
        self._searches = {
            is_event: NearestNeighborSearch(self._index, search_rows)
            for is_event in (False, True)
            if len(search_rows := rows[(rows >= 0) & (event_mask == is_event)])
        }

    def rank(self, questions: Sequence[Sequence[str]]) -> Iterator[Facts]:
        """Yield the top `k` facts for each of `questions`, each of which is a sequence of texts."""
        weights = np.array(list(WEIGHTS.values()))
        return (self.select_top_facts(candidate_set, weights) for candidate_set in self.find_candidates(questions))

    def find_candidates(self, questions: Sequence[Sequence[str]]) -> Iterator[CandidateSet]:
        """Yield the candidates and their features for each of `questions`."""
        neighbor_scores = self._graph_ranker.score_neighbors(questions)
        search_k = max(_INDEX_CANDIDATE_COUNT, 2 * self._k)
        for start in range(0, len(questions), _BATCH_SIZE):
            texts = [" ".join(" ".join(texts).split()) for texts in questions[start : start + _BATCH_SIZE]]
            queries = self._encode_queries(texts)
            results = [search.search(queries[int(is_event)], search_k) for is_event, search in self._searches.items()]
            for index, (text, scores) in enumerate(zip(texts, neighbor_scores, strict=False)):
                rows = [row for result in results for row in result[index].tolist()] if text else []
                yield self._build_candidate_set(text, queries[:, index], self._index.ids[rows], scores)

    def _encode_queries(self, texts: list[str]) -> np.ndarray:
        """Return vectors of shape (2, texts, dimension): first for ordinary facts, then for events."""
        variants = [texts, list(map(replace_person_names, texts)) if True in self._searches else texts]
        row_by_text = {text: row for row, text in enumerate(dict.fromkeys(chain(*variants)))}
        vectors = self._index.encoder.encode_queries(list(row_by_text))
        return vectors[[[row_by_text[text] for text in variant] for variant in variants]]

    def _build_candidate_set(
        self, text: str, queries: np.ndarray, nearest_ids: np.ndarray, scores: NeighborScores
    ) -> CandidateSet:
        candidates = self._merge_candidates(nearest_ids, scores)
        facts = [candidate.fact for candidate in candidates]
        sentences = list(map(self._format_sentence, facts))
        vectors = get_fact_vectors([fact.id for fact in facts], sentences, self._index.encoder, self._index)
        fact_cosines, event_cosines = (vectors.astype(np.float32) @ queries.T).T
        totals = np.array([scores.totals.get(item.neighbor, 0.0) if item.keyword else 0.0 for item in candidates])
        event_mask, stems = [_EVENT_SUBJECT in fact.head for fact in facts], set(get_content_stems(text))
        features = [  # in the order of WEIGHTS
            np.where(event_mask, event_cosines, fact_cosines),
            np.log(_SCORE_SMOOTHING + totals / max(scores.totals.values(), default=1)),
            [candidate.neighbor == candidate.fact.tail for candidate in candidates],
            [fact.relation in TAXONOMIC_RELATIONS or fact.relation in SIMILARITY_RELATIONS for fact in facts],
            [stems.issuperset(get_content_stems(candidate.neighbor)) for candidate in candidates],
            event_mask,
        ]
        return CandidateSet(candidates, np.array(features, np.float32).T, scores.keywords)

    def _merge_candidates(self, nearest_ids: np.ndarray, scores: NeighborScores) -> list[Candidate]:
        """Return the top candidates of `scores`, followed by the facts of `nearest_ids` that are not among them."""
        keywords = {name: neighborhood.keyword for neighborhood in scores.neighborhoods for name in neighborhood.names}
        graph_candidates = scores.get_top_candidates(max(_GRAPH_CANDIDATE_COUNT, 2 * self._k))
        candidates = {candidate.fact.id: candidate for candidate in graph_candidates}
        columns = self._facts.take(find_positions(self._ids, nearest_ids)).to_pydict().values()
        for fact in map(FactRow, *columns, strict=True):
            matches_only_tail = fact.tail in keywords and fact.head not in keywords
            concept, neighbor = (fact.tail, fact.head) if matches_only_tail else (fact.head, fact.tail)
            candidates.setdefault(fact.id, Candidate(fact, neighbor, keywords.get(concept, "")))
        return list(candidates.values())

    def select_top_facts(self, candidate_set: CandidateSet, weights: np.ndarray) -> Facts:
        """Score `candidate_set` with the feature `weights` and return the top `k` facts, one for each neighbor."""
        scores = (candidate_set.features.astype(float) @ weights).round(4)
        facts_by_neighbor: dict[str, RankedFact] = {}
        for index in np.argsort(-scores, kind="stable").tolist():
            candidate = candidate_set.candidates[index]
            if candidate.neighbor not in facts_by_neighbor:
                fact, score = candidate.fact, float(scores[index])
                text = self._format_sentence(fact)
                facts_by_neighbor[candidate.neighbor] = RankedFact(
                    fact.head, fact.relation, fact.tail, fact.weight, fact.source, candidate.keyword, score, text
                )
                if len(facts_by_neighbor) == self._k:
                    break
        return Facts(facts_by_neighbor.values(), candidate_set.keywords)

    def _format_sentence(self, fact: FactRow) -> str:
        return self._graph.relations[fact.relation].format_sentence(fact.head, fact.tail)


def replace_person_names(text: str) -> str:
    """Return `text` with PersonX, PersonY and PersonZ for people's names, which would dominate its embedding."""
    placeholders: dict[str, str] = {}

    def replace_word(match: re.Match[str]) -> str:
        word = match.group()
        if not (word.istitle() and is_person_name(word)):
            return word
        return placeholders.setdefault(word, f"Person{'XYZ'[min(len(placeholders), 2)]}")

    return _WORD_PATTERN.sub(replace_word, text)
