"""The `demo` command."""

import os
import tempfile
from argparse import Namespace
from pathlib import Path

from .arguments import Commands

STARTER = Path(__file__).with_name("starter")
_TEXT = "Cameron decided to have a barbecue and gathered her friends together."
_QUERY = "MATCH (:Concept {name: 'PersonX has a barbecue'})-[r:xNeed]->(t) RETURN t.name AS need ORDER BY need"


def register(commands: Commands) -> None:
    """Add this module's commands to `commands`."""
    commands.add("demo", run_demo, "try sensegraph on a small built-in graph")


def run_demo(_: Namespace) -> None:
    """Load the starter graph into a temporary home, and show retrieval, Cypher and generation on it."""
    from ..generation import Ams, FactQuestions, Logic
    from ..graph import load
    from ..retrieval import Retriever
    from .output import print_table
    from .retrieve import print_facts
    from .sources import format_load_summary

    os.environ.pop("SENSEGRAPH_CATALOG", None)  # the demo must not write to the user's catalog
    with tempfile.TemporaryDirectory(prefix="sensegraph-demo-") as home:
        print("A small model-written starter graph, in the file formats of ConceptNet and ATOMIC:")
        for kind in ("conceptnet", "atomic"):
            report = load(kind, STARTER / f"starter-{kind}.csv", home=home, graph="embedded")
            print(format_load_summary(report.source))
        with Retriever.open(k=8, home=home, graph="embedded") as retriever:
            graph = retriever.graph
            print(f'\n$ sensegraph retrieve "{_TEXT}" -k 8')
            print_facts(retriever.retrieve(_TEXT))
            print("\n$ sensegraph distractors grill AtLocation '*'")
            print(", ".join(graph.distractors("grill", "AtLocation", "*")))
            print("\n$ sensegraph subgraphs --count 3")
            print_table(["a", "r1", "b", "r2", "c"], graph.subgraphs(3))
            print(f'\n$ sensegraph cypher "{_QUERY}"')
            result = graph.cypher(_QUERY)
            print_table(result.columns, result.rows)
            text = STARTER / "starter-text.txt"
            for kind, generator in (
                (f"ams --text {text.name}", Ams(graph, text, count=2)),
                ("logic", Logic(graph, count=2)),
                ("qa --source starter-atomic", FactQuestions(graph, sources="starter-atomic", count=2)),
            ):
                print(f"\n$ sensegraph generate {kind} --count 2 --output questions.jsonl")
                for item in generator:
                    choices = (f"[{name}]" if index == item.label else name for index, name in enumerate(item.choices))
                    print(f"{item.context} {item.question}".strip() + "\n    " + " / ".join(choices))
    print("\nThe starter graph has been deleted. Load the real ones with:")
    print("  sensegraph load conceptnet && sensegraph load atomic")
