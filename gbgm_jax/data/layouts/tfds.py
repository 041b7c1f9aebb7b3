"""Classification, segmentation and detection sets from tensorflow-datasets."""

import importlib.util
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core import DatasetBuilder, DatasetInfo

from gbgm_jax.data.decode.images import File
from gbgm_jax.data.layouts.boxes import (
    FRACTIONS,
    Annotation,
    BoxSource,
    Kind,
    Objects,
    with_shared_classes,
)
from gbgm_jax.data.layouts.label_maps import MaskSource, Naming, with_classes
from gbgm_jax.data.layouts.records import RecordSource, features_of, file_of, open_records
from gbgm_jax.data.layouts.words import split_named
from gbgm_jax.data.options import DataOptions
from gbgm_jax.data.sources import Found
from gbgm_jax.errors import InputError, require
from gbgm_jax.progress import progress_bar, say

# Preparing needs TensorFlow, which would take the accelerator's memory: it gets its own process.
_PREPARE = """
import sys, tensorflow_datasets as tfds
form = "tfrecord" if sys.platform == "win32" else "array_record"  # Windows has no array-record.
try:
    builder = tfds.builder(sys.argv[1], data_dir=sys.argv[2], file_format=form)
    builder.download_and_prepare()
except Exception as error:
    sys.exit(" ".join(f"{type(error).__name__}: {error}".partition("Available")[0].split())[:400])
"""

_LAYOUT = "a TFDS set"
# TFDS's own defaults are COCO 2014, and VOC 2007's 2,501 training images.
_COCO = {
    "train": [("coco/2017", "train")],
    "val": [("coco/2017", "validation")],
    "test": [("coco/2017", "test")],
}
_VOC_TRAINVAL = [(f"voc/{y}", split) for y in (2007, 2012) for split in ("train", "validation")]
_VOC = {"train": _VOC_TRAINVAL, "test": [("voc/2007", "test")]}
# What each name means, and the sets and splits in TFDS that make up each of our splits.
_AS_IN_THE_RECIPES = {
    "coco": ("COCO 2017", _COCO),
    "voc": ("the trainval images of 2007 and 2012, scored on 2007's test set", _VOC),
}


def list_tfds(options: DataOptions) -> Found:
    """Lists a set of classified images, and prepares it first if need be.

    Args:
        options: A config's `data` section, whose `source` is `tfds:NAME` or a prepared folder.
    """
    info = _builder(options.source.removeprefix("tfds:"), options.tfds_dir).info
    image_key = _feature(info, tfds.features.Image, "image")
    label_key = _feature(info, tfds.features.ClassLabel, "label")
    class_names = list(info.features[label_key].names)

    def source(split: str) -> RecordSource:
        name, records = f"{info.full_name}/{split}", open_records(info, split)
        return RecordSource(name, records, image_key, label_key, len(class_names))

    splits = _splits(info)
    if "val" in splits and options.eval_split != "test":  # Indexing it would only cost time.
        splits.pop("test", None)
    sources = {ours: source(split) for ours, split in splits.items()}
    return Found(sources, class_names, _LAYOUT, _other_splits(info))


def list_tfds_masks(options: DataOptions, class_names: Sequence[str] = ()) -> Found:
    """Lists a set that has one image and one mask in each record.

    Args:
        options: A config's `data` section, whose `source` is `tfds:NAME` or a prepared folder.
        class_names: A trained model's classes, if there is one.
    """
    info = _builder(options.source.removeprefix("tfds:"), options.tfds_dir).info
    image_key = _feature(info, tfds.features.Image, "image")
    pictures = [k for k, f in info.features.items() if isinstance(f, tfds.features.Image)]
    others = [key for key in pictures if key != image_key]
    require(len(others) == 1, f"{info.full_name} has no single mask feature")
    instances = info.name == "scene_parse150"
    if instances:
        say(
            "TFDS's scene_parse150 holds ADE20K's 100 object classes and a background; for the "
            "150 classes of the benchmark, point data.source at ADEChallengeData2016"
        )
        class_names = class_names or ["background", *map(str, range(1, 101))]

    def source(split: str) -> MaskSource:
        records = open_records(info, split)
        names = [f"{info.full_name}/{split}/{index}" for index in range(len(records))]

        def files(index: int) -> tuple[File, File]:
            features, name = features_of(records[index]), names[index]
            mask = (file_of(features[others[0]]), f"the mask of {name}")
            return (file_of(features[image_key]), name), mask

        return MaskSource(names, files, red_only=instances)  # Green numbers the instances.

    sources = {ours: source(split) for ours, split in _splits(info).items()}
    notes = _other_splits(info)
    classified = with_classes(
        sources, Naming(class_names, bool(options.ignore_zero)), options, notes
    )
    return Found(*classified, _LAYOUT, notes)


def list_tfds_boxes(options: DataOptions, class_names: Sequence[str] = ()) -> Found:
    """Lists a set that has `objects` with boxes, such as `voc` or `coco`.

    Args:
        options: A config's `data` section, whose `source` is `tfds:NAME` or a prepared folder.
        class_names: A trained model's classes, if there is one.
    """
    name = options.source.removeprefix("tfds:")
    if name in _AS_IN_THE_RECIPES:
        meaning, parts = _AS_IN_THE_RECIPES[name]
        say(f"tfds:{name} means {meaning}; for another year, name it, as in tfds:{name}/YEAR")
        sets = dict.fromkeys(year for pairs in parts.values() for year, _ in pairs)
        infos = {year: _builder(year, options.tfds_dir).info for year in sets}
    else:
        infos = {name: _builder(name, options.tfds_dir).info}
        parts = {ours: [(name, split)] for ours, split in _splits(infos[name]).items()}
    # COCO's test split is large, and has no labels.
    unused = {"test"} if "val" in parts and options.eval_split != "test" else set()
    names = _object_classes(next(iter(infos.values())))
    sources = {
        ours: (_box_source([(infos[year], split) for year, split in pairs]), names)
        for ours, pairs in parts.items()
        if ours not in unused
    }
    notes = [note for info in infos.values() for note in _other_splits(info)]
    return Found(*with_shared_classes(sources, class_names), _LAYOUT, notes)


def _splits(info: DatasetInfo) -> dict[str, str]:
    """TFDS's name for each of `train`, `val` and `test` that the set has."""
    shortest_last = sorted(info.splits, key=len, reverse=True)  # So `test` wins over `test2015`.
    return {ours: split for split in shortest_last if (ours := split_named(split))}


def _other_splits(info: DatasetInfo) -> list[str]:
    others = sorted(set(info.splits) - set(_splits(info).values()))
    return [f"left out the splits {', '.join(others)}"] if others else []


def _object_classes(info: DatasetInfo) -> list[str]:
    parts = info.features["objects"].keys() if "objects" in info.features else ()
    require({"bbox", "label"} <= set(parts), f"{info.full_name} has no objects with boxes")
    return list(info.features["objects"]["label"].names)


def _box_source(splits: Sequence[tuple[DatasetInfo, str]]) -> BoxSource:
    """The splits, each given with its set's info, one after the other."""
    names, places, annotations = [], [], []
    for info, split in splits:
        records, key = open_records(info, split), _feature(info, tfds.features.Image, "image")
        for index in progress_bar("reading labels", iterable=range(len(records)), leave=False):
            names.append(f"{info.full_name}/{split}/{index}")
            places.append((records, index, key))
            annotations.append(_annotation(records[index], names[-1]))

    def file(place: int) -> File:
        records, index, key = places[place]
        return file_of(features_of(records[index])[key]), names[place]

    return BoxSource(names, file, annotations)


def _annotation(record: bytes, name: str) -> Annotation:
    features = features_of(record)
    y_first = np.reshape(features["objects/bbox"].float_list.value, (-1, 4))
    boxes = y_first[:, [1, 0, 3, 2]]
    kinds = np.zeros(len(boxes))
    for key, kind in (("is_crowd", Kind.CROWD), ("is_difficult", Kind.DIFFICULT)):
        kinds[np.flatnonzero(features[f"objects/{key}"].int64_list.value)] = kind
    rows = np.column_stack([boxes, features["objects/label"].int64_list.value, kinds])
    return Annotation(Objects.of(rows, name), FRACTIONS)


def _builder(name: str, data_dir: str) -> DatasetBuilder:
    if Path(name, "dataset_info.json").is_file():
        return tfds.builder_from_directory(name)
    data_dir = os.path.expanduser(data_dir or os.fspath(tfds.core.constants.get_default_data_dir()))
    try:
        return tfds.core.read_only_builder.builder_from_files(name, data_dir=data_dir)
    except tfds.core.DatasetNotFoundError:
        _prepare(name, data_dir)
    except ValueError as error:
        raise InputError(f"{name!r} is neither a TFDS name nor a prepared folder") from error
    return tfds.core.read_only_builder.builder_from_files(name, data_dir=data_dir)


def _prepare(name: str, data_dir: str) -> None:
    if name.startswith("imagenet2012"):
        manual = Path(data_dir, "downloads", "manual", "ILSVRC2012_img_train.tar")
        require(
            manual.exists(),
            "ImageNet cannot be downloaded automatically: pass --config.data.source=DIR, a folder "
            "with train/ and val/, or --config.data.tfds_dir=DIR, where TFDS has prepared it",
        )
    require(
        importlib.util.find_spec("tensorflow"),
        f"the TFDS set {name} is not prepared in {data_dir}, and preparing it needs TensorFlow: "
        "run `pip install '.[tfds]'` in the project's folder, or pass --config.data.source=DIR",
    )
    say(f"preparing {name} in {data_dir}")
    quiet = {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu", "TF_CPP_MIN_LOG_LEVEL": "3"}
    command = [sys.executable, "-c", _PREPARE, name, data_dir]
    child = subprocess.run(command, env=os.environ | quiet, stdout=sys.__stderr__, check=False)
    require(child.returncode == 0, f"TFDS could not prepare {name}; its reason is above")


def _feature(info: DatasetInfo, kind: type, usual: str) -> str:
    keys = [key for key, feature in info.features.items() if isinstance(feature, kind)]
    preferred = [key for key in (*(info.supervised_keys or ()), usual) if key in keys]
    require(preferred or len(keys) == 1, f"{info.full_name} has no single {usual} feature")
    return (preferred or keys)[0]
