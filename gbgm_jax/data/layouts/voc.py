"""PASCAL VOC's XML files."""

import re
from pathlib import Path
from xml.etree import ElementTree

from gbgm_jax.data.layouts.boxes import Annotation, Kind, Objects
from gbgm_jax.data.layouts.words import class_name
from gbgm_jax.errors import InputError, require

_DECLARED = re.compile(rb"""<\?xml[^>]*encoding=["']([\w.-]+)""")


def _parse(path: Path) -> ElementTree.Element:
    """Python's parser would refuse a declared encoding of several bytes, such as GB2312."""
    content = path.read_bytes().lstrip()
    declared = _DECLARED.match(content)
    return ElementTree.fromstring(content.decode(declared[1].decode()) if declared else content)


def read_voc(path: Path, numbers: dict[str, int]) -> Annotation:
    """Reads one image's XML file. VOC counts pixels from 1, and its boxes include the last one.

    Args:
        path: The file.
        numbers: The class numbers by name. A class that is not there yet is added, with the next.
    """

    def number(element: ElementTree.Element, key: str) -> float:
        return float(element.findtext(key, "").replace(",", "."))

    rows = []
    try:
        top = _parse(path)
        require(top.tag == "annotation", f"it starts with <{top.tag}>")
        for item in top.iterfind("object"):
            name = class_name(item.findtext("name", "").strip())
            require(name, "an object has no name")
            x0, y0, x1, y1 = (number(item, f"bndbox/{k}") for k in ("xmin", "ymin", "xmax", "ymax"))
            hard = item.findtext("difficult", "").strip().lower() in ("1", "true")
            kind = Kind.DIFFICULT if hard else Kind.PLAIN
            rows.append((x0 - 1, y0 - 1, x1, y1, numbers.setdefault(name, len(numbers)), kind))
        width, height = (int(float(top.findtext(f"size/{k}") or 0)) for k in ("width", "height"))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not a VOC annotation: {error}") from error
    return Annotation(Objects.of(rows, str(path)), (width, height) if width and height else None)
