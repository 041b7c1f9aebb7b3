"""A strip of training images as each method's network gets them, for the report."""

import numpy as np
from PIL import Image

from gbgm_jax.analysis.preview import first_batch
from gbgm_jax.pictures.figures import in_rgb
from gbgm_jax.pictures.images import save_image
from gbgm_jax.study.plan import Run
from gbgm_jax.train.trainer import Trainer

FILE = "inputs.png"
_IMAGES, _SIDE, _GAP = 10, 96, 3


def draw_inputs(run: Run, seed: int, trainer: Trainer) -> None:
    """Writes `FILE` for the method of `run`, once. A second row holds any reuse images."""
    path, settings = run.folder.path.parent / FILE, run.settings.with_seed(seed)
    if path.exists():
        return
    first = first_batch(settings, trainer.task, trainer.train_examples, _IMAGES)
    rows = [np.hstack([_cell(image) for image in row]) for row in first.seen.values()]
    if rows:
        save_image(Image.fromarray(np.vstack(rows)), path)


def _cell(image: np.ndarray) -> np.ndarray:
    resampling = Image.Resampling.NEAREST if len(image) <= _SIDE else Image.Resampling.LANCZOS
    width = max(1, round(_SIDE * image.shape[1] / len(image)))
    resized = Image.fromarray(in_rgb(image)).resize((width, _SIDE), resampling)
    return np.pad(np.asarray(resized), ((0, _GAP), (0, _GAP), (0, 0)), constant_values=255)
