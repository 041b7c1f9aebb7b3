"""Labelled lists of files, as folders and tables give them."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from gbgm_jax.data.sources import FileSource, Found
from gbgm_jax.errors import InputError, require


@dataclasses.dataclass
class Listing:
    """Files, with one entry for each in every list.

    Attributes:
        paths: The files' paths, absolute or inside the data set.
        classes: Their class names.
        groups: Their groups, or nothing. Files that share a group stay in one split.
    """

    paths: list[str] = dataclasses.field(default_factory=list)
    classes: list[str] = dataclasses.field(default_factory=list)
    groups: list[str] = dataclasses.field(default_factory=list)

    def source(self, root: str, class_names: Sequence[str]) -> FileSource:
        """The files below `root`, each labelled by its class's place in `class_names`."""
        numbers = {name: number for number, name in enumerate(class_names)}
        if unknown := set(self.classes) - numbers.keys():
            name = min(unknown)
            example = self.paths[self.classes.index(name)]
            raise InputError(f"the class {name!r} (as in {example}) is not a training class")
        labels = np.fromiter((numbers[name] for name in self.classes), np.int32, len(self.classes))
        return FileSource(root, self.paths, labels)


def from_listings(root: str, listings: Mapping[str, Listing], for_a_model: bool) -> Found:
    """Numbers the classes in the sorted order of their names in the training split.

    Args:
        root: The folder that the paths start from.
        listings: By split.
        for_a_model: A trained model will score the images, so every split's classes count, and
            there need be no training split.
    """
    if for_a_model:
        class_names = sorted({name for listing in listings.values() for name in listing.classes})
    else:
        require("train" in listings, f"{root} has no train split")
        class_names = sorted(set(listings["train"].classes))
        require(
            len(class_names) > 1, f"{root} has one class, {class_names[0]!r}; it needs two or more"
        )
    sources, unusable = {}, {}
    for split, listing in listings.items():
        try:
            sources[split] = listing.source(root, class_names)
        except InputError as error:
            unusable[split] = str(error)
    groups: dict[str, str] = {}
    for listing in listings.values():
        groups |= zip(listing.paths, listing.groups, strict=False)
    return Found(sources, class_names, groups=groups, unusable=unusable)
