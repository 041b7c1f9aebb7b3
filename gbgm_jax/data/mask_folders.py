"""Segmentation data in folders: `images/` beside `masks/`, and ADE20K as it unpacks."""

import os
from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from gbgm_jax.data.folders import entries, find_images
from gbgm_jax.data.label_maps import File, MaskSource, with_classes
from gbgm_jax.data.listing import split_named
from gbgm_jax.data.tables import text_lines
from gbgm_jax.errors import InputError, require
from gbgm_jax.progress import say

_MASK_FOLDERS = ("masks", "annotations", "labels")
_ADE_CLASSES, _ADE_TABLE, _CLASS_FILE = 150, "objectInfo150.txt", "classes.txt"


def list_mask_folders(
    config: ConfigDict, class_names: Sequence[str] = ()
) -> tuple[dict[str, MaskSource], Sequence[str]]:
    """Each split, and the classes: `class_names` are a trained model's, for data that name none."""
    root = Path(config.source).expanduser()
    require(root.is_dir(), f"data.source {root} is not a folder")
    root, folders = _layout(root)
    sources = {split: _paired(root, *pair) for split, pair in folders.items()}
    ade = all(Path(source.names[0]).name.startswith("ADE_") for source in sources.values())
    ignore_zero = ade if config.ignore_zero is None else config.ignore_zero
    listed_in = ""
    if not class_names and ade and ignore_zero:
        class_names = _ade_names(root / _ADE_TABLE)
    elif (root / _CLASS_FILE).is_file():
        # Images that are only scored need not show every class.
        listed_in = "" if class_names else str(root / _CLASS_FILE)
        class_names = [line.strip() for line in text_lines(root / _CLASS_FILE) if line.strip()]
    return with_classes(sources, class_names, ignore_zero, config.workers, listed_in)


def _ade_names(table: Path) -> list[str]:
    if not table.is_file():
        return [str(number + 1) for number in range(_ADE_CLASSES)]
    rows = [line.split(maxsplit=4) for line in text_lines(table) if line[:1].isdecimal()]
    require(len(rows) == _ADE_CLASSES, f"{table} does not list {_ADE_CLASSES} classes")
    return [row[-1].partition(",")[0].strip() for row in rows]


def _pair_in(folder: Path) -> tuple[Path, Path] | None:
    named = {name.lower(): folder / name for name in entries(folder)[0]}
    masks = next((named[name] for name in _MASK_FOLDERS if name in named), None)
    return (named["images"], masks) if masks and "images" in named else None


def _splits_in(folder: Path) -> dict[str, Path]:
    return {split: folder / name for name in entries(folder)[0] if (split := split_named(name))}


def _layout(root: Path) -> tuple[Path, dict[str, tuple[Path, Path]]]:
    """The folder that holds the data, past any lone wrappers, and each split's two folders."""
    if pair := _pair_in(root):
        images, masks = map(_splits_in, pair)
        if not images:
            return root, {"train": pair}
        found = {s: (folder, masks[s]) if s in masks else None for s, folder in images.items()}
    else:
        found = {split: _pair_in(folder) for split, folder in _splits_in(root).items()}
    inner = [root / name for name in entries(root)[0]]
    if not found and len(inner) == 1 and not inner[0].samefile(root):
        return _layout(inner[0])
    folders = {split: pair for split, pair in found.items() if pair}
    require(folders, f"{root} needs images/ beside masks/, by itself or in train/ and val/")
    for split in found.keys() - folders.keys() - {"test"}:  # Test sets often come unlabelled.
        raise InputError(f"{root} has no images/ and masks/ for its {split} split")
    return root, folders


def _paired(root: Path, images: Path, masks: Path) -> MaskSource:
    """`a.jpg` goes with `a.png` or `a_mask.png`, in the same subfolder."""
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
