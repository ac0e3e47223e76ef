"""Write generated items to their output files, with checkpoints from which a killed run resumes."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
from filelock import FileLock, Timeout
from tqdm import tqdm

from ..storage import Home, NoDataError, ParameterError, ServiceError
from ..storage.files import STANDARD_STREAM, StrPath, remove_temporary_files
from ..storage.records import open_record_writer
from .config import GeneratorConfig


class SplitSizes(NamedTuple):
    """The number of items written to the `train` and `validation` splits."""

    train: int
    validation: int


class SplitWriter:
    """Writes the training split to `output` and the validation split to `validation_output`, as `config` specifies.

    Raises `ParameterError` if the paths conflict with each other or with `config.validation`.
    """

    def __init__(self, output: StrPath, validation_output: StrPath | None, config: GeneratorConfig) -> None:
        if bool(validation_output) != bool(config.validation):
            raise ParameterError("a validation split requires both `validation` above 0 and `validation_output`")
        if Path(output).is_dir():
            raise ParameterError(f"`output={os.fspath(output)!r}` is a directory; pass a file path")
        self._config = config
        self._outputs = [output, validation_output] if validation_output else [output]
        self._paths = [Path(name) for name in self._outputs]
        if len({path.resolve() for path in self._paths}) < len(self._paths):
            raise ParameterError("`output` and `validation_output` must be different files")

    def check_paths(self, home: Home, input_paths: Sequence[StrPath | None]) -> None:
        """Raise `SensegraphError` if an output would overwrite one of `input_paths` or a file that `home` manages."""
        for path in self._paths:
            home.check_output_path(path, input_paths)

    @contextmanager
    def open_checkpoint_directory(self) -> Iterator[Path | None]:
        """Lock the output and yield the directory for finished shards, or `None` if the output is a stream.

        The directory is deleted on exit, unless the run fails after it saved a shard. Raises `ServiceError` if another
        process holds the lock.
        """
        output = self._paths[0]
        if os.fspath(self._outputs[0]) == STANDARD_STREAM or (output.exists() and not output.is_file()):
            yield None
            return
        directory = output.with_name(f".{output.name}.parts")
        directory.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(directory / "lock", blocking=False):
                for path in self._paths:
                    remove_temporary_files(path)
                yield directory
        except Timeout:
            raise ServiceError(f"another process is writing `output={output}`") from None
        except BaseException:
            if not any(directory.glob("*.shard.gz")):
                shutil.rmtree(directory)
            raise
        shutil.rmtree(directory)

    def write_items(self, items: Iterable[tuple[msgspec.Struct, bool]]) -> SplitSizes:
        """Write `items`, each paired with whether it is a validation item, and return the size of each split.

        Raises `NoDataError`, and leaves existing files unchanged, if one split is empty and the other is not.
        """
        item_counts = [0, 0]
        with ExitStack() as stack:
            writers = [stack.enter_context(open_record_writer(output)) for output in self._outputs]
            for item, is_validation in tqdm(items, "Generating", self._config.count, unit=" items", disable=None):
                writers[is_validation].write(item)
                item_counts[is_validation] += 1
            sizes = SplitSizes(*item_counts)
            if self._config.validation and any(sizes) and not all(sizes):
                raise NoDataError(
                    f"`validation={self._config.validation}` produced an empty split "
                    f"(train={sizes.train}, validation={sizes.validation})"
                )
        return sizes
