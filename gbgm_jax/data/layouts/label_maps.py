"""Images with a class for each pixel, and what the values in their mask files mean."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from PIL import Image

from gbgm_jax.data.decode.images import File, decode
from gbgm_jax.data.decode.label_maps import IGNORED, read_mask, read_values
from gbgm_jax.data.loader import in_parallel
from gbgm_jax.data.sources import NamedSource, digest
from gbgm_jax.errors import InputError, require
from gbgm_jax.extras import MissingExtraError
from gbgm_jax.progress import progress_bar, say

_MOST_UNNAMED = 200  # Classes.


@dataclasses.dataclass(frozen=True, eq=False)
class MaskSource(NamedSource):
    """Images whose labels are uint8 `[H, W]` maps of class numbers, or `IGNORED`.

    Attributes:
        files: Takes an index, and returns the image's file and the mask's.
        red_only: Whether the masks are in colour, with their values in the red channel.
        table: The label for each of a file's 256 values; -1 marks a value that is an error.
    """

    files: Callable[[int], tuple[File, File]]
    red_only: bool = False
    table: np.ndarray = dataclasses.field(default_factory=lambda: np.arange(256))

    def read(self, index: int, at_least: int | None = None) -> tuple[Image.Image, np.ndarray]:
        image_file, mask_file = self.files(index)
        image = decode(*image_file)
        values = read_mask(mask_file, image, self.red_only)
        labels = self.table.astype(np.int16)[values]
        if labels.min() < 0:
            wrong = values[labels < 0][0]
            raise InputError(f"{mask_file[1]} has {wrong}, which is no class's value")
        return image, labels.astype(np.uint8)

    def identity(self) -> bytes:
        return digest(self.names, self.table.astype("<i2"))


def _values_used(sources: Sequence[MaskSource], workers: int | None) -> set[int]:
    """The values in all masks. One that cannot be read is named later, when it is needed."""
    places = [(source, index) for source in sources for index in range(len(source))]

    def values(place: int) -> list[int]:
        source, index = places[place]
        _, mask_file = source.files(index)
        counts = np.bincount(read_values(mask_file, source.red_only).ravel())
        return np.flatnonzero(counts).tolist()

    def if_readable(place: int) -> list[int]:
        try:
            return values(place)
        except MissingExtraError:
            raise
        except InputError:
            return []

    found = in_parallel(if_readable, range(len(places)), workers)
    bar = progress_bar("reading masks", iterable=found, total=len(places), leave=False)
    used = {value for in_one_mask in bar for value in in_one_mask}
    return used or set(values(0))  # If no mask can be read, this raises the first one's error.


def with_classes(
    sources: Mapping[str, MaskSource],
    names: Sequence[str],
    ignore_zero: bool,
    workers: int | None,
    listed_in: str = "",
) -> tuple[dict[str, MaskSource], Sequence[str]]:
    """Decides which class each value in the masks stands for.

    Args:
        sources: The sources by split.
        names: The classes in the order of their values. If there are none, the masks are read,
            and each value up to the highest is a class.
        ignore_zero: Whether 0 means unlabelled, so that the first class has the value 1.
        workers: The threads that read masks, as for `in_parallel`.
        listed_in: The user's file that `names` are from, if they must match the masks in number.

    Returns:
        The sources with their `table` set, and the classes.
    """
    first = 1 if ignore_zero else 0
    table = np.full(256, -1)
    table[[0, IGNORED]] = IGNORED
    used = set()
    if listed_in or len(names) <= 2:
        used = _values_used(list(sources.values()), workers)
    highest = max(used - {IGNORED}, default=0)
    if used == {0, IGNORED} and not ignore_zero:
        found = ["background", "foreground"]
        table[IGNORED] = 1  # The masks are black and white.
    else:
        found = [str(value) for value in range(first, highest + 1)]
    require(
        not listed_in or len(names) == len(found),
        f"{listed_in} has {len(names)} lines, but the masks have {len(found)} classes; "
        "it needs one name for each, in order, and no title",
    )
    if not names:
        require(
            len(found) <= _MOST_UNNAMED,
            f"the masks' values reach {highest}, like grey or smoothed edges; "
            "save them as class numbers, or as 0 and 255, or name the classes in classes.txt",
        )
        if 2 * len(used) < len(found):
            say(f"the masks hold {sorted(used)}: read as {len(found)} classes, with 255 ignored")
    names = names or found
    require(len(names) > 1, "the masks hold fewer than two classes")
    table[first : first + len(names)] = np.arange(len(names))
    return {split: dataclasses.replace(s, table=table) for split, s in sources.items()}, names
