"""labelme's JSON files, one for each image, as boxes or as masks."""

import io
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from gbgm_jax.data.decode.images import MAX_PIXELS, File
from gbgm_jax.data.decode.label_maps import IGNORED
from gbgm_jax.data.layouts.boxes import Annotation, Kind, Objects, require_one_spelling
from gbgm_jax.data.layouts.survey import Survey
from gbgm_jax.data.layouts.words import class_name
from gbgm_jax.errors import InputError, require
from gbgm_jax.files import read_json

SPECIAL = {"_background_": 0, "__ignore__": IGNORED}  # As labelme's own converters read them.
_AREAS = ("polygon", "rectangle", "circle", "rotation", "oriented_rectangle")


class Shape(NamedTuple):
    """An outline of `[K, 2]` `points`. Shapes of one `group` and `label` are one object."""

    label: str
    points: np.ndarray
    group: Hashable
    is_round: bool


class Drawing(NamedTuple):
    """The `shapes` in the file at `path`, for an image whose width and height are `size`."""

    path: Path
    size: tuple[int, int]
    shapes: list[Shape]

    def as_boxes(self, numbers: dict[str, int]) -> Annotation:
        """Each object's box. A class that is not yet among the `numbers` gets the next."""
        objects: dict[tuple[str, Hashable], list[np.ndarray]] = {}
        for shape in self.shapes:
            objects.setdefault((shape.label, shape.group), []).append(shape.points)
        rows = []
        for (label, _), outlines in objects.items():
            points, number = np.concatenate(outlines), numbers.setdefault(label, len(numbers))
            rows.append((*points.min(0), *points.max(0), number, Kind.PLAIN))
        return Annotation(Objects.of(rows, str(self.path)), self.size)

    def as_mask(self, numbers: Mapping[str, int]) -> File:
        """A mask file of the classes' `numbers`, in which later shapes cover earlier ones."""
        mask, file = Image.new("L", self.size), io.BytesIO()
        draw = ImageDraw.Draw(mask)
        for shape in self.shapes:
            fill = draw.ellipse if shape.is_round else draw.polygon
            fill(shape.points.ravel().tolist(), numbers[shape.label])
        mask.save(file, "PPM")
        file.seek(0)
        return file, str(self.path)


def find_files(survey: Survey) -> list[str]:
    """The JSON files of the `survey` that have shapes."""
    return [path for path in survey.unused(".json") if '"shapes"' in survey.sniff(path)]


def read(path: Path) -> Drawing:
    """Reads the file at `path`. A shape with no area, such as a point or a line, is an error."""
    content, shapes = read_json(path), []
    try:
        width, height = int(content["imageWidth"]), int(content["imageHeight"])
        require(0 < width * height <= MAX_PIXELS, f"{path} is for {width}x{height} pixels")
        for place, entry in enumerate(content["shapes"]):
            label, kind = class_name(entry["label"].strip()), entry.get("shape_type") or "polygon"
            require(kind in _AREAS, f"{path} has a {kind} for {label!r}, which is not an outline")
            points = np.array(entry["points"], float).reshape(-1, 2)
            if kind == "circle":
                radius = math.dist(*points)
                points = np.array([points[0] - radius, points[0] + radius])
            elif kind == "rectangle":
                (left, top), (right, bottom) = points.min(0), points.max(0)
                points = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
            require(len(points) > 1, f"{path} has a {kind} for {label!r} with too few points")
            group = ("alone", place) if entry.get("group_id") is None else entry["group_id"]
            shapes.append(Shape(label, points, group, kind == "circle"))
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is not a labelme file ({error!r})") from error
    return Drawing(path, (width, height), shapes)


def mask_classes(drawings: Iterable[Drawing], of_model: Sequence[str]) -> Sequence[str]:
    """The background and the labels in sorted order, or a model's classes if they hold those."""
    files = {shape.label: str(drawing.path) for drawing in drawings for shape in drawing.shapes}
    require_one_spelling(files)
    names = ["background", *sorted(files.keys() - {"background", *SPECIAL})]
    require(1 < len(names) <= IGNORED, f"the outlines have {len(names) - 1} labels, not 1 to 254")
    return of_model if set(names) <= set(of_model) and of_model[0] == names[0] else names
