"""The training loop. All randomness is derived from the seed and the step number, so resuming is exact."""

import logging
import math
import random
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from tqdm import tqdm

from ...storage.errors import ModelError
from ...storage.files import atomic_write
from ..backends.language_model import DTYPES
from ..backends.patches import disable_malloc_trimming
from ..config import Settings
from ..nn.network import Example, Network, split_into_micro_batches
from ..nn.packing import BatchShape
from .callbacks import Callback, StepResult
from .cuda_graph import capture_cuda_graph, supports_cuda_graph
from .distributed import DistributedContext
from .objectives import Objective

log = logging.getLogger(__name__)
_MAX_GRADIENT_NORM = 1.0
_MICRO_BATCH_TOKENS = 4096  # larger batches use gradient accumulation, which bounds memory use
_GPU_BYTES_PER_TOKEN = 4 << 20  # raises that limit on a GPU with more than 16 GiB
_MEMORY_RELEASE_INTERVAL = 10  # steps
_CAPACITY_SAMPLE_STEPS = 32  # about 95% of all batches fit the maximum shape of this many


@dataclass(frozen=True, slots=True)
class CheckpointConfig:
    """The checkpoint file's `path`, and the minimum time between writes, `interval_seconds`."""

    path: Path
    interval_seconds: float


class _LocalBatch(NamedTuple):
    """This rank's `examples` of a batch, and the `loss_weight` that makes the mean over ranks the batch mean."""

    examples: list[Example]
    loss_weight: float


def select_training_precision(requested: str, device: torch.device) -> str:
    """Return `requested`, or for `auto` the fastest precision on `device`. Emulated bf16 is slower than fp32."""
    if requested != "auto":
        return requested
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"


class TrainingLoop:
    """Optimizes a network with AdamW.

    Args:
        network: The network to train, on its final device.
        objective: The training examples and their loss.
        settings: The optimizer settings and the seed.
        distributed: The process group.
        callbacks: Called in order after each step. Their state is part of the checkpoint.

    Attributes:
        precision: `fp32`, `bf16` or `fp16`.
        total_steps: The number of steps in all epochs.
        losses: The mean loss of each completed step.
    """

    def __init__(
        self,
        network: Network,
        objective: Objective[Any],
        settings: Settings,
        distributed: DistributedContext,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        self._network, self._objective, self._settings = network, objective, settings
        self._distributed, self._callbacks = distributed, callbacks
        self._device: torch.device = network.language_model.device
        self.precision = select_training_precision(settings.precision, self._device)
        self._micro_batch_tokens = _MICRO_BATCH_TOKENS
        if self._device.type == "cuda":
            total_memory = torch.cuda.get_device_properties(self._device).total_memory
            self._micro_batch_tokens = max(_MICRO_BATCH_TOKENS, total_memory // _GPU_BYTES_PER_TOKEN)
        parameter_groups = [
            {"params": [p for p in network.parameters() if p.dim() > 1], "weight_decay": settings.weight_decay},
            {"params": [p for p in network.parameters() if p.dim() <= 1], "weight_decay": 0.0},
        ]
        self._optimizer = torch.optim.AdamW(parameter_groups, settings.lr, fused=True)
        self._scaler = torch.GradScaler(self._device.type, enabled=self.precision == "fp16")
        self._parallel_network = distributed.wrap_network(network)
        self._steps_per_epoch = math.ceil(len(objective.items) / settings.batch_size)
        self.total_steps = settings.epochs * self._steps_per_epoch
        self.losses: list[float] = []

    def run(self, checkpoint: CheckpointConfig | None = None) -> None:
        """Train until the last step or until a callback stops the run. Resume from `checkpoint` and update it.

        The network is left in evaluation mode. Raises the errors of `step`.
        """
        if checkpoint:
            self._load_checkpoint(checkpoint.path)
        self._network.train()
        is_main, last_save_time = self._distributed.is_main, time.monotonic()
        progress = tqdm(None, "Training", self.total_steps, initial=len(self.losses), disable=None if is_main else True)
        with progress, self.use_cuda_graph(), disable_malloc_trimming() as release_memory:
            while len(self.losses) < self.total_steps and not any(c.should_stop() for c in self._callbacks):
                self.step()
                result = self._create_step_result()
                if result.step % _MEMORY_RELEASE_INTERVAL == 0:
                    release_memory()
                progress.set_postfix(loss=f"{self.losses[-1]:.3f}", refresh=False)
                progress.update()
                if is_main and progress.disable and result.is_epoch_end:
                    epoch_losses = self.compute_epoch_losses()
                    log.info("Epoch %d: loss %.4f", len(epoch_losses), epoch_losses[-1])
                for callback in self._callbacks:
                    callback.on_step_end(result)
                if is_main and checkpoint and time.monotonic() - last_save_time >= checkpoint.interval_seconds:
                    self._save_checkpoint(checkpoint.path)
                    last_save_time = time.monotonic()
        self._network.eval()
        for callback in self._callbacks:
            callback.on_train_end()

    def _create_step_result(self) -> StepResult:
        step = len(self.losses)
        metrics = {
            "train/loss": self.losses[-1],
            "train/learning_rate": self._optimizer.param_groups[0]["lr"],
            "train/epoch": step / self._steps_per_epoch,
        }
        return StepResult(step, step % self._steps_per_epoch == 0, step == self.total_steps, metrics)

    def use_cuda_graph(self) -> AbstractContextManager[None]:
        """Return a context in which steps replay a CUDA graph. It does nothing unless one process uses one GPU."""
        model = self._network.language_model
        if self._distributed.world_size > 1 or not supports_cuda_graph(model):
            return nullcontext()
        shapes = []
        for step in range(min(self.total_steps, _CAPACITY_SAMPLE_STEPS)):
            micro_batch, *_ = split_into_micro_batches(self._build_local_batch(step).examples, self._micro_batch_tokens)
            shapes.append(BatchShape.from_lengths([len(row.ids) for example in micro_batch for row in example.rows]))
        capacity = BatchShape(*map(max, zip(*shapes, strict=True)))
        return capture_cuda_graph(model, capacity, self._create_autocast_context())

    def _create_autocast_context(self) -> torch.autocast:
        is_mixed = self.precision != "fp32"
        return torch.autocast(self._device.type, DTYPES[self.precision], enabled=is_mixed, cache_enabled=False)

    def compute_epoch_losses(self) -> list[float]:
        """Return the mean loss of each epoch that has started."""
        starts = range(0, len(self.losses), self._steps_per_epoch)
        epochs = (self.losses[start : start + self._steps_per_epoch] for start in starts)
        return [math.fsum(losses) / len(losses) for losses in epochs]

    def step(self) -> None:
        """Run one optimizer step and append its loss to `losses`. Raises `ModelError` if the loss is not finite."""
        step, distributed = len(self.losses), self._distributed
        examples, loss_weight = self._build_local_batch(step)
        torch.manual_seed(random.Random(f"{self._settings.seed}/{step}/{distributed.rank}").getrandbits(63))
        micro_batches = split_into_micro_batches(examples, self._micro_batch_tokens)
        local_loss = torch.zeros((), device=self._device)
        for micro_batch in micro_batches:
            defer_sync = distributed.world_size > 1 and micro_batch is not micro_batches[-1]
            with self._parallel_network.no_sync() if defer_sync else nullcontext():
                with self._create_autocast_context():
                    outputs = self._parallel_network(micro_batch)
                labels = torch.tensor([example.label for example in micro_batch], device=self._device)
                loss = self._objective.compute_losses(outputs, labels).sum() * loss_weight
                self._scaler.scale(loss).backward()
            local_loss += loss.detach()
        self._scaler.unscale_(self._optimizer)
        gradient_norm = torch.nn.utils.clip_grad_norm_(self._network.parameters(), _MAX_GRADIENT_NORM, foreach=True)
        mean_loss = distributed.reduce_mean(local_loss)
        # Gradient overflow is expected in fp16, where the scaler skips the step.
        if not (math.isfinite(mean_loss) and (self._scaler.is_enabled() or gradient_norm.isfinite())):
            raise ModelError(
                f"the loss or its gradient is NaN or infinite at step {step + 1} of {self.total_steps}, so no model "
                "was saved; reduce `lr`" + (" or use `precision='fp32'`" if self.precision != "fp32" else "")
            )
        for group in self._optimizer.param_groups:
            group["lr"] = self._settings.lr * _compute_lr_factor(step, self.total_steps, self._settings.warmup)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
        self.losses.append(mean_loss)

    def _build_local_batch(self, step: int) -> _LocalBatch:
        seed, batch_size, distributed = self._settings.seed, self._settings.batch_size, self._distributed
        epoch, batch_index = divmod(step, self._steps_per_epoch)
        order = _shuffle_indices(len(self._objective.items), f"{seed}/{epoch}")
        indices = order[batch_index * batch_size : (batch_index + 1) * batch_size]
        local_indices = indices[distributed.rank :: distributed.world_size]
        # A rank without examples must still join the gradient all-reduce, so it runs one example with weight 0.
        examples = [
            self._objective.build_example(index, random.Random(f"{seed}/{epoch}/{index}"))
            for index in local_indices or indices[:1]
        ]
        return _LocalBatch(examples, distributed.world_size / len(indices) if local_indices else 0.0)

    def _get_stateful_components(self) -> dict[str, Any]:
        callbacks = {type(callback).__name__: callback for callback in self._callbacks}
        return {"network": self._network, "optimizer": self._optimizer, "scaler": self._scaler} | callbacks

    def _save_checkpoint(self, path: Path) -> None:
        state = {name: component.state_dict() for name, component in self._get_stateful_components().items()}
        with atomic_write(path) as stream:
            torch.save(state | {"losses": self.losses}, stream)

    def _load_checkpoint(self, path: Path) -> None:
        if path.exists():
            state = torch.load(path, map_location="cpu", weights_only=True)
            for name, component in self._get_stateful_components().items():
                if state.get(name):  # empty for stateless callbacks, and for the scaler unless the run began in fp16
                    component.load_state_dict(state[name])
            self.losses = state["losses"]
            log.info("Resuming after step %d of %d.", len(self.losses), self.total_steps)
        self._distributed.check_equal_across_ranks(len(self.losses), path.parent)


@lru_cache(1)
def _shuffle_indices(count: int, seed: str) -> list[int]:
    return random.Random(seed).sample(range(count), count)


def _compute_lr_factor(step: int, total_steps: int, warmup: float) -> float:
    """Return the learning rate multiplier for linear warmup and linear decay. It is positive at every step."""
    warmup_steps = math.ceil(warmup * total_steps)
    return (step + 1) / warmup_steps if step < warmup_steps else (total_steps - step) / (total_steps - warmup_steps)
