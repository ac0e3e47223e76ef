"""Run a job over shards of text in this process, in a process pool or on a Dask cluster, preserving their order."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, Protocol

import msgspec
from tqdm import tqdm
from xxhash import xxh3_128_hexdigest

from ...storage import ServiceError
from ...storage.errors import require_extra
from ...storage.files import InputFile, atomic_write
from .documents import Shard

_MIN_SHARDS_FOR_POOL = 4  # processing fewer shards takes less time than starting the workers
_worker_job: ShardJob


class ShardJob(Protocol):
    """A pure function of a shard, with a msgpack-serializable result. It is sent to each worker once."""

    fingerprint: str
    """A cache key that changes whenever the results can change."""

    def __call__(self, shard: Shard) -> Any: ...


Submit = Callable[[bytes], Callable[[], bytes]]
"""Submits an encoded shard, and returns a function that waits for the encoded result."""


@dataclass(frozen=True, slots=True)
class WorkerPool:
    """Runs shard jobs in `count` local processes, or on the Dask scheduler at `cluster`."""

    count: int | None = None
    """By default, one per core."""
    cluster: str | None = None

    def map(self, job: ShardJob, shards: Iterable[Shard], checkpoint_directory: Path | None) -> Iterator[Any]:
        """Yield the result of `job` for each of `shards`, in order.

        Results are cached in `checkpoint_directory` under a hash of the job and the text, so a changed input is
        recomputed. Raises `ServiceError` if the scheduler is unreachable.
        """
        encoded_shards = map(msgspec.msgpack.encode, shards)
        initial_shards = list(islice(encoded_shards, _MIN_SHARDS_FOR_POOL))
        is_small_input = len(initial_shards) < _MIN_SHARDS_FOR_POOL
        checkpoint_directory = None if is_small_input else checkpoint_directory
        with ExitStack() as stack:
            submit, max_pending = stack.enter_context(self._start_workers(job, is_small_input=is_small_input))
            progress = stack.enter_context(tqdm(desc="Reading", unit="B", unit_scale=True, position=1, disable=None))
            pending: deque[tuple[Callable[[], bytes], Path | None, int]] = deque()

            def collect_oldest_result() -> Any:
                get_result, checkpoint_path, size = pending.popleft()
                result = get_result()
                if checkpoint_path:
                    with atomic_write(checkpoint_path) as stream:
                        stream.write(result)
                progress.update(size)
                return msgspec.msgpack.decode(result)

            for shard in chain(initial_shards, encoded_shards):
                digest = xxh3_128_hexdigest(job.fingerprint.encode() + shard)
                checkpoint_path = checkpoint_directory and checkpoint_directory / f"{digest}.shard.gz"
                if checkpoint_path and checkpoint_path.exists():
                    pending.append((partial(_read_checkpoint, checkpoint_path), None, len(shard)))
                else:
                    pending.append((submit(shard), checkpoint_path, len(shard)))
                if len(pending) > max_pending:
                    yield collect_oldest_result()
            while pending:
                yield collect_oldest_result()

    @contextmanager
    def _start_workers(self, job: ShardJob, *, is_small_input: bool) -> Iterator[tuple[Submit, int]]:
        """Yield a function that submits a shard to `job`, and the maximum number of pending shards."""
        import loky

        count = self.count or loky.cpu_count()
        if self.cluster:
            with _connect_dask_client(self.cluster) as client:
                (scattered_job,) = client.scatter([job], broadcast=True, hash=False)
                thread_count = sum(client.nthreads().values())
                yield (lambda shard: client.submit(_run_job, scattered_job, shard, pure=False).result), 3 * thread_count
        elif count == 1 or is_small_input:
            yield (lambda shard: partial(_run_job, job, shard)), 0
        else:
            # Unlike multiprocessing, loky neither forks a multithreaded process nor reruns the main script.
            pool = loky.ProcessPoolExecutor(count, initializer=_initialize_worker, initargs=(job, os.getpid()))
            try:
                yield (lambda shard: pool.submit(_run_worker_job, shard).result), 3 * count
            finally:
                pool.shutdown(kill_workers=True)


def _connect_dask_client(address: str) -> Any:
    require_extra("cluster", "distributed")
    from distributed import Client

    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ServiceError(f"cannot connect to the Dask scheduler at `cluster={address}`: {error}") from None


def _read_checkpoint(path: Path) -> bytes:
    with InputFile.from_path(path).open_binary() as stream:
        return stream.read()


def _run_job(job: ShardJob, shard: bytes) -> bytes:
    return msgspec.msgpack.encode(job(msgspec.msgpack.decode(shard)))


def _initialize_worker(job: ShardJob, parent_pid: int) -> None:
    global _worker_job
    _worker_job = job
    threading.Thread(target=_exit_when_parent_exits, args=(parent_pid,), daemon=True).start()


def _exit_when_parent_exits(parent_pid: int) -> None:
    """Exit this worker when the process `parent_pid` exits, because a killed parent cannot stop its workers."""
    while os.getppid() == parent_pid:
        time.sleep(1)
    os._exit(1)


def _run_worker_job(shard: bytes) -> bytes:
    return _run_job(_worker_job, shard)
