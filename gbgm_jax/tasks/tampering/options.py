"""The config's `tampering` section."""

import dataclasses
from collections.abc import Mapping

from gbgm_jax import models
from gbgm_jax.errors import require, require_fraction
from gbgm_jax.options import Check, Use, option
from gbgm_jax.tasks.options import TaskOptions

CELL = 16  # Masks hide whole cells of this side, and so whole JPEG blocks.

_USUAL = models.create_adcd.__kwdefaults__ or {}


def check_whole_cells(name: str, side: int) -> None:
    """Refuses a `side` under the key `name` that cells do not tile."""
    require(side > 0 and side % CELL == 0, f"{name} must be a multiple of {CELL}")


def _whole_range(least: int, most: int) -> Check:
    def check(name: str, bounds: tuple[int, ...]) -> None:
        require(
            list(map(type, bounds)) == [int, int] and least <= bounds[0] <= bounds[1] <= most,
            f"{name} must be whole numbers (low, high) from {least} to {most}, not {bounds}",
        )

    return check


@dataclasses.dataclass(frozen=True)
class TamperingOptions(TaskOptions):
    """ADCD-Net's DCT branch, and how pages are compressed."""

    dct_width: int = option(_USUAL["dct_width"], use=Use.FROM_WEIGHTS)
    """The DCT branch's channels; 0 leaves it out."""
    misaligned: float = option(0.5, require_fraction)
    """The chance that a [training crop](tampering.md#inputs) is off the JPEG grid."""
    turns: bool = False
    """Turn each crop by a random number of quarters. With `augment.flip`, that also flips it
    upside down."""
    distortion: float = option(0.0, require_fraction)
    """The chance that a crop is downscaled, blurred, made noisy or changed in tone."""
    passes: tuple[int, int] = option((1, 3), _whole_range(1, 10))
    """The range of how often a crop is saved as JPEG."""
    # Below 75, a JPEG's quantisation steps pass the 63 that ADCD-Net can embed.
    quality: tuple[int, int] = option((75, 100), _whole_range(75, 100))
    """The range of the qualities."""
    eval_size: int = option(512, check_whole_cells, use=Use.SHARED | Use.EVAL | Use.PREDICT)
    """The side of the tiles in which a page is scored."""
    eval_passes: int = option(0, use=Use.SHARED | Use.EVAL)
    """How often a page is saved again before it is scored."""

    def fixes(self) -> Mapping[str, str]:
        return {"missed_pages": "the precision of a page that is missed, which inflated F1"}
