"""What a data set is, told from its files alone."""

from pathlib import Path

from gbgm_jax.data.layouts import coco
from gbgm_jax.data.layouts.box_folders import find_label_files
from gbgm_jax.data.layouts.folders import survey_classes
from gbgm_jax.data.layouts.mask_folders import paired_masks
from gbgm_jax.data.layouts.pages import databases_in
from gbgm_jax.data.layouts.splits import survey_labelled
from gbgm_jax.data.layouts.yolo_sets import YAML
from gbgm_jax.data.options import DataOptions

CLASSES, MASKS, BOXES = "images in classes", "images with masks", "images with boxes"
PAGES, UNLABELLED = "pages with their tampering marked", "images with no labels"
_BY_LABELS = {"folders": CLASSES, "masks": MASKS}


def kind_of(options: DataOptions) -> str:
    """What the file or folder `options.source` holds: one of this module's five kinds."""
    path = Path(options.source).expanduser()
    if options.labels:
        return _BY_LABELS.get(options.labels, BOXES)
    if not path.is_dir():
        return BOXES if path.suffix.lower() in (".json", *YAML) else CLASSES
    classes, start = survey_classes(options)
    survey = survey_labelled(options, classes.top)
    if databases_in(survey):
        return PAGES
    if paired_masks(survey):
        return PAGES if any(f.name == "text_masks" for f in survey.folders.values()) else MASKS
    if coco.find_files(survey) or find_label_files(survey):
        return BOXES
    sorted_into = [f for f in start.walk() if f.with_images() and (f.split or f is start)]
    has_classes = any(c.split == f.split for f in sorted_into for c in f.with_images()[1:])
    is_class_first = any(not child.split for child in start.with_images()[1:])
    return CLASSES if has_classes or is_class_first or survey.unused(".csv") else UNLABELLED
