"""Classification, segmentation and detection sets from tensorflow-datasets."""

import importlib.util
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from ml_collections import ConfigDict

from gbgm_jax.data.boxes import FRACTIONS, Annotation, BoxSource, Kind, Objects, with_shared_classes
from gbgm_jax.data.images import File
from gbgm_jax.data.label_maps import MaskSource, with_classes
from gbgm_jax.data.listing import Splitting, split_named
from gbgm_jax.data.records import RecordSource, features_of, file_of, open_records
from gbgm_jax.data.sources import Dataset
from gbgm_jax.errors import InputError, require
from gbgm_jax.progress import progress_bar, say

# Preparing needs TensorFlow, which would take the accelerator's memory: it gets its own process.
_PREPARE = """
import sys, tensorflow_datasets as tfds
try:
    builder = tfds.builder(sys.argv[1], data_dir=sys.argv[2], file_format="array_record")
    builder.download_and_prepare()
except Exception as error:
    sys.exit(" ".join(f"{type(error).__name__}: {error}".partition("Available")[0].split())[:400])
"""


def open_tfds(name: str, data_dir: str, splitting: Splitting) -> Dataset:
    """Opens a set by name, preparing it if need be, or a prepared version's folder by path."""
    info = _builder(name, data_dir).info
    image_key = _feature(info, tfds.features.Image, "image")
    label_key = _feature(info, tfds.features.ClassLabel, "label")
    splits = {split_named(split): split for split in info.splits}
    require("train" in splits, f"{info.full_name} has no train split")
    class_names = list(info.features[label_key].names)
    train = RecordSource.open(info, splits["train"], image_key, label_key)
    chosen = splitting.choose([split for split in splits if split], info.full_name)
    given = RecordSource.open(info, splits[chosen], image_key, label_key) if chosen else None
    # One class for all, because stratifying would mean reading every record first.
    return splitting.dataset(train, given, class_names, np.zeros(len(train), int))


def list_tfds_masks(
    config: ConfigDict, class_names: Sequence[str] = ()
) -> tuple[dict[str, MaskSource], Sequence[str]]:
    """Each split of a set that has one image and one mask in each record, and its classes."""
    info = _builder(config.source.removeprefix("tfds:"), config.tfds_dir).info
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

    sources = {ours: source(split) for split in info.splits if (ours := split_named(split))}
    return with_classes(sources, class_names, bool(config.ignore_zero), config.workers)


def list_tfds_boxes(
    config: ConfigDict, class_names: Sequence[str] = ()
) -> tuple[dict[str, BoxSource], Sequence[str]]:
    """Each split of a set with `objects`, such as `voc` and `coco`, and its classes."""
    info = _builder(config.source.removeprefix("tfds:"), config.tfds_dir).info
    image_key = _feature(info, tfds.features.Image, "image")
    parts = info.features["objects"].keys() if "objects" in info.features else ()
    require({"bbox", "label"} <= set(parts), f"{info.full_name} has no objects with boxes")

    def annotation(record: bytes) -> Annotation:
        features = features_of(record)
        boxes = np.reshape(features["objects/bbox"].float_list.value, (-1, 4))[:, [1, 0, 3, 2]]
        kinds = np.zeros(len(boxes))
        for key, kind in (("is_crowd", Kind.CROWD), ("is_difficult", Kind.DIFFICULT)):
            kinds[np.flatnonzero(features[f"objects/{key}"].int64_list.value)] = kind
        rows: Any = np.column_stack([boxes, features["objects/label"].int64_list.value, kinds])
        return Annotation(Objects.of(rows, info.full_name), FRACTIONS)

    def source(split: str) -> BoxSource:
        records = open_records(info, split)
        names = [f"{info.full_name}/{split}/{index}" for index in range(len(records))]
        indices = progress_bar("reading labels", iterable=range(len(records)), leave=False)
        return BoxSource(
            names,
            lambda index: (file_of(features_of(records[index])[image_key]), names[index]),
            [annotation(records[index]) for index in indices],
        )

    splits = {ours: split for split in info.splits if (ours := split_named(split))}
    if "val" in splits and config.eval_split != "test":  # COCO's is large, and has no labels.
        splits.pop("test", None)
    names = list(info.features["objects"]["label"].names)
    return with_shared_classes({k: (source(v), names) for k, v in splits.items()}, class_names)


def _builder(name: str, data_dir: str) -> Any:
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


def _feature(info: Any, kind: type, usual: str) -> str:
    keys = [key for key, feature in info.features.items() if isinstance(feature, kind)]
    preferred = [key for key in (*(info.supervised_keys or ()), usual) if key in keys]
    require(preferred or len(keys) == 1, f"{info.full_name} has no single {usual} feature")
    return (preferred or keys)[0]
