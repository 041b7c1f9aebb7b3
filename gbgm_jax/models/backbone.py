"""The backbone interface: stages of named blocks over one feature type, run by one loop."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import flax.linen as nn
import flax.struct
import jax
import jax.numpy as jnp
import numpy as np

from gbgm_jax.errors import require
from gbgm_jax.models.layers.cpu_forms.ordering import with_gradients_together
from gbgm_jax.target import current_target

CONSTANTS = "constants"  # The collection of variables that training never changes.


@flax.struct.dataclass
class Features:
    """What passes from one block of a backbone to the next.

    Attributes:
        grid: `[N, H, W, C]`.
        prefix: `[N, P, C]` tokens that have no place in the grid, such as a class token, or None.
        reuse: The features of MaskAnyNet's second branch until they are fused, and otherwise None.
    """

    grid: jax.Array
    prefix: jax.Array | None = None
    reuse: "Features | None" = None  # MaskAnyNet's second branch, until it is fused.

    def tokens(self) -> jax.Array:
        """The prefix and then the grid, as one `[N, T, C]` sequence."""
        flat = self.grid.reshape(len(self.grid), -1, self.grid.shape[-1])
        return flat if self.prefix is None else jnp.concatenate([self.prefix, flat], axis=1)

    def with_tokens(self, tokens: jax.Array) -> "Features":
        """These features with a new prefix and grid, given as `[N, T, C]` like `tokens`."""
        count = 0 if self.prefix is None else self.prefix.shape[1]
        grid = tokens[:, count:].reshape(*self.grid.shape[:3], -1)
        return dataclasses.replace(self, grid=grid, prefix=tokens[:, :count] if count else None)


Block = Callable[[Features, bool], Features]


@dataclasses.dataclass(frozen=True)
class Stage:
    """A run of blocks in a backbone.

    Attributes:
        channels: The number of channels in the last block's output.
        stride: How many of the image's pixels one cell of that output spans, along each side.
        blocks: The blocks in order, by names that are unique in the backbone and that scope their
            variables. A block is `block(features, train) -> features`. It makes its layers inline,
            as the body of a compact module does.
    """

    channels: int
    stride: int
    blocks: Mapping[str, Block]


def on_grid(function: Callable[..., jax.Array], **options: Any) -> Block:
    """Makes a block of a function that needs only the grid.

    Args:
        function: `function(grid, train, **options) -> grid`, on `[N, H, W, C]`.
        **options: Passed to `function` in every call.

    Returns:
        A block for a `Stage`. It leaves any prefix tokens as they are.
    """

    def block(features: Features, train: bool) -> Features:
        return dataclasses.replace(features, grid=function(features.grid, train, **options))

    return block


class Scope(nn.Module):
    """Runs `block`, in training mode if `train` is set, with its variables under this name."""

    block: Block
    train: bool

    @nn.compact
    def __call__(self, features: Features) -> Features:
        if self.is_initializing() or not (self.train and current_target().is_cpu):
            return self.block(features, self.train)
        params, features = with_gradients_together((self.variables.get("params", {}), features))
        run = nn.compact(lambda scope, inputs: scope.block(inputs, scope.train))
        return nn.map_variables(run, "params", lambda _: {"params": params})(self, features)


class Backbone(nn.Module):
    """A feature extractor. A family defines `stages`, and nothing else is required.

    Layers compute in the dtype of their input; variables are always float32.

    Attributes:
        image_size: The side of the images for which position tables are made. Any size runs.
        image_width: The images' width, if it is not `image_size`. Only `input_shape` reads it.
        in_channels: The images' channels. Pretrained weights for three are adapted to them.
        drop_path: The rate of stochastic depth in the last block, from 0 to 1. It rises from 0 in
            the first block.
        remat: Recompute each block's activations in the backward pass, to save memory.
        frozen_stages: This many leading stages stay in inference mode, so their statistics are
            fixed and they drop no paths. The trainer also leaves their weights alone.
        head_name: Set by the family: what timm calls its classifier.
        fits_to_images: Set by the family: whether `Network.fitted_to` has anything to compute.
        has_stochastic_depth: Set by the family: whether its blocks use `drop_path`. If they do not,
            any rate but 0 is refused.
        is_users: Whether it stands for a user's whole model, whose layers we know nothing of.
    """

    _: dataclasses.KW_ONLY
    image_size: int = 224
    image_width: int = 0
    in_channels: int = 3
    drop_path: float = 0.0
    remat: bool = False
    frozen_stages: int = 0

    head_name: ClassVar[str] = "fc"
    fits_to_images: ClassVar[bool] = False
    has_stochastic_depth: ClassVar[bool] = True
    is_users: ClassVar[bool] = False

    def __post_init__(self) -> None:
        refusal = f"{type(self).__name__} has no stochastic depth, so its drop_path must be 0"
        require(self.has_stochastic_depth or not self.drop_path, refusal)
        super().__post_init__()

    @property
    def input_shape(self) -> tuple[int, int, int]:
        """The height, width and channels of the images that its variables are made for."""
        return self.image_size, self.image_width or self.image_size, self.in_channels

    @nn.nowrap
    def stages(self) -> Sequence[Stage]:
        """The stages in order. It makes no layers, so it can be called without variables."""
        raise NotImplementedError

    @nn.nowrap
    def pool(self, grid: jax.Array) -> jax.Array:
        """Pools the last grid into float32 `[N, C]`, for a classifier with no prefix token."""
        if grid.dtype == jnp.bfloat16 and current_target().is_cpu:
            # jax 0.11 would fuse the whole last block into the mean, and can then give NaN.
            grid = jax.lax.optimization_barrier(grid)
        return grid.mean((1, 2), dtype=jnp.float32)

    @nn.nowrap
    def pooled(self, features: Features) -> jax.Array:
        """What a classifier reads of the last `features`: the first prefix token, or the `pool`."""
        if features.prefix is None:
            return self.pool(features.grid)
        return features.prefix[:, 0].astype(jnp.float32)

    @nn.nowrap
    def before_head(self, pooled: jax.Array) -> jax.Array:
        """Any layers between the pooling and the head. It makes them inline, as a block does."""
        return pooled

    @nn.nowrap
    def drop_rates(self, count: int) -> Iterator[float]:
        """The rate of stochastic depth for each of `count` blocks, from 0 up to `drop_path`."""
        return iter(np.linspace(0, self.drop_path, count).tolist())

    @nn.nowrap
    def depths(self) -> dict[str, int]:
        """The plain backbone's blocks by name, in order, each with the index of its stage."""
        return {name: i for i, stage in enumerate(self.plain().stages()) for name in stage.blocks}

    @nn.nowrap
    def fit(self, name: str, weights: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Adapts the pretrained tensor `name`, made for another image size, to `shape`.

        If the family cannot do that, it returns `weights` as they are.
        """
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
        """Runs the stages, or some of them.

        Args:
            inputs: Normalised `[N, H, W, C]` images, or the output of the stage before `start`.
            train: Whether to use stochastic depth and the batch's own statistics.
            reuse: The images for MaskAnyNet's second branch. Other backbones do not read them.
            start: The index of the first stage to run.
            stop: The index of the first stage not to run. By default it runs to the end.

        Returns:
            The output of each stage that ran.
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
