"""Cached downloads. A file gets its final name only after it passes validation."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .errors import InputError, ServiceError
from .files import InputFile, acquire_file_lock, compute_checksum

log = logging.getLogger(__name__)

_HTML_PATTERN = re.compile(rb"(?i)<!doctype html|<html|<head|<body|<Error>")


class DownloadError(ServiceError):
    """A file could not be downloaded, or failed validation."""


def check_data_file(path: Path) -> None:
    """Raise InputError if the file at `path` is empty, is a web page, or does not decompress to its end."""
    with InputFile.from_path(path).open_binary() as stream:
        prefix = stream.read(1024)
        if not prefix or _HTML_PATTERN.search(prefix):
            raise InputError(path, "the file is empty or an HTML page")
        while stream.read(1 << 20):
            pass


@dataclass(frozen=True, slots=True)
class Download:
    """A downloadable file and its validation.

    Attributes:
        url: The URL of the file.
        sha256: Its checksum, if one is published.
        check: For a file without a checksum: raises InputError unless the file at the given path is valid.
        file_name: Its name in the cache (default: the last segment of `url`).
    """

    url: str
    sha256: str | None = None
    check: Callable[[Path], None] = check_data_file
    file_name: str | None = None

    def get_path(self, directory: Path) -> Path:
        """Return the file's cache path in `directory`, whether or not it exists."""
        return directory / (self.file_name or self.url.rpartition("/")[2])

    def fetch(self, directory: Path) -> Path:
        """Return the file's path in `directory`, after downloading it unless a valid copy is there.

        Raises:
            DownloadError: The transfer failed after its retries, or the file failed its check.
        """
        path = self.get_path(directory)
        if path.exists() and not self._get_validation_error(path):
            return path
        with acquire_file_lock(directory / "download.lock"):
            if not path.exists() or self._get_validation_error(path):  # another process may have fetched it meanwhile
                path.unlink(missing_ok=True)
                self._download(path)
        return path

    def _download(self, path: Path) -> None:
        from .transfer import TRANSFER_ERRORS, transfer_file  # slow to import

        partial_path = path.with_name(f".partial-{path.name}")
        is_resumed = partial_path.exists()
        log.info("Downloading %s", self.url)
        try:
            transfer_file(self.url, partial_path)
        except TRANSFER_ERRORS as error:
            raise self._build_error(str(error)) from None
        if not (validation_error := self._get_validation_error(partial_path)):
            partial_path.replace(path)
            return
        partial_path.unlink()
        if not is_resumed:
            raise self._build_error(validation_error)
        self._download(path)  # the partial file from an earlier run may have been corrupt

    def _get_validation_error(self, path: Path) -> str | None:
        if self.sha256:
            return None if compute_checksum(path) == self.sha256 else f"SHA-256 mismatch, expected {self.sha256}"
        try:
            self.check(path)
        except InputError as error:
            _, cause, _ = error.args
            return f"the response is not the expected file: {cause}"
        return None

    def _build_error(self, cause: str) -> DownloadError:
        return DownloadError(
            f"could not download {self.url}: {cause}. Retry, or download it manually and pass its path"
        )
