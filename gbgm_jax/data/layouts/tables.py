"""Labels in text tables: a user's CSV, and the validation tables of ImageNet and Tiny-ImageNet."""

import csv
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from gbgm_jax.data.layouts.listing import Listing, Splitting, assemble, class_name, split_named
from gbgm_jax.data.sources import Dataset
from gbgm_jax.errors import InputError, require

MAX_TABLE_BYTES = 2**30
VALIDATION_TABLES = ("val_annotations.txt", "LOC_val_solution.csv")

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 50
# A column's names, best first, with everything but letters removed.
_COLUMNS = {
    "path": ("path", "filepath", "imagepath", "filename", "file", "image"),
    "label": ("label", "class", "classname", "category"),
    "split": ("split",),
    "group": ("group", "groupid"),
}
_KAGGLE_COLUMNS = {"path": ("imageid",), "label": ("predictionstring",)}


def text_lines(path: Path) -> Iterator[str]:
    """The lines of the UTF-8 file at `path`, with their endings and with no byte order mark."""
    require(
        path.stat().st_size <= MAX_TABLE_BYTES,
        f"{path} is larger than the limit of {MAX_TABLE_BYTES >> 20} MiB for a table",
    )
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield from file
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8' or UTF-8") from error


def _find_header(
    path: Path, lines: Iterator[str], columns: Mapping[str, tuple[str, ...]]
) -> tuple[int, str, dict[str, int], int]:
    """Consumes `lines` up to the header. Returns its line, separator, columns and width."""
    for number, line in enumerate(itertools.islice(lines, _MOST_TITLE_LINES), start=1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
            found = {}
            for role, aliases in columns.items():
                if present := [alias for alias in aliases if alias in names]:
                    found[role] = present[0]
            if "path" in found and "label" in found:
                for name in found.values():
                    require(names.count(name) == 1, f"{path} has two columns named {name!r}")
                places = {role: names.index(name) for role, name in found.items()}
                return number, separator, places, len(cells)
    wanted = f"{columns['path'][0]!r} and {columns['label'][0]!r}"
    raise InputError(f"{path} needs a header row with the columns {wanted}")


def _read_rows(
    path: Path, columns: Mapping[str, tuple[str, ...]] = _COLUMNS
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place, for messages, and its cells by role. No cell is empty."""
    lines = text_lines(path)
    try:
        header_line, separator, places, width = _find_header(path, lines, columns)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        for row in reader:
            cells = [cell.strip() for cell in row] + [""] * (width - len(row))
            if not any(cells):
                continue
            where = f"{path}, line {header_line + reader.line_num}"
            if any(cells[width:]):
                raise InputError(f"{where}: more cells than columns; quote any {separator!r}")
            values = {role: cells[place] for role, place in places.items()}
            for role, value in values.items():
                if not value:
                    raise InputError(f"{where}: the {role} is empty")
            yield where, values
    except csv.Error as error:
        raise InputError(f"{path} is not a readable CSV file: {error}") from error


def _spelling(text: str) -> str:
    """Equal for names that a spreadsheet or a typist would confuse: Cat and cat, 1 and 1.0."""
    if number := re.fullmatch(r"0*(\d+)(?:[.,]0*)?", text):
        return number[1]
    singly_spaced = " ".join(text.casefold().split())
    return "".join(filter(str.isprintable, singly_spaced))


def list_table(path: Path) -> dict[str, Listing]:
    """The files that the CSV at `path` lists, by split. With no split column, all are `train`."""
    splits: dict[str, Listing] = {}
    spellings: dict[tuple[str, str], str] = {}
    group_splits: dict[str, str] = {}
    seen = set()
    folder = str(path.parent)
    for where, row in _read_rows(path):
        file = os.path.normpath(row["path"].replace("\\", "/"))
        require(os.path.isfile(os.path.join(folder, file)), f"{where}: {file} does not exist")
        require(file not in seen, f"{where}: {file} is listed twice")
        seen.add(file)
        split = split_named(row.get("split", "train"))
        if split is None:
            raise InputError(f"{where}: the split {row['split']!r} is not train, val or test")
        for role in row.keys() & {"label", "group"}:
            text = class_name(row[role])
            row[role] = first = spellings.setdefault((role, _spelling(text)), text)
            require(first == text, f"{where}: the {role} {text!r} is also written {first!r}")
        listing = splits.setdefault(split, Listing())
        listing.paths.append(file)
        listing.classes.append(row["label"])
        if group := row.get("group"):
            other = group_splits.setdefault(group, split)
            require(other == split, f"{where}: the group {group!r} is in {other} and in {split}")
            listing.groups.append(group)
    # Sorted, so that reordering the rows changes neither the split nor the batches.
    return {split: _sorted(listing) for split, listing in splits.items()}


def _sorted(listing: Listing) -> Listing:
    order = sorted(range(len(listing.paths)), key=listing.paths.__getitem__)
    groups = [listing.groups[i] for i in order] if listing.groups else []
    return Listing([listing.paths[i] for i in order], [listing.classes[i] for i in order], groups)


def open_table(path: Path, splitting: Splitting) -> Dataset:
    """Opens the files that the CSV at `path` lists, as `splitting` says."""
    splits = list_table(path)
    require("train" in splits, f"{path} lists no training images")
    chosen = splitting.choose(list(splits), str(path))
    return assemble(str(path.parent), splits["train"], splits.get(chosen or ""), splitting)


def read_validation_labels(path: Path) -> dict[str, str]:
    """Reads one of `VALIDATION_TABLES`: each file's WordNet id, by its name with no ending."""
    if path.suffix == ".csv":
        rows = [
            [row["path"], *row["label"].split()] for _, row in _read_rows(path, _KAGGLE_COLUMNS)
        ]
    else:
        rows = [line.split() for line in text_lines(path) if line.strip()]
    for row in rows:
        require(len(row) > 1, f"{path} has no label for {row[0]}")
    return {Path(row[0]).stem: row[1] for row in rows}
