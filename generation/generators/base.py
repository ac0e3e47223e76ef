"""The base class of the generators: iteration, the validation split and the counts of dropped items."""

import random
from abc import ABC, abstractmethod
from array import array
from collections import Counter
from collections.abc import Generator as Stream
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import polars as pl
from xxhash import xxh3_64_intdigest

from ...storage import Home, NoDataError, ParameterError
from ...storage.files import StrPath, to_path_list
from ...tasks import Question
from ...tasks.decontamination import DecontaminationFilter
from ...tasks.reading import list_task_and_label_paths
from ...text.content_text import TextFilter
from ...text.words import get_content_stems
from ..config import GeneratorConfig
from ..writer import SplitSizes, SplitWriter

MAX_CHOICES = 26
_ROW_BATCH_SIZE = 10_000


class Generator[Item: msgspec.Struct, Config: GeneratorConfig = GeneratorConfig](ABC):
    """An iterable of training items. Every iteration yields the same items and resets `dropped`.

    Iteration raises `NoDataError` if the filters remove every item.

    Args:
        home: The home directory, where the benchmarks that `config.exclude` names are cached.
        config: The options. The built-in generators build it from their keyword arguments.

    Attributes:
        config: The options.
        dropped: The number of items that the last iteration dropped, by reason. A reason starts with `facts:`,
            `sentences:` or `questions:`.

    Raises:
        ParameterError: `validation` is outside [0, 1), or `count` is negative.
        InputError: A file in `exclude` or `blocklist` cannot be read.
    """

    def __init__(self, home: Home, config: Config) -> None:
        if not 0 <= config.validation < 1:
            raise ParameterError(f"`validation` must be at least 0 and less than 1, not {config.validation}")
        if config.count is not None and config.count < 0:
            raise ParameterError(f"`count` must be 0 or more, not {config.count}")
        excluded_paths = to_path_list(config.exclude)
        self.config = config
        self.dropped: Counter[str] = Counter()
        self._home = home
        self._text_filter = TextFilter(config.blocklist, unfiltered=config.unfiltered)
        self._decontamination_filter = DecontaminationFilter(excluded_paths, home) if excluded_paths else None
        self._input_paths: list[StrPath | None] = [*list_task_and_label_paths(*excluded_paths), config.blocklist]
        self._checkpoint_directory: Path | None = None

    @abstractmethod
    def _generate(self, rng: random.Random) -> Stream[tuple[Item, bool]]:
        """Yield each item and whether it is in the validation split, drawing all random numbers from `rng`."""

    def __iter__(self) -> Iterator[Item]:
        return (item for item, is_validation in self.iter_with_split() if not is_validation)

    def iter_with_split(self) -> Iterator[tuple[Item, bool]]:
        """Iterate over the items of both splits.

        Yields:
            Each item, and whether it is in the validation split.

        Raises:
            NoDataError: The filters removed every item.
        """
        self.dropped.clear()
        if self.config.count == 0:
            return
        with closing(self._generate(random.Random(self.config.seed))) as items:
            if not (first := next(items, None)):
                raise self._make_no_items_error()
            yield first
            yield from islice(items, None if self.config.count is None else self.config.count - 1)

    def write(self, output: StrPath, validation_output: StrPath | None = None) -> SplitSizes:
        """Write the items to files. After an interrupted run, the same call reuses the finished shards of text.

        Args:
            output: The file for the training split. Its suffix selects the format, and `-` is standard output.
            validation_output: The file for the validation split. Required if and only if `validation` is above 0.

        Returns:
            The named tuple `(train, validation)`: the number of items in each split.

        Raises:
            ParameterError: The paths conflict with each other, with an input file or with `validation`.
            NoDataError: The filters removed every item, or one split is empty.
            ServiceError: Another process is writing `output`, or the Dask scheduler is unreachable.
        """
        writer = SplitWriter(output, validation_output, self.config)
        writer.check_paths(self._home, self._input_paths)
        with writer.open_checkpoint_directory() as directory:
            self._checkpoint_directory = directory
            try:
                return writer.write_items(self.iter_with_split())
            finally:
                self._checkpoint_directory = None

    def _make_no_items_error(self) -> NoDataError:
        for item_type in ("questions", "sentences"):
            counts = self.dropped.most_common()
            if reasons := [f"{count:,} {reason}" for reason, count in counts if count and reason.startswith(item_type)]:
                return NoDataError(f"nothing was generated: the filters removed {'; '.join(reasons)}")
        return NoDataError("nothing was generated: `text` contains no sentences")

    def _is_in_validation_split(self, *names: str) -> bool:
        """Return whether the item with the concepts `names` is in the validation split.

        The hash covers the sorted stems, so reversed and inflected facts share a split. It ignores the seed, so all
        generators agree.
        """
        if not self.config.validation:
            return False
        key = "\t".join(sorted(" ".join(get_content_stems(name)) for name in names))
        return xxh3_64_intdigest(key.encode()) < self.config.validation * 2**64


def iter_shuffled_rows(facts: pl.DataFrame, rng: random.Random) -> Iterator[tuple[Any, ...]]:
    """Return the rows of `facts` in an order drawn from `rng`, converting them to tuples in lazy batches."""
    order, facts = array("I", range(len(facts))), facts.rechunk()
    rng.shuffle(order)
    starts = range(0, len(order), _ROW_BATCH_SIZE)
    return (row for start in starts for row in facts[order[start : start + _ROW_BATCH_SIZE].tolist()].iter_rows())


def validate_choice_count(choices: int) -> int:
    """Return `choices`, or raise `ParameterError` if it is not from 2 to `MAX_CHOICES`."""
    if not 2 <= choices <= MAX_CHOICES:
        raise ParameterError(f"`choices` must be from 2 to {MAX_CHOICES}, not {choices}")
    return choices


def build_question(
    rng: random.Random,
    kind: str,
    text: str,
    answer: str,
    distractors: Sequence[str],
    evidence: dict[str, Any],
    context: str = "",
) -> Question:
    """Return a `Question` with `text`, `context` and `evidence`, and `answer` and `distractors` shuffled by `rng`.

    Its ID is `kind` and a hash of its content, so that IDs remain unique when outputs are concatenated.
    """
    choices = sorted(distractors, key=lambda _: rng.random())
    label = int(rng.random() * (len(choices) + 1))
    choices.insert(label, answer)
    digest = xxh3_64_intdigest("\t".join([context, text, *choices]).encode())
    return Question(
        id=f"{kind}-{digest:016x}",
        context=context,
        question=text,
        choices=tuple(choices),
        label=label,
        evidence=evidence,
    )
