"""COCO's JSON files, wherever they lie."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gbgm_jax.data.layouts.boxes import (
    Annotation,
    BoxSource,
    CocoEntry,
    Kind,
    Objects,
    with_shared_classes,
)
from gbgm_jax.data.layouts.matching import Finder
from gbgm_jax.data.layouts.splits import find_lists, sort_into_splits, survey_labelled
from gbgm_jax.data.layouts.survey import Survey
from gbgm_jax.data.layouts.words import LABELS, class_name, meaning_of, stem_of
from gbgm_jax.data.options import DataOptions
from gbgm_jax.data.sources import Found
from gbgm_jax.errors import InputError, require
from gbgm_jax.files import read_json

_OTHER_TASKS = ("captions", "person_keypoints", "image_info", "stuff", "panoptic")
_MAX_BYTES = 2 << 30
_LAYOUT = "COCO's JSON"

Categories = list[tuple[str, int | str]]


class CocoFile(NamedTuple):
    """One file.

    Attributes:
        name: Its path in the survey.
        split: The split that this path names, if any.
        category_ids: Each class's name and id, in the order of the ids.
        annotations: By the path of each image in the survey, in the file's order.
        file_names: What the file calls each of those images.
        entries: The id of each, and its objects' areas.
    """

    name: str
    split: str
    category_ids: Categories
    annotations: dict[str, Annotation]
    file_names: dict[str, str]
    entries: dict[str, CocoEntry]


def _split_of(survey: Survey, name: str) -> str:
    return meaning_of(stem_of(name)).split or survey.folder_of(name).split


def find_files(survey: Survey) -> list[str]:
    """The JSON files that are meant as COCO's boxes, by their names or by what they hold."""

    def is_one(path: str) -> bool:
        stem = stem_of(path)
        if stem.startswith(_OTHER_TASKS):
            return False
        text = survey.sniff(path)
        by_name = stem.startswith("instances") or "coco" in stem.lower()
        keys = ('"category_id"', '"categories"', '"file_name"')
        return '"shapes"' not in text and (by_name or any(key in text for key in keys))

    return list(filter(is_one, survey.unused(".json")))


def read(survey: Survey, path: Path) -> CocoFile:
    """Reads the file at `path`, and finds its images in the `survey`."""
    require(path.stat().st_size <= _MAX_BYTES, f"{path} is larger than the limit of 2 GiB")
    try:
        content = read_json(path)
        category_ids, files, annotations = _parse(path, content)
        entries = _entries(content)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is not a COCO file of boxes ({error!r})") from error
    name = path.relative_to(survey.top).as_posix()
    split = _split_of(survey, name)
    images = _locate(survey, name, split, files)
    file_names = dict(zip(images, files, strict=True))
    require(len(file_names) == len(files), f"{path} lists an image twice")
    by_image = dict(zip(images, annotations, strict=True))
    by_path = dict(zip(images, entries, strict=True))
    return CocoFile(name, split, category_ids, by_image, file_names, by_path)


def _parse(path: Path, content: dict[str, Any]) -> tuple[Categories, list[str], list[Annotation]]:
    categories = sorted(content["categories"], key=lambda category: category["id"])
    numbers = {category["id"]: number for number, category in enumerate(categories)}
    require(len(numbers) == len(categories), f"{path} gives two categories one id")
    names = [class_name(str(category["name"]).strip()) for category in categories]
    images = content["images"]
    rows: dict[int | str, list[tuple[float, ...]]] = {image["id"]: [] for image in images}
    require(images and len(rows) == len(images), f"{path} has no images, or an id twice")
    for entry in content.get("annotations", ()):
        for key, known in (("image_id", rows), ("category_id", numbers)):
            if entry[key] not in known:
                raise InputError(f"{path} has a box with the unknown {key} {entry[key]!r}")
        x, y, width, height = map(float, entry["bbox"])
        kind = Kind.CROWD if int(entry.get("iscrowd") or 0) else Kind.PLAIN
        number = numbers[entry["category_id"]]
        rows[entry["image_id"]].append((x, y, x + width, y + height, number, kind))
    files = [image["file_name"].replace("\\", "/") for image in images]
    annotations = [
        Annotation(Objects.of(rows[image["id"]], f"{file} in {path}"), _size(image))
        for image, file in zip(images, files, strict=True)
    ]
    return list(zip(names, numbers, strict=True)), files, annotations


def _entries(content: dict[str, Any]) -> list[CocoEntry]:
    areas: dict[int | str, list[float]] = {image["id"]: [] for image in content["images"]}
    for entry in content.get("annotations", ()):
        _, _, width, height = map(float, entry["bbox"])
        areas[entry["image_id"]].append(float(entry.get("area") or width * height))
    return [CocoEntry(*pair) for pair in areas.items()]


def _size(image: Mapping[str, float | str | None]) -> tuple[int, int] | None:
    size = int(image.get("width") or 0), int(image.get("height") or 0)
    return size if all(size) else None


def _locate(survey: Survey, name: str, split: str, files: Sequence[str]) -> list[str]:
    """Each image's path. One that is missing keeps its usual path, so that reading names it."""
    beside = [os.path.normpath(os.path.join(os.path.dirname(name), file)) for file in files]
    if all(os.path.isfile(survey.top / path) for path in beside):
        return [Path(path).as_posix() for path in beside]
    # Another split's image of the same name must never stand in for a missing one.
    folders = survey.folders.values()
    own = [folder for folder in folders if split and folder.split == split and folder.images]
    photos = [folder for folder in own or folders if meaning_of(folder.name).role != LABELS]
    finder = Finder(path for folder in photos for path in folder.images)
    found = [finder.find(file, name, split) for file in files]
    present = next(filter(None, found), None)
    if present is None:
        raise InputError(f"{survey.top / name} lists {files[0]}, which is not in {survey.top}")
    usual = survey.folder_of(present).path
    return [path or usual + file for path, file in zip(found, files, strict=True)]


def _source(survey: Survey, file: CocoFile, paths: Sequence[str]) -> tuple[BoxSource, list[str]]:
    names, files = [file.file_names[path] for path in paths], [str(survey.top / p) for p in paths]
    source = BoxSource.of_files(names, files, [file.annotations[path] for path in paths])
    entries, ids = [file.entries[path] for path in paths], dict(file.category_ids)
    names = [name for name, _ in file.category_ids]
    return dataclasses.replace(source, entries=entries, category_ids=ids), names


def list_file(path: Path, options: DataOptions, of_model: Sequence[str]) -> Found:
    """The images of the one file at `path`, as a training split."""
    in_annotations = path.absolute().parent.name.lower() == "annotations"
    survey = survey_labelled(options, path.absolute().parents[in_annotations])
    file = read(survey, path.absolute())
    folders = {os.path.dirname(image) for image in file.annotations}
    beside = {image for image in survey.tree.all_images() if os.path.dirname(image) in folders}
    survey.leave(beside - file.annotations.keys(), "image", "that it does not list")
    listed = {"train": _source(survey, file, list(file.annotations))}
    return Found(*with_shared_classes(listed, of_model), _LAYOUT, survey.notes)


def list_files(survey: Survey, files: Sequence[CocoFile], of_model: Sequence[str]) -> Found:
    """Each of `files` is the split that its path names. A lone one is split as its images are."""
    by_split: dict[str, CocoFile] = {}
    for file in files:
        survey.use([file.name])
        split = file.split or "train"
        if split == "test" and not any(len(boxes) for (boxes, *_), _ in file.annotations.values()):
            survey.leave(file.annotations, "test image", "with no labels")
        elif (first := by_split.setdefault(split, file)) is not file:
            reason = f"and {first.name} could both be the {split} split"
            survey.refuse(file.name, reason, "point data.source at one")
    require(by_split, f"{survey.top / files[0].name} has no boxes")
    splits = {split: list(file.annotations) for split, file in by_split.items()}
    first, images = files[0], splits.get("train", [])
    whole = len(files) == 1 and not first.split and not survey.options.early_rules
    if whole and all(path[: path.rfind("/") + 1] in survey.folders for path in images):
        splits = sort_into_splits(survey, images, find_lists(survey, images, images, "Main"))
        by_split = dict.fromkeys(splits, first)
    for paths in splits.values():
        survey.use(paths)
    listed = {split: _source(survey, by_split[split], paths) for split, paths in splits.items()}
    return survey.found(*with_shared_classes(listed, of_model), _LAYOUT)
