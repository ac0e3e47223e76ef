"""Every change that this package makes to the behavior of other libraries' models, of warnings and of the allocator.

`replace_slow_modules` permanently replaces child modules of a model that this package loaded. The other changes are
context managers that undo them on exit. docs/training.md gives the measured gain of each.
"""

import ctypes
import math
import platform
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import nn
from transformers.activations import NewGELUActivation

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h
_DEFAULT_MMAP_MAX = 2**16
_MAX_DYNAMIC_TRIM_THRESHOLD = 2**26


def replace_slow_modules(model: Any) -> Any:
    """Replace the GELU, dropout and linear layers of `model` with faster equivalents, and return `model`.

    The parameters and the state dict's keys are unchanged, and no random number is drawn.
    """
    capabilities = torch.cpu.get_capabilities()
    # torch uses MKL for float32 matrix products, and MKL does not use AVX-512 on AMD processors.
    has_slow_blas = capabilities.get("sse4a") and capabilities.get("avx512_f") and torch.backends.mkldnn.is_available()

    @cache  # a module with several parents gets one replacement
    def create_replacement(module: nn.Module) -> nn.Module | None:
        if isinstance(module, NewGELUActivation):  # GPT-2's implementation makes eight passes over memory
            return nn.GELU(approximate="tanh")
        if type(module) is nn.Dropout:
            return _CpuDropout(module.p, module.inplace)
        if type(module) is nn.Linear and has_slow_blas:
            return _OneDnnLinear(module)
        return None

    for parent in list(model.modules()):
        for name, child in list(parent.named_children()):
            if (replacement := create_replacement(child)) is not None:
                setattr(parent, name, replacement.train(child.training))
    return model


@contextmanager
def replace_child_module(parent: nn.Module, name: str, replacement: nn.Module) -> Iterator[None]:
    """Use `replacement` as the child `name` of `parent`, and restore the original child on exit."""
    original = parent.get_submodule(name)
    parent.set_submodule(name, replacement)
    try:
        yield
    finally:
        original.training = replacement.training
        parent.set_submodule(name, original)


@contextmanager
def suppress_stream_mismatch_warning() -> Iterator[None]:
    """Ignore autograd's warning that it synchronizes a CUDA graph's capture stream with the default stream."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The AccumulateGrad node's stream does not match")
        yield


@contextmanager
def disable_malloc_trimming() -> Iterator[Callable[[], object]]:
    """Keep freed memory in glibc's heap, which avoids page faults when each step reallocates its gradients.

    Yields a function that releases free memory. Call it periodically, or fragmentation grows the heap with every step.
    glibc cannot report its settings or resume adjusting them, so on exit they are set to the default mmap limit and to
    the highest trim threshold that glibc would choose itself. With other C libraries this does nothing.
    """
    libc_name, _ = platform.libc_ver()
    if libc_name != "glibc":
        yield lambda: None
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)
    try:
        yield lambda: libc.malloc_trim(0)
    finally:
        libc.mallopt(_M_MMAP_MAX, _DEFAULT_MMAP_MAX)
        libc.mallopt(_M_TRIM_THRESHOLD, _MAX_DYNAMIC_TRIM_THRESHOLD)
        libc.malloc_trim(0)


class _OneDnnLinear(nn.Linear):
    """Shares the parameters of `linear`, and computes float32 products on the CPU with oneDNN."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__(linear.in_features, linear.out_features, device="meta")
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if input.is_cpu and input.dtype == torch.float32 and input.numel() and not torch.is_autocast_enabled("cpu"):
            return super().forward(input.to_mkldnn()).to_dense()
        return super().forward(input)


class _CpuDropout(nn.Dropout):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if self.training and input.is_cpu and 0 < self.p < 1:
            return apply_cpu_dropout(input, self.p)
        return super().forward(input)


def apply_cpu_dropout(values: torch.Tensor, p: float) -> torch.Tensor:
    """Return `values` after dropout with probability `p`. One 64-bit random number masks four elements.

    The masks differ from those of `nn.Dropout`, so replacing this function changes the weights that a seed gives.
    """
    draws = torch.empty(math.ceil(values.numel() / 4), dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
    keep_mask = draws[: values.numel()].view(values.shape) >= round(2**16 * p) - 2**15
    return values * keep_mask * (1 / (1 - p))
