"""The config's `model` section."""

import dataclasses

from gbgm_jax import masks
from gbgm_jax.errors import require_fraction
from gbgm_jax.masks.stitching import STRATEGIES
from gbgm_jax.models.backbones import BACKBONES
from gbgm_jax.models.registry import FUSIONS
from gbgm_jax.options import (
    Key,
    Options,
    Use,
    Value,
    Values,
    below_one,
    found_by,
    is_in,
    is_users,
    keys_of,
    one_of,
    option,
)

_ENABLED = {"model.maskanynet.enabled": is_in(True)}
_STRATEGIES_THAT_READ = {"cell_size": ("grid", "patch_grid"), "block_size": ("random",)}


def _keys_of_reuse() -> dict[str, Key]:
    keys = keys_of(masks.reuse, _ENABLED)
    for name in keys.keys() - {"strategy"}:
        readers = is_in(*_STRATEGIES_THAT_READ.get(name, STRATEGIES))
        when = _ENABLED | {"model.maskanynet.strategy": readers}
        keys[name] = dataclasses.replace(keys[name], when=when)
    return keys


def may_drop_paths(name: str) -> bool:
    """Whether the backbone of this `name` has stochastic depth, or is not known."""
    if is_users(name):
        return False
    return name not in BACKBONES or BACKBONES[name]().has_stochastic_depth


def _is_ours(name: str) -> bool:
    return not is_users(name)


def _fused_at(*levels: str) -> Values:
    return _ENABLED | {"model.maskanynet.fusion": is_in(*levels)}


@dataclasses.dataclass(frozen=True)
class MaskAnyNetOptions(Options):
    """The second branch, and the mask whose hidden pixels it sees."""

    enabled: bool = False
    """Wrap the backbone in [MaskAnyNet](maskanynet.md)."""
    prob: float = option(0.5, require_fraction, when=_ENABLED)
    """The chance that its mask is drawn. Otherwise both branches see the whole image."""
    fusion: str = option("features", one_of(*FUSIONS, "none"), when=_ENABLED)
    """Where the branches meet: `features`, `image` or `decision`. `none` only masks."""
    cut: int = option(1, when=_fused_at("features"))
    """How many stages each branch has."""
    ffa_depth: int = option(3, when=_fused_at("features", "image"))
    """How many residual convolutions align what is fused."""
    reuse: Values = found_by(_keys_of_reuse)
    """The arguments of `masks.reuse`: `strategy`, `ratio`, `cell_size`, `block_size` and
    `upsample`."""


@dataclasses.dataclass(frozen=True)
class ModelOptions(Options):
    """The backbone, and the weights that it starts from."""

    name: str = "cifar_resnet20"
    """See [Models](models.md). An empty name takes that of the weights, and `module:function` is
    [a model of your own](python.md#your-model)."""
    options: dict[str, Value] | None = None
    """Further arguments of the backbone's family, or of your function. Weights bring their own."""
    pretrained: str = option("", use=Use.PATH)
    """A Hugging Face id, an export or a safetensors file."""
    input_size: int = option(0, use=Use.BY_TASK)
    """Resize a classifier's input to this side after masking."""
    norm_epsilon: float | None = None
    """That of a ViT's LayerNorm; by default the weights'."""
    norm_momentum: float = option(0.0, require_fraction, when={"model.name": _is_ours})
    """How far a step moves BatchNorm's statistics, as in PyTorch; 0 is each layer's own, mostly
    0.1. A short run raises a small value, up to 0.1."""
    dropout: float = option(0.0, below_one, use=Use.BY_TASK)
    """Before a classifier's or a segmenter's head."""
    drop_path: float = option(0.0, below_one, when={"model.name": may_drop_paths})
    """The rate of stochastic depth in the last block."""
    remat: bool = option(False, use=Use.INCIDENTAL)
    """Recompute activations to save memory."""
    frozen_stages: int = 0
    """This many leading stages keep their weights and statistics."""
    maskanynet: MaskAnyNetOptions = option(MaskAnyNetOptions())
