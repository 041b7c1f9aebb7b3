"""How images become a network's inputs. Both a config and pretrained weights can say so."""

import dataclasses

from gbgm_jax.errors import require, require_positive
from gbgm_jax.options import Options, Use, is_in, one_of, option

INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "lanczos")


def _check_share(name: str, share: float) -> None:
    require(0 < share <= 1, f"{name} must be above 0 and at most 1")


def _check_channels(name: str, values: tuple[float, ...]) -> None:
    require(values, f"{name} needs a number for each channel")


def _check_deviations(name: str, values: tuple[float, ...]) -> None:
    _check_channels(name, values)
    require_positive(name, min(values))


@dataclasses.dataclass(frozen=True)
class Preprocessing(Options):
    """These keys are in the config's `data` section."""

    image_size: int = option(224, require_positive, use=Use.FROM_WEIGHTS)
    """The side of the network's images in pixels, or their height if `data.image_width` is set."""
    resize: str = option("crop", one_of("crop", "squash"), use=Use.FROM_WEIGHTS | Use.BY_TASK)
    """`crop` keeps an image's shape, and `squash` stretches the whole image to that size."""
    crop_fraction: float = option(
        1.0, _check_share, use=Use.FROM_WEIGHTS | Use.BY_TASK, when={"data.resize": is_in("crop")}
    )
    """The part of the shorter side that `crop` takes."""
    interpolation: str = option("bilinear", one_of(*INTERPOLATIONS), use=Use.FROM_WEIGHTS)
    """`nearest`, `bilinear`, `bicubic` or `lanczos`."""
    mean: tuple[float, ...] = option((0.485, 0.456, 0.406), _check_channels, use=Use.FROM_WEIGHTS)
    """Each channel's mean, on a scale of 0 to 1."""
    std: tuple[float, ...] = option((0.229, 0.224, 0.225), _check_deviations, use=Use.FROM_WEIGHTS)
    """Each channel's deviation, on the same scale."""
    image_width: int = option(0, use=Use.FROM_WEIGHTS | Use.BY_TASK)
    """For [images that are not square](data.md#channels-and-shapes); 0 is `data.image_size`."""
    channels: int = option(3, require_positive, use=Use.FROM_WEIGHTS | Use.BY_TASK)
    """1 for grey, 3 for colour, or [the bands of a TIFF](data.md#channels-and-shapes)."""

    @property
    def sides(self) -> tuple[int, int]:
        """The height and the width."""
        return self.image_size, self.image_width or self.image_size

    @property
    def shape_options(self) -> dict[str, int]:
        """The options that tell a backbone of this shape, less any that are as usual."""
        options = {"image_size": self.image_size}
        if self.image_width:
            options["image_width"] = self.image_width
        return options | ({} if self.channels == 3 else {"in_channels": self.channels})
