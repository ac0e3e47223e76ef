"""File access: reading compressed files and archives, atomic writes, and file locks."""

import codecs
import errno
import glob
import hashlib
import io
import logging
import lzma
import os
import re
import sys
import tarfile
import uuid
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import IO

from xopen import xopen

from .errors import EncodingError, InputError, SensegraphError

StrPath = str | os.PathLike[str]

log = logging.getLogger(__name__)

MAX_LINE_LENGTH = 1_000_000
STANDARD_STREAM = "-"
"""The output path that denotes standard output."""
COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_DEFLATE64 = 9
_CORRUPTION_ERRORS = (EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)


@dataclass(frozen=True, slots=True)
class InputFile:
    """A readable file, on disk or in an archive.

    Attributes:
        name: The name used in error messages and to detect the format.
        opener: Opens the file as a decompressed binary stream.
        encoding: The text encoding (default: UTF-8). A UTF-16 byte-order mark overrides it.
    """

    name: str
    opener: Callable[[], AbstractContextManager[IO[bytes]]]
    encoding: str | None = None

    @classmethod
    def from_path(cls, path: StrPath, encoding: str | None = None) -> InputFile:
        """Return the file at `path`, to be decoded with `encoding`. Raises `InputError` for a pipe or a device."""
        _reject_pipe(path)
        return cls(str(path), partial(xopen, Path(path), "rb", threads=0), encoding)

    @property
    def suffix(self) -> str:
        """The lower-case format suffix: `.csv` for `facts.CSV.gz`."""
        return get_format_suffix(self.name)

    @contextmanager
    def open_binary(self) -> Iterator[IO[bytes]]:
        """Yield the decompressed binary stream. Raises `InputError` if the file is missing or corrupt."""
        with _translate_read_errors(self.name), self.opener() as stream:
            yield stream

    def read_text(self) -> str:
        """Return the decoded content. Raises the same errors as `lines`, without a limit on line length."""
        return "".join(self.iter_lines(limit=sys.maxsize - 1))

    def iter_lines(self, limit: int = MAX_LINE_LENGTH) -> Generator[str]:
        """Yield the lines, with line endings normalized to `\\n`.

        Raises:
            EncodingError: The file cannot be decoded.
            InputError: The file is unreadable, or a line contains NUL or has more than `limit` characters.
        """
        with self.open_binary() as stream:
            buffer = io.BufferedReader(stream, 1 << 16)  # type: ignore[type-var]
            is_utf16 = buffer.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            text = io.TextIOWrapper(buffer, "utf-16" if is_utf16 else self.encoding or "utf-8-sig")
            line_number = 0
            try:
                for line_number, line in enumerate(iter(partial(text.readline, limit + 1), ""), 1):
                    if len(line) > limit:
                        raise InputError(self.name, f"longer than {limit:,} characters", line_number)
                    if "\0" in line:
                        raise InputError(self.name, "contains a NUL character; expected plain text", line_number)
                    yield line
            except UnicodeDecodeError as error:
                error_line = line_number + 1 + error.object.count(b"\n", 0, error.start)
                raise EncodingError(self.name, f"not {error.encoding} text; save it as UTF-8", error_line) from None
            except UnicodeError as error:
                raise InputError(self.name, str(error)) from None


def to_path_list(paths: StrPath | Iterable[StrPath]) -> list[StrPath]:
    """Return `paths`, which is one path or an iterable of paths, as a list."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def get_format_suffix(name: StrPath) -> str:
    """Return the lower-case suffix of the file `name`, ignoring a compression suffix."""
    path = PurePath(str(name).lower())
    return (path.with_suffix("") if path.suffix in COMPRESSION_SUFFIXES else path).suffix


@contextmanager
def _translate_read_errors(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Each decompression backend of xopen has its own exception class.
        is_codec_error = type(error).__name__ in ("IsalError", "ZstdError") or "zlib" in type(error).__module__
        if isinstance(error, OSError) and error.errno:
            raise InputError(name, str(error.strerror).lower()) from None
        if is_codec_error or isinstance(error, (OSError, *_CORRUPTION_ERRORS)):
            raise InputError(name, f"corrupt or truncated ({error})") from None
        raise


def iter_input_files(
    path: StrPath, member_filter: Callable[[str], bool], encoding: str | None = None
) -> Iterator[InputFile]:
    """Yield the file at `path` or, for an archive, the members whose base name passes `member_filter`.

    Members are read in place and decoded with `encoding`. Raises `InputError` for an unreadable archive.
    """
    if not str(path).lower().endswith(_ARCHIVE_SUFFIXES):
        yield InputFile.from_path(path, encoding)
        return
    with _translate_read_errors(str(path)):
        for name, opener in _iter_archive_members(path):
            base_name = PurePath(name).name
            if not base_name.startswith(".") and member_filter(base_name):  # macOS adds a binary ._NAME entry per file
                yield InputFile(f"{path}:{name}", partial(_open_decompressed, opener), encoding)


@contextmanager
def _open_decompressed(opener: Callable[[], IO[bytes]]) -> Iterator[IO[bytes]]:
    with opener() as member, xopen(member, "rb", threads=0) as stream:
        yield stream


def _iter_archive_members(path: StrPath) -> Iterator[tuple[str, Callable[[], IO[bytes]]]]:
    if str(path).lower().endswith(".zip"):
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                if member.flag_bits & 1 or member.compress_type == _DEFLATE64:
                    raise InputError(path, "is encrypted or uses Deflate64; extract it and pass the extracted files")
                if not member.is_dir():
                    yield member.filename, partial(archive.open, member)
    else:
        with tarfile.open(path) as tar:
            yield from ((item.name, partial(tar.extractfile, item)) for item in tar if item.isfile())  # type: ignore[misc]
            if tar.fileobj.tell() < tar.offset + tarfile.BLOCKSIZE:  # type: ignore[union-attr]
                raise EOFError("no end-of-archive marker")  # tarfile ignores truncation between members


def _reject_pipe(path: StrPath) -> None:
    if Path(path).is_fifo() or Path(path).is_char_device():
        raise InputError(path, "is a pipe or a device, and input is read more than once; save it to a file")


def compute_checksum(path: StrPath) -> str:
    """Return the hexadecimal SHA-256 of the file at `path`. Raises `InputError` if it is unreadable."""
    _reject_pipe(path)
    with _translate_read_errors(str(path)), Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@contextmanager
def translate_disk_errors(path: StrPath) -> Iterator[None]:
    """Re-raise a disk-full, quota or file-size error as an `OSError` that names `path`.

    Native libraries report these with their own exception classes and without a file name.
    """
    try:
        yield
    except SensegraphError:
        raise
    except Exception as error:
        cause = error if isinstance(error, OSError) else error.__context__
        error_number = getattr(cause, "errno", None) or int([0, *re.findall(r"\(os error (\d+)\)", str(error))][-1])
        if error_number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) and not getattr(error, "filename", None):
            raise OSError(error_number, os.strerror(error_number), str(path)) from None
        raise


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block exits without an exception.

    Raises `InputError` if `path` is a directory.
    """
    target = Path(path).resolve()
    if target.is_dir():
        raise InputError(path, "is a directory; expected a file path")
    if target.exists() and not target.is_file():  # a device or a pipe cannot be replaced
        yield Path(path)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(f".draft-{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        with translate_disk_errors(path):
            yield temporary_path
        _sync_file(temporary_path)  # before the mode is copied, since that mode may be read-only
        if target.exists():
            temporary_path.chmod(target.stat().st_mode)
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def sync_directory(directory: Path) -> None:
    """Flush all files under `directory` to disk. Call it before renaming the directory to its final path."""
    for path in filter(Path.is_file, directory.rglob("*")):
        _sync_file(path)


def _sync_file(path: Path) -> None:
    with path.open("r+b") as stream:  # Windows flushes only a handle that is open for writing
        os.fsync(stream.fileno())


@contextmanager
def atomic_write(path: StrPath) -> Iterator[IO[bytes]]:
    """Yield a binary stream that atomically replaces `path`, compressed according to its suffix.

    Raises `InputError` if `path` is a directory.
    """
    with atomic_path(path) as temporary_path, xopen(temporary_path, "wb", threads=0) as stream:
        yield stream


@contextmanager
def acquire_file_lock(path: Path) -> Iterator[None]:
    """Hold the lock file at `path`, blocking until it is available. The lock is released if its process dies."""
    from filelock import FileLock, Timeout

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path, is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.warning("Waiting for another sensegraph command that is writing to %s", path.parent)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def remove_temporary_files(path: StrPath) -> None:
    """Delete the temporary files of interrupted writes to `path`. No writer of `path` may be running."""
    target = Path(path).resolve()
    for temporary_path in target.parent.glob(f".draft-{'?' * 8}-{glob.escape(target.name)}"):
        temporary_path.unlink()
