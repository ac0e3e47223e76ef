"""Download the jars of Neo4j Community from Maven Central, checked against committed SHA-256s."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs
from filelock import FileLock
from tqdm import tqdm

from ....storage import ServiceError
from ....storage.files import compute_checksum

_BROWSER = "org.neo4j.client:neo4j-browser:5.24.0", "064b3291c4236002c9ea04c89592ebebc80fe1f790eda36642599c9a1ee80bb8"


class FetchError(ServiceError):
    """A jar could not be downloaded."""


@cache
def fetch_browser_jar() -> Path | None:
    """Return the cached jar of Neo4j Browser, or None if it cannot be downloaded. The server runs without it."""
    directory = platformdirs.user_cache_path("sensegraph", ensure_exists=True)
    with FileLock(directory / "jars.lock"), suppress(FetchError):
        return fetch_jar(directory / "jars", *_BROWSER)
    return None


@cache
def fetch_classpath() -> list[Path]:
    """Return the server's jars, from a cache that all homes share. Raises `FetchError` if a download fails."""
    directory = platformdirs.user_cache_path("sensegraph", ensure_exists=True)
    lines = Path(__file__).with_suffix(".txt").read_text("utf-8").splitlines()
    pins = [line.split() for line in lines if not line.startswith("#")]
    with FileLock(directory / "jars.lock"), ThreadPoolExecutor(8) as executor:
        jars = executor.map(lambda sha256, name: fetch_jar(directory / "jars", name, sha256), *zip(*pins, strict=True))
        return list(tqdm(jars, "Fetching Neo4j", len(pins), unit=" jars", delay=1, disable=None))


def fetch_jar(directory: Path, coordinates: str, sha256: str, repositories: dict[str, str] | None = None) -> Path:
    """Return the jar with the Maven `coordinates`, cached in `directory` and downloaded from `repositories`.

    Raises:
        FetchError: If the download fails.
        ServiceError: If its checksum is not `sha256`.
    """
    from jgo.maven import MavenContext

    group, name, version, *classifier = coordinates.split(":")
    maven = MavenContext(repo_cache=directory, remote_repos=repositories, timeout=60)
    artifact = maven.project(group, name).at_version(version).artifact(*classifier)
    path = artifact.cached_path
    if path and path.exists():
        if compute_checksum(path) == sha256:
            return path
        path.unlink()  # an incomplete download
    try:
        path = artifact.resolve()
    except (OSError, RuntimeError, ValueError) as error:
        raise FetchError(f"could not fetch {coordinates}: {error}") from None
    if compute_checksum(path) != sha256:
        path.unlink()
        raise ServiceError(f"{coordinates} does not have the SHA-256 that this release expects")
    return path
