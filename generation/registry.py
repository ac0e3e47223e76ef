"""The generator classes, by the kind names that the command line and recipes use."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..graph import Graph
from ..storage import Home
from ..storage.files import StrPath
from .generators.ams import Ams
from .generators.base import Generator
from .generators.corpus import Corpus
from .generators.logic import Logic
from .generators.masked import Masked
from .generators.qa import FactQuestions

GENERATOR_CLASSES = {"ams": Ams, "logic": Logic, "qa": FactQuestions, "corpus": Corpus, "masked": Masked}


@contextmanager
def open_generator(
    kind: str, home: StrPath | Home | None, graph: str | None, **options: Any
) -> Iterator[Generator[Any, Any]]:
    """Yield the generator `kind`, constructed with `options`, and keep `graph` of `home` open if it uses one."""
    if kind == "masked":
        yield Masked(home=home, **options)
        return
    with Graph.open(home, graph) as opened_graph:
        yield GENERATOR_CLASSES[kind](opened_graph, **options)
