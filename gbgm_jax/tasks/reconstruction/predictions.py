"""An MAE's reconstructions, as a figure."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from gbgm_jax.pictures.figures import picture_table
from gbgm_jax.pictures.saving import save_figure
from gbgm_jax.tasks.reconstruction.scores import psnr
from gbgm_jax.trees import HostArrays


def draw_reconstructions(
    path: Path, images: np.ndarray, names: Sequence[str], results: Mapping[str, HostArrays]
) -> None:
    """Draws GBGM's Figure 5: the `images`, what the models saw, and each model's `results`."""
    keep = next(iter(results.values()))["keep"]
    rows = {"image": list(images), "visible": list(np.where(keep[..., None], images, 128))}
    captions = {"image": list(names)}
    for label, result in results.items():
        rows[label] = list(result["model"])
        scores = psnr(images / 255, result["model"] / 255, ~keep)
        captions[label] = [f"{score:.1f} dB" for score in scores.tolist()]
    save_figure(picture_table(rows, captions), path)
