"""Makes contenders of JAX and PyTorch functions."""

from collections.abc import Callable
from typing import Any

import jax
import torch

from benchmarks.measure import Contender
from gbgm_jax.data.parallel import CORES
from gbgm_jax.target import current_target

TORCH_DEVICE = torch.device("cuda" if current_target().is_gpu else "cpu")

# Without the instructions, bfloat16 is no side's best, and takes PyTorch a minute a step.
_EMULATED = TORCH_DEVICE.type == "cpu" and not any(
    present for name, present in torch.cpu.get_capabilities().items() if "bf16" in name
)
DTYPES = ("float32",) if _EMULATED else ("float32", "bfloat16")

# As XLA does. Otherwise tiny gradients slow PyTorch down severalfold.
torch.set_flush_denormal(True)


def of_jax(call: Callable[[], Any], lower: Callable[[], Any]) -> Contender:
    def device_bytes() -> int:
        use = lower().compile().memory_analysis()
        return int(use.temp_size_in_bytes + use.output_size_in_bytes - use.alias_size_in_bytes)

    on_cpu = current_target().is_cpu
    return Contender(lambda: jax.block_until_ready(call()), None if on_cpu else device_bytes)


def of_torch(function: Callable[[], object], threads: int = CORES) -> Contender:
    on_gpu = TORCH_DEVICE.type == "cuda"

    def call() -> None:
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)
        function()
        if on_gpu:
            torch.cuda.synchronize()

    def device_bytes() -> int:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        call()
        return int(torch.cuda.max_memory_allocated() - before)

    return Contender(call, device_bytes if on_gpu else None)


def on_any_threads(name: str, function: Callable[[], object]) -> dict[str, Contender]:
    """Small operations can be faster on one thread."""
    if TORCH_DEVICE.type == "cuda":
        return {name: of_torch(function)}
    return {name: of_torch(function), f"{name}, 1 thread": of_torch(function, 1)}
