"""Options that several commands share."""

import argparse
import codecs
from collections.abc import Callable
from functools import partial
from typing import Any

from ..retrieval.rankers.registry import DEFAULT_RANKER, RANKER_NAMES

Run = Callable[[argparse.Namespace], None]


class Commands:
    """The subcommands of `parser`, shown as `metavar` in its help. With `required`, one must be given."""

    def __init__(self, parser: argparse.ArgumentParser, metavar: str = "COMMAND", required: bool = False) -> None:
        self._subparsers = parser.add_subparsers(metavar=metavar, required=required)

    def add(self, name: str, run: Run | None, summary: str) -> argparse.ArgumentParser:
        """Add and return the parser of the subcommand `name`, which calls `run` and has `summary` as its help."""
        parser = self._subparsers.add_parser(name, help=summary, description=summary)
        parser.set_defaults(run=run and partial(_run_with_encoding_hint, run), parser=parser)
        add_location(parser, default=argparse.SUPPRESS)  # accept these options before or after the command
        return parser


def _run_with_encoding_hint(run: Run, arguments: argparse.Namespace) -> None:
    """Call `run`, and mention `--encoding` in an `EncodingError` if the command has that option."""
    from ..storage.errors import EncodingError

    try:
        run(arguments)
    except EncodingError as error:
        if "encoding" not in arguments:
            raise
        file, cause, location = error.args
        raise EncodingError(file, f"{cause} or, for a main input, add --encoding cp1252", location) from None


def add_location(parser: argparse.ArgumentParser, default: object) -> None:
    """Add `--home` and `--graph` to `parser`, both with `default`."""
    group = parser.add_argument_group("data location")
    group.add_argument("--home", metavar="DIR", default=default, help="the data directory (or SENSEGRAPH_HOME)")
    group.add_argument("--graph", default=default, help="embedded, local or a Neo4j URL (or SENSEGRAPH_GRAPH)")


def add_filters(parser: argparse.ArgumentParser, *, relations: bool = True) -> None:
    """Add `--source` to `parser`, and `--relation` if `relations` is true."""
    parser.add_argument("--source", action="append", metavar="NAME", help="use only this source; repeatable")
    if relations:
        parser.add_argument("--relation", action="append", metavar="NAME", help="use only this relation; repeatable")


def add_device(parser: argparse.ArgumentParser) -> None:
    """Add `--device` to `parser`."""
    parser.add_argument("--device", help="default: cuda if available, else cpu")


def add_ranker(parser: argparse.ArgumentParser, default: str | None = DEFAULT_RANKER) -> None:
    """Add `--ranker`, with `default`, and `--encoder` to `parser`."""
    parser.add_argument("--ranker", choices=sorted(RANKER_NAMES), default=default, help=f"({default})")
    add_encoder(parser)


def add_encoder(parser: argparse.ArgumentParser) -> None:
    """Add `--encoder` to `parser`."""
    parser.add_argument("--encoder", metavar="NAME", help="the index's sentence-transformers model (all-MiniLM-L6-v2)")


def add_json(parser: argparse.ArgumentParser) -> None:
    """Add `--json` to `parser`."""
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_html(parser: argparse.ArgumentParser) -> None:
    """Add `--html` to `parser`."""
    parser.add_argument("--html", metavar="FILE", help="also draw the result on a web page")


def add_encoding(parser: argparse.ArgumentParser) -> None:
    """Add `--encoding` to `parser`."""
    parser.add_argument(
        "--encoding", type=parse_encoding, help="for a file that is not UTF-8 or UTF-16, such as cp1252"
    )


def add_column(parser: argparse.ArgumentParser, roles: str) -> None:
    """Add the repeatable `--column ROLE=NAME` to `parser`, with `roles` in its help."""
    summary = f"your column for {roles}; the role ignore leaves a column unread"
    parser.add_argument(
        "--column", action="append", type=parse_assignment, default=[], metavar="ROLE=NAME", help=summary
    )


def get_column_roles(arguments: argparse.Namespace) -> dict[str, list[str]]:
    """Return the column names that `--column` gave in `arguments`, by role."""
    columns: dict[str, list[str]] = {}
    for role, name in arguments.column:
        columns.setdefault(role, []).append(name)
    return columns


def add_task_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that control how a question file is read to `parser`."""
    add_encoding(parser)
    add_column(parser, "id, question, choices, label, or (repeated) context or choice")


def get_task_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments of `read_questions` that `arguments` set."""
    return {"columns": get_column_roles(arguments), "encoding": arguments.encoding, "home": arguments.home}


def parse_assignment(text: str) -> tuple[str, str]:
    """Split `text` of the form NAME=VALUE. Raises `ArgumentTypeError` for any other form."""
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name, value


def parse_encoding(text: str) -> str:
    """Return the canonical name of the codec `text`. Raises `ArgumentTypeError` if it is unknown."""
    try:
        return codecs.lookup(text).name.replace("utf-8", "utf-8-sig").replace("-sig-sig", "-sig")
    except LookupError:
        raise argparse.ArgumentTypeError(f"unknown encoding {text!r}") from None


def parse_positive_integer(text: str) -> int:
    """Return `text` as an integer. Raises `ArgumentTypeError` unless it is at least 1."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of 1 or more, not {text!r}")
    return int(text)
