"""Fact vectors from word vectors, optionally retrofitted to the graph (Faruqui et al. 2015)."""

import re
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import normalize

from ...graph import Graph
from ...graph.graph import Names
from ...storage import InputError
from ...storage.files import StrPath, get_format_suffix
from ...text.words import is_stop_word, split_words
from .encoders import TableFactEncoder
from .indexed_facts import HEAD, RELATION, TAIL, IndexedFacts
from .word_vectors import NUMBERBATCH, WordVectors, extract_word_vectors, read_word_vectors

_RETROFIT_ITERATIONS = 10
_CONTRAST_RELATIONS = re.compile(r"Antonym|DistinctFrom|Not[A-Z]\w+")  # excluded from retrofitting


def word_vector_encoder(
    graph: Graph,
    vectors: StrPath | None = None,
    *,
    retrofit: bool,
    sources: Names = None,
    relations: Names = None,
    unfiltered: bool = False,
) -> TableFactEncoder:
    """Build a fact encoder from word vectors. A phrase without its own vector gets the sum of its words' vectors.

    Args:
        graph: The graph whose concepts and relations to embed.
        vectors: A file in word2vec or GloVe text format, or a Hugging Face model whose input embeddings to use.
            By default, ConceptNet Numberbatch is downloaded.
        retrofit: Whether to move each concept's vector toward those of its neighbors in `graph`.
        sources: The sources to use. The default is all.
        relations: The relations to use. The default is all.
        unfiltered: Whether to include the facts that the content filter blocks.

    Returns:
        The encoder. `metrics["concepts_with_a_vector"]` is the fraction of concepts that `vectors` covers.

    Raises:
        InputError: The `vectors` file is missing, malformed, or contains no word of the graph.
        ModelError: The `vectors` model cannot be loaded.
        ParameterError: A source or relation is unknown.
    """
    facts = IndexedFacts.from_graph(graph, graph.select(sources, relations), unfiltered=unfiltered)
    texts = [*facts.concepts, *(graph.relations[name].format_sentence("", "").strip() for name in facts.relations)]
    vocabulary = {*texts, *(word for text in texts for word in split_words(text))}
    vectors = vectors or NUMBERBATCH.fetch(graph.home.downloads)
    if Path(vectors).is_file():
        word_vectors = read_word_vectors(vectors, vocabulary)
    elif get_format_suffix(vectors) in (".txt", ".vec"):
        raise InputError(vectors, "no such file")
    else:
        word_vectors = extract_word_vectors(str(vectors), vocabulary)
    table = torch.zeros(len(texts), len(next(iter(word_vectors.values()))))
    concept_count = len(facts.concepts)
    for row, (text, vector) in enumerate(zip(texts, table.numpy(), strict=True)):
        # Relations keep their stop words, because "not" changes their meaning.
        vector += _compute_phrase_vector(text, word_vectors, keep_stop_words=row >= concept_count)
    table = normalize(table)
    coverage = float(table[:concept_count].any(1).float().mean())
    if retrofit:
        is_similarity_relation = torch.tensor([not _CONTRAST_RELATIONS.fullmatch(name) for name in facts.relations])
        edges = facts.triples[is_similarity_relation[facts.triples[:, RELATION]]][:, [HEAD, TAIL]]
        table[:concept_count] = retrofit_vectors(table[:concept_count], edges)
    encoder = TableFactEncoder(facts.concepts, facts.relations, table)
    encoder.metrics = {"concepts_with_a_vector": coverage}
    return encoder


def _compute_phrase_vector(text: str, word_vectors: WordVectors, *, keep_stop_words: bool) -> np.ndarray | float:
    if text in word_vectors:
        return word_vectors[text]
    words = [word for word in split_words(text) if word in word_vectors]
    content_words = [word for word in words if keep_stop_words or not is_stop_word(word)]
    return sum((word_vectors[word] for word in content_words or words), 0.0)


def retrofit_vectors(
    original: torch.Tensor, edges: torch.Tensor, iterations: int = _RETROFIT_ITERATIONS
) -> torch.Tensor:
    """Return `original` after `iterations` updates, each the average of a row's original and its neighbors' mean.

    `edges` holds pairs of row indices. A zero row takes its neighbors' mean, and a row without edges is unchanged.
    """
    concept_count = len(original)
    edges = edges[edges[:, 0] != edges[:, 1]]
    pairs = torch.cat([edges @ torch.tensor([concept_count, 1]), edges @ torch.tensor([1, concept_count])]).unique()
    degrees = torch.bincount(pairs // concept_count, minlength=concept_count)
    neighbors, offsets = pairs % concept_count, degrees.cumsum(0) - degrees
    term_counts = (original.any(1).float() + (degrees > 0)).clamp(min=1)[:, None]
    vectors = original
    for _ in range(iterations):
        vectors = (original + torch.nn.functional.embedding_bag(neighbors, vectors, offsets, mode="mean")) / term_counts
    return vectors
