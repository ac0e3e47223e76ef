"""A run's output directory. Files are written to a staging directory, which is renamed when training finishes."""

import gc
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...storage.errors import ParameterError
from ...storage.files import StrPath, acquire_file_lock, remove_temporary_files, translate_disk_errors
from ..metadata import read_metadata


class OutputDirectory:
    """The paths of the run that saves the model with ID `model_id` in `path`.

    Attributes:
        path: The absolute output path.
        staging_path: The directory that holds the model until it is complete.
        checkpoint_path: The file that an interrupted run resumes from.
    """

    def __init__(self, path: StrPath, model_id: str) -> None:
        self.path, self._model_id = Path(path).resolve(), model_id
        self._work_directory = self.path.with_name(f".{self.path.name}.training")
        self.staging_path = self._work_directory / model_id / "model"
        self.checkpoint_path = self._work_directory / model_id / "checkpoint.pt"

    def is_finished(self) -> bool:
        """Return whether `path` holds this run's model. Raises `ParameterError` if it holds anything else."""
        if (metadata := read_metadata(self.path)) and metadata.id == self._model_id:
            return True
        if self.path.is_file() or any(self.path.glob("*")) or self.path == Path.cwd() or self.path.is_mount():
            contents = "a model from other data or settings" if metadata else "other files"
            raise ParameterError(f"`output={self.path}` already contains {contents}; pass a new directory")
        return False

    def publish_model(self) -> None:
        """Rename the staging directory to the output path."""
        gc.collect()  # Windows cannot rename a directory while an unreachable model still maps a file in it
        with suppress(FileNotFoundError):
            self.path.rmdir()  # Windows also cannot rename onto an empty directory
        self.staging_path.replace(self.path)

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Lock the work directory, and remove obsolete files from it on exit.

        Checkpoints of other runs are kept until a run finishes, so that a mistyped option does not delete them.
        """
        try:
            with acquire_file_lock(self._work_directory / "lock"), translate_disk_errors(self.path):
                remove_temporary_files(self.checkpoint_path)
                try:
                    yield
                finally:
                    if not (self.checkpoint_path.exists() or read_metadata(self.staging_path)):
                        shutil.rmtree(self.checkpoint_path.parent, ignore_errors=True)
                    is_published = (metadata := read_metadata(self.path)) and metadata.id == self._model_id
                    if is_published or not any(self._work_directory.glob("*/")):
                        shutil.rmtree(self._work_directory, ignore_errors=True)
        finally:
            with suppress(OSError):
                self._work_directory.rmdir()  # on Windows, the lock file is deleted only when it is released
