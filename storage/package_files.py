"""Read data files from inside other packages without importing them. The versions of those packages are pinned."""

from importlib.util import find_spec
from pathlib import Path


def read_package_file(package: str, relative_path: str) -> str:
    """Return the UTF-8 text of the file at `relative_path` in the installed `package`.

    Raises:
        FileNotFoundError: If the package or the file is missing.
    """
    spec = find_spec(package)
    if not (spec and spec.origin):
        raise FileNotFoundError(f"the package {package} is not installed")
    return (Path(spec.origin).parent / relative_path).read_text("utf-8")
