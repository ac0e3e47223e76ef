"""Run users' queries in child processes, which are killed when a query exceeds its time or memory limit.

Neither engine can enforce these limits from within: Ladybug allocates lists outside its buffer pool and ignores
interrupts inside functions, and a Neo4j server streams a value of any size to its client.
"""

import math
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import IO, Any, cast

from ...storage import ParameterError, QueryError, SensegraphError

_POLL_SECONDS = 0.05
_BOOTSTRAP = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as worker; worker.serve_requests()"


class QueryLimitError(QueryError):
    """A query exceeded one of its `QueryLimits`."""


@dataclass(frozen=True, slots=True)
class QueryLimits:
    """The limits on one call of `Graph.cypher`.

    Attributes:
        timeout: Seconds after which the query is stopped.
        max_rows: The most rows that it may return.
        max_memory: Gigabytes that it may take on this machine. By default 4, or half of the machine's if that is less.

    Raises:
        ParameterError: If a limit is not a finite number above 0.
    """

    timeout: float = 60
    max_rows: int = 1_000_000
    max_memory: float | None = None

    def __post_init__(self) -> None:
        for name in ("timeout", "max_rows", "max_memory"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise ParameterError(f"`{name}` must be a finite number above 0, not {value}")

    def get_memory_bytes(self) -> int:
        """Return the memory limit in bytes."""
        import psutil

        return int(self.max_memory * 1e9 if self.max_memory else min(4e9, psutil.virtual_memory().total / 2))

    def make_error(self, name: str) -> QueryLimitError:
        """Return the error for exceeding the limit `name`."""
        amount = {
            "timeout": f"ran for more than {self.timeout:g} s",
            "max_rows": f"gives more than {self.max_rows:,} rows",
            "max_memory": f"needs more than {self.get_memory_bytes() / 1e9:.3g} GB of memory",
        }[name]
        return QueryLimitError(f"the query {amount}; narrow it, add LIMIT, or raise `{name}`")


class WorkerPool:
    """Child processes, started on demand and reused. Each thread's call has a process to itself."""

    def __init__(self) -> None:
        self._idle: list[subprocess.Popen[bytes]] = []

    def run[T](self, function: Callable[[], T], limits: QueryLimits) -> T:
        """Call the picklable `function` in a child process. Ctrl-C cancels it.

        Raises:
            QueryLimitError: If it exceeds the timeout or the memory of `limits`.
            SensegraphError: If it raises one, or if the process crashes.
        """
        request, process = pickle.dumps(function), self._acquire_process()
        with ThreadPoolExecutor(1) as executor:
            try:
                reply = executor.submit(_exchange_messages, process, request)
                _enforce_limits(process, limits, lambda: bool(wait([reply], _POLL_SECONDS).done))
                result = reply.result()
            except BaseException:
                process.kill()
                executor.shutdown()
                _stop_process(process)
                raise
        self._idle.append(process)
        if isinstance(result, SensegraphError):
            raise result
        return result

    def _acquire_process(self) -> subprocess.Popen[bytes]:
        with suppress(IndexError):
            while (process := self._idle.pop()).poll() is not None:
                _stop_process(process)
            return process
        command = [sys.executable, "-c", _BOOTSTRAP, *map(str, sys.path)]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)

    def close(self) -> None:
        """Stop the idle processes."""
        while self._idle:
            _stop_process(self._idle.pop())

    __del__ = close


def _stop_process(process: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), process:
        process.kill()


def _exchange_messages(process: subprocess.Popen[bytes], request: bytes) -> Any:
    requests, replies = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)
    try:
        pickle.dump(request, requests)
        requests.flush()
        return pickle.load(replies)
    except EOFError, OSError, pickle.UnpicklingError:
        raise QueryError(f"the query crashed its process (exit code {process.wait()})") from None


def _enforce_limits(process: subprocess.Popen[bytes], limits: QueryLimits, wait_for_reply: Callable[[], bool]) -> None:
    import psutil

    deadline, max_bytes = time.monotonic() + limits.timeout, limits.get_memory_bytes()
    while not wait_for_reply():
        if time.monotonic() > deadline:
            raise limits.make_error("timeout")
        with suppress(psutil.NoSuchProcess):
            child = psutil.Process(process.pid)  # on Windows, a launcher whose child is the interpreter
            if sum(each.memory_info().rss for each in [child, *child.children()]) > max_bytes:
                raise limits.make_error("max_memory")


def serve_requests() -> None:
    """Answer requests from standard input until it closes. This is the child process's main function."""
    requests: SimpleQueue[bytes] = SimpleQueue()

    def receive_requests() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)  # also in the middle of a query, if the parent was killed

    threading.Thread(target=receive_requests, daemon=True).start()
    with os.fdopen(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # so that no library prints into the replies
        while True:
            try:
                result = pickle.loads(requests.get())()
            except SensegraphError as error:
                result = error
            except MemoryError:
                result = QueryLimitError("the query needs more memory than the machine has; narrow it")
            pickle.dump(result, replies)
            replies.flush()
            del result
