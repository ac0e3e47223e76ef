import inspect
import re
import runpy
from annotationlib import Format
from pathlib import Path
from types import SimpleNamespace

import pytest

generator = SimpleNamespace(**runpy.run_path(Path(__file__).parent.parent / "docs/generate_api.py"))
pytestmark = pytest.mark.parametrize("package", generator.PACKAGES)


def test_reference_page_is_current(package):
    stored_page = (generator.OUTPUT_DIRECTORY / f"{package}.md").read_text("utf-8")
    assert stored_page == generator.format_page(package), "run `make docs`"


def list_parameter_names(value):
    if not callable(value) or getattr(value, "_is_protocol", False):
        return []
    if inspect.isclass(value) and issubclass(value, Exception) and "__init__" not in vars(value):
        return []
    return [name for name in inspect.signature(value, annotation_format=Format.STRING).parameters if name != "self"]


def test_docstrings_name_every_parameter(package):
    undocumented = []
    for name, value in generator.iter_entries(package):
        if not (docstring := inspect.getdoc(value)):
            undocumented.append(name)
            continue
        undocumented += [f"{name}({p})" for p in list_parameter_names(value) if not re.search(rf"\b{p}\b", docstring)]
    assert undocumented == []
