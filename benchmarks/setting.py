"""What every suite is given: the photos, as batches and as files, and the size to run at."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from gbgm_jax.data import Resizer, load_image
from gbgm_jax.target import current_target

CLASSES = 10


@dataclasses.dataclass(frozen=True)
class Setting:
    """`small` shrinks every size, to check that the benchmark runs."""

    photos: Sequence[str]
    scratch: Path
    small: bool

    @property
    def accelerated(self) -> bool:
        return not current_target().is_cpu

    def batch(self, count: int, side: int) -> np.ndarray:
        images = [Resizer(side).load(path) for path in self.photos[:count]]
        return np.stack(list(itertools.islice(itertools.cycle(images), count)))

    def with_masks(self, name: str, side: int, mask: Callable[[np.ndarray], np.ndarray]) -> str:
        """A data set of some photos, each with the mask that is made from it."""
        root = self.scratch / name
        for folder in ("images", "masks"):
            (root / folder).mkdir(parents=True)
        for index, image in enumerate(self.batch(CLASSES, side)):
            Image.fromarray(image).save(root / "images" / f"{name}_{index}.jpg")
            Image.fromarray(mask(image)).save(root / "masks" / f"{name}_{index}.png")
        return str(root)

    def class_folders(self, count: int, size: tuple[int, int] | None = None) -> Path:
        """A data set of `count` links to the photos, or to copies of them at `size`."""
        root = self.scratch / f"{count}-{size}"
        if root.exists():
            return root
        root.mkdir()
        files = [Path(path).absolute() for path in self.photos[:count]]
        if size:
            copies = [self.scratch / f"{root.name}-{index}.jpg" for index in range(len(files))]
            for file, copy in zip(files, copies, strict=True):
                Image.fromarray(load_image(file)).resize(size).save(copy, quality=90)
            files = copies
        for split, total in (("train", count), ("val", min(count, CLASSES))):
            for index, file in zip(range(total), itertools.cycle(files)):
                link = root / split / str(index % CLASSES) / f"{index}{file.suffix}"
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(file)
        return root
