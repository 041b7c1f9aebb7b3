"""What the name of a folder, a file or a class says."""

import functools
import re
import unicodedata
from typing import NamedTuple

SPLITS = ("train", "val", "test")
IMAGES, LABELS = "images", "labels"  # What a folder may be for.

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "val"),
    **dict.fromkeys(("eval", "evaluation", "holdout"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_IMAGE_WORDS = {"image", "img", "jpegimage", "photo", "picture", "frame", "rgb"}
_LABEL_WORDS = {
    *("mask", "label", "annotation", "annot", "anno", "ann", "gt", "truth", "groundtruth"),
    *("seg", "segmentation", "segmentationclass", "trimap", "xml", "json", "txt"),
}
_EMPTY_WORDS = {
    *("set", "data", "dataset", "split", "list", "file", "dir", "folder", "ground", "class"),
    *("jpeg", "jpg", "png", "obj", "ilsvrc"),
}
_KNOWN = {
    form: word for word in _IMAGE_WORDS | _LABEL_WORDS | _EMPTY_WORDS for form in (word, word + "s")
}
_GLUED = re.compile(f"({'|'.join(_SPLIT_WORDS)})({'|'.join(_KNOWN)})")  # As in trainannot.


class Meaning(NamedTuple):
    """What a name says.

    Attributes:
        split: The one of `SPLITS` that it mentions, if any.
        role: `IMAGES` or `LABELS`, if it says that and nothing unknown.
        unknown: Its other words. `bullet_train` has one, and `training_set` has none.
    """

    split: str
    role: str
    unknown: tuple[str, ...]


def words_of(name: str) -> list[str]:
    """The words of `name` in lower case, without its digits."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    words: list[str] = []
    for word in re.findall(r"[^\W\d_]+", spaced.lower()):
        glued = _GLUED.fullmatch(word)
        words += glued.groups() if glued else [word]
    return words


@functools.lru_cache(maxsize=4096)
def meaning_of(name: str) -> Meaning:
    """What a folder's `name`, or a file's without its ending, says."""
    words = words_of(name)
    splits = {_SPLIT_WORDS[word] for word in words if word in _SPLIT_WORDS}
    split = splits.pop() if len(splits) == 1 else ""
    rest = [word for word in words if _SPLIT_WORDS.get(word) != split]
    unknown = tuple(word for word in rest if word not in _KNOWN)
    known = set() if unknown else {_KNOWN[word] for word in rest}
    role = LABELS if known & _LABEL_WORDS else IMAGES if known & _IMAGE_WORDS else ""
    return Meaning(split, role, unknown)


def split_named(name: str) -> str:
    """The one of `SPLITS` that `name` spells, as `Training_Set` or `val2017` do; else nothing."""
    meaning = meaning_of(name)
    return "" if meaning.unknown else meaning.split


def mentions_labels(name: str) -> bool:
    """Whether any word of `name` is one for labels, whatever its others are."""
    return any(_KNOWN.get(word) in _LABEL_WORDS for word in words_of(name))


def class_name(text: str) -> str:
    """`text` with its accents composed. macOS stores them apart, and other systems do not."""
    return unicodedata.normalize("NFC", text)


def spelling(text: str) -> str:
    """Equal for names that a spreadsheet or a typist would confuse: Cat and cat, 1 and 1.0."""
    if number := re.fullmatch(r"0*(\d+)(?:[.,]0*)?", text):
        return number[1]
    singly_spaced = " ".join(text.casefold().split())
    return "".join(filter(str.isprintable, singly_spaced))


def stem_of(path: str) -> str:
    """The name of the file at `path`, which has forward slashes, without its ending."""
    name = path.rpartition("/")[2]
    return name.rpartition(".")[0] or name
