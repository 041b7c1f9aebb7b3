"""Labels in text tables: a user's CSV, and the validation tables of ImageNet and Tiny-ImageNet."""

import csv
import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gbgm_jax.data.decode.images import EXTENSIONS
from gbgm_jax.data.layouts.listing import Listing, from_listings
from gbgm_jax.data.layouts.words import class_name, meaning_of, spelling, split_named, stem_of
from gbgm_jax.data.sources import Found
from gbgm_jax.errors import InputError, require
from gbgm_jax.files import text_lines
from gbgm_jax.progress import counted

VALIDATION_TABLES = ("val_annotations.txt", "LOC_val_solution.csv")

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 50
# Patterns for a column's name with only its letters left, best first.
COLUMNS = {
    "path": (
        *("path", "filepath", "imagepath", "filename", "file", "image"),
        r"(image|img|file|photo|picture|f)(file)?(name|path|id)?s?|paths|name|id",
    ),
    "label": (
        *("label", "class", "classname", "category"),
        r"(label|class|category|target)(name|text)?(s|es)?",
        r"(label|class|category)(id|index|idx)",
    ),
    "split": ("split",),
    "group": ("group", "groupid"),
}
_KAGGLE_COLUMNS = {"path": ("imageid",), "label": ("predictionstring",)}
_SPLIT_COLUMNS = ("subset", "set", "partition", "splits", "splitname")
FLAGS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_IMAGE_ENDING = re.compile(rf"({'|'.join(map(re.escape, EXTENSIONS))})\b", re.IGNORECASE)


class Table(NamedTuple):
    """A CSV's files by split, and `notes` on what was left out. Without splits, all are `train`."""

    listings: dict[str, Listing]
    notes: list[str]


class Rows(NamedTuple):
    """A CSV as it is written."""

    header: list[str]
    places: dict[str, int]  # Of the columns, by role.
    rows: list[tuple[int, list[str]]]  # Each row's line, and its cells.


def _letters(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.lower())


def _find_header(
    path: Path, lines: Iterator[str], columns: Mapping[str, tuple[str, ...]], needed: Sequence[str]
) -> tuple[int, str, list[str], dict[str, int]]:
    """Consumes `lines` up to the header. Returns its line, separator, cells and columns."""
    for number, line in enumerate(itertools.islice(lines, _MOST_TITLE_LINES), start=1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names, found = list(map(_letters, cells)), {}
            for role, patterns in columns.items():
                fits = ([i for i, n in enumerate(names) if re.fullmatch(p, n)] for p in patterns)
                if places := next(filter(None, fits), None):
                    found[role] = places
            if found.keys() >= set(needed) and len(cells) > 1:
                for role, places in found.items():
                    rivals = " and ".join(dict.fromkeys(repr(names[place]) for place in places))
                    require(len(places) == 1, f"{path} has two columns named {rivals} for {role}s")
                return number, separator, cells, {role: at[0] for role, at in found.items()}
    wanted = " and ".join(repr(columns[role][0]) for role in needed)
    raise InputError(f"{path} needs a header row with the columns {wanted}")


def read_rows(
    path: Path, columns: Mapping[str, tuple[str, ...]], needed: Sequence[str] = ("path", "label")
) -> Rows:
    """The CSV at `path`, below the first line that names the `needed` ones of the `columns`."""
    lines, rows, line = text_lines(path), [], 1
    try:
        header_line, separator, header, places = _find_header(path, lines, columns, needed)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        line, width = header_line + 1, len(header)
        for row in reader:
            cells = [cell.strip() for cell in row] + [""] * (width - len(row))
            following = header_line + reader.line_num + 1
            if following > line + 1 and any(_holds_a_row(cell, separator) for cell in cells):
                raise InputError(f"{path}, line {line}: a quote is not closed, and hides rows")
            if any(cells[width:]):
                reason = f"more cells than columns; quote any {separator!r}"
                raise InputError(f"{path}, line {line}: {reason}")
            if any(cells):
                rows.append((line, cells))
            line = following
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}; is a quote left open?") from error
    return Rows(header, places, rows)


def _holds_a_row(cell: str, separator: str) -> bool:
    return any(separator in line and _IMAGE_ENDING.search(line) for line in cell.splitlines()[1:])


def splits_of(path: Path, table: Rows, by_content: bool = True) -> list[str]:
    """What each row says of its split. A column that holds splits counts under any name."""
    found = {}
    for place, title in enumerate(table.header):
        cells = [row[place] for _, row in table.rows]
        if place == table.places.get("split"):
            return cells
        if place in table.places.values() or not by_content:
            continue
        values, flagged = set(cells), split_named(_letters(title).removeprefix("is"))
        named = set(map(split_named, values))
        if _letters(title).startswith("is") and flagged and {*map(str.lower, values)} <= {*FLAGS}:
            other = "val" if flagged == "train" else "train"
            found[place] = [flagged if FLAGS[cell.lower()] else other for cell in cells]
        elif _letters(title) in _SPLIT_COLUMNS or ("train" in named and named & {"val", "test"}):
            found[place] = cells
    titles = " and ".join(repr(table.header[place]) for place in found)
    require(len(found) < 2, f"{path}: both {titles} hold splits; call the right one 'split'")
    for place, cells in found.items():
        table.places["split"] = place
        return cells
    return ["train"] * len(table.rows)


def _folder_of_files(path: Path, first: str) -> str:
    """Where the table's paths start: beside it, or else in the one folder there that fits."""
    if (path.parent / first).is_file():
        return ""
    fitting = [child.name for child in path.parent.iterdir() if os.path.isfile(child / first)]
    return fitting[0] if len(fitting) == 1 else ""


def list_table(path: Path, early_rules: bool = False) -> Table:
    """Reads the CSV at `path`. Under `early_rules`, only a column called `split` gives splits."""
    table = read_rows(path, COLUMNS)
    return listed(path, table, splits_of(path, table, by_content=not early_rules))


def listed(path: Path, table: Rows, splits: Sequence[str], labels: Sequence[str] = ()) -> Table:
    """The files of the `table` at `path`, in their `splits`. Any `labels` replace its own."""
    require(table.rows, f"{path} lists no images")
    roles = {role: at for role, at in table.places.items() if role != "label" or not labels}
    files = [row[table.places["path"]].replace("\\", "/") for _, row in table.rows]
    start, folder = _folder_of_files(path, files[0]), str(path.parent)
    listings: dict[str, Listing] = {}
    spellings: dict[tuple[str, str], str] = {}
    group_splits: dict[str, str] = {}
    seen = set()
    for place, (line, cells) in enumerate(table.rows):
        name, split_cell = files[place], splits[place]
        where, row = f"{path}, line {line}", {role: cells[at] for role, at in roles.items()}
        for role, value in row.items():
            require(value, f"{where}: the {role} is empty")
        file = os.path.normpath(os.path.join(start, name))
        require(os.path.isfile(os.path.join(folder, file)), f"{where}: {file} does not exist")
        require(file not in seen, f"{where}: {file} is listed twice")
        seen.add(file)
        split = split_named(split_cell)
        require(split, f"{where}: the split {split_cell!r} is not train, val or test")
        for role in row.keys() & {"label", "group"}:
            text = class_name(row[role])
            row[role] = first = spellings.setdefault((role, spelling(text)), text)
            require(first == text, f"{where}: the {role} {text!r} is also written {first!r}")
        listing = listings.setdefault(split, Listing())
        listing.paths.append(file)
        listing.classes.append(labels[place] if labels else row["label"])
        if group := row.get("group"):
            other = group_splits.setdefault(group, split)
            require(other == split, f"{where}: the group {group!r} is in {other} and in {split}")
            listing.groups.append(group)
    unread = [t.strip() for at, t in enumerate(table.header) if at not in table.places.values()]
    notes = [f"left out the columns {', '.join(filter(None, unread))}"] if any(unread) else []
    # Sorted, so that reordering the rows changes neither the split nor the batches.
    return Table({split: _sorted(listing) for split, listing in listings.items()}, notes)


def _sorted(listing: Listing) -> Listing:
    order = sorted(range(len(listing.paths)), key=listing.paths.__getitem__)
    groups = [listing.groups[i] for i in order] if listing.groups else []
    return Listing([listing.paths[i] for i in order], [listing.classes[i] for i in order], groups)


def _unlisted(root: Path, listed: Sequence[str]) -> list[str]:
    """The images that lie beside listed ones, and are not listed themselves."""
    present = set()
    for folder in {os.path.dirname(path) for path in listed}:
        names = (name for name in os.listdir(root / folder) if not name.startswith("."))
        present |= {os.path.join(folder, n) for n in names if n.lower().endswith(EXTENSIONS)}
    return sorted(present.difference(listed))


def left_out(path: Path, table: Table) -> list[str]:
    """Notes on the images and the tables that lie beside the `table` at `path`."""
    notes, listings = [], table.listings
    if rest := _unlisted(path.parent, [file for part in listings.values() for file in part.paths]):
        notes.append(f"left out {counted(len(rest), 'image')} that it does not list ({rest[0]})")
    tables = [other.name for other in sorted(path.parent.glob(f"*{path.suffix}")) if other != path]
    if others := [name for name in tables if meaning_of(stem_of(name)).split]:
        notes.append(f"left out {', '.join(others)}; one table with a split column can hold all")
    return notes


def _require_single_labels(path: Path, names: set[str]) -> None:
    """Each combination of labels would otherwise become a class of its own."""
    for name in sorted(names):
        parts = {part.strip() for part in re.split("[;|]", name)}
        require(
            len(parts) == 1 or not parts & names,
            f"{path} has the label {name!r}, which looks like several; "
            "set task=multilabel, or rename that class",
        )


def open_table(path: Path, for_a_model: bool = False, early_rules: bool = False) -> Found:
    """The files that the CSV at `path` lists, as for `from_listings` and `list_table`."""
    table = list_table(path, early_rules)
    listings, notes = table.listings, [*table.notes, *left_out(path, table)]
    require(for_a_model or "train" in listings, f"{path} lists no training images")
    if not (for_a_model or early_rules):
        _require_single_labels(path, set(listings["train"].classes))
    found = from_listings(str(path.parent), listings, for_a_model)
    return found._replace(layout="a table", notes=notes)


def read_validation_labels(path: Path) -> dict[str, str]:
    """Reads one of `VALIDATION_TABLES`: each file's WordNet id, by its name with no ending."""
    if path.suffix == ".csv":
        _, at, table = read_rows(path, _KAGGLE_COLUMNS)
        rows = [[cells[at["path"]], *cells[at["label"]].split()] for _, cells in table]
    else:
        rows = [line.split() for line in text_lines(path) if line.strip()]
    for row in rows:
        require(len(row) > 1, f"{path} has no label for {row[0]}")
    return {Path(row[0]).stem: row[1] for row in rows}
