"""The perceptual distance LPIPS (Zhang et al., arXiv 1801.03924), on AlexNet or VGG16."""

import dataclasses
from collections.abc import Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from gbgm_jax.errors import require
from gbgm_jax.models.weights.loading import read_tensors

LEAST_SIDE = 32
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# The convolutions before each compared feature map, by their numbers in torchvision's `features`.
_ALEXNET = ((0,), (3,), (6,), (8,), (10,))
_VGG16 = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))
_TRUNKS: dict[tuple[int, ...], tuple[tuple[int, ...], ...]] = {
    (64, 192, 384, 256, 256): _ALEXNET,
    (64, 128, 256, 512, 512): _VGG16,
}


@dataclasses.dataclass(frozen=True, eq=False)
class Lpips:
    """Called on two batches of images from 0 to 1, it gives the distance of each pair."""

    groups: tuple[tuple[int, ...], ...]
    trunk: Mapping[str, np.ndarray]  # `0.weight`, `0.bias` and so on, in PyTorch's layout.
    linear: list[np.ndarray]

    @classmethod
    def load(cls, source: str, trunk_source: str = "") -> "Lpips":
        """`source` has the `lpips` package's tensors; `trunk_source` is read if it has no trunk."""
        tensors, names = read_tensors(source), [f"lin{i}.model.1.weight" for i in range(5)]
        require(set(names) <= tensors.keys(), f"{source} lacks LPIPS's weights, {names[0]} and on")
        linear = [tensors[name].ravel() for name in names]
        widths = tuple(map(len, linear))
        require(widths in _TRUNKS, f"{source} is for neither AlexNet nor VGG16")
        if not any(name.startswith("net.") for name in tensors):
            require(trunk_source, f"{source} has no trunk; name one too")
            source, tensors = trunk_source, read_tensors(trunk_source)
        trunk = {
            ".".join(name.split(".")[-2:]): tensor
            for name, tensor in tensors.items()
            if name.startswith(("net.", "features."))
        }
        groups = _TRUNKS[widths]
        wanted = {f"{n}.{kind}" for group in groups for n in group for kind in ("weight", "bias")}
        require(trunk.keys() == wanted, f"{source} is not the trunk that these LPIPS weights need")
        return cls(groups, trunk, linear)

    def features(self, images: jax.Array) -> list[jax.Array]:
        """Of images from 0 to 1, with unit length over the channels."""
        x = (images - jnp.array(_MEAN)) / jnp.array(_STD)
        outputs, alexnet = [], self.groups == _ALEXNET
        for place, group in enumerate(self.groups):
            if 0 < place < (3 if alexnet else 5):
                x = nn.max_pool(x, (3, 3) if alexnet else (2, 2), (2, 2))
            for number in group:
                kernel = jnp.asarray(self.trunk[f"{number}.weight"]).transpose(2, 3, 1, 0)
                stride, pad = (4, 2) if len(kernel) == 11 else (1, len(kernel) // 2)
                x = jax.lax.conv_general_dilated(
                    x,
                    kernel,
                    (stride, stride),
                    [(pad, pad)] * 2,
                    dimension_numbers=("NHWC", "HWIO", "NHWC"),
                    precision="highest",
                )
                x = nn.relu(x + self.trunk[f"{number}.bias"])
            outputs.append(x / (jnp.linalg.norm(x, axis=-1, keepdims=True) + 1e-10))
        return outputs

    def __call__(self, first: jax.Array, second: jax.Array) -> jax.Array:
        """One distance for each pair of `[N, H, W, 3]` images from 0 to 1."""
        layers = zip(self.features(first), self.features(second), self.linear, strict=True)
        return jnp.stack([((a - b) ** 2 * w).sum(3).mean((1, 2)) for a, b, w in layers]).sum(0)
