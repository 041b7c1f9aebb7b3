"""Images with boxes as arrays of fixed size, on the host."""

import dataclasses
from functools import partial

import numpy as np

from gbgm_jax.data import Examples, Source
from gbgm_jax.data.layouts.boxes import Kind, Objects, box_counts
from gbgm_jax.data.loader import Closing
from gbgm_jax.progress import say
from gbgm_jax.tasks.detection.mosaic import TILES, Framing
from gbgm_jax.tasks.detection.options import DetectionOptions
from gbgm_jax.tasks.detection.scores import padded_truth
from gbgm_jax.trees import HostArrays


@dataclasses.dataclass(frozen=True)
class BoxExamples:
    """Makes examples with this `framing`, under these `options`."""

    framing: Framing
    options: DetectionOptions

    def for_training(self, source: Source) -> Examples:
        """Each has `boxes` in its own pixels, and `classes` that are -1 past the last box."""
        most, counts = self.options.max_boxes, box_counts(source)
        over = np.maximum(counts - most, 0)
        if over.any():
            say(
                f"{np.count_nonzero(over):,} training images have {over.sum():,} boxes past "
                f"detection.max_boxes; set it to {counts.max()} to train on them all"
            )

        def make(mosaic: float, index: int, rng: np.random.Generator | None) -> HostArrays:
            scenes = [source.read(index)]
            if rng is not None and rng.random() < mosaic:
                scenes += map(source.read, rng.integers(len(source), size=TILES - 1).tolist())
            image, windows, objects = self.framing(scenes, rng)
            wanted = np.flatnonzero(objects.kinds != Kind.CROWD)
            kept = (wanted if rng is None else rng.permutation(wanted))[:most]
            padded = padded_truth(objects.at(kept), most)
            return {
                "image": image,
                "windows": windows,
                "boxes": padded["true_boxes"],
                "classes": padded["true_classes"],
                "dropped_boxes": np.array(len(wanted) - len(kept), np.float32),
            }

        mosaic, closing = self.options.mosaic, Closing(self.options.plain_end, partial(make, 0))
        random = bool(mosaic or self.framing.scale)
        return Examples(len(source), partial(make, mosaic), random, closing=closing)

    def for_scoring(self, source: Source) -> Examples:
        """Each has its true boxes in the file's pixels, the file's `size`, and the size `shown`."""
        most = int(box_counts(source).max())

        def make(index: int, rng: np.random.Generator | None) -> HostArrays:
            image, objects = source.read(index)
            pixels, windows, _ = self.framing([(image, Objects.none())])
            return padded_truth(objects if most else Objects.none(), max(most, 1)) | {
                "image": pixels,
                "shown": np.tile(windows[0, 2:], 2).astype(np.float32),
                "size": np.tile(image.size, 2).astype(np.float32),
            }

        return Examples(len(source), make)
