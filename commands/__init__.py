"""The command line: parse, call, print. Commands import what they need when they run, so that --help is quick."""

import argparse
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence

from . import demo, experiments, generate, index, neo4j, queries, retrieve, scoring, sources, training
from .arguments import Commands, add_location
from .errors import format_error

# Commands keep millions of small objects, and at the default of 700 the collector scans them again and again.
GC_THRESHOLD = 200_000


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of all commands."""
    parser = argparse.ArgumentParser(
        prog="sensegraph",
        description="Common sense for language models: ConceptNet and ATOMIC in a Cypher graph.",
    )
    add_location(parser, default=None)
    commands = Commands(parser)
    for module in (demo, sources, retrieve, index, queries, generate, training, scoring, experiments, neo4j):
        module.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv` (by default `sys.argv`), and return its exit code: 2 for a `SensegraphError`."""
    parser = build_parser()
    arguments = parser.parse_args(argv)
    if "run" not in arguments:
        parser.print_help()
        return 0
    from ..storage import SensegraphError

    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file or a pipe gets UTF-8. A terminal keeps its encoding, with escapes for the characters that it lacks.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    gc.set_threshold(GC_THRESHOLD)
    log = logging.getLogger("sensegraph")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
    logging.getLogger("neo4j").addHandler(logging.NullHandler())  # its failures reach us as exceptions
    try:
        arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # as in `sensegraph ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (SensegraphError, OSError) as error:
        print(f"error: {format_error(error, arguments.parser)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
