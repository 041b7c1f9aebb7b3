"""COCO's JSON files: as COCO unpacks, beside the images, or one in each split's folder."""

import re
from collections.abc import Sequence
from pathlib import Path

from gbgm_jax.data.layouts.boxes import Annotation, BoxSource, Kind, Objects
from gbgm_jax.data.layouts.folders import entries
from gbgm_jax.data.layouts.listing import class_name, split_named
from gbgm_jax.errors import InputError, require
from gbgm_jax.files import read_json

_OTHER_TASKS = ("captions", "person_keypoints", "image_info", "stuff", "panoptic", ".")
_MAX_BYTES = 2 << 30


def find_coco(root: Path) -> dict[str, Path]:
    """The JSON file of each split in `root`, its annotations/ or its split folders.

    A file whose path names no split is the training set. Two files for one split are an error.
    """
    named = [n for n in entries(root)[0] if n.lower() == "annotations" or split_named(n)]
    found: dict[str, Path] = {}
    for folder in (root, *(root / name for name in named)):
        for path in sorted(folder.glob("*.[jJ][sS][oO][nN]")):
            if path.name.startswith(_OTHER_TASKS):
                continue
            words = re.findall(r"[a-z]+", str(path.relative_to(root)).lower())
            split = next(filter(None, map(split_named, words)), "train")
            require(
                split not in found,
                f"{found.get(split)} and {path} could both be the {split} split; "
                "move one away, or point data.source at one",
            )
            found[split] = path
    return found


def read_coco(path: Path, root: Path) -> tuple[BoxSource, Sequence[str]]:
    """The images that the file at `path` lists in the data set at `root`, and the classes."""
    require(path.stat().st_size <= _MAX_BYTES, f"{path} is larger than the limit of 2 GiB")
    content = read_json(path)
    try:
        categories = sorted(content["categories"], key=lambda category: category["id"])
        numbers = {category["id"]: number for number, category in enumerate(categories)}
        names = [class_name(str(category["name"]).strip()) for category in categories]
        images = content["images"]
        rows: dict[int | str, list[tuple[float, ...]]] = {image["id"]: [] for image in images}
        require(images and len(rows) == len(images), f"{path} has no images, or an id twice")
        for entry in content["annotations"]:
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
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is not a COCO file of boxes ({error!r})") from error
    folder = _image_folder(path, root, files[0])
    paths = [str(folder / file) for file in files]
    return BoxSource(files, lambda index: (paths[index], paths[index]), annotations), names


def _size(image: dict[str, float | str | None]) -> tuple[int, int] | None:
    size = int(image.get("width") or 0), int(image.get("height") or 0)
    return size if all(size) else None


def _image_folder(path: Path, root: Path, first: str) -> Path:
    split = path.stem.rpartition("_")[2]  # As in instances_train2017.
    places = [path.parent, root / split, root / "images" / split, root / "images", root]
    for place in (*places, root / "data"):
        if (place / first).is_file():
            return place
    raise InputError(f"{path} lists {first}, which is not beside it, in images/ or in {split}/")
