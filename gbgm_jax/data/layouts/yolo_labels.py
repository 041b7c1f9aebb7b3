"""YOLO's text labels: a class, then a box, a box with keypoints, or an outline, from 0 to 1."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gbgm_jax.data.layouts.boxes import FRACTIONS, Annotation, Kind, Objects
from gbgm_jax.data.layouts.yolo_sets import YoloSet
from gbgm_jax.errors import InputError, require
from gbgm_jax.files import text_lines
from gbgm_jax.progress import progress_bar

_MOST_CLASSES = 100_000
_MOSTLY = 0.9


class _Line(NamedTuple):
    path: Path
    place: int
    number: float
    values: np.ndarray

    @property
    def where(self) -> str:
        return f"{self.path}, line {self.place}"


def _lines(path: Path) -> Iterator[_Line]:
    for place, line in enumerate(text_lines(path), start=1):
        cells = [cell for part in re.split(r"[\s;]+", line) if (cell := part.strip(',"'))]
        # Among other separators, a comma is a decimal one.
        cells = re.findall(r'[^,"]+', cells[0]) if len(cells) == 1 else cells
        if not cells or cells[0].startswith("#"):
            continue
        where = f"{path}, line {place}"
        try:
            number, *values = (float(cell.replace(",", ".")) for cell in cells)
        except ValueError as error:
            raise InputError(f"{where} must hold only numbers: class x y width height") from error
        if len(values) < 4 or len(values) == 5:
            raise InputError(f"{where} has {len(cells)} numbers, not 5: class x y width height")
        yield _Line(path, place, number, np.array(values))


def _have_keypoints(long_lines: Sequence[_Line]) -> bool:
    """Whether lines with more than a box hold keypoints, and not outlines. The set decides."""
    if len({len(line.values) for line in long_lines}) != 1:  # All objects have the same keypoints.
        return False
    table = np.array([line.values for line in long_lines])
    boxes, rest = table[:, None, :4], table[:, 4:]
    if rest.shape[1] % 3 == 0:
        flags = rest[:, 2::3]  # Each point's visibility, or a confidence.
        if rest.shape[1] % 2 or (np.isin(flags, (0, 1, 2)).all() and (flags == 2).any()):
            return True
        if np.isin(flags, (0, 1)).all():
            rest = np.delete(rest, np.s_[2::3], axis=1)
    if rest.shape[1] % 2:
        return False
    points = rest.reshape(len(rest), -1, 2)
    in_the_box = (np.abs(points - boxes[..., :2]) <= boxes[..., 2:] / 2 + 0.01).all(-1)
    require(
        (in_the_box | ~points.any(-1)).mean() < _MOSTLY,
        f"{long_lines[0].where} could be a box with keypoints or an outline, as could the others; "
        "set data.labels=yolo_keypoints or yolo_outlines",
    )
    return False


def _box(line: _Line, keypoints: bool) -> tuple[float, ...]:
    values = line.values[:4] if keypoints else line.values
    require(
        len(values) % 2 == 0,
        f"{line.where} has {len(values) + 1} numbers, which are neither a box nor an outline; "
        "set data.labels=yolo_keypoints if keypoints follow the box",
    )
    require(
        values.min() >= -0.1 and values.max() <= 1.1,
        f"{line.where} has numbers outside 0 to 1; YOLO's are fractions of the image, not pixels",
    )
    if len(values) == 4:
        x, y, width, height = values
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    xs, ys = values[::2], values[1::2]
    return xs.min(), ys.min(), xs.max(), ys.max()


def read_yolo(
    described: YoloSet, files: Mapping[str, str], of_model: Sequence[str]
) -> tuple[dict[str, Annotation], Sequence[str]]:
    """Reads label files, each under the names that are meant for it.

    Args:
        described: Their data set.
        files: The label file of each image, with the training images first.
        of_model: A trained model's classes, which serve where the set names none.

    Returns:
        Each image's annotation, and the classes.
    """
    survey, told = described.survey, described.survey.options.labels
    bar = progress_bar("reading labels", iterable=files.items(), leave=False)
    lines = {image: list(_lines(survey.top / file)) for image, file in bar}
    long_lines = [line for some in lines.values() for line in some if len(line.values) > 4]
    keypoints = told == "yolo_keypoints" or (described.has_keypoints and told != "yolo_outlines")
    if not (keypoints or told == "yolo_outlines" or survey.options.early_rules):
        keypoints = _have_keypoints(long_lines)
    if long_lines:
        read_as = "boxes, without their keypoints" if keypoints else "outlines"
        survey.notes.append(f"read the longer lines as {read_as}")

    first = described.names_for(next(iter(files.values())))
    names = first.names if first else of_model
    numbers, highest, annotations = {name: n for n, name in enumerate(names)}, -1, {}
    for image, file in files.items():
        listed, rows = described.names_for(file), []
        own = listed.names if listed else names
        limit = len(own) or _MOST_CLASSES
        for line in lines[image]:
            require(
                line.number.is_integer() and 0 <= line.number < limit,
                f"{line.where} has the class {line.number:g}, which is not from 0 to {limit - 1}",
            )
            number = int(line.number)
            if listed and own is not names:
                name = own[number]
                require(name in numbers, f"{line.where} has {name!r}, which is no training class")
                number = numbers[name]
            highest = max(highest, number)
            rows.append((*_box(line, keypoints), number, Kind.PLAIN))
        annotations[image] = Annotation(Objects.of(rows, str(survey.top / file)), FRACTIONS)
    if first and highest == len(names) - 2:
        survey.notes.append(f"no box is a {names[-1]!r}, as if {first.path.name} had a title")
    return annotations, names or [str(number) for number in range(highest + 1)]
