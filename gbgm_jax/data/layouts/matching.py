"""Which image a label file, or a line of a list, is about."""

import collections
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from gbgm_jax.data.decode.images import EXTENSIONS
from gbgm_jax.data.layouts.survey import Survey, wrapped
from gbgm_jax.data.layouts.words import LABELS, class_name, meaning_of, mentions_labels, stem_of
from gbgm_jax.errors import require

_MARK = "(?:mask|label|gt|seg|segmentation|annot|annotation)"
_MARKED = re.compile(rf"(.+)[_. -](?:{_MARK}|L)|{_MARK}[_-](.+)", re.IGNORECASE)


def unmarked(stem: str) -> str:
    """The stem of the image that a label file with this `stem`, such as `a_mask`, may be for."""
    if stem.lower().endswith(EXTENSIONS):
        return stem_of(stem)
    marked = _MARKED.fullmatch(stem)
    return marked[1] or marked[2] if marked else stem


def roles(survey: Survey) -> dict[str, str]:
    """What each folder is for, by its path: `IMAGES`, `LABELS`, or nothing if no name says."""
    found = dict.fromkeys(survey.folders, "")
    for folder in wrapped(survey).walk():
        for child in folder.children:
            found[child.path] = meaning_of(child.name).role or found[folder.path]
            if child.split != folder.split and mentions_labels(child.name):
                twins = [other for other in folder.children if other.split == child.split]
                if len(twins) > 1:
                    found[child.path] = LABELS  # As pets_train_masks is, beside pets_train.
    return found


def _places(survey: Survey) -> dict[str, tuple[str, ...]]:
    """Each folder's path without the parts that only name a split or a role."""
    places: dict[str, tuple[str, ...]] = {"": ()}
    for folder in survey.folders.values():
        for child in folder.children:
            says_no_more = meaning_of(child.name).role or child.split != folder.split
            places[child.path] = places[folder.path] + (() if says_no_more else (child.name,))
    return places


def pair_up(survey: Survey, images: Sequence[str], labels: Sequence[str]) -> dict[str, str]:
    """The label file of each of `images` that has one among `labels`.

    They have one stem, and lie in one folder, or else at the same place in their own folders.
    Folders that have no such pair are matched by stems alone. Any doubt is an error.
    """
    places, pairs = _places(survey), dict[str, str]()

    def place(path: str) -> Hashable:
        folder = survey.folder_of(path)
        return folder.split, places[folder.path]

    def match(where: Callable[[str], Hashable], images: Iterable[str], free: Iterable[str]) -> None:
        for spell in (str, lambda stem: class_name(stem).casefold()):
            by_key = collections.defaultdict(list)
            for image in images:
                by_key[where(image), spell(stem_of(image))].append(image)
            taken = set(pairs.values())
            for label in (label for label in free if label not in taken):
                stems = (stem_of(label), unmarked(stem_of(label)))
                keys = [(where(label), spell(stem)) for stem in stems]
                if rivals := by_key.get(keys[0]) or by_key.get(keys[1]):
                    _add_pair(survey, pairs, rivals, label)

    match(survey.folder_of, images, labels)
    match(place, images, labels)
    settled = {survey.folder_of(path) for pair in pairs.items() for path in pair}
    lone_images, lone_labels = (
        [path for path in paths if survey.folder_of(path) not in settled]
        for paths in (images, labels)
    )
    match(lambda path: survey.folder_of(path).split, lone_images, lone_labels)
    unsplit = [label for label in lone_labels if not survey.folder_of(label).split]
    match(lambda path: None, lone_images, unsplit)
    return pairs


def _add_pair(survey: Survey, pairs: dict[str, str], rivals: Sequence[str], label: str) -> None:
    image, *more = [image for image in rivals if image not in pairs] or rivals
    if more:
        reason = f"and {image} could both be the image of {label}"
        survey.refuse(more[0], reason, "rename one")
    if image in pairs:
        survey.refuse(label, f"and {pairs[image]} both label {image}", "remove one")
    for path in (image, *more):
        pairs.setdefault(path, label)


class Finder:
    """Finds which of the `paths` a list means, though its own may be from another machine."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_tail: dict[int, Mapping[tuple[str, ...], list[str]]] = {}
        self._paths = list(paths)

    def _tails(self, length: int) -> Mapping[tuple[str, ...], list[str]]:
        if length not in self._by_tail:
            tails = self._by_tail[length] = collections.defaultdict(list)
            for path in self._paths:
                tails[tuple(_parts(path)[-length:])].append(path)
        return self._by_tail[length]

    def find(self, text: str, near: str, split: str = "") -> str | None:
        """The path that ends most like `text`, which may lack its ending; None if there is none.

        Args:
            text: What the list says.
            near: The list's own path. Of equal matches, the nearest to it wins.
            split: Then, one in a folder that names this split.
        """
        text = text.replace("\\", "/")
        parts, rivals = _parts(text), list[str]()
        for length in range(1, len(parts) + 1):
            longer = self._tails(length).get(tuple(parts[-length:]), [])
            rivals = longer or rivals
            if len(longer) < 2:
                break
        if len(rivals) < 2:
            return rivals[0] if rivals else None
        folders_above = ["", *(near[: slash.end()] for slash in re.finditer("/", near))]
        preferences: tuple[Callable[[str], int], ...] = (
            lambda path: max(len(top) for top in folders_above if path.startswith(top)),
            lambda path: any(meaning_of(part).split == split for part in path.split("/")[:-1]),
            lambda path: f"/{text}".endswith(f"/{path}"),
            lambda path: text.endswith(path.rpartition("/")[2]),
        )
        for preference in preferences:
            best = max(map(preference, rivals))
            rivals = [path for path in rivals if preference(path) == best]
        require(len(rivals) < 2, f"{near} lists {text}, which could be {' or '.join(rivals[:2])}")
        return rivals[0]


def _parts(path: str) -> list[str]:
    bare = path.rpartition(".")[0] if path.lower().endswith(EXTENSIONS) else path
    return class_name(bare).split("/")
