"""Which split is scored, and how one is drawn where the data have none."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy

from gbgm_jax.data.sources import Found
from gbgm_jax.errors import InputError, require
from gbgm_jax.streams import Stream


def units_of(groups: Sequence[str], keys: np.ndarray) -> np.ndarray:
    """A number for each example, which is equal for those that must stay in one split.

    Args:
        groups: A group for each example, or nothing.
        keys: Equal for copies of one image, and 0 for an image that has none.
    """
    places = np.arange(len(keys))
    _, first_places, key_numbers = np.unique(keys, return_index=True, return_inverse=True)
    first_copies = np.where(keys == 0, places, first_places[key_numbers])
    if not groups:
        return first_copies
    units = np.unique(groups, return_inverse=True)[1]
    ends, shape = (units, units[first_copies]), (units.max() + 1,) * 2
    links = scipy.sparse.coo_array((np.ones(len(units)), ends), shape)
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1][units]


@dataclasses.dataclass(frozen=True)
class Splitting:
    """Which split is scored, and how one is drawn where the data have none.

    Attributes:
        eval_split: `val`, `test`, or `holdout` to draw one. Empty means the first that exists.
        fraction: The part of each class that a draw holds out, above 0 and below 1.
        seed: The seed of the draw.
        tuning: Score images held out of the training split, and not the reported ones.
    """

    eval_split: str = ""
    fraction: float = 0.2
    seed: int = 0
    tuning: bool = False

    def choose(self, found: Found, where: str) -> str | None:
        """The evaluation split among those `found` in `where`, or None to draw one."""
        if self.eval_split == "holdout":
            return None
        available = [*found.sources, *found.unusable]
        wanted = [self.eval_split] if self.eval_split else ["val", "test"]
        chosen = next((split for split in wanted if split in available), None)
        require(chosen or not self.eval_split, f"{where} has no {self.eval_split} split")
        if chosen and chosen in found.unusable:
            raise InputError(found.unusable[chosen])
        return chosen

    def draw(
        self, labels: np.ndarray, units: np.ndarray, class_names: Sequence[str], has_own: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the examples to train on, and those of the examples to score.

        Args:
            labels: A class number for each example. A draw takes its part of each class.
            units: From `units_of`.
            class_names: The classes, for messages.
            has_own: Whether the data have an evaluation split of their own.
        """
        kept = scored = np.arange(len(labels))
        # Tuning draws from what is left once the reported split has been set aside.
        for _ in range(2 if self.tuning and not has_own else 1):
            held = self._draw(labels[kept], units[kept])
            kept, scored = kept[~held], kept[held]
        for label in np.setdiff1d(labels, labels[kept]):
            raise InputError(
                f"holding out whole groups and copies leaves no training image of "
                f"{class_names[label]!r}; change data.split_seed, or give a split of your own"
            )
        return kept, scored

    def _draw(self, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Marks `fraction` of each class as held out, in whole groups, but never all of a class."""
        _, first_examples, group_of, sizes = np.unique_all(groups)
        group_labels = labels[first_examples]
        shuffled = Stream.SPLIT.generator(self.seed).permutation(len(sizes))
        by_class = shuffled[np.argsort(group_labels[shuffled], kind="stable")]
        class_starts = np.flatnonzero(np.diff(group_labels[by_class])) + 1
        held = np.zeros(len(sizes), bool)
        for members in np.split(by_class, class_starts):
            totals = np.cumsum(sizes[members])
            count = 1 + np.abs(totals - self.fraction * totals[-1]).argmin()
            held[members[: min(count, len(members) - 1)]] = True
        require(
            held.any(), "too few images, groups or distinct images to hold any out; add a val split"
        )
        return held[group_of]
