"""The hardware that a program is made for. No other module asks JAX which backend this is.

The trainer traces its programs inside `Target.chosen()`, and layers read `current_target()`. So a
program for any device can be traced, lowered and compiled on a machine that does not have it.
"""

import dataclasses
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import jax
import numpy as np

_AMPERE = 8
_FEW_VALUES = 1 << 21  # On no more than these, optimising takes longer than it saves.

# Unlike a global variable, it is part of the key under which JAX caches what it has traced.
_CHOSEN = jax.make_user_context()


@dataclasses.dataclass(frozen=True)
class Target:
    """A kind of device.

    Attributes:
        platform: `cpu`, `cuda`, `rocm` or `tpu`, as JAX names them for lowering.
        generation: For `cuda`, the major compute capability: 7 for a T4, and 9 for an H100.
        cudnn: False where a program is compiled with no card, and so cannot call cuDNN's attention.
    """

    platform: str
    generation: int = 0
    cudnn: bool = True

    @classmethod
    def of(cls, device: jax.Device) -> "Target":
        """The target of a JAX device."""
        if device.platform != "gpu":
            return cls(device.platform)
        major = str(device.compute_capability).partition(".")[0]  # AMD's are like `gfx90a`.
        return cls("cuda", int(major)) if major.isdecimal() else cls("rocm")

    @property
    def is_cpu(self) -> bool:
        """Whether the device is a CPU."""
        return self.platform == "cpu"

    @property
    def is_gpu(self) -> bool:
        """Whether the device is a GPU, from NVIDIA or from AMD."""
        return self.platform in ("cuda", "rocm")

    @property
    def is_recent_cuda(self) -> bool:
        """Whether it is Ampere or later, and so has fast bfloat16 and cuDNN's fused attention."""
        return self.platform == "cuda" and self.generation >= _AMPERE

    def dtype(self, setting: str) -> str:
        """The precision that a `train.dtype` means here: `auto` is bfloat16 where that is fast."""
        if setting != "auto":
            return setting
        return "bfloat16" if self.is_recent_cuda or self.platform == "tpu" else "float32"

    def chosen(self) -> AbstractContextManager[None]:
        """A context in which this thread traces programs for this target."""
        return _CHOSEN(self)


def host_device() -> jax.Device:
    """The CPU, for work done while loading; or else the default device, if JAX has no CPU."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:  # As under `JAX_PLATFORMS=cuda`.
        return jax.local_devices()[0]


def current_target() -> Target:
    """The chosen target, or else that of the device on which JAX computes by default."""
    return _CHOSEN.value or Target.of(jax.local_devices()[0])


def run_once(function: Callable[..., Any], *arguments: Any) -> Any:
    """`jax.jit(function)(*arguments)`. On a CPU, a small job is compiled in half the usual time."""
    small = sum(map(np.size, jax.tree.leaves(arguments))) <= _FEW_VALUES
    options = {"xla_backend_optimization_level": 0} if small and current_target().is_cpu else None
    return jax.jit(function, compiler_options=options)(*arguments)
