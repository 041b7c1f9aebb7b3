"""Which split each image is in, for every task: from its folders, or from lists."""

import collections
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from gbgm_jax.data.decode.images import EXTENSIONS
from gbgm_jax.data.layouts.matching import Finder
from gbgm_jax.data.layouts.survey import LISTS, Survey, wrapped
from gbgm_jax.data.layouts.tree import Folder
from gbgm_jax.data.layouts.words import (
    LABELS,
    SPLITS,
    meaning_of,
    mentions_labels,
    split_named,
    stem_of,
    words_of,
)
from gbgm_jax.data.options import DataOptions
from gbgm_jax.errors import require
from gbgm_jax.files import text_lines

BySplit = dict[str, list[str]]  # The paths of each split's images.
Listed = dict[str, list[str]]  # The images that a list names, each with its line's other cells.
NO_SPLITS = "set data.split_folders=false if no folder is a split"

_MOST_TITLE_LINES = 5


def mark_splits(survey: Survey, top: Folder, among_classes: bool = False) -> None:
    """Sets `split` on each folder below `top` that lies in a split's folder, at any depth.

    Args:
        survey: The files.
        top: Where the data start.
        among_classes: Folders may be classes, and one of those may be called `train`.
    """

    def mark(folder: Folder) -> None:
        named = _split_children(survey, folder, among_classes)
        if among_classes and _is_a_class(folder, named, folder is top):
            named = {}
        for child in folder.children:
            if child in named:
                for inner in child.walk():
                    inner.split = named[child]
            elif not (among_classes and survey.options.early_rules):
                mark(child)

    if survey.options.split_folders:
        mark(top)


def _split_children(survey: Survey, folder: Folder, among_classes: bool) -> dict[Folder, str]:
    """`seg_train` is a split beside `seg_test`, but `bullet_train` is none beside `test_tube`."""
    meanings = {child: meaning_of(child.name) for child in folder.children}
    splits_with = collections.defaultdict(set)
    for meaning in meanings.values():
        splits_with[meaning.unknown].add(meaning.split)
    named, first_of = {}, dict[tuple[str, bool], Folder]()
    for child, (split, _, unknown) in meanings.items():
        in_a_set = "train" in splits_with[unknown] and splits_with[unknown] & {"val", "test"}
        if not split or (unknown and not in_a_set) or not survey.knows(child.name, among_classes):
            continue
        first = first_of.setdefault((split, mentions_labels(child.name)), child)
        if first is not child:
            survey.refuse(child.path, f"and {first.name}/ are both {split} splits", "merge them")
        named[child] = split
    return named


def _is_a_class(folder: Folder, named: Mapping[Folder, str], at_the_top: bool) -> bool:
    """A lone `train` among others is a class, as in CIFAR-100, unless it could hold classes."""
    if list(named.values()) != ["train"] or len(folder.with_images()) < 2:
        return False
    return not (at_the_top and next(iter(named)).with_images())


def read_list(survey: Survey, path: str, finder: Finder, split: str) -> Listed:
    """The images that the list at `path` names for `split`, one on each line.

    It is empty if the file is no list of images. A list that names a missing one is an error.
    """
    listed: Listed = {}
    missing, titles = [], []
    for number, line in enumerate(text_lines(survey.top / path), start=1):
        whole = line.strip().strip(',;"')
        if not whole or whole.startswith("#"):
            continue
        cells = [cell.strip(' "') for cell in re.split(r"[,;\t]", whole)]
        cells = cells if len(cells) > 1 else whole.rsplit(maxsplit=1)
        files = [cell for cell in cells if cell.lower().endswith(EXTENSIONS)]
        name = (files or cells)[0]
        if image := finder.find(whole, path, split) if len(files) < 2 else None:
            listed[image] = []
        elif image := finder.find(name, path, split):
            listed[image] = [cell for cell in cells if cell != name]
        elif files or listed or number > _MOST_TITLE_LINES:
            missing.append((number, name, bool(files)))
        else:
            titles.append(f"took {whole!r} in {path} for a title")
    for number, name, is_a_file in missing:
        if listed or is_a_file:
            reason = f"lists {name} on line {number}, which is not among the labelled images"
            survey.refuse(path, reason, "correct the list")
    if not (listed or missing or titles or split == "test"):
        survey.refuse(path, "is empty", f"list the {split} images in it")
    if listed:
        survey.use([path])
        survey.lists.append(path)
        survey.notes += titles
    return listed


def find_lists(
    survey: Survey, images: Sequence[str], labelled: Collection[str] | None = None, kit: str = ""
) -> dict[str, Listed]:
    """Reads files such as `train.txt` and `val.txt`.

    Args:
        survey: The files.
        images: What the lists may name.
        labelled: Those of the images that have labels, if not all do.
        kit: The folder in VOC's `ImageSets/` that is for this task.

    Returns:
        The images of each split that has a list.
    """
    paths = [path for path in survey.unused(LISTS) if _names_a_list(stem_of(path))]
    in_kit = [path for path in paths if f"/ImageSets/{kit}/" in f"/{path}"]
    if not (in_kit or paths) or (survey.options.early_rules and not in_kit):
        return {}
    finder, lists = Finder(images), collections.defaultdict(list)
    for path in in_kit or paths:
        split = split_named(stem_of(path))
        if in_kit and split == "test" and not _lists_labelled(survey, path, labelled or ()):
            continue  # VOC publishes the list of a test set without its images or labels.
        if listed := read_list(survey, path, finder, split):
            whole = "trainval" in words_of(stem_of(path))
            lists["trainval" if whole else split].append((path, listed))
    for name, found in lists.items():
        if len(found) > 1 and not in_kit:
            survey.refuse(
                found[1][0], f"and {found[0][0]} both list the {name} split", "merge them"
            )
    lists["test"] = lists["test"][:1]  # VOC is scored on its first year.
    merged = {
        name: {image: cells for _, listed in found for image, cells in listed.items()}
        for name, found in lists.items()
    }
    if whole_list := merged.pop("trainval", {}):
        if in_kit and merged["test"]:
            return {"train": whole_list, "test": merged["test"]}
        held = merged.get("val", {})
        merged.setdefault("train", {k: cells for k, cells in whole_list.items() if k not in held})
    return {split: listed for split, listed in merged.items() if listed}


def _names_a_list(stem: str) -> bool:
    return bool(split_named(stem)) and meaning_of(stem).role != LABELS


def _lists_labelled(survey: Survey, path: str, labelled: Collection[str]) -> bool:
    year = path.partition("ImageSets/")[0]
    stems = {stem_of(image) for image in labelled if image.startswith(year)}
    return any(line.strip() in stems for line in text_lines(survey.top / path))


def sort_into_splits(
    survey: Survey, images: Sequence[str], lists: Mapping[str, Collection[str]]
) -> BySplit:
    """Gives each of `images` its split, and accounts for them all.

    A split that has one of the `lists` is what that says. Any other is what its folders hold.
    Data with neither are `train`.
    """
    listed = {path for paths in lists.values() for path in paths}
    rest: BySplit = collections.defaultdict(list)
    for path in images:
        if path not in listed:
            rest[survey.folder_of(path).split].append(path)
    unsplit = rest.pop("", [])
    if unsplit and "train" in rest and "train" not in lists:
        outside = _outermost_without_split(survey, unsplit[0])
        survey.refuse(outside, "is in no split", f"move it into one, {NO_SPLITS}")
        survey.leave(unsplit, "image", "in no split")
    elif unsplit:
        rest["train"] += unsplit
    for split, paths in lists.items():
        survey.leave(rest[split], "image", "that no list names")
        rest[split] = list(paths)
    splits = {split: rest[split] for split in SPLITS if rest.get(split)}
    for paths in splits.values():
        survey.use(paths)
    return splits


def require_lists_fit_folders(survey: Survey, lists: Mapping[str, Collection[str]]) -> None:
    """Refuses lists that contradict the folders. A split with no folder may take from any."""
    with_folders = {folder.split for folder in survey.folders.values() if folder.images}
    for split, paths in lists.items():
        for path in paths:
            lies_in = survey.folder_of(path).split
            require(
                lies_in in ("", split) or split not in with_folders | {"train"},
                f"{survey.top / path} is in a {lies_in} folder, but a list has it in {split} "
                f"({', '.join(survey.lists)}); set data.split_folders=false to follow the lists, "
                "or name them in data.exclude",
            )


def _outermost_without_split(survey: Survey, path: str) -> str:
    for folder in survey.folders.values():
        if path.startswith(folder.path) and not any(inner.split for inner in folder.walk()):
            return folder.path
    return path


def without_unlabelled_test(survey: Survey, splits: BySplit, labelled: Collection[str]) -> BySplit:
    """`splits` but for a test set with no `labelled` image. Any other such split is an error."""
    kept = {}
    for split, paths in splits.items():
        if any(path in labelled for path in paths):
            kept[split] = paths
            continue
        require(
            split == "test",
            f"{survey.top} has no labels for its {split} images, such as {paths[0]}",
        )
        survey.leave(paths, "test image", "with no labels")
    return kept


def survey_labelled(options: DataOptions, top: Path | None = None) -> Survey:
    """The files of `top`, by default `options.source`, with their splits marked."""
    survey = Survey(top or Path(options.source).expanduser(), options)
    mark_splits(survey, wrapped(survey))
    return survey
