"""Detection data in folders: COCO, VOC, YOLO or labelme, told apart by their files."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from gbgm_jax.data.layouts import coco, labelme
from gbgm_jax.data.layouts.boxes import (
    Annotation,
    BoxSource,
    Objects,
    require_one_spelling,
    with_shared_classes,
)
from gbgm_jax.data.layouts.class_lists import names_classes
from gbgm_jax.data.layouts.matching import pair_up, roles
from gbgm_jax.data.layouts.splits import (
    BySplit,
    find_lists,
    require_lists_fit_folders,
    sort_into_splits,
    survey_labelled,
    without_unlabelled_test,
)
from gbgm_jax.data.layouts.survey import Survey, wrapped
from gbgm_jax.data.layouts.voc import read_voc
from gbgm_jax.data.layouts.words import IMAGES, LABELS
from gbgm_jax.data.layouts.yolo_labels import read_yolo
from gbgm_jax.data.layouts.yolo_sets import YAML, YoloSet, folder_of_yaml
from gbgm_jax.data.options import DataOptions
from gbgm_jax.data.sources import Found
from gbgm_jax.errors import require
from gbgm_jax.progress import counted, progress_bar

Pairs = dict[str, str]  # The label file of each image that has one.
_LAYOUTS = {"voc": "VOC's XML", "yolo": "YOLO's text", "labelme": "labelme's JSON"}
_EMPTY = Annotation(Objects.none())  # For an image with no label file.


def list_box_folders(options: DataOptions, class_names: Sequence[str] = ()) -> Found:
    """Lists images with boxes.

    Args:
        options: A config's `data` section, whose `source` is a folder, a COCO file or a data.yaml.
        class_names: A trained model's classes, if there is one.
    """
    options.require_labels("coco", "voc", "labelme", "yolo", "yolo_keypoints", "yolo_outlines")
    path, wanted = Path(options.source).expanduser(), options.labels.partition("_")[0]
    require(path.exists(), f"data.source {path} does not exist")
    if path.is_file() and path.suffix.lower() == ".json":
        return coco.list_file(path, options, class_names)
    yaml = path if path.is_file() else None
    require(
        not yaml or path.suffix.lower() in YAML,
        f"data.source {path} is not a folder, a COCO file or YOLO's data.yaml",
    )
    survey = survey_labelled(options, folder_of_yaml(yaml) if yaml else path)
    formats = find_label_files(survey, wanted or "yolo" * bool(yaml))
    files = coco.find_files(survey) if wanted in ("", "coco") and not yaml else []
    require(
        formats or files,
        f"{path} has no boxes: no COCO file, and no VOC, YOLO or labelme file for any image",
    )
    in_coco = [coco.read(survey, survey.top / file) for file in files]
    if in_coco:
        formats["coco"] = {image: one.name for one in in_coco for image in one.annotations}
    form = _main_format(survey, formats)
    if form == "coco":
        return coco.list_files(survey, in_coco, class_names)
    return _list_per_image(survey, form, formats[form], yaml, class_names)


def find_label_files(survey: Survey, only: str = "") -> dict[str, Pairs]:
    """The files of each format that has one for each image; of `only` that one, if it is named."""
    finders = {
        "voc": lambda: survey.unused(".xml"),
        "yolo": lambda: [path for path in survey.unused(".txt") if not names_classes(path)],
        "labelme": lambda: labelme.find_files(survey),
    }
    role_of, images = roles(survey), survey.tree.all_images()
    files = {form: find() for form, find in finders.items() if only in ("", form)}
    images = [path for path in images if role_of[survey.folder_of(path).path] != LABELS] or images
    formats = {form: pair_up(survey, images, paths) for form, paths in files.items() if paths}
    return {form: pairs for form, pairs in formats.items() if pairs}


def _main_format(survey: Survey, formats: Mapping[str, Pairs]) -> str:
    """Another format may only repeat the labels of a few images, and is then left out."""
    main = max(formats, key=lambda form: len(formats[form]))
    for form, pairs in formats.items():
        if form == main:
            continue
        only_there = pairs.keys() - formats[main].keys()
        if only_there or 2 * len(pairs) > len(formats[main]):
            file = pairs[min(only_there or pairs)]
            reason = f"is a {form} label file, beside {main} ones"
            survey.refuse(file, reason, f"choose with data.labels={main} or {form}")
        survey.leave(set(pairs.values()), f"{form} file", f"beside the {main} labels")
    return main


def _list_per_image(
    survey: Survey, form: str, pairs: Pairs, yaml: Path | None, of_model: Sequence[str]
) -> Found:
    survey.use(pairs.values())
    folders, ending = set(map(survey.folder_of, pairs.values())), Path(min(pairs.values())).suffix
    yolo = YoloSet(survey, yaml) if form == "yolo" else None
    splits = _splits(survey, pairs, yolo)
    spare = [path for path in survey.unused(ending.lower()) if survey.folder_of(path) in folders]
    survey.leave([p for p in spare if not names_classes(p)], "label file", "with no image")

    images = [path for paths in splits.values() for path in paths]
    if bare := [path for path in images if path not in pairs]:
        if survey.folder_of(bare[0]).name == "JPEGImages" and form == "voc":
            survey.refuse(bare[0], "has no XML file", "add one")
        count = counted(len(bare), "image")
        survey.notes.append(f"took {count} with no label file as having no objects ({bare[0]})")
    files = {image: pairs[image] for image in images if image in pairs}
    if yolo:
        annotations, names = read_yolo(yolo, files, of_model)
    else:
        annotations, names = _read_named(survey, form, files)

    listed, start = {}, wrapped(survey).path
    for split, paths in splits.items():
        short = [path.removeprefix(start) for path in paths]
        own = [annotations.get(path, _EMPTY) for path in paths]
        source = BoxSource.of_files(short, [str(survey.top / path) for path in paths], own)
        listed[split] = (source, names) if yolo else _with_its_own_classes(source, names)
    return survey.found(*with_shared_classes(listed, of_model), _LAYOUTS[form])


def _splits(survey: Survey, pairs: Pairs, yolo: YoloSet | None) -> BySplit:
    """An image with no label file is an example if it lies, or is listed, among those that have."""
    images, role_of = survey.tree.all_images(), roles(survey)
    labelled, wanted = set(map(survey.folder_of, pairs)), []
    for folder in survey.folders.values():
        role = role_of[folder.path]
        if folder in labelled or role == IMAGES or (folder.split and role != LABELS):
            wanted += folder.images
    lists = yolo.lists(wanted) if yolo else {}
    if not lists:
        lists = dict(find_lists(survey, wanted or images, pairs, kit="Main"))
        require_lists_fit_folders(survey, lists)
    return without_unlabelled_test(survey, sort_into_splits(survey, wanted, lists), pairs)


def _read_named(
    survey: Survey, form: str, files: Pairs
) -> tuple[dict[str, Annotation], Sequence[str]]:
    """Reads label files that name their classes. Those are numbered as they first appear."""
    numbers, first_files, annotations = dict[str, int](), dict[str, str](), {}
    images: Iterable[str] = progress_bar("reading labels", iterable=files, leave=False)
    for image in images:
        path = survey.top / files[image]
        if form == "voc":
            annotations[image] = read_voc(path, numbers)
        else:
            annotations[image] = labelme.read(path).as_boxes(numbers)
        first_files = dict.fromkeys(numbers, str(path)) | first_files
    if not survey.options.early_rules:
        require_one_spelling(first_files)
    return annotations, list(numbers)


def _with_its_own_classes(source: BoxSource, names: Sequence[str]) -> tuple[BoxSource, list[str]]:
    """Renumbers a split by the sorted names of the classes that it shows."""
    shown = sorted({names[n] for objects, _ in source.annotations for n in objects.classes})
    numbers = [shown.index(name) if name in shown else -1 for name in names]
    return source.renumbered(np.array(numbers, int)), shown
