"""Detection data in folders: COCO, VOC or YOLO labels, told apart by their files."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from gbgm_jax.data.layouts.boxes import Annotation, BoxSource, Objects, with_shared_classes
from gbgm_jax.data.layouts.coco import find_coco, read_coco
from gbgm_jax.data.layouts.folders import entries, find_images
from gbgm_jax.data.layouts.paired_folders import paired_layout
from gbgm_jax.data.layouts.voc import Pairs, find_voc, read_voc
from gbgm_jax.data.layouts.yolo_labels import MOST_CLASSES, NAME_FILES, read_yolo, yolo_names
from gbgm_jax.errors import InputError, require
from gbgm_jax.progress import progress_bar, say

Listed = dict[str, tuple[BoxSource, Sequence[str]]]  # Each split, with its own class names.
_EMPTY = Annotation(Objects.none())  # For an image with no label file.


def list_box_folders(
    source: str, class_names: Sequence[str] = ()
) -> tuple[Mapping[str, BoxSource], Sequence[str]]:
    """Lists images with boxes.

    Args:
        source: A folder, a COCO file, or YOLO's data.yaml.
        class_names: A trained model's classes, if there is one.

    Returns:
        The sources by split, and the classes.
    """
    path = Path(source).expanduser()
    require(path.exists(), f"data.source {path} does not exist")
    if path.suffix.lower() == ".json":
        root = path.parents[1] if path.parent.name.lower() == "annotations" else path.parent
        return with_shared_classes({"train": read_coco(path, root)}, class_names)
    require(
        path.is_dir() or path.suffix.lower() in (".yaml", ".yml"),
        f"data.source {path} is not a folder, a COCO file or YOLO's data.yaml",
    )
    root = path if path.is_dir() else path.parent
    return with_shared_classes(_list(root, class_names), class_names)


def _list(root: Path, of_model: Sequence[str]) -> Listed:
    if splits := find_voc(root):
        return _from_xml(root, splits)
    top, folders = paired_layout(root, ("labels", "annotations"), "labels", side_by_side=True)
    for ending in (".xml", ".txt"):
        paired = {split: _paired(*pair, ending) for split, pair in folders.items()}
        splits = {split: pairs for split, pairs in paired.items() if any(file for _, file in pairs)}
        if not splits:
            continue
        for split in folders.keys() - splits.keys() - {"test"}:
            raise InputError(f"{folders[split][1]} has no {ending} labels for the {split} images")
        if ending == ".xml":
            return _from_xml(top, splits)
        places = [top]
        for _, labels in folders.values():
            places += [labels, labels.parent]
        inside = [place for place in places if place.is_relative_to(top)]
        return _from_text(top, splits, yolo_names(inside), of_model)
    if files := find_coco(root):
        return {split: read_coco(path, root) for split, path in files.items()}
    inner = entries(root)[0]
    require(
        len(inner) == 1 and not (root / inner[0]).samefile(root),
        f"{root} has no boxes: no COCO JSON file, and no VOC XML or YOLO text file for any image",
    )
    return _list(root / inner[0], of_model)


def _paired(images: Path, labels: Path, ending: str) -> Pairs:
    files = {
        os.path.splitext(path.relative_to(labels).as_posix())[0]: path
        for path in labels.rglob("[!.]*")
        if path.suffix.lower() == ending and path.name not in NAME_FILES
    }
    names = find_images(images) if files else ()
    pairs: Pairs = [(images / name, files.get(os.path.splitext(name)[0])) for name in names]
    bare = [image for image, file in pairs if not file]
    if 0 < len(bare) < len(pairs):
        say(f"read {len(bare):,} images with no label file as having no objects, such as {bare[0]}")
    return pairs


def _source(root: Path, pairs: Pairs, annotations: list[Annotation]) -> BoxSource:
    paths = [str(image) for image, _ in pairs]
    names = [image.relative_to(root).as_posix() for image, _ in pairs]
    return BoxSource(names, lambda index: (paths[index], paths[index]), annotations)


def _label_files(pairs: Pairs) -> Iterable[Path | None]:
    files = [file for _, file in pairs]
    return progress_bar("reading labels", iterable=files, leave=False)


def _from_xml(root: Path, splits: Mapping[str, Pairs]) -> Listed:
    listed: Listed = {}
    for split, pairs in splits.items():
        numbers: dict[str, int] = {}
        annotations = [read_voc(file, numbers) if file else _EMPTY for file in _label_files(pairs)]
        names = sorted(numbers)
        sorted_numbers = np.array([names.index(name) for name in numbers])
        listed[split] = _source(root, pairs, annotations).renumbered(sorted_numbers), names
    return listed


def _from_text(
    root: Path, splits: Mapping[str, Pairs], names: Sequence[str], of_model: Sequence[str]
) -> Listed:
    names = names or of_model
    limit = len(names) or MOST_CLASSES
    sources = {}
    for split, pairs in splits.items():
        annotations = [read_yolo(file, limit) if file else _EMPTY for file in _label_files(pairs)]
        sources[split] = _source(root, pairs, annotations)
    used = (objects.classes for source in sources.values() for objects, _ in source.annotations)
    count = 1 + max(int(classes.max(initial=-1)) for classes in used)
    if names and names is not of_model and count == len(names) - 1:
        say(f"no box is a {names[-1]!r}; if the list of names has a title, remove it")
    names = names or [str(number) for number in range(count)]
    return {split: (source, names) for split, source in sources.items()}
