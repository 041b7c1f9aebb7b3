"""A user's own Linen module, in the place of a backbone and its head."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax

from gbgm_jax.errors import InputError, require
from gbgm_jax.models.backbone import Backbone, Stage, on_grid
from gbgm_jax.models.layers.device_axis import shared_axis

# From the number of classes to a module, or to a stem and the rest.
ModelFunction = Callable[..., nn.Module | tuple[nn.Module, nn.Module]]


@dataclasses.dataclass(frozen=True, eq=False)
class _Parts:
    """In here, Linen does not take the `modules` for children of the backbone."""

    modules: Sequence[nn.Module]


class OwnModel(Backbone):
    """A stage for each of her modules. The last grid has one cell, which holds the logits.

    Attributes:
        parts: Her modules.
        classes: The number of logits.
    """

    parts: _Parts
    classes: int

    is_users = True
    has_stochastic_depth = False

    @classmethod
    def of(
        cls,
        function: ModelFunction,
        classes: int = 0,
        arguments: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> "OwnModel":
        """Calls her `function` with `classes` and `arguments`. `options` are a `Backbone`'s."""
        require(
            classes, "your own model gives a logit for each class, so it cannot serve this task"
        )
        try:
            made = function(classes, **arguments or {})
        except Exception as error:  # It is the user's own code, and may fail in any way.
            raise _failure("making your model", error) from error
        modules = tuple(made) if isinstance(made, tuple | list) else (made,)
        require(
            len(modules) in (1, 2) and all(isinstance(part, nn.Module) for part in modules),
            "a model function must return a Linen module, or two: a stem and the rest",
        )
        return cls(_Parts(modules), classes, **options)

    @nn.nowrap
    def stages(self) -> list[Stage]:
        *first, last = range(len(self.parts.modules))
        stages = [Stage(0, 1, {"stem": on_grid(self._run, place=place)}) for place in first]
        return [*stages, Stage(self.classes, 1, {"model": on_grid(self._logits, place=last)})]

    @nn.nowrap
    def _run(self, x: jax.Array, train: bool, place: int) -> jax.Array:
        module = self.parts.modules[place].copy(name="module")
        by_name = "train" in inspect.signature(type(module).__call__).parameters
        try:
            with nn.intercept_methods(_sharing_statistics):
                return module(x, train=train) if by_name else module(x, train)
        except Exception as error:
            raise _failure(f"{type(module).__name__}(images, train)", error) from error

    @nn.nowrap
    def _logits(self, x: jax.Array, train: bool, place: int) -> jax.Array:
        logits, wanted = self._run(x, train, place), (len(x), self.classes)
        found = getattr(logits, "shape", type(logits).__name__)
        require(found == wanted, f"your model must return logits of shape {wanted}, not {found}")
        return logits[:, None, None]


def _failure(what: str, error: Exception) -> InputError:
    reason = str(error).partition("\n")[0]
    return InputError(f"{what} failed: {type(error).__name__}: {reason}")


def _sharing_statistics(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    """Her BatchNorm layers cannot know the trainer's axis, over which ours share statistics."""
    if isinstance(context.module, nn.BatchNorm) and context.module.axis_name is None:
        object.__setattr__(context.module, "axis_name", shared_axis())
    return call(*args, **kwargs)
