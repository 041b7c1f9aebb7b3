"""Folders of images that need no classes."""

from pathlib import Path

from gbgm_jax.data import DataOptions, FileSource, Splits
from gbgm_jax.data.datasets import is_tfds
from gbgm_jax.data.layouts.folders import survey_classes
from gbgm_jax.data.layouts.mask_folders import paired_masks
from gbgm_jax.data.layouts.selection import selects
from gbgm_jax.data.layouts.splits import find_lists, require_lists_fit_folders, sort_into_splits
from gbgm_jax.errors import require


def list_unlabelled(options: DataOptions) -> Splits | None:
    """Every image of each split. None if the data are no folder, or only some classes count."""
    if options.source == "sample" or is_tfds(options.source):
        return None
    if not Path(options.source).expanduser().is_dir():
        return None
    options.require_labels("folders")
    survey, start = survey_classes(options)
    training = next((child for child in start.children if child.split == "train"), start)
    if selects(options, len(training.children)):
        return None
    folders = list(survey.folders.values())
    if any(folder.split == "train" for folder in folders):  # A picture beside the splits is none.
        folders = [f for f in folders if f.split or not start.path.startswith(f.path)]
    masks = set() if options.labels or options.early_rules else set(paired_masks(survey))
    survey.leave(masks, "mask")
    images = [path for folder in folders for path in folder.images if path not in masks]
    require(images, f"{survey.top} holds no images")
    lists = find_lists(survey, images, images, kit="Main")
    require_lists_fit_folders(survey, lists)
    prefix = start.path if all(path.startswith(start.path) for path in images) else ""
    sources = {
        split: FileSource.unlabelled(
            [path.removeprefix(prefix) for path in paths], str(survey.top / prefix)
        )
        for split, paths in sort_into_splits(survey, images, lists).items()
    }
    return survey.found(sources, (), "images with no labels")
