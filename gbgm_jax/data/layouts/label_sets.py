"""A CSV that gives each image any number of labels."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gbgm_jax.data.layouts import tables
from gbgm_jax.data.layouts.words import class_name, spelling
from gbgm_jax.data.sources import FileSource, Found
from gbgm_jax.errors import InputError, require

_COLUMNS = {**tables.COLUMNS, "label": (*tables.COLUMNS["label"], "tags?")}
_BETWEEN = re.compile(r"[;|,]")
_JOINED = "\0"  # Between an image's labels, while they pass as one.


def open_label_sets(path: Path, class_names: Sequence[str]) -> Found:
    """Reads the table at `path`, whose labels are one column of lists or a column for each class.

    Args:
        path: The CSV.
        class_names: A trained model's classes, or none before training.

    Returns:
        Sources whose labels are `[classes]` zeros and ones.
    """
    table = tables.read_rows(path, _COLUMNS, needed=("path",))
    splits = tables.splits_of(path, table)
    notes: list[str] = []
    sets = _listed(path, table, notes) if "label" in table.places else _flagged(path, table)
    read = tables.listed(path, table, splits, [_JOINED.join(sorted(one)) for one in sets])
    found = sorted(set().union(*sets))
    for name in sorted(set(found) - set(class_names or found)):
        raise InputError(f"the class {name!r} is not one of the model's")
    names = list(class_names or found)
    require(len(names) > 1, f"{path} needs two or more classes")
    numbers = {name: number for number, name in enumerate(names)}
    sources: dict[str, FileSource] = {}
    groups: dict[str, str] = {}
    for split, listing in read.listings.items():
        labels = np.zeros((len(listing.paths), len(names)), np.uint8)
        for row, joined in zip(labels, listing.classes, strict=True):
            row[[numbers[name] for name in joined.split(_JOINED) if name]] = 1
        sources[split] = FileSource(str(path.parent), listing.paths, labels)
        groups |= dict(zip(listing.paths, listing.groups, strict=False))
    if "train" in sources and not class_names:
        for number in np.flatnonzero(~sources["train"].labels.any(0)):
            raise InputError(f"the class {names[number]!r} of {path} has no training image")
    notes += [*read.notes, *tables.left_out(path, read)]
    return Found(sources, names, "a table of label sets", notes, groups)


def _listed(path: Path, table: tables.Rows, notes: list[str]) -> list[set[str]]:
    cells = [row[table.places["label"]] for _, row in table.rows]
    between = _BETWEEN
    if not any(map(between.search, cells)) and any(" " in cell for cell in cells):
        between = re.compile(r"\s")
        notes.append("took spaces to be between labels, since no cell has a ; or | or comma")
    sets: list[set[str]] = []
    spellings: dict[str, str] = {}
    for (line, _), cell in zip(table.rows, cells, strict=True):
        # A list that Python or JSON wrote has brackets and quotes.
        parts = (part.strip().strip("'\"") for part in between.split(cell.strip("[]")))
        sets.append({class_name(part) for part in parts if part})
        for name in sorted(sets[-1]):
            first = spellings.setdefault(spelling(name), name)
            require(
                first == name, f"{path}, line {line}: the label {name!r} is also written {first!r}"
            )
    return sets


def _flag(cell: str) -> bool | None:
    """NumPy and spreadsheets write 1 as `1.0` or `1.000e+00`."""
    return tables.FLAGS.get(re.sub(r"([.,]0*)?(e[+-]?0+)?$", "", cell.lower()))


def _flagged(path: Path, table: tables.Rows) -> list[set[str]]:
    sets: list[set[str]] = [set() for _ in table.rows]
    for place, title in enumerate(table.header):
        flags = [_flag(row[place]) for _, row in table.rows]
        others = [line for (line, _), flag in zip(table.rows, flags, strict=True) if flag is None]
        if place in table.places.values() or 2 * len(others) > len(flags):
            continue
        name = class_name(title.strip())
        for line in others:
            raise InputError(f"{path}, line {line}: the cell for {name!r} is neither 0 nor 1")
        require(
            name and f"class {name}" not in table.places,
            f"{path}: each class needs one named column",
        )
        table.places[f"class {name}"] = place
        for one, flag in zip(sets, flags, strict=True):
            one.update([name] if flag else [])
    require(any(sets), f"{path} needs a column called 'labels', or one of 0 and 1 for each class")
    return sets
