"""The Cypher shell."""

import logging
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.history import FileHistory, History, InMemoryHistory

from ..graph import Graph, Result
from ..graph.cypher.parser import split_statements
from ..graph.engines.base import quote_identifier
from ..storage import SensegraphError
from .output import escape_control_characters

log = logging.getLogger(__name__)
Run = Callable[[str], Result]

_HELP = "End a query with ; to run it. Tab completes, Ctrl-C cancels, and Ctrl-D or :exit exits."
_EXIT_COMMANDS = (":exit", ":quit", "exit", "quit")
_KEYWORDS = ("MATCH", "OPTIONAL", "WHERE", "WITH", "UNWIND", "RETURN", "DISTINCT", "ORDER BY", "DESC", "LIMIT",
             "CONTAINS", "STARTS WITH")  # fmt: skip


def run_script(text: str, run: Run) -> None:
    """Call `run` on each statement in `text`."""
    statements, rest = split_statements(text)
    for query in filter(None, [*statements, rest]):
        run(query)


def run_shell(graph: Graph, run: Run) -> None:
    """Prompt for statements and call `run` on each, until the user exits. `graph` provides the completions."""
    session: PromptSession[str] = PromptSession(
        "cypher> ",
        history=_open_history(graph),
        completer=_NameCompleter(graph),
        complete_while_typing=False,
        multiline=Condition(lambda: not _is_complete(session.default_buffer.text)),
        prompt_continuation="   ...> ",
    )
    log.info(_HELP)
    while True:
        try:
            text = session.prompt().strip()
            if text.rstrip(";").lower() in _EXIT_COMMANDS:
                return
            if text.startswith(":"):
                log.info(_HELP)
            else:
                run_script(text, lambda query: _run_and_log_time(run, query))
        except SensegraphError as error:
            print("error:", *map(escape_control_characters, str(error).splitlines()), sep="\n", file=sys.stderr)
        except KeyboardInterrupt:
            log.info("Cancelled.")
        except EOFError:
            return


def _is_complete(text: str) -> bool:
    return text.strip().startswith(":") or text.strip().lower() in _EXIT_COMMANDS or not split_statements(text)[1]


def _run_and_log_time(run: Run, query: str) -> Result:
    start = time.perf_counter()
    result = run(query)
    log.info("%s rows in %.3f s", f"{len(result):,}", time.perf_counter() - start)
    return result


def _open_history(graph: Graph) -> History:
    path = graph.home.path / "cypher-history"
    with suppress(OSError):  # a home that cannot be completion to still has a shell
        path.touch(mode=0o600)
        return FileHistory(path)
    return InMemoryHistory()


class _NameCompleter(Completer):
    def __init__(self, graph: Graph) -> None:
        self._relations = list(graph.relations)

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        text = document.text_before_cursor
        preceding_text, word = text[: len(text) - len(prefix := re.split(r"\W", text)[-1])], prefix.lower()
        if re.search(r"\[[^\]{]*[:|]\s*$", preceding_text):
            names = {name: name if name.isidentifier() else quote_identifier(name) for name in self._relations}
        elif re.search(r"\(\s*\w*\s*:\s*$", preceding_text):
            names = {"Concept": "Concept"}
        else:
            names = {
                name: name
                for name in (("name", "weight", "source", "id") if preceding_text.endswith(".") else _KEYWORDS)
            }
        return (
            Completion(completion, -len(word)) for name, completion in names.items() if name.lower().startswith(word)
        )
