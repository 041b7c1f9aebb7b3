"""Images with masks, in folders: any that are named for them, ADE20K, VOC, CamVid and labelme."""

import dataclasses
import io
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from gbgm_jax.data.decode.images import File, decode
from gbgm_jax.data.layouts import labelme
from gbgm_jax.data.layouts.class_lists import (
    ClassList,
    find_class_list,
    find_colour_table,
    find_id_table,
)
from gbgm_jax.data.layouts.label_maps import MaskSource, Naming, with_classes, with_colours
from gbgm_jax.data.layouts.mask_paths import outside_of, pair_across
from gbgm_jax.data.layouts.matching import pair_up, roles, unmarked
from gbgm_jax.data.layouts.splits import (
    find_lists,
    require_lists_fit_folders,
    sort_into_splits,
    survey_labelled,
    without_unlabelled_test,
)
from gbgm_jax.data.layouts.survey import Survey, wrapped
from gbgm_jax.data.layouts.words import LABELS, meaning_of, stem_of
from gbgm_jax.data.options import DataOptions
from gbgm_jax.data.sources import Found
from gbgm_jax.errors import require
from gbgm_jax.files import text_lines
from gbgm_jax.progress import counted

_ADE_CLASSES, _ADE_TABLE = 150, "objectInfo150.txt"
_CAMVID_DRIVES = ("0001TP_", "0006R0_", "0016E5_", "Seq05VD_")
_WITH_NO_MASK = "add one, set data.unmasked=skip or empty"
_SAMPLED_NAMES = 50  # In each folder.


class Masks(NamedTuple):
    """All `images` and `masks` of a folder, and the `pairs` of an image and its mask."""

    images: list[str]
    masks: list[str]
    pairs: dict[str, str]


def find_masks(survey: Survey, ignoring: Collection[str] = ()) -> Masks:
    """Pairs the images of a `survey` with their masks, `ignoring` some files."""
    images, masks = images_and_masks(survey, ignoring)
    return Masks(images, masks, pair_up(survey, images, masks) if masks else {})


def images_and_masks(survey: Survey, ignoring: Collection[str] = ()) -> tuple[list[str], list[str]]:
    """Tells the two apart, with the arguments of `find_masks`.

    A mask is an image in a folder of labels, or one called like `a_mask.png` beside `a.jpg`.
    """
    role_of, images, masks = roles(survey), list[str](), list[str]()
    for folder in survey.folders.values():
        stems = set(map(stem_of, folder.images))
        for path in (path for path in folder.images if path not in ignoring):
            stem = stem_of(path)
            beside_its_image = unmarked(stem) != stem and unmarked(stem) in stems
            is_a_mask = role_of[folder.path] == LABELS or beside_its_image
            (masks if is_a_mask else images).append(path)
    return images, masks


def paired_masks(survey: Survey) -> list[str]:
    """The masks in a folder that is not being read for them, if any has an image of its name."""
    role_of = roles(survey)
    folders = [folder for folder in survey.folders.values() if folder.images]
    stems = (stem_of(path) for folder in folders for path in folder.images[:_SAMPLED_NAMES])
    if all(role_of[f.path] != LABELS for f in folders) and all(unmarked(s) == s for s in stems):
        return []
    images, masks = images_and_masks(survey)
    homes = {stem_of(image): survey.folder_of(image) for image in images}
    for mask in masks:
        own, stem = survey.folder_of(mask), stem_of(mask)
        home = homes.get(stem) or homes.get(unmarked(stem))
        # The classes `mask` and `no_mask` may number their files alike.
        if home and (own.name.lower() != "mask" or meaning_of(home.name).role):
            return masks
    return []


def split_pairs(survey: Survey, found: Masks, remedy: str = "add one") -> dict[str, list[str]]:
    """The images of each split that `data.unmasked` keeps. It accounts for the rest."""
    images, masks, pairs = found
    require(
        pairs,
        f"{survey.top} has no masks: it needs images/ beside masks/, or a_mask.png beside a.jpg",
    )
    survey.use(pairs.values())
    survey.leave(set(masks) - set(pairs.values()), "mask", "with no image")
    with_masks = {survey.folder_of(path) for path in pairs}
    splits_with_masks = {folder.split for folder in with_masks}
    role_of, photos = roles(survey), []
    for path in images:
        folder = survey.folder_of(path)
        bare_split = folder.split and folder.split not in splits_with_masks
        if folder in with_masks or role_of[folder.path] or bare_split or survey.options.masks:
            photos.append(path)
    # Most of VOC's images have only boxes.
    wanted = [p for p in photos if p in pairs or survey.folder_of(p).name != "JPEGImages"]
    lists = find_lists(survey, photos, pairs, kit="Segmentation")
    require_lists_fit_folders(survey, lists)
    splits = without_unlabelled_test(survey, sort_into_splits(survey, wanted, lists), pairs)
    bare = [path for paths in splits.values() for path in paths if path not in pairs]
    rule = survey.options.unmasked
    if bare and rule == "empty":
        survey.notes.append(f"gave {counted(len(bare), 'image')} an empty mask ({bare[0]})")
        return splits
    if bare and rule == "refuse":
        survey.refuse(bare[0], "has no mask", remedy)
    survey.leave(bare, "image", "with no mask")
    return {split: [path for path in paths if path in pairs] for split, paths in splits.items()}


def list_mask_folders(options: DataOptions, class_names: Sequence[str] = ()) -> Found:
    """Lists images with masks.

    Args:
        options: A config's `data` section, whose `source` is a folder.
        class_names: A trained model's classes, if there is one.
    """
    options.require_labels("masks", "labelme")
    survey = survey_labelled(options)
    surveys = [survey]
    if options.masks:
        require(options.labels != "labelme", "data.masks is for masks, and not labelme's files")
        folder = Path(options.masks).expanduser().absolute()
        require(folder.is_dir(), f"data.masks {folder} is not a folder")
        surveys.append(survey_labelled(dataclasses.replace(options, exclude=""), folder))
        found = _masks_apart(*surveys)
    else:
        found = Masks([], [], {}) if options.labels == "labelme" else find_masks(survey)
    if options.labels != "masks" and not options.masks:
        images = found.images or survey.tree.all_images()
        drawn = pair_up(survey, images, labelme.find_files(survey))
        if undrawn := drawn.keys() - found.pairs.keys():
            if not found.pairs:
                return _from_labelme(survey, Masks(images, [], drawn), class_names)
            reason = "labels an image that has no mask"
            survey.refuse(drawn[min(undrawn)], reason, "choose with data.labels=labelme or masks")

    def mask_file(image: str) -> File:
        path = str(survey.top / found.pairs[image])
        return path, path

    def first_of(find: Callable[[Survey], ClassList | None]) -> ClassList | None:
        return next(filter(None, map(find, surveys)), None)

    sources = _sources(survey, found, mask_file)
    classified = with_colours(
        sources, lambda: first_of(find_colour_table), class_names, survey.notes
    )
    layout = "images with colour masks" if classified else "images with masks"
    if classified:
        _require_no_values(options)
    else:
        firsts = [Path(source.names[0]).name for source in sources.values()]
        ade = all(name.startswith("ADE_") for name in firsts)
        ignore_zero = ade if options.ignore_zero is None else options.ignore_zero
        if ade and ignore_zero:
            naming = Naming(class_names or _ade_names(survey), ignore_zero)
        else:
            listed = first_of(find_id_table) or first_of(find_class_list)
            is_camvid = all(name.startswith(_CAMVID_DRIVES) for name in firsts)
            naming = Naming(class_names, ignore_zero, listed, is_camvid and not options.early_rules)
        classified = with_classes(sources, naming, options, survey.notes)
    for other in surveys[1:]:
        survey.notes += other.close(has_splits=True)
    return survey.found(*classified, layout)


def _masks_apart(survey: Survey, of_masks: Survey) -> Masks:
    """The masks' paths are absolute."""
    same = survey.top.resolve() == of_masks.top.resolve()
    require(not same, "data.masks is the folder of data.source; leave it out")
    images, masks = outside_of(of_masks, survey), outside_of(survey, of_masks)
    pairs = pair_across(survey, images, of_masks, masks)
    require(pairs, f"no file in {of_masks.top} is named after an image in {survey.top}")
    of_masks.use(masks)
    paths = {mask: str(of_masks.top / mask) for mask in masks}
    return Masks(images, list(paths.values()), {image: paths[m] for image, m in pairs.items()})


def _require_no_values(options: DataOptions) -> None:
    require(
        not options.ignore_zero and options.ignore_value is None,
        "data.ignore_zero and data.ignore_value apply only to masks that hold class numbers",
    )


def _empty_mask(image: str) -> File:
    file = io.BytesIO()
    Image.new("L", decode(image, image).size).save(file, "PNG")
    file.seek(0)
    return file, f"the empty mask of {image}"


def _sources(
    survey: Survey, found: Masks, mask_file: Callable[[str], File]
) -> dict[str, MaskSource]:
    def source(paths: Sequence[str]) -> MaskSource:
        def files(index: int) -> tuple[File, File]:
            image, has_one = str(survey.top / paths[index]), paths[index] in found.pairs
            return (image, image), mask_file(paths[index]) if has_one else _empty_mask(image)

        start = wrapped(survey).path
        return MaskSource([path.removeprefix(start) for path in paths], files)

    splits = split_pairs(survey, found, _WITH_NO_MASK)
    return {split: source(paths) for split, paths in splits.items()}


def _from_labelme(survey: Survey, found: Masks, of_model: Sequence[str]) -> Found:
    _require_no_values(survey.options)
    drawings = {image: labelme.read(survey.top / file) for image, file in found.pairs.items()}
    names = labelme.mask_classes(drawings.values(), of_model)
    numbers = {name: number for number, name in enumerate(names)} | labelme.SPECIAL
    sources = _sources(survey, found, lambda image: drawings[image].as_mask(numbers))
    return survey.found(sources, names, "labelme's outlines")


def _ade_names(survey: Survey) -> list[str]:
    tables = survey.unused(_ADE_TABLE.lower())
    if not tables:
        return [str(number + 1) for number in range(_ADE_CLASSES)]
    survey.use(tables)
    table = survey.top / tables[0]
    rows = [line.split(maxsplit=4) for line in text_lines(table) if line[:1].isdecimal()]
    require(len(rows) == _ADE_CLASSES, f"{table} does not list {_ADE_CLASSES} classes")
    return [row[-1].partition(",")[0].strip() for row in rows]
