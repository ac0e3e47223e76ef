"""Facts drawn on one self-contained web page, with vis-network."""

import html
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ...storage.files import StrPath, atomic_write
from ...storage.package_files import read_package_file

MAX_EDGES, MAX_ROWS = 500, 2_000  # a browser takes seconds to lay out more


class Edge(NamedTuple):
    """A fact to draw. `value` sets its width."""

    head: str
    relation: str
    tail: str
    value: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Page:
    """A self-contained HTML page, which also displays in a notebook. All text in it is escaped.

    Attributes:
        title: The heading.
        caption: A line below it.
        edges: The facts to draw; at most the 500 with the highest values.
        concepts: Nodes to draw even if no edge touches them.
        marked: Nodes to highlight.
        ratios: Words, each shaded by the distance of its ratio from 1.
        columns: The header of the table.
        rows: Its rows; at most 2,000 are shown.
    """

    title: str
    caption: str = ""
    edges: Sequence[Edge] = ()
    concepts: Sequence[str] = ()
    marked: Collection[str] = ()
    ratios: Sequence[tuple[str, float]] = ()
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[Any]] = ()

    def html(self) -> str:
        """Return the page as HTML."""
        edges = sorted(self.edges, key=lambda edge: -edge.value)[:MAX_EDGES]
        names = dict.fromkeys(
            [*(name for edge in edges for name in (edge.head, edge.tail)), *self.concepts[:MAX_EDGES]]
        )
        drawing = {"nodes": [[name, name in self.marked] for name in names], "edges": edges}
        library = _read_vis_network() if names else ""
        return _load_template().render(page=self, drawing=drawing, library=library, max_rows=MAX_ROWS)

    def save(self, path: StrPath) -> None:
        """Write the page to `path` atomically. Raises `OSError` if that fails."""
        with atomic_write(path) as stream:
            stream.write(self.html().encode(errors="replace"))

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 720px; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.html())}"></iframe>'


@cache
def _load_template() -> Any:
    import jinja2

    source = Path(__file__).with_suffix(".html").read_text("utf-8")
    return jinja2.Environment(autoescape=True, trim_blocks=True).from_string(source)


@cache
def _read_vis_network() -> str:
    """Return the copy of vis-network in pyvis. Pages made by pyvis itself fetch styles and do not escape text."""
    return read_package_file("pyvis", "lib/vis-9.1.2/vis-network.min.js").partition("//# sourceMappingURL")[0]
