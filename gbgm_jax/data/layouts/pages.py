"""Pages with their tampered pixels marked: DocTamper's databases, and folders."""

import dataclasses
import functools
import io
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from gbgm_jax.data.decode.images import File, decode
from gbgm_jax.data.decode.label_maps import read_mask
from gbgm_jax.data.layouts.folders import entries
from gbgm_jax.data.layouts.mask_folders import MASK_FOLDERS, pair_masks
from gbgm_jax.data.layouts.paired_folders import paired_layout
from gbgm_jax.data.sources import NamedSource, digest
from gbgm_jax.errors import InputError, require
from gbgm_jax.extras import import_extra

PAGE_CLASSES = ("pristine", "tampered")
_TEXT_FOLDER = "text_masks"
_TRAINING_SET, _TEST_SETS = "TrainingSet", ("TestingSet", "FCD", "SCD")
_INK_CONTRAST, _INK_REACH = 60, 5  # Grey levels; pixels.


class PageFiles(NamedTuple):
    """The files of a page, of the mask of its tampered pixels, and of the mask of its text."""

    page: File
    mask: File | None = None
    text: File | None = None
    group: str = ""  # Pages are scored by group, such as DocTamper's test sets.


class Marks(NamedTuple):
    """A page's label.

    Attributes:
        tampered: Boolean `[H, W]`. It is all false for a page with no mask.
        text: Boolean `[H, W]`, or None for a page with no text mask.
        content: The bytes of the page's file.
        group: The group in which the page is scored.
    """

    tampered: np.ndarray
    text: np.ndarray | None
    content: bytes
    group: str


def guess_text(grey: np.ndarray) -> np.ndarray:
    """A boolean mask of the pixels of `grey`, uint8 `[H, W]`, that are near a strong edge."""

    def nearby(extreme: np.ufunc) -> np.ndarray:  # Six times as fast as SciPy's filters.
        x = np.pad(grey, _INK_REACH // 2, "edge")
        for length in grey.shape:  # Each pass filters one axis, and transposes for the next.
            x = extreme.reduce([x[i : i + length] for i in range(_INK_REACH)]).T
        return x

    return nearby(np.maximum) - nearby(np.minimum) > _INK_CONTRAST


@dataclasses.dataclass(frozen=True, eq=False)
class PageSource(NamedSource):
    """Pages with `Marks`. Page `i` has `names[i]` and `files(i)`."""

    files: Callable[[int], PageFiles]

    @classmethod
    def unlabelled(cls, paths: Sequence[str]) -> "PageSource":
        """The pages at `paths`, with any text masks beside them, and nothing marked tampered."""
        return cls(paths, lambda i: PageFiles((paths[i], paths[i]), text=_text_beside(paths[i])))

    def read(self, index: int, at_least: int | None = None) -> tuple[Image.Image, Marks]:
        (file, name), mask, text, group = self.files(index)
        content = file.getvalue() if isinstance(file, io.BytesIO) else None
        image = decode(file, name)
        return image, Marks(
            read_mask(mask, image) > 0 if mask else np.zeros(image.size[::-1], bool),
            read_mask(text, image) > 0 if text else None,
            content or Path(str(file)).read_bytes(),
            group,
        )

    def identity(self) -> bytes:
        return digest(self.names)


def _text_beside(path: str) -> File | None:
    """`images/a.jpg` may have `text_masks/a.png`."""
    page = Path(path).absolute()
    for folder in page.parents:
        if folder.name.lower() == "images":
            return _if_present(folder.with_name(_TEXT_FOLDER) / page.relative_to(folder))
    return None


def _if_present(path: Path) -> File | None:
    name = str(path.with_suffix(".png"))
    return (name, name) if os.path.isfile(name) else None


def list_pages(source: str) -> dict[str, PageSource]:
    """The pages by split, from the folder `source`: in LMDB databases, or beside their masks."""
    root = Path(source).expanduser()
    require(root.is_dir(), f"data.source {root} is not a folder")
    if databases := _databases(root):
        sources = {}
        for split, groups in (("train", [_TRAINING_SET]), ("test", _TEST_SETS)):
            if present := {group: databases[group] for group in groups if group in databases}:
                sources[split] = _from_databases(present)
        return sources
    root, folders = paired_layout(root, MASK_FOLDERS, "masks")
    return {split: _from_folders(root, *pair) for split, pair in folders.items()}


def _from_folders(root: Path, images: Path, masks: Path) -> PageSource:
    pairs = pair_masks(root, images, masks)

    def files(index: int) -> PageFiles:
        page, mask = pairs.files(index)
        return PageFiles(page, mask, _text_beside(page[1]))

    return PageSource(pairs.names, files)


def _databases(root: Path) -> dict[str, Path]:
    """The databases in `root` by the ends of their names, as in DocTamperV1-FCD.

    A lone database with any other name is a training set.
    """
    folders = [root, *(root / name for name in entries(root)[0])]
    found = {f.name.rpartition("-")[2]: f for f in folders if (f / "data.mdb").is_file()}
    if found.keys() <= {_TRAINING_SET, *_TEST_SETS}:
        return found
    require(len(found) == 1, f"the databases in {root} must end in {_TRAINING_SET} or {_TEST_SETS}")
    return {_TRAINING_SET: found.popitem()[1]}


@functools.cache  # LMDB refuses to open a database twice in one process.
def _opened(folder: Path) -> Any:
    lmdb = import_extra("lmdb", "tampering", f"reading the database {folder}")
    try:
        database = lmdb.open(str(folder), readonly=True, lock=False, readahead=False)
    except lmdb.Error as error:
        raise InputError(f"cannot open the database {error}") from error
    # Reading past the end of a mapped file would kill the process.
    needed = (database.info()["last_pgno"] + 1) * database.stat()["psize"]
    require((folder / "data.mdb").stat().st_size >= needed, f"{folder}/data.mdb is cut short")
    return database


def _value(folder: Path, key: str) -> bytes:
    with _opened(folder.resolve()).begin() as transaction:
        value: bytes = transaction.get(key.encode())
    require(value, f"the database {folder} has no {key}")
    return value


def _from_databases(folders: dict[str, Path]) -> PageSource:
    counts = {group: _value(folder, "num-samples").strip() for group, folder in folders.items()}
    for group, count in counts.items():
        require(count.isdigit() and int(count), f"{folders[group]} has num-samples {count!r}")
    names = [f"{group}/{i:09}" for group, count in counts.items() for i in range(int(count))]

    def files(index: int) -> PageFiles:
        group, number = names[index].split("/")
        page, mask = (
            (io.BytesIO(_value(folders[group], key)), f"{key} of {folders[group]}")
            for key in (f"image-{number}", f"label-{number}")
        )
        return PageFiles(page, mask, _if_present(folders[group] / _TEXT_FOLDER / number), group)

    return PageSource(names, files)
