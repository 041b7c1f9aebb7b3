"""PASCAL VOC's XML files, and its kit as it unpacks."""

from pathlib import Path
from xml.etree import ElementTree

from gbgm_jax.data.layouts.boxes import Annotation, Kind, Objects
from gbgm_jax.data.layouts.folders import entries, find_images
from gbgm_jax.data.layouts.listing import class_name
from gbgm_jax.data.layouts.tables import text_lines
from gbgm_jax.errors import InputError, require

Pairs = list[tuple[Path, Path | None]]  # Each image, with the file of its labels if it has one.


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
        top = ElementTree.fromstring(path.read_bytes().lstrip())
        require(top.tag == "annotation", f"it starts with <{top.tag}>")
        for item in top.iterfind("object"):
            name = class_name(item.findtext("name", "").strip())
            require(name, "an object has no name")
            x0, y0, x1, y1 = (number(item, f"bndbox/{k}") for k in ("xmin", "ymin", "xmax", "ymax"))
            hard = item.findtext("difficult", "").strip().lower() in ("1", "true")
            kind = Kind.DIFFICULT if hard else Kind.PLAIN
            rows.append((x0 - 1, y0 - 1, x1, y1, numbers.setdefault(name, len(numbers)), kind))
        width, height = (int(float(top.findtext(f"size/{k}") or 0)) for k in ("width", "height"))
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{path} is not a VOC annotation: {error}") from error
    return Annotation(Objects.of(rows, str(path)), (width, height) if width and height else None)


def find_voc(root: Path) -> dict[str, Pairs]:
    """Each split's images and XML files in the VOC kit at `root`, or nothing if it is no kit.

    If there is a labelled test list, training is on every year's trainval list, and scoring is on
    the first year's test list.
    """
    folders = [root, *(root / name for name in entries(root)[0])]
    years = [folder for folder in folders if (folder / "JPEGImages").is_dir()]
    if not years:
        return {}

    def lists(name: str) -> list[Path]:
        paths = (year / "ImageSets" / "Main" / f"{name}.txt" for year in years)
        return [path for path in paths if path.is_file()]

    labelled = [path for path in lists("test") if any(xml.is_file() for _, xml in _listed(path))]
    if labelled and lists("trainval"):
        chosen = {"train": lists("trainval"), "test": labelled[:1]}
    else:
        train = lists("train") or lists("trainval")
        chosen = {"train": train, "val": lists("val") if lists("train") else [], "test": labelled}
    splits: dict[str, Pairs] = {
        split: [pair for path in paths for pair in _listed(path)]
        for split, paths in chosen.items()
        if paths
    }
    return splits or {"train": [pair for year in years for pair in _pairs(year).values()]}


def _pair(year: Path, image: str) -> tuple[Path, Path]:
    return year / "JPEGImages" / image, year / "Annotations" / f"{image.rpartition('.')[0]}.xml"


def _pairs(year: Path) -> dict[str, tuple[Path, Path]]:
    return {name.rpartition(".")[0]: _pair(year, name) for name in find_images(year / "JPEGImages")}


def _listed(path: Path) -> list[tuple[Path, Path]]:
    year = path.parents[2]
    pairs = _pairs(year)
    stems = [line.strip() for line in text_lines(path) if line.strip()]
    # An image that is missing keeps its usual path, so that reading it names the file.
    return [pairs.get(stem) or _pair(year, f"{stem}.jpg") for stem in stems]
