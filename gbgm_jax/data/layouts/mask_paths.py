"""Masks that lie in a folder of their own, apart from the images."""

import collections
import os
from collections.abc import Callable, Hashable, Sequence

from gbgm_jax.data.layouts.matching import unmarked
from gbgm_jax.data.layouts.survey import Survey
from gbgm_jax.data.layouts.words import class_name, stem_of
from gbgm_jax.errors import require


def outside_of(inner: Survey, outer: Survey) -> list[str]:
    """The images of `outer`, less those of `inner` if its folder lies inside that one."""
    start = os.path.relpath(inner.top.resolve(), outer.top.resolve()).replace(os.sep, "/") + "/"
    theirs = [path for path in outer.tree.all_images() if path.startswith(start)]
    outer.use(theirs)
    return [path for path in outer.tree.all_images() if not path.startswith(start)]


def pair_across(
    of_images: Survey, images: Sequence[str], of_masks: Survey, masks: Sequence[str]
) -> dict[str, str]:
    """The mask of each of `images` that has one, each by its path in its own survey.

    The two have one stem. They lie at the same place in their folders, or else in the same split,
    or else anywhere. Any doubt is an error.
    """
    places: tuple[Callable[[Survey, str], Hashable], ...] = (
        lambda survey, path: survey.folder_of(path).path.casefold(),
        lambda survey, path: survey.folder_of(path).split,
        lambda survey, path: None,
    )
    pairs: dict[str, str] = {}
    for place in places:
        by_key, taken = collections.defaultdict(list), set(pairs.values())
        for image in (image for image in images if image not in pairs):
            by_key[place(of_images, image), _plain(stem_of(image))].append(image)
        for mask in (mask for mask in masks if mask not in taken):
            where, stem = place(of_masks, mask), stem_of(mask)
            rivals = by_key[where, _plain(stem)] or by_key[where, _plain(unmarked(stem))]
            splits = {
                of_masks.folder_of(mask).split,
                *(of_images.folder_of(r).split for r in rivals),
            }
            if not rivals or len(splits - {""}) > 1:  # Another split's mask is never this one's.
                continue
            require(len(rivals) == 1, f"{mask} could be the mask of {' or '.join(rivals[:2])}")
            other = pairs.setdefault(rivals[0], mask)
            require(other == mask, f"{other} and {mask} could both be the mask of {rivals[0]}")
    return pairs


def _plain(stem: str) -> str:
    return class_name(stem).casefold()
