"""`Retriever`, the entry point for ranking the facts of a text or a question."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Self

from ..graph import Graph
from ..graph.graph import Names
from ..storage import Home
from ..storage.errors import ParameterError
from ..storage.files import StrPath
from ..tasks import Question, read_questions, to_questions
from .lexical.idf import FittedIdf, get_general_idf
from .rankers.base import BatchRanker, Ranker
from .rankers.custom import CustomRankerAdapter
from .rankers.registry import DEFAULT_RANKER, DENSE_RANKER_NAMES, RANKER_NAMES, RankerName, load_ranker_class
from .results import Facts
from .revisions import RevisionCache, freeze_names

if TYPE_CHECKING:
    from .dense.encoder import SentenceEncoder

MAX_K = 10_000

# A small first batch gives the first result quickly, and large later batches amortize the queries.
_FIRST_BATCH_SIZE, _BATCH_SIZE = 8, 50_000


class Retriever:
    """Finds the facts that are relevant to a question.

    One retriever can serve many threads, and the workers of a DataLoader whether they fork or spawn. Each call uses
    the facts that are loaded at that time. As a context manager, it closes its graph on exit.

    Args:
        graph: An open graph.
        ranker: `"graph"`, `"hybrid"`, `"paper"`, or an object that implements `Ranker`.
        k: The maximum number of facts for a question, from 1 to 10,000.
        sources: The names of the sources to use. The default depends on the ranker.
        relations: The names of the relations to use. The default depends on the ranker.
        idf_from: A task file, a benchmark's name or questions to fit the IDF on. The default is general English.
        choices: Whether the choices of a `Question` are part of the query.
        encoder: For `"hybrid"`: the name or directory of a sentence-transformers model, or a `SentenceEncoder`.
        device: For `"hybrid"`: the torch device on which a named `encoder` is loaded.
        unfiltered: Turn the content filter off.

    Raises:
        ParameterError: If `ranker`, `k`, `sources` or `relations` is invalid, or `ranker` does not use `encoder`.
        InputError: If `idf_from` cannot be read.
        NoDataError: If no facts are loaded, or the index that `"hybrid"` needs is missing or out of date.
        ModelError: If `encoder` cannot be loaded.
        DependencyError: If `"hybrid"` is used without the `models` extra.
    """

    def __init__(
        self,
        graph: Graph,
        ranker: RankerName | Ranker = DEFAULT_RANKER,
        k: int = 30,
        *,
        sources: Names = None,
        relations: Names = None,
        idf_from: StrPath | Iterable[Question] | None = None,
        choices: bool = True,
        encoder: StrPath | SentenceEncoder | None = None,
        device: str | None = None,
        unfiltered: bool = False,
    ) -> None:
        if ranker not in RANKER_NAMES and (isinstance(ranker, type) or not isinstance(ranker, Ranker)):
            raise ParameterError(
                f"no ranker is named {ranker!r}; `ranker` must be one of {', '.join(RANKER_NAMES)}"
                if isinstance(ranker, str)
                else f"`ranker` must be a name or an instance with a rank method, not {ranker!r}"
            )
        is_dense = ranker in DENSE_RANKER_NAMES
        if encoder and not is_dense:
            raise ParameterError("`encoder` has no effect without `ranker='hybrid'`")
        if not 1 <= k <= MAX_K:
            raise ParameterError(f"`k` must be from 1 to {MAX_K:,}, not {k}")
        if isinstance(idf_from, str | os.PathLike):
            idf_from = read_questions(idf_from, labels=False, home=graph.home)
        idf = get_general_idf if idf_from is None else FittedIdf(idf_from)
        self.graph = graph
        self.choices = choices
        factory = load_ranker_class(ranker) if isinstance(ranker, str) else partial(CustomRankerAdapter, ranker)
        options = {"unfiltered": unfiltered} | ({"encoder": encoder, "device": device} if is_dense else {})
        create_ranker = partial(factory, graph, freeze_names(sources), freeze_names(relations), idf, k, **options)
        self._ranker: RevisionCache[BatchRanker] = RevisionCache(graph, create_ranker, fork_safe=not is_dense)
        self._ranker.get_value()

    @classmethod
    def open(
        cls,
        ranker: RankerName | Ranker = DEFAULT_RANKER,
        k: int = 30,
        *,
        home: StrPath | Home | None = None,
        graph: str | None = None,
        sources: Names = None,
        relations: Names = None,
        idf_from: StrPath | Iterable[Question] | None = None,
        choices: bool = True,
        encoder: StrPath | SentenceEncoder | None = None,
        device: str | None = None,
        unfiltered: bool = False,
    ) -> Self:
        """Open a graph and create a retriever for it.

        Args:
            ranker: `"graph"`, `"hybrid"`, `"paper"`, or an object that implements `Ranker`.
            k: The maximum number of facts for a question, from 1 to 10,000.
            home: The data directory, as in `Graph.open`.
            graph: The graph engine, as in `Graph.open`.
            sources: The names of the sources to use. The default depends on the ranker.
            relations: The names of the relations to use. The default depends on the ranker.
            idf_from: A task file, a benchmark's name or questions to fit the IDF on. The default is general English.
            choices: Whether the choices of a `Question` are part of the query.
            encoder: For `"hybrid"`: the name or directory of a sentence-transformers model, or a `SentenceEncoder`.
            device: For `"hybrid"`: the torch device on which a named `encoder` is loaded.
            unfiltered: Turn the content filter off.

        Returns:
            The retriever. Close it, or use it as a context manager.

        Raises:
            SensegraphError: The errors of `Graph.open` and of the constructor.
        """
        opened_graph = Graph.open(home, graph)
        try:
            return cls(
                opened_graph,
                ranker,
                k,
                sources=sources,
                relations=relations,
                idf_from=idf_from,
                choices=choices,
                encoder=encoder,
                device=device,
                unfiltered=unfiltered,
            )
        except BaseException:
            opened_graph.close()
            raise

    def retrieve(self, question: str | Question) -> Facts:
        """Rank the facts for one question.

        Args:
            question: A text, or a `Question`, whose choices are used unless `choices=False`.

        Returns:
            At most `k` facts, by descending score. `keywords` maps each keyword to its IDF.

        Raises:
            SensegraphError: If a query fails, or a load or an unload has made the constructor's arguments invalid.
        """
        return next(self._ranker.get_value().rank([self._get_texts(question)]))

    def retrieve_many(self, questions: Iterable[str | Question] | Any) -> Iterator[Facts]:
        """Rank the facts for many questions, lazily and in batches.

        Args:
            questions: An iterable of strings, `Question`s or dict rows, or a pandas, polars or Arrow table.

        Yields:
            The result of `retrieve` for each question, in order.

        Raises:
            InputError: If a row contains no question.
            TypeError: If `questions` is a single string.
            SensegraphError: The errors of `retrieve`.
        """
        if isinstance(questions, str):
            raise TypeError("`questions` must be an iterable of questions, not a string; use retrieve for one")
        texts = map(self._get_texts, to_questions(questions))
        batch_size = _FIRST_BATCH_SIZE
        while batch := list(islice(texts, batch_size)):
            yield from self._ranker.get_value().rank(batch)
            batch_size = _BATCH_SIZE

    def _get_texts(self, question: str | Question) -> tuple[str, ...]:
        return (question,) if isinstance(question, str) else question.get_texts(choices=self.choices)

    def close(self) -> None:
        """Close the graph."""
        self.graph.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
