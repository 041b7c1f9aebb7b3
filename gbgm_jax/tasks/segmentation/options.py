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
    """The decoder, its loss, and how it is scored."""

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
    auxiliary: bool = option(_USUAL["auxiliary"], use=Use.FROM_WEIGHTS)
    """Train a second head inside the backbone, whose loss counts 0.4 times."""
    dice: float = 0.0
    """The weight of a Dice term in the loss, which gives small classes more of a say."""
    shorter_side: int | None = option(None, when={"augment.crop": is_in("scaled")})
    """What an image's shorter side is brought to, if not `data.image_size`. 0 keeps each image at
    [its own size](segmentation.md#large-images)."""
    windows: bool = option(False, use=Use.EVAL | Use.PREDICT)
    """Score an image that does not fit in overlapping windows, and do not shrink it further."""
    eval_flip: bool = option(False, use=Use.EVAL | Use.PREDICT)
    """Score the mean logits of an image and its mirror image."""
    eval_size: int = option(0, use=Use.EVAL | Use.PREDICT)
    """The side of the square that is scored at once; 0 is 4/3 of `data.image_size`, up to a
    multiple of 32."""
