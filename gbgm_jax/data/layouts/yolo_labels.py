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


def read_yolo(path: Path, num_classes: int = MOST_CLASSES) -> Annotation:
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
        require(
            len(values) >= 4 and len(values) % 2 == 0,
            f"{where} has {len(cells)} numbers, not 5: class x y width height",
        )
        require(
            number.is_integer() and 0 <= number < num_classes,
            f"{where} has the class {cells[0]}, which is not from 0 to {num_classes - 1}",
        )
        require(
            all(-0.1 <= value <= 1.1 for value in values),
            f"{where} has numbers outside 0 to 1; YOLO's are fractions of the image, not pixels",
        )
        xs, ys = values[::2], values[1::2]
        if len(values) == 4:
            left, right, top, bottom = (c + way * s / 2 for c, s in (xs, ys) for way in (-1, 1))
        else:
            left, right, top, bottom = min(xs), max(xs), min(ys), max(ys)
        rows.append((left, top, right, bottom, number, Kind.PLAIN))
    return Annotation(Objects.of(rows, str(path)), FRACTIONS)


def yolo_names(folders: Iterable[Path]) -> list[str]:
    """From the first YAML file with `names`, or list of names, in these folders."""
    for folder in folders:
        for path in sorted(folder.glob("[!.]*.y*ml")):
            if names := _yaml_names(path):
                return _distinct(names, path)
        for path in (folder / name for name in NAME_FILES if (folder / name).is_file()):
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
