"""YOLO's text labels: a class, then a centre and a size, or an outline, from 0 to 1."""

import re
from collections.abc import Iterable
from pathlib import Path

from gbgm_jax.data.layouts.boxes import FRACTIONS, Annotation, Kind, Objects
from gbgm_jax.data.layouts.listing import class_name
from gbgm_jax.data.layouts.tables import text_lines
from gbgm_jax.errors import InputError, require
from gbgm_jax.extras import import_extra

NAME_FILES = ("classes.txt", "obj.names")
MOST_CLASSES = 100_000


def read_yolo(path: Path, num_classes: int) -> Annotation:
    """Reads one image's labels from `path`. Their classes must be below `num_classes`."""
    rows = []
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
        if len(values) < 4 or len(values) % 2:
            raise InputError(f"{where} has {len(cells)} numbers, not 5: class x y width height")
        require(
            number.is_integer() and 0 <= number < num_classes,
            f"{where} has the class {cells[0]}, which is not from 0 to {num_classes - 1}",
        )
        require(
            all(-0.1 <= value <= 1.1 for value in values),
            f"{where} has numbers outside 0 to 1; YOLO's are fractions of the image, not pixels",
        )
        if len(values) == 4:
            x, y, width, height = values
            box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        else:
            xs, ys = values[::2], values[1::2]
            box = (min(xs), min(ys), max(xs), max(ys))
        rows.append((*box, number, Kind.PLAIN))
    return Annotation(Objects.of(rows, str(path)), FRACTIONS)


def yolo_names(folders: Iterable[Path]) -> list[str]:
    """The classes in the first YAML file with `names`, or list of names, in `folders`, if any."""
    for folder in folders:
        for path in sorted(folder.glob("[!.]*.y*ml")):
            if names := _yaml_names(path):
                return _distinct(names, path)
        for path in (folder / name for name in NAME_FILES):
            if path.is_file():
                return _distinct([line for line in text_lines(path) if line.strip()], path)
    return []


def _yaml_names(path: Path) -> list[str]:
    yaml = import_extra("yaml", "detection", f"reading {path}")
    try:  # The base loader leaves text as text: a class may be called `no`, or `01`.
        content = yaml.load("".join(text_lines(path)), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    names = content.get("names", []) if isinstance(content, dict) else []
    if isinstance(names, dict):
        names = [names.get(str(number)) for number in range(len(names))]
    require(
        isinstance(names, list) and all(isinstance(name, str) for name in names),
        f"the names in {path} must be a list, or be numbered from 0 without a gap",
    )
    return list(names)


def _distinct(names: list[str], path: Path) -> list[str]:
    names = [class_name(name.strip()) for name in names]
    require(len(set(names)) == len(names), f"{path} names a class twice")
    return names
