"""Run a command in a child process that is killed at a chosen point or has a file size limit."""

import multiprocessing
import os
import resource
import signal
import sys
import threading
from pathlib import Path

ROOT = str(Path(__file__).parent.parent)
_FILE_CHANGE_EVENTS = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "shutil.copyfile", "sqlite3.connect"}
# Child processes fork from a server that has imported the slow modules but has not called them.
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload([
    "crashing", "sensegraph.commands", "sensegraph.generation.registry", "sensegraph.graph.readers", "sensegraph.storage.catalog",
    "sensegraph.graph.engines.ladybug.engine", "sensegraph.models.training.loop", "sensegraph.models.training.model_setup",
    "sentence_transformers", "transformers.models.bert.modeling_bert", "sensegraph.retrieval.dense.search", "pandas",
])  # fmt: skip


def _run_command(arguments, kill_at, max_file_size, sender):
    """Run `arguments`, and send the result to `sender`. See `run_in_child` for `kill_at` and `max_file_size`."""
    from io import StringIO

    from sensegraph.commands import main
    from sensegraph.retrieval.dense import builder

    builder.PART_SIZE = 16
    point_count, return_counts = [0], {}

    def pass_kill_point():
        point_count[0] += 1
        if point_count[0] == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)

    def on_audit(event, event_arguments):
        if event in _FILE_CHANGE_EVENTS or (event == "open" and event_arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            pass_kill_point()

    def on_call(frame, *_):
        filename = frame.f_code.co_filename
        if filename.startswith(ROOT) and ".venv" not in filename and return_counts.get(frame.f_code, 0) < 3:
            return_counts[frame.f_code] = return_counts.get(frame.f_code, 0) + 1
            frame.f_trace_lines = False
            return lambda _, event, __: pass_kill_point() if event == "return" else None

    if max_file_size:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, max_file_size))
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    sys.stdout = sys.stderr = output = StringIO()
    sys.addaudithook(on_audit)
    sys.settrace(on_call)
    try:
        exit_code = main(arguments)
    except BaseException as error:
        exit_code = repr(error)
    sys.settrace(None)
    sender.send((exit_code, output.getvalue(), point_count[0]))
    os._exit(0)


def run_in_child(arguments, *, kill_at=None, max_file_size=None):
    """Run the command `arguments`, and return its exit code, output and kill point count, or None if it was killed.

    A kill point is a file system change, or one of the first three returns of a sensegraph function. The process
    receives SIGKILL at point number `kill_at`, and cannot write a file larger than `max_file_size` bytes.
    """
    receiver, sender = _context.Pipe(duplex=False)
    child = _context.Process(target=_run_command, args=(list(map(str, arguments)), kill_at, max_file_size, sender))
    child.start()
    sender.close()
    (watchdog := threading.Timer(180, child.terminate)).start()
    try:
        return receiver.recv()
    except EOFError:
        child.join()
        assert child.exitcode == -signal.SIGKILL
        return None
    finally:
        watchdog.cancel()
        child.join()
