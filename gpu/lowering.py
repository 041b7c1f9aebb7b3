"""Traces a trainer's programs for devices that this machine does not have."""

from contextlib import AbstractContextManager
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np
from jax._src.cudnn import fused_attention_stablehlo
from jax._src.interpreters import mlir

from gbgm_jax.data.loader import Examples
from gbgm_jax.train.trainer import Trainer

_CUDNN_VERSION = 91000


def without_cudnn() -> AbstractContextManager[object]:
    """A context in which JAX does not ask cuDNN for its version. Its checks of shapes still run."""
    return mock.patch.object(
        fused_attention_stablehlo, "check_cudnn_version", return_value=_CUDNN_VERSION
    )


def _no_backend(context: mlir.ModuleContext, optional: bool = False) -> None:
    """A callback's lowering asks for the platform's client, though only a TPU's would use it."""


class Call(NamedTuple):
    """A program under pmap, with the shapes of its arguments."""

    program: Any
    arguments: tuple[Any, ...]

    def lowered(self, platform: str = "") -> Any:
        """For the program's own devices; or for `platform`, with CPUs standing in for them."""
        with without_cudnn(), mock.patch.object(mlir.ModuleContext, "get_backend", _no_backend):
            if not platform:
                return self.program.lower(*self.arguments)
            traced = jax.jit(self.program).trace(*self.arguments)
            return traced.lower(lowering_platforms=(platform,))

    def compiled(self) -> Any:
        """For the program's own devices. The result can be examined, but not run."""
        lowered = self.lowered()
        # A client with no devices takes no Python callbacks. The program only holds their numbers.
        lowered._lowering.compile_args["host_callbacks"] = ()
        return lowered.compile()


def training_call(trainer: Trainer) -> Call:
    """What the training loop calls."""
    devices, stepper = trainer.devices.total, trainer.stepper
    each = trainer.feed.batch_size // devices
    state, rows = _stacked(trainer.abstract_state(), devices), _integers(devices, each)
    if stepper.most == 1:
        return Call(stepper.program, (state, _batch(trainer.train_examples, devices, each), rows))
    batches = _batch(trainer.train_examples, devices, stepper.most, each)
    return Call(stepper.program, (state, batches, rows, _integers(devices)))


def scoring_call(trainer: Trainer) -> Call:
    """What evaluation calls on each batch."""
    devices, evaluator = trainer.devices.total, trainer.evaluator
    batch = _batch(evaluator.examples, devices, evaluator.feed.batch_size // devices)
    return Call(evaluator.program, (_stacked(trainer.task.abstract_variables(), devices), batch))


def _batch(examples: Examples, *axes: int) -> Any:
    example = examples.make(0, None) | examples.marks(0, np.array(0), np.array(0))
    return _stacked(jax.tree.map(np.asarray, example), *axes)


def _stacked(tree: Any, *axes: int) -> Any:
    return jax.tree.map(lambda a: jax.ShapeDtypeStruct((*axes, *a.shape), a.dtype), tree)


def _integers(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, np.int32)
