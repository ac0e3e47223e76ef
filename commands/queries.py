"""The `cypher`, `distractors` and `subgraphs` commands."""

import logging
import re
import sys
from argparse import SUPPRESS, Namespace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

from .arguments import Commands, add_filters, add_html, add_json, parse_assignment, parse_positive_integer

if TYPE_CHECKING:
    from ..graph import Graph, Result

log = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    """Add this module's commands to `commands`."""
    parser = commands.add("cypher", run_cypher, "run a Cypher query that reads the graph")
    parser.add_argument("query", nargs="?", metavar="QUERY", help="none: a shell, or the statements on standard input")
    parser.add_argument(
        "--param",
        action="append",
        type=parse_assignment,
        default=[],
        metavar="K=V",
        help="$K: text, or a JSON number or list",
    )
    parser.add_argument("--format", choices=["table", "json", "csv"], default="table")
    parser.add_argument("--timeout", type=float, default=SUPPRESS, metavar="SECONDS", help="stop a query after (60)")
    parser.add_argument(
        "--max-rows", type=parse_positive_integer, default=SUPPRESS, metavar="N", help="refuse more rows (1,000,000)"
    )
    parser.add_argument("--max-memory", type=float, default=SUPPRESS, metavar="GB", help="stop a query above (4)")
    add_html(parser)

    parser = commands.add("distractors", run_distractors, "list what can stand for the '*' in a fact")
    for part in ("head", "relation", "tail"):
        parser.add_argument(part, metavar=part.upper())
    add_filters(parser, relations=False)
    add_json(parser)

    parser = commands.add("subgraphs", run_subgraphs, "sample A-R1-B-R2-C paths")
    parser.add_argument("--count", type=parse_positive_integer, default=10, metavar="N")
    parser.add_argument("--seed", type=int, default=0, metavar="S")
    add_filters(parser)
    add_json(parser)


def run_cypher(arguments: Namespace) -> None:
    """Run the query in `arguments`, or else a shell or the statements on standard input."""
    from ..graph import Graph, QueryLimits
    from ..storage.files import InputFile

    limits = {name: getattr(arguments, name) for name in ("timeout", "max_rows", "max_memory") if name in arguments}
    with Graph.open(arguments.home, arguments.graph, limits=QueryLimits(**limits)) as graph:
        run = partial(_run_query, graph, arguments)
        if arguments.query is not None:
            run(arguments.query)
            return
        from .shell import run_script, run_shell

        if sys.stdin.isatty():
            run_shell(graph, run)
        else:
            run_script(InputFile("standard input", lambda: sys.stdin.buffer).read_text(), run)


def _run_query(graph: Graph, arguments: Namespace, query: str) -> Result:
    from ..storage import ParameterError, QueryError
    from ..storage.records import write_csv
    from .output import escape_control_characters, print_json, print_table

    if any(re.search("[\ud800-\udfff]", text) for text in (query, *chain(*arguments.param))):
        raise ParameterError("the query or a parameter is not in the terminal's encoding")
    parameters = {name: _parse_parameter(text) for name, text in arguments.param}
    try:
        result = graph.cypher(query, **parameters)
    except QueryError as error:
        hints = map(escape_control_characters, graph.describe_unknown_names(query, {}))
        raise QueryError("\n".join([str(error), *hints])) from None
    if arguments.format == "json":
        print_json(list(result))
    elif arguments.format == "csv":
        write_csv([result.columns, *result.rows])
    else:
        print_table(result.columns, result.rows)
    for hint in [] if result else graph.describe_unknown_names(query, parameters):
        log.info("%s", escape_control_characters(hint))
    if arguments.html:
        graph.home.check_output_path(arguments.html, ["/dev/stdin"])
        graph.page(result, query).save(arguments.html)
    return result


def _parse_parameter(text: str) -> object:
    """Parse `text` as JSON, or keep it as a string. `null` and `true` stay strings, because they are concept names."""
    import msgspec

    try:
        return msgspec.json.decode(text, type=int | float | str | list | dict)
    except msgspec.DecodeError:
        return text


def run_distractors(arguments: Namespace) -> None:
    """Print the concepts that complete the fact in `arguments`."""
    from ..graph import Graph
    from ..graph.hints import format_unknown_name
    from .output import escape_control_characters, print_json

    with Graph.open(arguments.home, arguments.graph) as graph:
        names = graph.distractors(arguments.head, arguments.relation, arguments.tail, sources=arguments.source)
        if not names:
            concept = arguments.tail if arguments.head == "*" else arguments.head
            suggestions = graph.suggest_concepts(concept)
            log.info(
                "No fact matches%s",
                "."
                if concept in suggestions
                else ": " + escape_control_characters(format_unknown_name("concept", concept, suggestions)),
            )
    if arguments.json:
        print_json(names)
    elif names:
        print("\n".join(map(escape_control_characters, names)))


def run_subgraphs(arguments: Namespace) -> None:
    """Print the sample of paths that `arguments` describe."""
    from ..graph import Graph, Subgraph
    from .output import print_json, print_table

    with Graph.open(arguments.home, arguments.graph) as graph:
        paths = graph.subgraphs(
            arguments.count, seed=arguments.seed, sources=arguments.source, relations=arguments.relation
        )
    if len(paths) < arguments.count:
        log.info("The graph gave only %d paths.", len(paths))
    if arguments.json:
        print_json([path._asdict() for path in paths])
    else:
        print_table(Subgraph._fields, paths)
