"""Write the API reference in `docs/api/` from the docstrings of the names that each package exports."""

import inspect
import re
from annotationlib import Format
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from sensegraph.generation.config import CONFIG_CLASSES, list_option_fields

PACKAGES = ("graph", "retrieval", "tasks", "generation", "models", "experiments", "storage")
OUTPUT_DIRECTORY = Path(__file__).parent / "api"
_SECTION = re.compile(r"(?m)^(Args|Attributes|Returns|Yields|Raises):\n((?:    .*\n?)+)")


def format_docstring(value: Any) -> str:
    """Return the Google-style docstring of `value` as Markdown."""

    def format_section(match: re.Match[str]) -> str:
        body = re.sub(r"\n {8,}", " ", match[2])
        if match[1] not in ("Returns", "Yields"):
            body = re.sub(r"(?m)^    ([^:\n]+):", r"- `\1`:", body)
        return f"**{match[1]}**\n\n{re.sub(r'(?m)^ +', '', body)}"

    return _SECTION.sub(format_section, inspect.getdoc(value) or "")


def format_signature(name: str, value: Any) -> str:
    """Return the signature of the callable `value` under `name`, without annotations and `self`."""
    try:
        signature = inspect.signature(value, annotation_format=Format.STRING)
    except ValueError:  # exceptions inherit a built-in constructor
        return name
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    return f"{name}{inspect.Signature(parameters)}"


def iter_members(cls: type) -> Iterator[tuple[str, Any]]:
    """Yield the name and value of each public method and property that `cls` defines."""
    for name in vars(cls):
        member = getattr(cls, name, None)
        is_public = not name.startswith("_") or name == "__call__"
        if is_public and (inspect.isroutine(member) or isinstance(member, property | cached_property)):
            yield name, member


def iter_entries(package: str) -> Iterator[tuple[str, Any]]:
    """Yield the name and value of each class, function and method that `package` exports."""
    module = import_module(f"sensegraph.{package}")
    for name in module.__all__:
        if callable(value := getattr(module, name)):
            yield name, value
        if inspect.isclass(value):
            yield from ((f"{name}.{member_name}", member) for member_name, member in iter_members(value))


def format_generator_options() -> Iterator[str]:
    """Yield a section for each generator's config struct, with the help text and default of each field."""
    for kind, config_class in CONFIG_CLASSES.items():
        yield f"## `{config_class.__name__}`"
        yield "\n".join(
            f"- `{field.name}{'' if field.is_required else f'={field.default!r}'}`: {field.option.help}"
            for field in list_option_fields(kind)
            if field.name in config_class.__struct_fields__
        )


def format_page(package: str) -> str:
    """Return the reference page of `package` as Markdown."""
    sections = [f"# `sensegraph.{package}`", "Generated from the docstrings by `make docs`."]
    for name, value in iter_entries(package):
        sections.append(f"{'###' if '.' in name else '##'} `{name}`")
        if callable(value) and not getattr(value, "_is_protocol", False):
            sections.append(f"`{format_signature(name, value)}`")
        sections.append(format_docstring(value).strip())
    if package == "generation":
        sections += format_generator_options()
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    for package in PACKAGES:
        (OUTPUT_DIRECTORY / f"{package}.md").write_text(format_page(package), "utf-8")
