"""Images sorted into class folders, with or without splits; Tiny-ImageNet and ImageNet."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gbgm_jax.data.layouts.listing import Listing, from_listings
from gbgm_jax.data.layouts.mask_folders import paired_masks
from gbgm_jax.data.layouts.splits import (
    NO_SPLITS,
    Listed,
    find_lists,
    mark_splits,
    require_lists_fit_folders,
    sort_into_splits,
)
from gbgm_jax.data.layouts.survey import Survey
from gbgm_jax.data.layouts.tables import VALIDATION_TABLES, list_table, read_validation_labels
from gbgm_jax.data.layouts.tree import Folder
from gbgm_jax.data.layouts.words import IMAGES, class_name, meaning_of, split_named, stem_of
from gbgm_jax.data.options import DataOptions
from gbgm_jax.data.sources import Found
from gbgm_jax.errors import InputError, require

_KAGGLE_IMAGENET = ("ILSVRC", "Data", "CLS-LOC")
_UNREAD_IMAGES = (
    *(".dcm", ".nii", ".nii.gz", ".npy", ".exr", ".jxl", ".psd", ".svg", ".pdf"),
    *(".cr2", ".cr3", ".nef", ".arw", ".dng", ".raw"),
)


def survey_classes(options: DataOptions) -> tuple[Survey, Folder]:
    """The files of `options.source` with their splits marked, and the folder where data start."""
    top = Path(options.source).expanduser()
    for depth in range(len(_KAGGLE_IMAGENET)):
        if (nested := top.joinpath(*_KAGGLE_IMAGENET[depth:])).is_dir():
            top = nested
    survey = Survey(top, options)
    start = survey.tree
    while (
        len(inner := start.with_images()) == 1 and inner[0].with_images()
    ):  # An archive's wrapper.
        if options.split_folders and split_named(inner[0].name):
            break
        start = inner[0]
    mark_splits(survey, start, among_classes=True)
    return survey, start


def list_class_folders(options: DataOptions, for_a_model: bool = False) -> Found:
    """Lists the class folders in `options.source`. `for_a_model` is as in `from_listings`."""
    options.require_labels("folders")
    survey, start = survey_classes(options)
    class_of = dict(_classes_below(survey, start, ""))
    _refuse_other_readings(survey, start, class_of)
    images = _labelled_images(survey, start, class_of)
    lists = find_lists(survey, images)
    require_lists_fit_folders(survey, lists)
    _require_lists_fit_classes(survey, lists, class_of)

    listings = {}
    for split, paths in sort_into_splits(survey, images, lists).items():
        listings[split] = Listing(paths, [class_of[survey.folder_of(path)] for path in paths])
    unusable = _add_flat_splits(survey, start, listings)
    require(
        listings and "train" not in unusable,
        f"{survey.top / start.path} has no class folders with images; "
        "use one folder per class, or point data.source at a CSV of path and label",
    )
    _refuse_other_tables(survey, start, listings)
    for listing in listings.values():
        listing.paths = [path.removeprefix(start.path) for path in listing.paths]
    found = from_listings(str(survey.top / start.path), listings, for_a_model)
    notes = survey.close(has_splits=len(listings) + len(unusable) > 1)
    return found._replace(
        layout="class folders", notes=notes, unusable={**unusable, **found.unusable}
    )


def _classes_below(survey: Survey, folder: Folder, name: str) -> Iterator[tuple[Folder, str]]:
    """Each folder's class: the first one on its path that is not a split or a mere wrapper."""
    yield folder, name
    for child in folder.children:
        starts_a_split = child.split != folder.split
        if starts_a_split and name and (inner := child.with_images()):
            raise InputError(
                f"either {name} or {inner[0].name} could be the class of "
                f"{survey.top / inner[0].path}; point data.source at the folder that holds the "
                f"splits, or {NO_SPLITS}"
            )
        repeats = child.with_images() and (split_named(child.name) or child.name == folder.name)
        wraps = len(folder.children) == 1 and (repeats or meaning_of(child.name).role == IMAGES)
        is_a_class = not (starts_a_split or wraps)
        yield from _classes_below(survey, child, name or class_name(child.name) * is_a_class)


def _refuse_other_readings(survey: Survey, start: Folder, class_of: Mapping[Folder, str]) -> None:
    classes = {name for folder, name in class_of.items() if name and folder.images}
    for folder, name in class_of.items():
        unread = [path for path in folder.others if path.lower().endswith(_UNREAD_IMAGES)]
        if unread and name and name not in classes:
            survey.refuse(folder.path, "holds images in a format that is not read", "convert them")
    if survey.options.labels or survey.options.early_rules:
        return
    if masks := [path for path in paired_masks(survey) if class_of.get(survey.folder_of(path))]:
        raise InputError(
            f"{survey.top} holds images with masks, such as {masks[0]}; `gbgm check` on it names "
            "the config for those. To classify it, name the masks in data.exclude, or set "
            "data.labels=folders if they are images like the rest"
        )
    in_a_split = [folder for folder in class_of if folder.split]
    require(
        not in_a_split or len(classes) < 2 or not all(map(split_named, classes)),
        f"{survey.top / start.path} has splits inside a split; point data.source at the inner "
        "ones, or set data.labels=folders if they are classes",
    )


def _labelled_images(survey: Survey, start: Folder, class_of: Mapping[Folder, str]) -> list[str]:
    """The images in class folders, but for stray ones beside a complete set of splits."""
    folders = [folder for folder, name in class_of.items() if name and folder.images]
    splits = {folder.split for folder in class_of if folder.images} - {""}
    if splits and "train" not in splits and any(not folder.split for folder in folders):
        given = next(folder for folder in class_of if folder.split)
        reason = "is a split, but there is no train/ folder"
        survey.refuse(given.path, reason, f"move the training images into one, {NO_SPLITS}")
    if len(splits) > 1:
        known = {class_of[folder] for folder in folders if folder.split}

        def may_be_labelled(folder: Folder) -> bool:
            parts = folder.path.removeprefix(start.path).split("/")[:-1]
            return len(parts) > 1 or class_name(parts[0]) in known

        folders = [folder for folder in folders if folder.split or may_be_labelled(folder)]
    return [path for folder in folders for path in folder.images]


def _require_lists_fit_classes(
    survey: Survey, lists: Mapping[str, Listed], class_of: Mapping[Folder, str]
) -> None:
    labels: dict[str, str] = {}
    for listed in lists.values():
        for path, cells in listed.items():
            if len(cells) == 1:
                name = class_of[survey.folder_of(path)]
                require(
                    labels.setdefault(name, cells[0]) == cells[0],
                    f"the lists in {survey.top} label the images of {name} both {labels[name]} "
                    f"and {cells[0]}; to use their labels, point data.source at a CSV of them",
                )


def _add_flat_splits(survey: Survey, start: Folder, listings: dict[str, Listing]) -> dict[str, str]:
    """Adds ImageNet's flat validation folder. Returns why any other flat one cannot be used."""
    flat: dict[str, list[str]] = collections.defaultdict(list)
    for folder in start.walk():
        if folder.split and folder.split not in listings and folder.images:
            flat[folder.split] += folder.images
    unusable = {}
    for split, paths in flat.items():
        folder_path = (survey.top / paths[0]).absolute().parent
        places = [folder_path, *folder_path.parents[: len(_KAGGLE_IMAGENET) + 2]]
        tables = [p / name for p in places for name in VALIDATION_TABLES if (p / name).is_file()]
        try:
            require(
                tables and split == "val",
                f"{folder_path} has no labels: sort it into class folders, put ImageNet's "
                "LOC_val_solution.csv beside it, or set data.eval_split=holdout",
            )
            listings[split] = _labelled_by(survey, tables[0], paths)
        except InputError as error:
            unusable[split] = str(error)
            survey.use(paths)
    return unusable


def _labelled_by(survey: Survey, table: Path, paths: Sequence[str]) -> Listing:
    labels, stems = read_validation_labels(table), list(map(stem_of, paths))
    for path, stem in zip(paths, stems, strict=True):
        require(stem in labels, f"{table} has no label for {path}")
    if absent := labels.keys() - set(stems):
        survey.notes.append(f"{len(absent):,} images of {table.name} are missing ({min(absent)})")
    survey.use([*paths, *survey.unused(table.name.lower())])
    return Listing(list(paths), [labels[stem] for stem in stems])


def _refuse_other_tables(survey: Survey, start: Folder, listings: Mapping[str, Listing]) -> None:
    """Stops at a table of these images that says more than their folders do, or something else."""
    for path in survey.unused((".csv", ".tsv")):
        folder = survey.folder_of(path)
        if not start.path.startswith(folder.path):
            continue
        try:
            tables = list_table(survey.top / path).listings
        except InputError:
            continue
        ours = {
            file: (split, name)
            for split, listing in listings.items()
            for file, name in zip(listing.paths, listing.classes, strict=True)
        }
        classes, splits = set(), set()
        for split, table in tables.items():
            for file, label in zip(table.paths, table.classes, strict=True):
                our_split, name = ours.get(folder.path + file, ("", ""))
                classes.add((name, label))
                splits.add((our_split, split if len(tables) > 1 else our_split))
        one_to_one = len(classes) == len(dict(classes)) == len(set(dict(classes).values()))
        grouped = any(table.groups for table in tables.values()) and len(listings) == 1
        if grouped or not one_to_one or any(here != there for here, there in splits):
            reason = "has labels, splits or groups that the folders do not"
            survey.refuse(path, reason, "point data.source at it")
