"""What a YOLO data set says of itself: its data.yaml, and its lists of class names."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import yaml

from gbgm_jax.data.layouts.class_lists import ClassList, distinct, names_classes, read_class_list
from gbgm_jax.data.layouts.matching import Finder
from gbgm_jax.data.layouts.splits import read_list
from gbgm_jax.data.layouts.survey import Survey, wrapped
from gbgm_jax.data.layouts.words import SPLITS, split_named, stem_of
from gbgm_jax.errors import InputError, require
from gbgm_jax.files import text_lines

YAML = (".yaml", ".yml")
Content = dict[str, Any]  # Of a YAML file, in which every value is text, a list or a dict.


def _load(path: Path) -> Content:
    try:  # The base loader leaves text as text: a class may be called `no`, or `01`.
        content = yaml.load("".join(text_lines(path)), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    return content if isinstance(content, dict) else {}


def _names(content: Content, path: Path) -> list[str]:
    names = content.get("names") or []
    if isinstance(names, dict):
        names = [names.get(str(number)) for number in range(len(names))]
    require(
        isinstance(names, list) and all(isinstance(name, str) for name in names),
        f"the names in {path} must be a list, or be numbered from 0 without a gap",
    )
    return distinct(names, path)


def _entries(content: Content) -> dict[str, list[str]]:
    """The folders and lists that a YAML file gives for each split."""
    entries = {}
    for key, value in content.items():
        texts = [value] if isinstance(value, str) else value
        if split_named(key) in SPLITS and isinstance(texts, list):
            entries[split_named(key)] = [text for text in texts if text and isinstance(text, str)]
    return {split: texts for split, texts in entries.items() if texts}


def folder_of_yaml(path: Path) -> Path:
    """The folder that holds the data of the YAML file at `path`: its own, or the one it names."""
    content = _load(path)
    named = path.parent / str(content.get("path", ""))
    entries = [text for texts in _entries(content).values() for text in texts]
    here = any((path.parent / text).exists() for text in entries if not os.path.isabs(text))
    return named if named.is_dir() and not here else path.parent


class YoloSet:
    """The descriptions in a `survey`. `given` is the YAML file that the user named, if any.

    Attributes:
        has_keypoints: Whether the YAML file says that keypoints follow each box.
    """

    def __init__(self, survey: Survey, given: Path | None) -> None:
        self.survey = survey
        self._yaml, self._content = (given, _load(given)) if given else self._own_yaml()
        self.has_keypoints = "kpt_shape" in self._content
        self._lists: dict[str, ClassList] = {}  # By the folder that each is for.
        self._files: dict[tuple[str, ...], list[str]] = {}  # The lists that have these names.
        if self._yaml:
            inside = Path(os.path.relpath(self._yaml, survey.top)).as_posix()
            survey.use([inside])
            if names := _names(self._content, self._yaml):
                self._lists[inside[: inside.rfind("/") + 1]] = ClassList(self._yaml, names)
        for path in filter(names_classes, survey.unused("")):
            listed = read_class_list(survey.top / path)
            first = self._lists.setdefault(survey.folder_of(path).path, listed)
            if first.names != listed.names and first.path != given:
                survey.refuse(path, f"names other classes than {first.path.name}", "remove one")
            self._files.setdefault(tuple(listed.names), []).append(path)

    def _own_yaml(self) -> tuple[Path | None, Content]:
        """The YAML file whose paths are here, or else the one that is called data.yaml."""
        survey, ranked = self.survey, []
        for path in survey.unused(YAML):
            usual = stem_of(path).lower() in ("data", "dataset")
            if usual or "names" in survey.sniff(path):
                content = _load(survey.top / path)
                entries = [text for texts in _entries(content).values() for text in texts]
                fits = any(self._find(text, survey.top / path) is not None for text in entries)
                if content.get("names") and (fits or usual or not entries):
                    ranked.append(((usual, fits), path, content))
        best = [one for one in ranked if one[0] == max(rank for rank, _, _ in ranked)]
        if not best:
            return None, {}
        _, path, content = best[0]
        for _, other, its_content in best[1:]:
            if its_content != content:
                survey.refuse(other, f"and {path} both describe it", "point data.source at one")
        return survey.top / path, content

    def _find(self, text: str, named_in: Path) -> str | None:
        """The folder or file that `text` means. Its start may be from another machine."""
        survey, parts = self.survey, Path(text.replace("\\", "/")).parts
        starts = (named_in.parent, survey.top / wrapped(survey).path, survey.top)
        for skipped in range(len(parts) or 1):
            for path in (start.joinpath(*parts[skipped:]) for start in starts):
                inside = Path(os.path.relpath(path, survey.top)).as_posix()
                if path.exists() and not inside.startswith(".."):
                    return inside if path.is_file() else f"{inside}/".removeprefix("./")
        return None

    def lists(self, images: Sequence[str]) -> dict[str, Collection[str]]:
        """Those of `images` that the YAML file gives for each split, if it gives any."""
        survey, entries = self.survey, _entries(self._content)
        if not self._yaml or survey.options.early_rules:
            return {}
        if "val" in entries and entries["val"] == entries.get("train"):
            survey.notes.append(f"{self._yaml.name} gives the training images as val too")
            del entries["val"]
        lists, finder = dict[str, dict[str, object]](), Finder(images)
        for split, texts in entries.items():
            for text in texts:
                path, found = self._find(text, self._yaml), []
                if path in survey.folders:
                    found = [image for image in images if image.startswith(path)]
                elif path and (survey.top / path).is_file():
                    found = list(read_list(survey, path, finder, split))
                if not found:
                    message = f"{self._yaml} gives {text} for {split}, but no such images are here"
                    require(split == "test" or not (self._yaml.parent / text).exists(), message)
                    survey.notes.append(message)
                lists.setdefault(split, {}).update(dict.fromkeys(found))
        return {split: listed for split, listed in lists.items() if listed}

    def names_for(self, label_file: str) -> ClassList | None:
        """The list nearest above a label file. Failing that, the one that all others agree on."""
        listed = self._nearest(label_file)
        self.survey.use(self._files.get(tuple(listed.names), ()) if listed else ())
        return listed

    def _nearest(self, label_file: str) -> ClassList | None:
        above = [folder for folder in self._lists if label_file.startswith(folder)]
        if above:
            return self._lists[max(above, key=len)]
        lists = list(self._lists.values())
        for other in lists[1:]:
            require(
                other.names == lists[0].names,
                f"{lists[0].path} and {other.path} differ, and either could name the classes of "
                f"{label_file}; put a classes.txt in its folder",
            )
        return lists[0] if lists else None
