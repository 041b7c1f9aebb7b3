"""The config's `segmentation` section."""

import dataclasses

from gbgm_jax import models
from gbgm_jax.options import Use, is_in, option
from gbgm_jax.tasks.options import TaskOptions

_USUAL = models.create_segmenter.__kwdefaults__ or {}


def _may_dilate(name: str) -> bool:
    return name not in models.BACKBONES or hasattr(models.create_backbone(name), "output_stride")


@dataclasses.dataclass(frozen=True)
class SegmentationOptions(TaskOptions):
    """The decoder, and the size at which it is scored."""

    decoder: str = option(_USUAL["decoder"], use=Use.FROM_WEIGHTS)
    """`deeplab` or `segformer`."""
    decoder_width: int = option(_USUAL["decoder_width"], use=Use.FROM_WEIGHTS)
    """Its channels."""
    output_stride: int = option(
        _USUAL["output_stride"],
        use=Use.FROM_WEIGHTS,
        when={"segmentation.decoder": is_in("deeplab"), "model.name": _may_dilate},
    )
    """8, 16 or 32. Under DeepLabV3+, a family that can dilate its stages does so past it."""
    eval_size: int = option(0, use=Use.EVAL | Use.PREDICT)
    """The square that a whole image must fit; 0 is 4/3 of `data.image_size`, up to a multiple of
    32."""
