"""Encoders that convert facts to fixed (untrained) vectors."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import torch
from safetensors.torch import load_file, save_file

from ...graph import Fact
from ...retrieval import RankedFact
from ...retrieval.dense.encoder import SentenceEncoder
from ...retrieval.dense.index import FactIndex, get_fact_vectors
from ...storage import Home
from ...storage.files import StrPath, atomic_path


class FactTable(NamedTuple):
    """Deduplicated fact vectors for several lists of facts.

    Attributes:
        vectors: One float16 row per distinct fact, followed by a row of zeros for padding (index -1).
        rows: For each list, the row indices of its facts.
    """

    vectors: torch.Tensor
    rows: list[list[int]]


class FactEncoder(ABC):
    """The base class of fact encoders. A subclass sets `size` and implements `embed_facts`.

    Attributes:
        size: The length of a fact vector.
        device: The device of the tensors that `encode` returns.
    """

    size: int
    device: torch.device | str = "cpu"

    @abstractmethod
    def embed_facts(self, facts: Sequence[RankedFact]) -> torch.Tensor:
        """Compute one vector per fact.

        Args:
            facts: The facts to embed.

        Returns:
            A tensor of shape (len(facts), size).
        """

    def to(self, device: torch.device | str) -> Self:
        """Set the output device of `encode`.

        Args:
            device: A torch device or its name.

        Returns:
            This encoder.
        """
        self.device = device
        return self

    def encode(self, batch: Sequence[Sequence[RankedFact]]) -> tuple[torch.Tensor, torch.Tensor]:
        """Compute the padded inputs of `KnowledgeAttention`.

        Args:
            batch: One list of facts per example.

        Returns:
            Vectors of shape (batch, k, size) and a mask of shape (batch, k) that is false for padding, where k is the
            length of the longest list, and at least 1.
        """
        vectors, rows = self.build_table(batch)
        k = max(1, *map(len, rows))
        padded = torch.tensor([[*indices, *[-1] * (k - len(indices))] for indices in rows], device=self.device)
        return vectors.to(self.device)[padded].float(), padded >= 0

    def build_table(self, batch: Iterable[Sequence[RankedFact]]) -> FactTable:
        """Embed each distinct fact once.

        Args:
            batch: One list of facts per example.

        Returns:
            The vectors, and each list's row indices.
        """
        row_by_triple: dict[tuple[str, str, str], int] = {}
        distinct_facts: list[RankedFact] = []

        def get_row(fact: RankedFact) -> int:
            row = row_by_triple.setdefault((fact.head, fact.relation, fact.tail), len(distinct_facts))
            if row == len(distinct_facts):
                distinct_facts.append(fact)
            return row

        rows = [list(map(get_row, facts)) for facts in batch]
        vectors = self.embed_facts(distinct_facts).half()
        return FactTable(torch.cat([vectors, vectors.new_zeros(1, self.size)]), rows)


class SentenceFactEncoder(FactEncoder):
    """Embeds a fact's sentence. It reads the vector from the home's index if present, and computes it otherwise.

    Args:
        encoder: A sentence-transformers model name or directory, or a loaded `SentenceEncoder`. The default is
            all-MiniLM-L6-v2.
        home: The data directory whose index to read.
        device: The device on which to load the sentence encoder. The default is CUDA if available.

    Raises:
        ModelError: The sentence encoder cannot be loaded.
    """

    def __init__(
        self,
        encoder: StrPath | SentenceEncoder | None = None,
        *,
        home: StrPath | Home | None = None,
        device: str | None = None,
    ) -> None:
        self._encoder = encoder if isinstance(encoder, SentenceEncoder) else SentenceEncoder(encoder, device)
        self._index = FactIndex.find(Home(home), self._encoder)
        self.size = self._encoder.size

    def embed_facts(self, facts: Sequence[RankedFact]) -> torch.Tensor:
        """Return the sentence embeddings of `facts`, scaled to unit variance, with shape (len(facts), size)."""
        ids, texts = [fact.id for fact in facts], [fact.text for fact in facts]
        return scale_to_unit_variance(torch.from_numpy(get_fact_vectors(ids, texts, self._encoder, self._index)))


class TableFactEncoder(FactEncoder):
    """Concatenates the embeddings of a fact's head, relation and tail. An unknown name maps to zeros.

    Args:
        names: The concept names.
        relation_names: The relation names.
        table: One row for each of `names`, followed by one for each of `relation_names`.

    Attributes:
        metrics: Quality measures from the function that built the table, such as `mrr` from `train_transe`.
    """

    def __init__(self, names: Sequence[str], relation_names: Sequence[str], table: torch.Tensor) -> None:
        self.concepts = {name: row for row, name in enumerate(names)}
        self.relations = {name: row for row, name in enumerate(relation_names, len(names))}
        self.weights = table.half()
        self.size = 3 * table.shape[1]
        self.metrics: dict[str, float] = {}

    def embed_facts(self, facts: Sequence[Fact]) -> torch.Tensor:
        """Return the concatenated embeddings of `facts`, scaled to unit variance, with shape (len(facts), size)."""
        rows = [
            [self.concepts.get(fact.head, -1), self.relations.get(fact.relation, -1), self.concepts.get(fact.tail, -1)]
            for fact in facts
        ]
        indices = torch.tensor(rows, dtype=torch.long).reshape(-1, 3)
        return scale_to_unit_variance(self.weights[indices] * (indices >= 0)[..., None]).flatten(1)

    def save(self, path: StrPath) -> None:
        """Write the table, its names and its metrics atomically.

        Args:
            path: The safetensors file to write.
        """
        names = bytearray(msgspec.json.encode([list(self.concepts), list(self.relations), self.metrics]))
        with atomic_path(path) as temporary_path:
            save_file({"table": self.weights, "names": torch.frombuffer(names, dtype=torch.uint8)}, temporary_path)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read an encoder that `save` wrote.

        Args:
            path: The safetensors file.

        Returns:
            The encoder.

        Raises:
            FileNotFoundError: `path` does not exist.
        """
        tensors = load_file(Path(path))
        concepts, relations, metrics = msgspec.json.decode(tensors["names"].numpy().tobytes())
        encoder = cls(concepts, relations, tensors["table"])
        encoder.metrics = metrics
        return encoder


def scale_to_unit_variance(vectors: torch.Tensor) -> torch.Tensor:
    """Return `vectors` with norm sqrt(size), like an encoder's hidden states. Unit norm is too small to learn from."""
    return torch.nn.functional.normalize(vectors.float(), dim=-1) * vectors.shape[-1] ** 0.5
