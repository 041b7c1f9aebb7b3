"""Pages with their tampered pixels marked: DocTamper's databases, and folders."""

import dataclasses
import functools
import io
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from gbgm_jax.data.decode.images import File, decode
from gbgm_jax.data.decode.label_maps import read_values, require_same_size
from gbgm_jax.data.layouts.mask_folders import Masks, find_masks, split_pairs
from gbgm_jax.data.layouts.splits import survey_labelled
from gbgm_jax.data.layouts.survey import Survey, wrapped
from gbgm_jax.data.options import DataOptions
from gbgm_jax.data.sources import Found, NamedSource, Stored, digest, path_or_bytes
from gbgm_jax.errors import InputError, require
from gbgm_jax.extras import import_extra

PAGE_CLASSES = ("pristine", "tampered")
_TEXT_FOLDER = "text_masks"
_TRAINING_SET, _TEST_SETS = "TrainingSet", ("TestingSet", "FCD", "SCD")


class PageFiles(NamedTuple):
    """The files of a page, of the mask of its tampered pixels, and of the mask of its text."""

    page: File
    mask: File | None = None
    text: File | None = None
    group: str = ""  # Pages are scored by group, such as DocTamper's test sets.


class Marks(NamedTuple):
    """A page's label.

    Attributes:
        tampered: Boolean `[H, W]`. It is all false for a page with no mask.
        text: Boolean `[H, W]`, or None for a page with no text mask.
        content: The bytes of the page's file.
        group: The group in which the page is scored.
    """

    tampered: np.ndarray
    text: np.ndarray | None
    content: bytes
    group: str


@dataclasses.dataclass(frozen=True, eq=False)
class PageSource(NamedSource):
    """Pages with `Marks`. Page `i` has `names[i]` and `files(i)`."""

    files: Callable[[int], PageFiles]

    @classmethod
    def unlabelled(cls, paths: Sequence[str]) -> "PageSource":
        """The pages at `paths`, with any text masks beside them, and nothing marked tampered."""
        return cls(paths, lambda i: PageFiles((paths[i], paths[i]), text=_text_beside(paths[i])))

    def read(self, index: int, at_least: int | None = None) -> tuple[Image.Image, Marks]:
        (file, name), mask, text, group = self.files(index)
        content = file.getvalue() if isinstance(file, io.BytesIO) else None
        image = decode(file, name, scaling=self.scaling)
        return image, Marks(
            _marked(mask, image) if mask else np.zeros(image.size[::-1], bool),
            _marked(text, image) if text else None,
            content or Path(str(file)).read_bytes(),
            group,
        )

    def stored(self, index: int) -> Stored:
        page, mask, text, group = self.files(index)
        masks = (path_or_bytes(file) if file else b"" for file in (mask, text))
        return Stored(path_or_bytes(page), (*masks, group.encode()))

    def identity(self) -> bytes:
        return digest(self.names)


def _marked(file: File, page: Image.Image) -> np.ndarray:
    values = read_values(file)
    require_same_size(file, values, page)
    return values > 0


def _text_beside(path: str) -> File | None:
    """`images/a.jpg` may have `text_masks/a.png`."""
    page = Path(path).absolute()
    for folder in page.parents:
        if folder.name.lower() == "images":
            return _if_present(folder.with_name(_TEXT_FOLDER) / page.relative_to(folder))
    return None


def _if_present(path: Path) -> File | None:
    name = str(path.with_suffix(".png"))
    return (name, name) if os.path.isfile(name) else None


def list_pages(options: DataOptions) -> Found:
    """The pages in the folder `options.source`: in LMDB databases, or beside their masks."""
    options.require_labels("masks")
    survey = survey_labelled(options)
    texts = [f for f in survey.folders.values() if f"/{_TEXT_FOLDER}/" in f"/{f.path}"]
    text_masks = {path for folder in texts for path in folder.images}
    if databases := databases_in(survey):
        survey.use([*text_masks, *survey.unused(".mdb")])
        sources = {}
        for split, groups in (("train", [_TRAINING_SET]), ("test", _TEST_SETS)):
            if present := {group: databases[group] for group in groups if group in databases}:
                sources[split] = _from_databases(present)
        return survey.found(sources, PAGE_CLASSES, "DocTamper's databases")
    found = find_masks(survey, ignoring=text_masks)
    splits = split_pairs(survey, found)
    sources = {split: _from_folders(survey, found, paths) for split, paths in splits.items()}
    return survey.found(sources, PAGE_CLASSES, "pages with masks")


def _from_folders(survey: Survey, found: Masks, paths: Sequence[str]) -> PageSource:
    def files(index: int) -> PageFiles:
        page, mask = str(survey.top / paths[index]), str(survey.top / found.pairs[paths[index]])
        return PageFiles((page, page), (mask, mask), _text_beside(page))

    texts = filter(None, (files(index).text for index in range(len(paths))))
    survey.use(Path(os.path.relpath(name, survey.top)).as_posix() for _, name in texts)
    start = wrapped(survey).path
    return PageSource([path.removeprefix(start) for path in paths], files)


def databases_in(survey: Survey) -> dict[str, Path]:
    """The databases by the ends of their names, as in DocTamperV1-FCD.

    A lone database with any other name is a training set.
    """
    folders = [(survey.top / path).absolute().parent for path in survey.unused("data.mdb")]
    found = {folder.name.rpartition("-")[2]: folder for folder in folders}
    if len(found) == len(folders) and found.keys() <= {_TRAINING_SET, *_TEST_SETS}:
        return found
    require(
        len(folders) == 1,
        f"the databases in {survey.top} must each end in one of {_TRAINING_SET}, "
        f"{', '.join(_TEST_SETS)}",
    )
    return {_TRAINING_SET: folders[0]}


@functools.cache  # LMDB refuses to open a database twice in one process.
def _opened(folder: Path) -> Any:
    lmdb = import_extra("lmdb", "tampering", f"reading the database {folder}")
    try:
        database = lmdb.open(str(folder), readonly=True, lock=False, readahead=False)
    except lmdb.Error as error:
        raise InputError(f"cannot open the database {error}") from error
    # Reading past the end of a mapped file would kill the process.
    needed = (database.info()["last_pgno"] + 1) * database.stat()["psize"]
    require((folder / "data.mdb").stat().st_size >= needed, f"{folder}/data.mdb is cut short")
    return database


def _value(folder: Path, key: str) -> bytes:
    with _opened(folder.resolve()).begin() as transaction:
        value: bytes = transaction.get(key.encode())
    require(value, f"the database {folder} has no {key}")
    return value


def _from_databases(folders: dict[str, Path]) -> PageSource:
    counts = {group: _value(folder, "num-samples").strip() for group, folder in folders.items()}
    for group, count in counts.items():
        require(count.isdigit() and int(count), f"{folders[group]} has num-samples {count!r}")
    names = [f"{group}/{i:09}" for group, count in counts.items() for i in range(int(count))]

    def files(index: int) -> PageFiles:
        group, number = names[index].split("/")
        page, mask = (
            (io.BytesIO(_value(folders[group], key)), f"{key} of {folders[group]}")
            for key in (f"image-{number}", f"label-{number}")
        )
        return PageFiles(page, mask, _if_present(folders[group] / _TEXT_FOLDER / number), group)

    return PageSource(names, files)
