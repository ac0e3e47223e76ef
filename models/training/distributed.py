"""Coordination of the processes that `torchrun` or `accelerate launch` starts for one run."""

from contextlib import AbstractContextManager
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import gather_object, reduce
from torch.nn.parallel import DistributedDataParallel

from ...storage.errors import ServiceError
from ..backends.language_model import select_device

_TIMEOUT = timedelta(hours=24)  # the other ranks wait while rank 0 prepares the facts


class DistributedContext:
    """The process group of a run on `device`. Without a launcher, it contains only this process.

    Unlike `Accelerator`, it sets no process-wide precision or device, so one process can execute different runs.

    Attributes:
        world_size: The number of processes.
        rank: The index of this process.
        is_main: Whether `rank` is 0. Only that process writes files.
        device: The device of this process.
    """

    def __init__(self, device: str | None = None) -> None:
        self._state = PartialState(cpu=select_device(device) == "cpu", timeout=_TIMEOUT)
        self.world_size: int = self._state.num_processes
        self.rank: int = self._state.process_index
        self.is_main = self.rank == 0
        self.device = select_device(device) if self.world_size == 1 else str(self._state.device)

    def wait_for_all_ranks(self) -> None:
        """Block until every process has called this method."""
        self._state.wait_for_everyone()

    def run_main_first(self) -> AbstractContextManager[Any]:
        """Return a context that the other ranks enter only after rank 0 has left it."""
        return self._state.main_process_first()

    def wrap_network(self, network: torch.nn.Module) -> Any:
        """Return `network` in `DistributedDataParallel`, or unchanged for a single process."""
        if self.world_size == 1:
            return network
        return DistributedDataParallel(network, find_unused_parameters=True, broadcast_buffers=False)

    def reduce_mean(self, value: torch.Tensor) -> float:
        """Return the mean of the scalar `value` over all ranks."""
        return float(reduce(value, "mean"))  # type: ignore[arg-type]

    def gather_lists[T](self, values: list[T]) -> list[T]:
        """Return the concatenation of every rank's `values`, in rank order."""
        return gather_object(values)

    def check_equal_across_ranks(self, state: object, directory: Path) -> None:
        """Raise `ServiceError` unless all ranks have read the same hashable `state` from `directory`."""
        if len(set(self.gather_lists([state]))) > 1:
            raise ServiceError(
                f"the contents of {directory} differ between ranks; put `output` on a shared file system"
            )
