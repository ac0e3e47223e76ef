"""An attention model's `knowledge/` directory: a home that holds the selected facts, plus their encoder."""

import logging
import random
import shutil
from collections.abc import Sequence
from contextlib import closing
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import msgspec
import torch
from safetensors.torch import load_file, save

from ...graph import Graph
from ...retrieval import RankedFact, Retriever
from ...retrieval.dense.builder import index_facts
from ...retrieval.dense.encoder import SentenceEncoder
from ...retrieval.dense.index import FactIndex
from ...storage import Home
from ...storage.files import StrPath, atomic_write, compute_checksum
from ...storage.home import Manifest
from ...storage.runs import compute_fingerprint
from ...tasks import Question
from ...tasks.decontamination import list_concept_pairs
from ...text.words import get_content_stems
from ..config import Settings
from ..metadata import compute_model_identity
from .encoders import FactEncoder, FactTable, SentenceFactEncoder, TableFactEncoder
from .retrofit import word_vector_encoder
from .selection import select_facts
from .transe import train_transe
from .word_vectors import NUMBERBATCH

log = logging.getLogger(__name__)
_ENCODER_DIRECTORY, _TABLE_FILE = "encoder", "vectors.safetensors"


def write_knowledge(directory: Path, graph: Graph, settings: Settings, model: StrPath, device: str) -> None:
    """Store the facts of `graph` that `settings` select in `directory`, with their encoder and indexes.

    Everything else is derived from that copy, so no other fact can reach the saved model. `model` is the default source
    of retrofitted vectors, and `device` is where the encoder runs. Raises the errors of `select_facts`.
    """
    selected, model_home = select_facts(graph, settings), Home(directory)
    model_home.facts.mkdir(parents=True)
    for source, facts in selected:
        facts.write_parquet(model_home.facts / source.facts_file)
    sources = [source for source, _ in selected]
    log.info("Facts saved in the model: %s.", ", ".join(f"{source.facts:,} of {source.name}" for source in sources))
    model_home.commit(Manifest(compute_fingerprint(sources), sources))
    with Graph.open(model_home, "embedded") as model_graph:
        if settings.uses_sentences:
            encoder = SentenceEncoder(settings.encoder, device)
            encoder.save(directory / _ENCODER_DIRECTORY)
            # Attention can embed retrieved facts on demand, but the hybrid ranker needs an index of all facts.
            if (index := FactIndex.find(graph.home, encoder)) or settings.ranker == "hybrid":
                selection = model_graph.select(
                    None, model_graph.relations if settings.relations else None, informative=True
                )
                saved_encoder = SentenceEncoder(directory / _ENCODER_DIRECTORY, device)
                index_facts(model_graph, selection, saved_encoder, reuse=index, compress=settings.ranker == "hybrid")
        if settings.attention != "sentence":
            table_path = _get_or_build_table(model_graph, graph.home, settings, model, device)
            shutil.copyfile(table_path, directory / _TABLE_FILE)
        if settings.ranker in ("graph", "hybrid"):
            # Build the concept name index now, because the saved model may be read-only.
            Retriever(model_graph, relations=model_graph.relations, unfiltered=True)


def _get_or_build_table(graph: Graph, cache: Home, settings: Settings, model: StrPath, device: str) -> Path:
    """Return the path of the embedding table for all facts of `graph`, cached in `cache` under a hash of the facts."""
    vectors = settings.vectors or (model if settings.attention == "retrofit" else None)
    vectors_id, _ = compute_model_identity(vectors)
    key = compute_fingerprint(graph.home.read_manifest().id, graph.relations, vectors_id)
    path = cache.indexes / f"{settings.attention}-{key}.safetensors"
    if not path.exists():
        if settings.attention == "transe":
            train_transe(graph, device=device, unfiltered=True).save(path)
        else:
            vectors = vectors or NUMBERBATCH.fetch(cache.downloads)
            word_vector_encoder(graph, vectors, retrofit=settings.attention == "retrofit", unfiltered=True).save(path)
    return path


class KnowledgeStore:
    """Retrieves and encodes the facts of a saved model.

    The content filter was applied when the facts were stored, so later changes to it cannot change a score.

    Args:
        directory: The model's `knowledge/` directory.
        settings: The model's training settings.
        device: The device of the sentence encoder, if one is used.
        is_legacy_format: True for formats 1 and 2. They also store the relations that `settings` exclude, and were
            trained on embeddings without query or document prompts.

    Attributes:
        encoder: The fact encoder.
    """

    def __init__(
        self, directory: Path, settings: Settings, device: str | None = None, *, is_legacy_format: bool = False
    ) -> None:
        self._settings, self._graph = settings, Graph.open(directory, "embedded")
        relations = settings.relations if is_legacy_format else self._graph.relations
        self._selection = self._graph.select(None, relations, informative=settings.ranker != "paper")
        sentence_encoder = None
        if settings.uses_sentences:
            sentence_encoder = SentenceEncoder(directory / _ENCODER_DIRECTORY, device, use_prompts=not is_legacy_format)
        self._retriever = None
        if settings.ranker != "random":
            self._retriever = Retriever(
                self._graph,
                settings.ranker,
                settings.k,
                sources=self._selection.sources,
                relations=self._selection.relations,
                encoder=sentence_encoder if settings.ranker == "hybrid" else None,
                device=device,
                unfiltered=True,
            )
        self.encoder: FactEncoder = (
            SentenceFactEncoder(sentence_encoder, home=directory)
            if settings.attention == "sentence"
            else TableFactEncoder.load(directory / _TABLE_FILE)
        )

    def retrieve_facts(self, questions: Sequence[Question]) -> list[list[RankedFact]]:
        """Return the facts for each of `questions`, without those that reveal a generated question's answer."""
        # Query generated questions without choices. Otherwise the choice whose fact was removed would reveal the label.
        queries = [
            msgspec.structs.replace(question, choices=()) if list_concept_pairs(question) else question
            for question in questions
        ]
        results = self._retriever.retrieve_many(queries) if self._retriever else self._sample_random_facts(queries)
        return [remove_evidence_facts(question, facts) for question, facts in zip(questions, results, strict=True)]

    def _sample_random_facts(self, questions: Sequence[Question]) -> list[list[RankedFact]]:
        """Return `k` random facts for each of `questions`, seeded by its text. This is the control condition."""
        facts = self._graph.facts(self._selection).select("head", "relation", "tail", "weight", "source")
        relations, k = self._graph.relations, min(self._settings.k, len(facts))
        samples = (random.Random(repr(question.get_texts())).sample(range(len(facts)), k) for question in questions)
        return [
            [
                RankedFact(
                    head, relation, tail, weight, source, "", 0.0, relations[relation].format_sentence(head, tail)
                )
                for head, relation, tail, weight, source in facts[rows].iter_rows()
            ]
            for rows in samples
        ]

    def close(self) -> None:
        """Close the graph."""
        self._graph.close()


def load_training_facts(
    directory: Path, settings: Settings, questions: Sequence[Question], cache: Home, device: str
) -> FactTable:
    """Return the table of facts that the store in `directory` retrieves for `questions` under `settings`.

    The encoder runs on `device`. The result is cached in `cache` for other seeds and for resumed runs.
    """
    key = compute_fingerprint(
        version("sensegraph"),
        msgspec.to_builtins(questions, enc_hook=str),
        [settings.ranker, settings.k, settings.relations, settings.attention],
        compute_checksum(directory / "home.json"),
        _compute_encoder_checksums(directory),
    )
    path = cache.indexes / f"retrieved-{key}.safetensors"
    if not path.exists():
        with closing(KnowledgeStore(directory, settings, device)) as store:
            vectors, rows = store.encoder.build_table(store.retrieve_facts(questions))
        padded = torch.tensor([[*indices, *[-1] * (settings.k - len(indices))] for indices in rows], dtype=torch.int32)
        with atomic_write(path) as stream:
            stream.write(save({"vectors": vectors, "rows": padded}))
    tensors = load_file(path)
    return FactTable(tensors["vectors"], [[row for row in indices if row >= 0] for indices in tensors["rows"].tolist()])


def _compute_encoder_checksums(directory: Path) -> list[str]:
    return [compute_checksum(path) for path in sorted(directory.rglob("*.safetensors"))]


def have_same_encoder(first_directory: Path, second_directory: Path) -> bool:
    """Return whether the stores in `first_directory` and `second_directory` have identical encoder weights."""
    return _compute_encoder_checksums(first_directory) == _compute_encoder_checksums(second_directory)


def read_table_metrics(directory: Path) -> dict[str, float]:
    """Return the metrics of the embedding table in `directory`, or an empty dict if it has no table."""
    return TableFactEncoder.load(directory / _TABLE_FILE).metrics if (directory / _TABLE_FILE).exists() else {}


def remove_evidence_facts(question: Question, facts: Sequence[RankedFact]) -> list[RankedFact]:
    """Return `facts` without those that connect two evidence concepts or choices of a generated `question`.

    The comparison ignores relation, direction and inflection.
    """
    if not (pairs := list_concept_pairs(question)):
        return list(facts)
    stems = {get_content_stems(name) for name in chain(*pairs, question.choices)}
    return [
        fact for fact in facts if not (get_content_stems(fact.head) in stems and get_content_stems(fact.tail) in stems)
    ]
