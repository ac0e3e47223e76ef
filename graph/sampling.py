"""Seeded sampling of two-hop paths, with `queries/subgraphs.cypher`."""

import random
from collections.abc import Iterator
from dataclasses import asdict
from itertools import count

from .engines.base import Engine, read_query
from .records import Selection, Subgraph

_PRIME = 2_147_483_647  # the modulus in the query
_MAX_WINDOW = 100_000  # edges that one query draws
_MAX_EMPTY_ROUNDS = 12


def sample_subgraphs(
    engine: Engine, selection: Selection, edge_count: int, seed: int, expected_count: int
) -> Iterator[Subgraph]:
    """Yield distinct paths until several rounds find no new one. A round uses every edge once as the first hop.

    Args:
        engine: The engine to query.
        selection: The sources and relations that the paths may use.
        edge_count: The number of edges in `selection`.
        seed: Determines the paths and their order.
        expected_count: How many paths the caller will probably read. It only sizes the first query.
    """
    window = min(3 * expected_count + 100, _MAX_WINDOW)
    seen_hashes: set[int] = set()
    empty_round_count = 0
    for round_number in count():
        rng = random.Random(f"{seed}/{round_number}")
        scale, shift = (1 + int(rng.random() * (_PRIME - 1)) for _ in range(2))
        parameters = {**asdict(selection), "scale": scale, "shift": shift}
        previous_count, low = len(seen_hashes), 0
        while low < _PRIME:
            high = min(_PRIME, low + 1 + _PRIME * window // edge_count)
            rows = engine.run(read_query("subgraphs"), {**parameters, "low": low, "high": high})
            for _draw, *fields in sorted(map(tuple, rows)):
                if hash(path := Subgraph(*fields)) not in seen_hashes:
                    seen_hashes.add(hash(path))
                    yield path
            low, window = high, min(2 * window, _MAX_WINDOW)
        empty_round_count = 0 if len(seen_hashes) > previous_count else empty_round_count + 1
        if empty_round_count == _MAX_EMPTY_ROUNDS or not seen_hashes:
            return
