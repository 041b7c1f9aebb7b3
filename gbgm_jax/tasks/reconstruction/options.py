"""The config's `reconstruction` section."""

import dataclasses

from gbgm_jax import models
from gbgm_jax.masks.patches import GUIDES
from gbgm_jax.options import Use, is_in, is_not, one_of, option
from gbgm_jax.tasks.options import TaskOptions

_USUAL = models.create_mae.__kwdefaults__ or {}
_OF_SCORING = Use.SHARED | Use.EVAL | Use.PREDICT
_OF_LPIPS = Use.PATH | Use.INCIDENTAL | Use.EVAL


@dataclasses.dataclass(frozen=True)
class ReconstructionOptions(TaskOptions):
    """An MAE's decoder, its masks and its scores."""

    decoder_width: int = option(_USUAL["decoder_width"], use=Use.FROM_WEIGHTS)
    """The decoder's channels."""
    decoder_depth: int = option(_USUAL["decoder_depth"], use=Use.FROM_WEIGHTS)
    """Its blocks."""
    decoder_heads: int = option(_USUAL["decoder_heads"], use=Use.FROM_WEIGHTS)
    """Its attention heads."""
    normalised_targets: bool = option(_USUAL["normalised_targets"], use=Use.FROM_WEIGHTS)
    """Predict each patch less its mean, over its deviation."""
    ratio: float = 0.75
    """The part of the patches that the [training masks](reconstruction.md#masks) hide."""
    hide_structure: bool = option(False, when={"mask.name": is_in("gbgm")})
    """Let GBGM favour hiding textured patches, and not showing them."""
    eval_mask: str = option("random", one_of(*GUIDES), use=_OF_SCORING | Use.NAMES_EVAL)
    """The masks on which every model is scored: `random`, `gbgm` or `gbgm_hidden`."""
    eval_ratio: float = option(0.75, use=_OF_SCORING)
    """The part that those hide."""
    lpips: str = option("", use=_OF_LPIPS)
    """A file with [LPIPS's weights](reconstruction.md#scores)."""
    lpips_trunk: str = option(
        "timm/vgg16.tv_in1k", use=_OF_LPIPS, when={"reconstruction.lpips": is_not("")}
    )
    """The network under them, if that file lacks it."""

    def score_notes(self) -> list[str]:
        return [] if self.lpips else ["lpips unavailable (set reconstruction.lpips)"]

    def study_notes(self) -> list[str]:
        return [
            f"Every model is scored on the same {self.eval_mask} masks, over the "
            f"{self.eval_ratio:.0%} of patches that they hide."
        ]
