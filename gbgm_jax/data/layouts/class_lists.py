"""Files that name the classes: a name on each line, or a table of names and ids or colours."""

import re
from pathlib import Path
from typing import NamedTuple

from gbgm_jax.data.layouts.survey import LISTS, Survey, wrapped
from gbgm_jax.data.layouts.words import class_name, stem_of
from gbgm_jax.errors import InputError, require
from gbgm_jax.files import text_lines

_NAME_FILES = re.compile(r"(classes|class_?names|labels|names)\.txt|.*\.(names|labels)")
_ABOUT_COLOURS = re.compile(r"class|colou?r|palette|legend|^labels?$|label_?map", re.IGNORECASE)
_CELL = re.compile(r'(?:"[^"]*"|[^,;:|=\t])+')  # A separator between quotes is text.
_HEX = re.compile(r"#([0-9a-fA-F]{6})\b")
_GAP = r"""[\s,;:|"'()\[\]]"""
_LEVEL = r"(\d+)(?:\.0*)?"
_THREE_NUMBERS = re.compile(
    rf"(?<![\w.]){_LEVEL}{_GAP}+{_LEVEL}{_GAP}+{_LEVEL}(?![\w.]|{_GAP}+\d+\b)"
)


class ClassList(NamedTuple):
    """The `names` in the file at `path`. A table adds `colours`, as 0xRRGGBB, or `ids`."""

    path: Path
    names: list[str]
    colours: tuple[int, ...] = ()
    ids: tuple[int, ...] = ()


def names_classes(path: str) -> bool:
    """Whether the file at `path` is called like a list of classes."""
    return bool(_NAME_FILES.fullmatch(path.rpartition("/")[2].lower()))


def distinct(names: list[str], path: Path) -> list[str]:
    """`names` without spaces round them. One that the file at `path` has twice is an error."""
    names = [class_name(name.strip()) for name in names]
    require(all(names), f"{path} has a class with no name")
    require(len(set(names)) == len(names), f"{path} names a class twice")
    return names


def read_class_list(path: Path) -> ClassList:
    """The file at `path`, with one name on each line."""
    return ClassList(path, distinct([line for line in text_lines(path) if line.strip()], path))


def find_class_list(survey: Survey) -> ClassList | None:
    """The list of the classes, if there is one. Several must agree."""
    paths = [path for path in survey.unused("") if names_classes(path)]
    if survey.options.early_rules:
        paths = [path for path in paths if path == f"{wrapped(survey).path}classes.txt"]
    return _only(survey, {path: read_class_list(survey.top / path) for path in paths})


def find_colour_table(survey: Survey) -> ClassList | None:
    """The table of the classes' colours, if there is one. Several must agree."""
    if survey.options.early_rules:
        return None
    paths = [path for path in survey.unused(LISTS) if _ABOUT_COLOURS.search(stem_of(path))]
    tables = {path: _read_colours(survey.top / path) for path in paths}
    return _only(survey, {path: table for path, table in tables.items() if len(table.names) > 1})


def find_id_table(survey: Survey) -> ClassList | None:
    """The table of the classes' values in the masks, if there is one. Several must agree."""
    if survey.options.early_rules:
        return None
    paths = [path for path in survey.unused(LISTS) if _ABOUT_COLOURS.search(stem_of(path))]
    paths += filter(names_classes, survey.unused(""))
    tables = {path: _read_ids(survey.top / path) for path in paths}
    return _only(survey, {path: table for path, table in tables.items() if table})


def _cells(line: str) -> list[str]:
    """A space parts only a number from the name after it, as in `7 traffic light`."""
    cells = [cell.strip(" \r\n\"'") for cell in _CELL.findall(_HEX.sub("", line))]
    cells = list(filter(None, cells))
    spaced = re.fullmatch(r"(\d+) +(.+)", cells[0]) if len(cells) == 1 else None
    return list(spaced.groups()) if spaced else cells


def _read_ids(path: Path) -> ClassList | None:
    """Each line has a name and an id, in either order, and any colour after the id."""
    ids, names, others = [], [], []
    for number, line in enumerate(text_lines(path), start=1):
        cells = [] if line.startswith("#") else _cells(line)
        numbers = [int(found[1]) for cell in cells if (found := re.fullmatch(_LEVEL, cell))]
        words = [cell for cell in cells if not re.fullmatch(_LEVEL, cell)]
        if words and len(numbers) in (1, 2, 4):
            require(len(numbers) != 2, f"{path}, line {number} has two numbers; keep only the id")
            require(numbers[0] <= 255, f"{path}, line {number} has an id past 255")
            ids.append(numbers[0])
            names.append(class_name(words[0]))
        elif cells and ids:  # Any lines before the first class are its title and header.
            others.append(number)
    if len(ids) < 2 or len(others) >= len(ids):
        return None
    for number in others:
        raise InputError(f"{path}, line {number} needs an id and a name, as the others have")
    require(len(set(ids)) == len(ids), f"{path} has an id twice")
    in_order = sorted(zip(ids, names, strict=True))
    return ClassList(path, [name for _, name in in_order], ids=tuple(sorted(ids)))


def _only(survey: Survey, lists: dict[str, ClassList]) -> ClassList | None:
    if not lists:
        return None
    (first_path, first), *others = lists.items()
    for path, other in others:
        if other[1:] != first[1:]:
            survey.refuse(path, f"names other classes than {first_path}", "make them agree")
    survey.use(lists)
    return first


def _read_colours(path: Path) -> ClassList:
    """Each line has a name and a colour, in either order, as `#rrggbb` or as three numbers."""
    names: list[str] = []
    colours, channels = [], slice(None)
    for number, line in enumerate(text_lines(path), start=1):
        found = _HEX.search(line) or _THREE_NUMBERS.search(line)
        if not found:
            is_blank = not re.sub(_GAP, "", line) or line.startswith("#")
            require(is_blank or not names, f"{path}, line {number} has no colour")
            initials = "".join(word[0] for word in re.findall(r"[a-z]+", line.lower()))
            channels = slice(None, None, -1) if "bgr" in initials else channels
            continue
        rest = re.split(r"[,;:|\t]", f"{line[: found.start()]},{line[found.end() :]}")
        cells = [cell for cell in (cell.strip(" \r\n\"'()[]") for cell in rest) if cell]
        if not cells:
            continue
        names.append(next((cell for cell in cells if not cell.isdecimal()), cells[-1]))
        if found.re is _HEX:
            colours.append(int(found[1], 16))
            continue
        levels = list(map(int, found.groups()))[channels]
        require(max(levels) < 256, f"{path}, line {number} has a colour past 255")
        colours.append(int.from_bytes(levels))
    require(len(set(colours)) == len(colours), f"{path} has a colour twice")
    return ClassList(path, [class_name(name) for name in names], tuple(colours))
