"""The commands `load`, `unload`, `stats` and `migrate`."""

from argparse import Namespace
from contextlib import suppress
from typing import TYPE_CHECKING

from .arguments import Commands, add_column, add_encoding, add_json, get_column_roles

if TYPE_CHECKING:
    from ..storage import Source


def register(commands: Commands) -> None:
    """Add this module's subcommands to `commands`."""
    parser = commands.add("load", run_load, "add ConceptNet, ATOMIC or your own triples to the graph")
    parser.add_argument("kind", choices=["conceptnet", "atomic", "triples"])
    parser.add_argument("files", nargs="*", metavar="FILE", help="input files (default: download the official file)")
    parser.add_argument("--name", help="source name (default: derived from the file name)")
    parser.add_argument("--replace", action="store_true", help="replace the source of that name")
    parser.add_argument("--columns", metavar="A,B,C", help="for triples without a header: head,relation,tail,...")
    parser.add_argument("--no-header", action="store_true", help="with --columns: the first row is a fact")
    add_column(parser, "head, relation, tail, weight, truth or negated")
    parser.add_argument("--relations", metavar="FILE", help="a table of relation, template, negation, symmetric")
    parser.add_argument(
        "--atomic-version", choices=["v4", "2020"], default="v4", help="ATOMIC version to download (default: v4)"
    )
    parser.add_argument("--split", choices=["train", "dev", "test"], help="load one split of ATOMIC (default: all)")
    add_encoding(parser)
    add_json(parser)

    commands.add("unload", run_unload, "remove one source").add_argument("name", metavar="NAME")
    add_json(commands.add("stats", run_stats, "show the loaded sources and their fact counts"))
    parser = commands.add("migrate", run_migrate, "bring the catalog and the graph up to date")
    parser.add_argument("--take-over", action="store_true", help="replace another home's facts on a Neo4j server")


def run_load(arguments: Namespace) -> None:
    """Load the files in `arguments` as one source, and print its row and fact counts."""
    from ..graph import load
    from .output import print_json

    report = load(
        arguments.kind,
        *arguments.files,
        name=arguments.name,
        replace=arguments.replace,
        columns=[name.strip() for name in arguments.columns.split(",")] if arguments.columns else None,
        column_roles=get_column_roles(arguments),
        no_header=arguments.no_header,
        relations=arguments.relations,
        encoding=arguments.encoding,
        atomic_version=arguments.atomic_version,
        split=arguments.split,
        home=arguments.home,
        graph=arguments.graph,
    )
    _build_name_index(arguments)
    if arguments.json:
        print_json(_serialize_source(report.source) | {"changed": report.changed})
    else:
        print(format_load_summary(report.source) + ("" if report.changed else "\nAlready loaded; nothing changed."))


def format_load_summary(source: Source) -> str:
    """Return the numbers of rows read, facts kept and rows dropped (by reason) for `source`, as text."""
    dropped = sum(source.dropped.values())
    total = f"{source.name}: {source.rows_read:,} rows read, {source.facts:,} facts kept, {dropped:,} dropped"
    return "\n".join([total, *(f"  {count:,} {reason}" for reason, count in source.dropped.items())])


def run_unload(arguments: Namespace) -> None:
    """Remove the source `arguments.name`, and print its fact count."""
    from ..graph import unload

    source = unload(arguments.name, home=arguments.home, graph=arguments.graph)
    _build_name_index(arguments)
    print(f"{source.name}: {source.facts:,} facts removed")


def _build_name_index(arguments: Namespace) -> None:
    """Build the concept name index now, so that the first `retrieve` does not have to."""
    from ..graph import NothingLoadedError
    from ..retrieval import Retriever

    with suppress(NothingLoadedError):
        Retriever.open(home=arguments.home, graph=arguments.graph).close()


def run_migrate(arguments: Namespace) -> None:
    """Migrate the catalog and the graph selected by `arguments`, and print the fact count."""
    from ..graph import migrate

    sources = migrate(home=arguments.home, graph=arguments.graph, take_over=arguments.take_over)
    print(f"The catalog and the graph are up to date, with {sum(source.facts for source in sources):,} facts.")


def run_stats(arguments: Namespace) -> None:
    """Print the fact counts, by source and by relation, of the home selected by `arguments`."""
    from collections import Counter

    from ..graph import Graph, NothingLoadedError
    from ..storage import Home
    from .output import print_json, print_table

    home = Home(arguments.home)
    try:
        with Graph.open(home, arguments.graph) as graph:
            sources, concepts = list(graph.sources.values()), graph.count_concepts()
    except NothingLoadedError:
        sources, concepts = [], 0
    relations = dict(sum((Counter(source.relations) for source in sources), Counter()).most_common())
    totals = {"home": str(home.path), "facts": sum(relations.values()), "concepts": concepts}
    if arguments.json:
        print_json(totals | {"sources": [_serialize_source(source) for source in sources], "relations": relations})
        return
    print("{facts:,} facts over {concepts:,} concepts in {home}".format(**totals))
    if sources:
        print()
        print_table(
            ["source", "kind", "facts", "files"],
            [(s.name, s.kind, s.facts, ", ".join(s.files)) for s in sources],
        )
        print()
        print_table(["relation", "facts"], list(relations.items()))


def _serialize_source(source: Source) -> dict[str, object]:
    fields = ("name", "kind", "files", "checksum", "rows_read", "facts", "dropped")
    return {field: getattr(source, field) for field in fields}
