"""A data set that is ready to train on, and what identifies it."""

import dataclasses
import functools
import hashlib
from collections.abc import Mapping, Sequence

import numpy as np

from gbgm_jax.data.contents import HASHED, Contents
from gbgm_jax.data.decode.deep_images import Scaling
from gbgm_jax.data.decoded import Remembering, Room
from gbgm_jax.data.seen import Seen
from gbgm_jax.data.sources import Source


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """The examples that a run trains on, and those that it is scored on.

    Attributes:
        train: The training examples.
        eval: The evaluation examples.
        class_names: The classes, in the order of their numbers. Unlabelled images have none.
        drawn_split: Whether `eval` was held out of the training images, and not given.
        skipped: The names of the examples that were left out as unreadable.
        scaling: How its deep images are brought to 8 bits.
        early_rules: Whether it was read as `EarlyDataOptions` say.
        summary: A line or two for the user, on what was read and what was left out.
        contents: What is known so far of the examples' content.
        groups: The examples' groups by their names, if they have any.
        choice: The examples on which the best epoch is chosen, if it is.
        drawn_choice: Whether those were held out of the training images.
    """

    train: Source
    eval: Source
    class_names: Sequence[str]
    drawn_split: bool = False
    skipped: Sequence[str] = ()
    scaling: Scaling = dataclasses.field(default_factory=Scaling)
    early_rules: bool = False
    summary: str = ""
    contents: Contents = dataclasses.field(default_factory=lambda: Contents(None))
    groups: Mapping[str, str] = dataclasses.field(default_factory=dict)
    choice: Source | None = None
    drawn_choice: bool = False

    @property
    def holds_out(self) -> bool:
        """Whether any examples were drawn out of the training split."""
        return self.drawn_split or self.drawn_choice

    @functools.cached_property
    def remembering(self) -> tuple[Remembering, Remembering]:
        """The training and the evaluation split, which every trainer of this data set shares."""
        room = Room()
        return Remembering.of(self.train, room), Remembering.of(self.eval, room)

    def groups_of(self, source: Source) -> list[str]:
        """The group of each example of one of its splits. A split may have no groups at all."""
        if not (self.groups and len(source) and source.name(0) in self.groups):
            return []
        return [self.groups[source.name(index)] for index in range(len(source))]

    @functools.cached_property
    def is_hashed_whole(self) -> bool:
        """Whether it is small enough for the fingerprint to cover every byte."""
        return self.contents.within(HASHED, [self.train, self.eval])

    @functools.cached_property
    def fingerprint(self) -> dict[str, str]:
        """A hash of each part by which a run knows its data. No path goes into any."""
        parts = {"classes": hashlib.sha256(repr(list(self.class_names)).encode()).hexdigest()}
        splits = {"training": self.train, "evaluation": self.eval}
        for name, source in (splits | ({"choosing": self.choice} if self.choice else {})).items():
            images, labels = self.contents.fingerprint(source, self.is_hashed_whole)
            parts |= {f"{name} images": images, f"{name} labels": labels}
        return parts

    @functools.cached_property
    def early_fingerprint(self) -> str:
        """The hash of names and listed labels that runs before format version 3 have."""
        parts = (self.train.identity(), self.eval.identity(), repr(list(self.class_names)).encode())
        return hashlib.sha256(b"\0".join(parts)).hexdigest()

    @functools.cached_property
    def copies(self) -> int:
        """How many evaluation images are training images too. Finding out reads every file."""
        return self.contents.count_shared(self.train, self.eval)

    def seen(self) -> Seen:
        """The keys of all its images. For a large set, finding them reads every file."""
        trained = [self.contents.keys(source) for source in (self.train, self.choice) if source]
        return Seen.of(np.hstack(trained), self.contents.keys(self.eval))


def copies_in_words(copies: int) -> str:
    """What to say of a data set's count of `copies`; nothing if it has none."""
    return f"{copies:,} of the evaluation images are copies of training images" if copies else ""
