"""The backbone interface: stages of named blocks over one feature type, run by one loop."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import flax.linen as nn
import flax.struct
import jax
import jax.numpy as jnp
import numpy as np

from gbgm_jax.errors import require
from gbgm_jax.target import current_target

CONSTANTS = "constants"  # The collection of variables that training never changes.


@flax.struct.dataclass
class Features:
    """An NHWC grid, with `[N, P, C]` prefix tokens if the family has any."""

    grid: jax.Array
    prefix: jax.Array | None = None
    reuse: "Features | None" = None  # MaskAnyNet's second branch, until it is fused.

    def tokens(self) -> jax.Array:
        """The prefix and then the grid, as one `[N, T, C]` sequence."""
        flat = self.grid.reshape(len(self.grid), -1, self.grid.shape[-1])
        return flat if self.prefix is None else jnp.concatenate([self.prefix, flat], axis=1)

    def with_tokens(self, tokens: jax.Array) -> "Features":
        """The inverse of `tokens`."""
        count = 0 if self.prefix is None else self.prefix.shape[1]
        grid = tokens[:, count:].reshape(*self.grid.shape[:3], -1)
        return dataclasses.replace(self, grid=grid, prefix=tokens[:, :count] if count else None)


# A block makes its layers inline, as the body of a compact module does. The flag is `train`.
Block = Callable[[Features, bool], Features]


@dataclasses.dataclass(frozen=True)
class Stage:
    """Blocks in order, with the channels and total stride of the last one's output.

    A block's name is the scope of its variables, and is unique in the backbone.
    """

    channels: int
    stride: int
    blocks: Mapping[str, Block]


def on_grid(function: Callable[..., jax.Array], **options: Any) -> Block:
    """Makes a block of `function(grid, train, **options) -> grid`."""
    bound = functools.partial(function, **options)
    return lambda features, train: dataclasses.replace(features, grid=bound(features.grid, train))


class Scope(nn.Module):
    """Runs a block under a name."""

    block: Block
    train: bool

    @nn.compact
    def __call__(self, features: Features) -> Features:
        return self.block(features, self.train)


class Backbone(nn.Module):
    """A feature extractor. A family defines `stages`, and nothing else is required.

    Layers compute in the dtype of their input; variables are always float32.

    Attributes:
        image_size: The input size for which position tables are made. Any size runs.
        drop_path: The rate of stochastic depth in the last block; it rises from zero.
        remat: Recompute each block's activations in the backward pass, to save memory.
        frozen_stages: This many leading stages stay in inference mode; the trainer also
            leaves their weights alone.
    """

    _: dataclasses.KW_ONLY
    image_size: int = 224
    drop_path: float = 0.0
    remat: bool = False
    frozen_stages: int = 0

    head_name: ClassVar[str] = "fc"
    fits_to_images: ClassVar[bool] = False
    has_stochastic_depth: ClassVar[bool] = False

    def __post_init__(self) -> None:
        refusal = f"{type(self).__name__} has no stochastic depth, so its drop_path must be 0"
        require(self.has_stochastic_depth or not self.drop_path, refusal)
        super().__post_init__()

    @nn.nowrap
    def stages(self) -> Sequence[Stage]:
        raise NotImplementedError

    @nn.nowrap
    def pool(self, grid: jax.Array) -> jax.Array:
        """The last grid as `[N, C]` float32, for a classifier with no prefix token."""
        if grid.dtype == jnp.bfloat16 and current_target().is_cpu:
            # jax 0.11 would fuse the whole last block into the mean, and can then give NaN.
            grid = jax.lax.optimization_barrier(grid)
        return grid.mean((1, 2), dtype=jnp.float32)

    @nn.nowrap
    def drop_rates(self, count: int) -> Iterator[float]:
        return iter(np.linspace(0, self.drop_path, count).tolist())

    @nn.nowrap
    def depths(self) -> dict[str, int]:
        """The stage of each block that pretrained weights would fill, in order."""
        return {name: i for i, stage in enumerate(self.plain().stages()) for name in stage.blocks}

    @nn.nowrap
    def fit(self, name: str, weights: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Adapts a pretrained tensor that was made for another image size, if the family can."""
        return weights

    @nn.nowrap
    def plain(self) -> "Backbone":
        """The backbone inside any wrapper."""
        return self

    @nn.compact
    def __call__(
        self,
        inputs: jax.Array | Features,
        *,
        train: bool,
        reuse: jax.Array | None = None,
        start: int = 0,
        stop: int | None = None,
    ) -> list[Features]:
        """Returns the output of each stage from `start` to `stop`.

        `inputs` are images, or the output of the stage before `start`. Only MaskAnyNet reads
        the `reuse` images.
        """
        features = inputs if isinstance(inputs, Features) else Features(inputs)
        if reuse is not None:
            features = dataclasses.replace(features, reuse=Features(reuse))
        scope = nn.remat(Scope) if self.remat else Scope
        frozen = {name for name, stage in self.depths().items() if stage < self.frozen_stages}
        outputs = []
        for stage in self.stages()[start:stop]:
            for name, block in stage.blocks.items():
                features = scope(block, train and name not in frozen, name=name)(features)
            outputs.append(features)
        return outputs
