"""Segmentation data in folders: `images/` beside `masks/`, and ADE20K as it unpacks."""

import os
from collections.abc import Sequence
from pathlib import Path

from gbgm_jax.data.decode.images import File
from gbgm_jax.data.layouts.folders import find_images
from gbgm_jax.data.layouts.label_maps import MaskSource, with_classes
from gbgm_jax.data.layouts.paired_folders import paired_layout
from gbgm_jax.data.layouts.tables import text_lines
from gbgm_jax.data.options import DataOptions
from gbgm_jax.errors import require
from gbgm_jax.progress import say

MASK_FOLDERS = ("masks", "annotations", "labels")
_ADE_CLASSES, _ADE_TABLE, _CLASS_FILE = 150, "objectInfo150.txt", "classes.txt"


def list_mask_folders(
    options: DataOptions, class_names: Sequence[str] = ()
) -> tuple[dict[str, MaskSource], Sequence[str]]:
    """Lists images with masks.

    Args:
        options: A config's `data` section, whose `source` is a folder.
        class_names: A trained model's classes, for data that name none.

    Returns:
        The sources by split, and the classes.
    """
    root = Path(options.source).expanduser()
    require(root.is_dir(), f"data.source {root} is not a folder")
    root, folders = paired_layout(root, MASK_FOLDERS, "masks")
    sources = {split: pair_masks(root, *pair) for split, pair in folders.items()}
    ade = all(Path(source.names[0]).name.startswith("ADE_") for source in sources.values())
    ignore_zero = ade if options.ignore_zero is None else options.ignore_zero
    listed_in = ""
    if not class_names and ade and ignore_zero:
        class_names = _ade_names(root / _ADE_TABLE)
    elif (root / _CLASS_FILE).is_file():
        # Images that are only scored need not show every class.
        listed_in = "" if class_names else str(root / _CLASS_FILE)
        class_names = [line.strip() for line in text_lines(root / _CLASS_FILE) if line.strip()]
    return with_classes(sources, class_names, ignore_zero, options.workers, listed_in)


def _ade_names(table: Path) -> list[str]:
    if not table.is_file():
        return [str(number + 1) for number in range(_ADE_CLASSES)]
    rows = [line.split(maxsplit=4) for line in text_lines(table) if line[:1].isdecimal()]
    require(len(rows) == _ADE_CLASSES, f"{table} does not list {_ADE_CLASSES} classes")
    return [row[-1].partition(",")[0].strip() for row in rows]


def pair_masks(root: Path, images: Path, masks: Path) -> MaskSource:
    """Pairs each file below `images` with one below `masks`, and names it by its path in `root`.

    `a.jpg` goes with `a.png` or `a_mask.png`, in the same subfolder.
    """
    by_stem: dict[str, str] = {}
    for path in find_images(masks):
        stem = os.path.splitext(path)[0]
        require(stem not in by_stem, f"{masks} has both {by_stem.get(stem)} and {path}")
        by_stem[stem] = path
    paths, partners = list(find_images(images)), []
    require(paths, f"{images} holds no images")
    for path in paths:
        stem = os.path.splitext(path)[0]
        partners.append(by_stem.get(stem) or by_stem.get(f"{stem}_mask", ""))
        require(partners[-1], f"{images / path} has no mask in {masks}")
    if spare := set(by_stem.values()) - set(partners):
        say(f"left out {len(spare)} masks of {masks} that have no image, such as {min(spare)}")

    def files(index: int) -> tuple[File, File]:
        image, mask = str(images / paths[index]), str(masks / partners[index])
        return (image, image), (mask, mask)

    prefix = images.relative_to(root).as_posix()
    return MaskSource([f"{prefix}/{path}" for path in paths], files)
