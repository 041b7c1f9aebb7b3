"""Images with a class for each pixel, and what the values in their mask files mean."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from gbgm_jax.data.decode.images import File, decode
from gbgm_jax.data.decode.label_maps import (
    IGNORED,
    Look,
    look_at,
    read_colours,
    read_values,
    require_same_size,
)
from gbgm_jax.data.layouts.class_lists import ClassList
from gbgm_jax.data.loader import spread_over
from gbgm_jax.data.options import DataOptions
from gbgm_jax.data.parallel import with_progress
from gbgm_jax.data.sources import NamedSource, Stored, digest, path_or_bytes
from gbgm_jax.errors import InputError, require
from gbgm_jax.extras import passing_over_bad_files

_MOST_UNNAMED = 200  # Classes.
_SAMPLED_MASKS = 64
_NO_CLASS = ("void", "ignore", "ignored", "__ignore__", "unlabeled", "unlabelled")
_CAMVID = (
    *("sky", "building", "pole", "road", "pavement", "tree"),
    *("sign", "fence", "car", "pedestrian", "bicyclist"),
)


@dataclasses.dataclass(frozen=True, eq=False)
class MaskSource(NamedSource):
    """Images whose labels are uint8 `[H, W]` maps of class numbers, or `IGNORED`.

    Attributes:
        files: Takes an index, and returns the image's file and the mask's.
        red_only: Whether the masks are in colour, with their values in the red channel.
        table: The label for each of a file's 256 values; -1 marks a value that is an error.
        colours: If given, a pixel's value is the place of its colour among these.
    """

    files: Callable[[int], tuple[File, File]]
    red_only: bool = False
    table: np.ndarray = dataclasses.field(default_factory=lambda: np.arange(256))
    colours: tuple[int, ...] = ()

    def read(self, index: int, at_least: int | None = None) -> tuple[Image.Image, np.ndarray]:
        image_file, mask_file = self.files(index)
        image = decode(*image_file, scaling=self.scaling)
        if self.colours:
            values = read_colours(mask_file, self.colours)
        else:
            values = read_values(mask_file, self.red_only)
        require_same_size(mask_file, values, image)
        labels = self.table.astype(np.int16)[values]
        if labels.min() < 0:
            wrong = values[labels < 0][0]
            raise InputError(f"{mask_file[1]} has {wrong}, which is no class's value")
        return image, labels.astype(np.uint8)

    def stored(self, index: int) -> Stored:
        image, mask = map(path_or_bytes, self.files(index))
        meaning = self.table.astype("<i2").tobytes() + repr(self.colours).encode()
        return Stored(image, (mask, meaning))

    def identity(self) -> bytes:
        return digest(self.names, self.table.astype("<i2"))


class Classified(NamedTuple):
    """The `sources` by split, once they know which of the `class_names` each value stands for."""

    sources: dict[str, MaskSource]
    class_names: Sequence[str]


def _look_at_masks(
    sources: Mapping[str, MaskSource], workers: int | None, most: int | None = None
) -> list[Look]:
    """What all masks hold, or the `most` of them. One that cannot be read is named when needed."""
    places = [(source, index) for source in sources.values() for index in range(len(source))]
    chosen = spread_over(len(places), most or len(places)).tolist()

    def look(place: int) -> Look:
        source, index = places[place]
        return look_at(source.files(index)[1], source.red_only)

    def if_readable(place: int) -> Look | None:
        with passing_over_bad_files():
            return look(place)
        return None

    bar = with_progress("reading masks", if_readable, chosen, workers, leave=False)
    return [one for one in bar if one] or [look(0)]  # If none can be read, this raises its error.


def with_colours(
    sources: Mapping[str, MaskSource],
    find_table: Callable[[], ClassList | None],
    of_model: Sequence[str],
    notes: list[str],
) -> Classified | None:
    """Gives masks that are in colour their classes. It returns None if they hold numbers.

    Args:
        sources: By split.
        find_table: Gives the table of colours, if there is one.
        of_model: A trained model's classes, if there is one.
        notes: What the user should know is added to these.
    """
    looks = _look_at_masks(sources, 0, _SAMPLED_MASKS)
    in_colour = [look for look in looks if not look.values]
    shown = {colour for look in looks for colour in look.palette.values()}
    listed = find_table() if in_colour or shown else None
    if listed is None:
        require(
            len(in_colour) < len(looks),
            f"{looks[0].name} is in colour; name each colour in a classes.csv beside the folders, "
            "with lines such as road,128,64,128",
        )
        return None
    if not in_colour and not shown <= set(listed.colours):
        notes.append(f"read the masks' palette indices, since {listed.path.name} has other colours")
        return None
    void = [name for name in listed.names if name.lower() in _NO_CLASS]
    names = [name for name in dict.fromkeys(listed.names) if name not in void]
    require(1 < len(names) <= IGNORED, f"{listed.path} has {len(names)} classes, not 2 to 255")
    classes = of_model if set(names) <= set(of_model) else names
    table = np.array([IGNORED if name in void else classes.index(name) for name in listed.names])
    notes += [f"pixels of {name} are ignored" for name in void]
    coloured = {
        split: dataclasses.replace(source, table=table, colours=listed.colours)
        for split, source in sources.items()
    }
    return Classified(coloured, classes)


def _require_one_palette(looks: Sequence[Look]) -> None:
    """Editors and optimisers renumber a palette, and the indices then mean other classes."""
    first_with_index: dict[int, tuple[int, str]] = {}
    first_with_colour: dict[int, tuple[int, str]] = {}
    for look in looks:
        for index, colour in look.palette.items():
            its_colour, by_index = first_with_index.setdefault(index, (colour, look.name))
            its_index, by_colour = first_with_colour.setdefault(colour, (index, look.name))
            has_both = look.palette.get(its_index) == colour or by_colour == look.name
            require(
                its_colour == colour and (its_index == index or has_both or not colour),
                f"{look.name} has another palette than "
                f"{by_colour if its_colour == colour else by_index}; save the masks with one "
                "palette, or name each colour in a classes.csv, with lines such as road,128,64,128",
            )


def _white_is_foreground(looks: Sequence[Look], notes: list[str]) -> bool:
    """Whether 255 marks the objects, as in black and white masks, and not pixels to ignore."""
    white = [look for look in looks if IGNORED in look.values and look.values <= {0, IGNORED}]
    others = [look for look in looks if look.values - {0, IGNORED}]
    if white and all(look.values <= {0, 1} for look in others):
        if others:
            notes.append(f"both 1 (as in {others[0].name}) and 255 are foreground")
        return True
    if len(white) > len(others):
        raise InputError(
            f"{others[0].name} holds {sorted(others[0].values)[:8]}, but most masks hold only 0 "
            "and 255; save it as 0 and 255 too, or all masks as class numbers"
        )
    return False


class Naming(NamedTuple):
    """What is known of the values in a set's masks, before they are read.

    Attributes:
        of_model: Classes that are known beforehand, such as a trained model's, if any are.
        ignore_zero: Whether 0 means unlabelled, so that the first class has the value 1.
        listed: The user's names for the values. With no names at all, each value up to the highest
            is a class.
        is_camvid: Whether the files are called like CamVid's, whose usual 11 classes are followed
            by a value for no class.
    """

    of_model: Sequence[str] = ()
    ignore_zero: bool = False
    listed: ClassList | None = None
    is_camvid: bool = False


def _void_names(naming: Naming, options: DataOptions) -> set[str]:
    """Those of the user's names that stand for no class. A model that learned one keeps it."""
    names = set(naming.listed.names if naming.listed and not options.early_rules else ())
    void = {name for name in names if name.lower() in _NO_CLASS} - set(naming.of_model)
    return void if len(names - void) > 1 else set()  # Beside one class, it is the background.


def _in_order(names: Sequence[str], first: int, ignored: int | None, void: set[str]) -> list[int]:
    """The values of `names` that count up from `first`. Only a `void` one takes the `ignored`."""
    values, value = [], first
    for name in names:
        value += value == ignored and name not in void
        values.append(value)
        value += 1
    return values


def _unnamed(used: set[int], first: int, ignored: int | None, notes: list[str]) -> list[str]:
    highest = max(used - {IGNORED}, default=0)
    names = [str(value) for value in range(first, highest + 1) if value != ignored]
    require(
        len(names) <= _MOST_UNNAMED,
        f"the masks' values reach {highest}, like grey or smoothed edges; "
        "save them as class numbers, or as 0 and 255, or name the classes in classes.txt",
    )
    if 2 * len(used) < len(names):
        notes.append(f"the masks hold {sorted(used)}, which makes {len(names)} classes")
    return names


def _require_named(listed: ClassList, table: np.ndarray, looks: Sequence[Look]) -> None:
    for look in looks:
        for value in sorted(value for value in look.values if table[value] < 0):
            raise InputError(
                f"{look.name} has the value {value}, which {listed.path} does not name; "
                f"add its name, or set data.ignore_value={value} if it means unlabelled"
            )


def with_classes(
    sources: Mapping[str, MaskSource], naming: Naming, options: DataOptions, notes: list[str]
) -> Classified:
    """Decides, for the whole set, which class each value in the masks stands for.

    Args:
        sources: By split.
        naming: What is known beforehand.
        options: A config's `data` section.
        notes: What the user should know is added to these.
    """
    of_model, ignore_zero, listed, is_camvid = naming
    first, ignored, void = int(ignore_zero), options.ignore_value, _void_names(naming, options)
    looks = _look_at_masks(sources, options.workers, _SAMPLED_MASKS if len(of_model) > 2 else None)
    seen = set().union(*(look.values for look in looks))
    names = list(listed.names if listed else of_model)
    ends_as_camvid = is_camvid and max(seen - {IGNORED}, default=0) == len(_CAMVID)
    if ends_as_camvid and ignored is None and len(names) in (0, len(_CAMVID)):
        ignored, names = len(_CAMVID), names or list(_CAMVID)

    used = seen - {ignored}
    may_be_binary = len(names) <= 2 and not (ignore_zero or ignored in (0, IGNORED))
    if options.early_rules:
        is_binary = may_be_binary and used == {0, IGNORED}
    else:
        _require_one_palette(looks)
        kept = [look._replace(values=look.values - {ignored}) for look in looks]
        is_binary = may_be_binary and _white_is_foreground(kept, notes)
    if not names:
        names = ["background", "foreground"] if is_binary else _unnamed(used, first, ignored, notes)
    values = listed.ids if listed and listed.ids else _in_order(names, first, ignored, void)

    unlabelled = set() if ignored is None else {ignored}
    unlabelled |= {0} if ignore_zero else set()
    unlabelled |= {IGNORED} - set(values)
    named = {v: n for v, n in zip(values, names, strict=True) if v not in unlabelled}
    own = list(dict.fromkeys(name for name in named.values() if name not in void))
    require(1 < len(own) <= IGNORED, "the masks hold fewer than two classes, or more than 255")
    classes = of_model if set(own) <= set(of_model) else own
    table = np.full(256, -1)
    table[list(unlabelled)] = IGNORED
    for value, name in named.items():
        table[value] = IGNORED if name in void else classes.index(name)
    if is_binary and IGNORED not in named and len(names) == 2:
        table[IGNORED] = table[values[1]]

    if listed and not of_model:  # Images that are only scored need not show every class.
        _require_named(listed, table, looks)
        highest = max(is_binary, *(used - {IGNORED}), 0)
        shown = sum(value <= highest for value in values)
        require(
            listed.ids or all(name in void for name in names[shown:]),
            f"{listed.path} has {len(names)} lines, but the masks have {shown} classes; "
            "it needs one name for each, in order, and no title",
        )
    if said := sorted(value for value in seen if table[value] == IGNORED):
        notes.append(f"pixels of {', '.join(map(str, said))} are ignored")
    return Classified({k: dataclasses.replace(s, table=table) for k, s in sources.items()}, classes)
