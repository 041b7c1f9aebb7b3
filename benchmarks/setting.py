"""What every suite is given: the photos, as batches and as files, and the size to run at."""

import dataclasses
import itertools
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from gbgm_jax.data import Resizer, load_image
from gbgm_jax.data.loader import spread_over
from gbgm_jax.errors import InputError
from gbgm_jax.target import current_target

CLASSES = 10


@dataclasses.dataclass(frozen=True)
class Setting:
    """`small` shrinks every size, to check that the benchmark runs.

    `data_sets` are the folders that the studies train on, by their flags. Each gets `seeds`.
    `earlier` is another checkout of this project.
    """

    photos: Sequence[str]
    scratch: Path
    small: bool
    data_sets: Mapping[str, Path | None]
    seeds: int
    earlier: Path | None

    @property
    def accelerated(self) -> bool:
        return not current_target().is_cpu

    def batch(self, count: int, side: int) -> np.ndarray:
        images = [Resizer(side).load(path) for path in self.photos[:count]]
        return np.stack(list(itertools.islice(itertools.cycle(images), count)))

    def data_set(self, name: str) -> Path:
        if not (folder := self.data_sets[name]):
            raise InputError(f"this suite needs --{name}=DIR")
        return folder

    def subset(self, folder: Path, trained: int, scored: int) -> Path:
        """Links to so many of the images in `folder`'s `train/`, and in its `val/` or `test/`."""
        root = Path(tempfile.mkdtemp(dir=self.scratch))
        held_out = "val" if (folder / "val").exists() else "test"
        for given, split, count in (("train", "train", trained), (held_out, "val", scored)):
            files = sorted((folder / given).absolute().glob("*/*"))
            if len(files) < count:
                raise InputError(f"{folder / given} must hold {count:,} images in class folders")
            for index in spread_over(len(files), count):
                link = root / split / files[index].parent.name / files[index].name
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(files[index])
        return root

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
