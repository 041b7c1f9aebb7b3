"""How images become a network's inputs. Both a config and pretrained weights can say so."""

import dataclasses

from gbgm_jax.errors import require, require_positive
from gbgm_jax.options import Options, Use, is_in, one_of, option

INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "lanczos")


def _check_share(name: str, share: float) -> None:
    require(0 < share <= 1, f"{name} must be above 0 and at most 1")


def _check_channels(name: str, values: tuple[float, ...]) -> None:
    require(len(values) == 3, f"{name} needs three numbers")


def _check_deviations(name: str, values: tuple[float, ...]) -> None:
    _check_channels(name, values)
    require_positive(name, min(values))


@dataclasses.dataclass(frozen=True)
class Preprocessing(Options):
    """These keys are in the config's `data` section."""

    image_size: int = option(224, require_positive, use=Use.FROM_WEIGHTS)
    """The side of the network's images, in pixels."""
    resize: str = option("crop", one_of("crop", "squash"), use=Use.FROM_WEIGHTS | Use.BY_TASK)
    """`crop` keeps an image's shape, and `squash` stretches the whole image to a square."""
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
