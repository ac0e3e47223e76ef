"""The home directory and its manifest. A change is committed by atomically replacing `home.json`."""

import os
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Literal

import msgspec
import platformdirs

from .errors import InputError, ParameterError
from .files import STANDARD_STREAM, StrPath, acquire_file_lock, atomic_write

FORMAT = 1
SourceKind = Literal["conceptnet", "atomic", "triples"]

_MANAGED_FILE_PATTERN = re.compile(r"(\.draft-[0-9a-f]{8}-)?[0-9a-f]{32}\.(parquet|lbug|names)(\.\w+)*")


class Source(msgspec.Struct, frozen=True, kw_only=True):
    """The metadata of the files loaded by one `load` call.

    Attributes:
        name: The name, unique within the home.
        kind: `conceptnet`, `atomic` or `triples`.
        files: The base names of the input files.
        checksum: The file's SHA-256; for several files, the SHA-256 of their sorted checksums.
        columns: The column names given for a file without a header.
        column_roles: The user's mapping of roles to column names.
        split: The ATOMIC split that was read, if only one was.
        encoding: The text encoding, if one was given.
        facts_file: The name of the Parquet file in the home's `facts` directory.
        rows_read: The number of input rows.
        dropped: The number of dropped rows, by reason.
        relations: The number of facts, by relation.
        templates: The user's relation definitions.
    """

    name: str
    kind: SourceKind
    files: list[str]
    checksum: str
    columns: list[str] | None = None
    column_roles: dict[str, list[str]] | None = None
    split: str | None = None
    encoding: str | None = None
    facts_file: str
    rows_read: int
    dropped: dict[str, int]
    relations: dict[str, int]
    templates: list[dict[str, str | bool]] = []

    @property
    def facts(self) -> int:
        """The number of stored facts."""
        return sum(self.relations.values())


class Manifest(msgspec.Struct, frozen=True):
    """The content of `home.json`: the home's unique `id`, its `sources` and the storage `format` version."""

    id: str
    sources: list[Source]
    format: int = FORMAT


class _FormatHeader(msgspec.Struct):
    format: int


def decode_manifest(data: bytes | str, location: object) -> Manifest:
    """Return the manifest in the JSON `data`.

    Raises `InputError`, naming `location`, if it is corrupt or was written by a newer release.
    """
    try:
        version = msgspec.json.decode(data, type=_FormatHeader).format
        if version > FORMAT:
            raise make_newer_release_error(location, version, FORMAT)
        return msgspec.json.decode(data, type=Manifest)
    except msgspec.DecodeError as error:
        raise InputError(location, f"corrupt manifest ({error})") from None


def make_newer_release_error(location: object, version: object, supported_version: object) -> InputError:
    """Return the error for data at `location` whose `version` is newer than `supported_version`."""
    cause = f"written by a newer release (format {version}, supported up to {supported_version}); upgrade sensegraph"
    return InputError(location, cause)


class Home:
    """The directory that stores the facts, the embedded graph, indexes, downloads and the catalog.

    Args:
        path: The directory (default: `SENSEGRAPH_HOME`, or the platform's data directory). It is created on the first
            write.

    Attributes:
        path: The absolute path of the home.
        facts: The directory with one Parquet file per source.
        graphs: The directory of the embedded graph.
        indexes: The directory of the vector indexes.
        downloads: The download cache.
    """

    def __init__(self, path: StrPath | Home | None = None) -> None:
        if isinstance(path, Home):
            path = path.path
        directory = path or os.environ.get("SENSEGRAPH_HOME") or platformdirs.user_data_dir("sensegraph")
        self.path: Path = Path(directory).expanduser().resolve()
        self.facts = self.path / "facts"
        self.graphs = self.path / "graph"
        self.indexes = self.path / "index"
        self.downloads = self.path / "downloads"
        self._manifest_path = self.path / "home.json"

    def read_manifest(self) -> Manifest:
        """Read the current manifest.

        Returns:
            The manifest; for a new home, one with an empty `id` and no sources.

        Raises:
            InputError: It is corrupt, is from a newer release, or is missing although fact files exist.
        """
        if self._manifest_path.exists():
            return decode_manifest(self._manifest_path.read_bytes(), self._manifest_path)
        if any(_MANAGED_FILE_PATTERN.fullmatch(path.name) for path in self.facts.glob("*.parquet")):
            raise InputError(
                self._manifest_path, "is missing although the home contains fact files; restore it from a backup"
            )
        return Manifest(id="", sources=[])

    def commit(self, manifest: Manifest) -> None:
        """Atomically replace `home.json` with `manifest`. The caller must hold the write lock."""
        with atomic_write(self._manifest_path) as stream:
            stream.write(msgspec.json.format(msgspec.json.encode(manifest)))

    @contextmanager
    def acquire_write_lock(self) -> Iterator[Manifest]:
        """Hold the home's write lock, blocking until it is available.

        Yields:
            The manifest, read under the lock. A new home is initialized first.

        Raises:
            InputError: The manifest cannot be read.
        """
        self.read_manifest()  # a home from a newer release is rejected before any write
        with acquire_file_lock(self.path / "writer.lock"):
            if not self.read_manifest().id:
                self.commit(Manifest(id=uuid.uuid4().hex, sources=[]))
            yield self.read_manifest()

    def check_output_path(self, output: StrPath, inputs: Iterable[StrPath | None] = ()) -> None:
        """Check that writing `output` would not overwrite an input or the home's data.

        Args:
            output: The path to be written. `-` (standard output) always passes.
            inputs: Input files and directories. None is ignored.

        Raises:
            ParameterError: `output` is one of those files, or is inside one of those directories.
        """
        if os.fspath(output) == STANDARD_STREAM:
            return
        target, home_paths = Path(output), [self._manifest_path, self.path / "catalog.sqlite", self.facts]
        for path in map(Path, filter(None, [*inputs, *home_paths])):
            # Comparing each file also covers links, of which a Hugging Face cache directory consists.
            files = chain([path], path.rglob("*"))
            if target.exists() and any(file.exists() and file.samefile(target) for file in files):
                raise ParameterError(f"{output} is also an input; choose another output file")
            if path.is_dir() and target.resolve().is_relative_to(path.resolve()):
                raise ParameterError(f"{output} is inside {path}, which is also an input; choose another output file")

    def delete_unreferenced_files(self, directory: Path, keep: Sequence[str]) -> None:
        """Delete the managed files in `directory` whose names are not in `keep`.

        These are left by replaced sources and interrupted writes. The caller must hold the write lock.
        """
        for path in directory.glob("*"):
            if _MANAGED_FILE_PATTERN.fullmatch(path.name) and path.name not in keep:
                with suppress(PermissionError):  # Windows cannot delete an open file; a later call will
                    path.unlink(missing_ok=True)
