"""Between Flax variables and tensors with timm's names and layout.

Blocks and layers are named as in timm, so one rule serves every family.
"""

from collections.abc import Mapping

import numpy as np
from flax import traverse_util

from gbgm_jax.errors import require
from gbgm_jax.models.heads.classifier import Classifier
from gbgm_jax.models.network import Network
from gbgm_jax.models.weights.renaming import Tensors
from gbgm_jax.trees import Variables

Path = tuple[str, ...]

_UNNAMED_SCOPES = ("backbone", "stem", "top", "table")
_LEAVES = {"mean": "running_mean", "var": "running_var"}
_LEAVES |= dict.fromkeys(("kernel", "scale", "embedding"), "weight")
# Counters and index tables that PyTorch stores beside the weights.
_BUFFERS = ("num_batches_tracked", "relative_position_index", "attn_mask")


def tensor_name(model: Network, path: Path) -> str:
    """The name of the tensor for the model's variable at `path`.

    For example, `("params", "backbone", "layer1.0", "bn1", "scale")` is `layer1.0.bn1.weight`.
    """
    if model.backbone.plain().is_users:  # Her names and layouts are not ours to change.
        return ".".join(path)
    _, *scopes, leaf = path
    if scopes[-1] == "head" and isinstance(model, Classifier):
        scopes[-1] = model.backbone.plain().head_name
    return ".".join(p for p in (*scopes, _LEAVES.get(leaf, leaf)) if p not in _UNNAMED_SCOPES)


def _torch_axes(model: Network, path: Path, ndim: int) -> tuple[int, ...]:
    """PyTorch's kernels are `[out, in, ...]`. Scanned blocks have one more axis in front."""
    axes = tuple(range(ndim))
    if path[-1] != "kernel" or model.backbone.plain().is_users:
        return axes
    lead = 1 if ndim == 5 else 0
    return (*axes[:lead], axes[-1], axes[-2], *axes[lead:-2])


def to_tensors(model: Network, variables: Variables) -> Tensors:
    """The model's variables as NumPy arrays, with timm's names and order of axes."""
    flat = traverse_util.flatten_dict(variables)
    tensors = {
        tensor_name(model, path): np.array(
            np.transpose(a, _torch_axes(model, path, a.ndim)), order="C"
        )
        for path, a in flat.items()
    }
    require(len(tensors) == len(flat), "two of the model's variables have the same tensor name")
    return tensors


def _for_channels(kernel: np.ndarray, channels: int) -> np.ndarray:
    """A stem's kernel for RGB, adapted as in timm so that a grey image gives about the same."""
    if channels == 1:
        return kernel.sum(2, keepdims=True)
    return kernel[:, :, np.arange(channels) % 3] * np.float32(3 / channels)


def from_tensors(
    model: Network,
    tensors: Tensors,
    wanted: Mapping[Path, tuple[str, tuple[int, ...]]],
    source: str,
) -> dict[Path, np.ndarray]:
    """Converts tensors to variables. A tensor that is missing, unused or misshapen is an error.

    Args:
        model: Its backbone adapts the tables that were made for another image size.
        tensors: By name, in PyTorch's order of axes.
        wanted: For each variable's path, its tensor's name and its own shape.
        source: Where the tensors came from, for error messages.

    Returns:
        A float32 array for each path.
    """
    misfit = f"{source} does not fit the model"
    names = {name for name, _ in wanted.values()}
    stored = {name for name in tensors if not name.endswith(_BUFFERS)}
    for problem, odd in (("lacks", names - stored), ("has unused", stored - names)):
        listed = ", ".join(sorted(odd)[:3]) + (f" and {len(odd) - 3} more" if len(odd) > 3 else "")
        require(not odd, f"{misfit}: it {problem} tensors {listed}")
    arrays = {}
    for path, (name, shape) in wanted.items():
        array = tensors[name].astype(np.float32, copy=False)
        if array.ndim == len(shape):
            array = array.transpose(np.argsort(_torch_axes(model, path, array.ndim)).tolist())
            channels = model.backbone.in_channels
            if array.ndim == 4 and array.shape[2] == 3 != shape[2] == channels:
                array = _for_channels(array, channels)
            if array.shape != shape:
                array = model.backbone.plain().fit(name, array, shape)
        require(array.shape == shape, f"{misfit}: {name} has the shape {tensors[name].shape}")
        arrays[path] = array
    return arrays
