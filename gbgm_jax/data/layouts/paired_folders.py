"""Finds `images/` beside a folder of labels, with split folders outside or inside the two."""

import re
from collections.abc import Sequence
from pathlib import Path

from gbgm_jax.data.layouts.folders import entries
from gbgm_jax.data.layouts.listing import split_named
from gbgm_jax.errors import InputError, require

Pair = tuple[Path, Path]  # A folder of images, and the folder of their labels.


def paired_layout(
    root: Path, label_folders: Sequence[str], what: str, side_by_side: bool = False
) -> tuple[Path, dict[str, Pair]]:
    """Finds each split's folder of images and folder of labels.

    Args:
        root: Where to look. Folders that only wrap another are passed through.
        label_folders: The names that a folder of labels may have, in lower case, best first.
        what: What messages call that folder.
        side_by_side: Labels may also lie among the images, and finding nothing is not an error.

    Returns:
        The folder that holds the data, and the pairs by split. Data with no splits are `train`.
    """

    def pair_in(folder: Path) -> Pair | None:
        names, images = entries(folder)
        named = {name.lower(): folder / name for name in names}
        labels = next((named[name] for name in label_folders if name in named), None)
        if labels and "images" in named:
            return named["images"], labels
        beside = named.get("images", folder if images else None)
        return (beside, beside) if side_by_side and beside else None

    pair, outer = pair_in(root), _splits_in(root)
    if pair and not (outer and pair[0] == root):
        images, labels = map(_splits_in, pair)
        if not images:
            return root, {"train": pair}
        found = {s: (folder, labels[s]) if s in labels else None for s, folder in images.items()}
    else:
        found = {split: pair_in(folder) for split, folder in outer.items()}
    inner = [root / name for name in entries(root)[0]]
    if not found and len(inner) == 1 and not inner[0].samefile(root):
        return paired_layout(inner[0], label_folders, what, side_by_side)
    folders = {split: pair for split, pair in found.items() if pair}
    if side_by_side and not folders:
        return root, {}
    require(folders, f"{root} needs images/ beside {what}/, by itself or in train/ and val/")
    for split in found.keys() - folders.keys() - {"test"}:  # Test sets often come unlabelled.
        raise InputError(f"{root} has no images/ and {what}/ for its {split} split")
    return root, folders


def _splits_in(folder: Path) -> dict[str, Path]:
    splits: dict[str, Path] = {}
    for name in entries(folder)[0]:
        if split := split_named(re.sub(r"20\d\d$", "", name)):  # As in train2017.
            require(split not in splits, f"{splits.get(split)} and {name} are both {split} splits")
            splits[split] = folder / name
    return splits
