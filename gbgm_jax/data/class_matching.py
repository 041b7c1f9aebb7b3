"""Which of a pretrained model's classes a folder's name stands for."""

import collections
import importlib.util
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gbgm_jax.errors import InputError, require

IMAGENET_CLASSES = 1000
_WORDNET_ID = re.compile(r"n\d{8}(?!\d)")
_NUMBERED = re.compile(r"(\d+) (.+)")


def _plain(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.casefold().replace("'", "")))


def _wordnet_ids() -> list[str]:
    """ImageNet's, in the order of its classes. TFDS has the list, and is too slow to import."""
    spec = importlib.util.find_spec("tensorflow_datasets")
    if spec is None or spec.origin is None:
        raise InputError(
            "matching some of ImageNet's WordNet ids needs tensorflow_datasets: "
            "run `pip install '.[records]'` in the project's folder"
        )
    return (Path(spec.origin).parent / "datasets/imagenet2012/labels.txt").read_text().split()


def match_classes(names: Sequence[str], of_model: Sequence[str], notes: list[str]) -> np.ndarray:
    """The model's number for each of the data's class `names`, or -1 if it has none.

    A name may be one of the model's labels or their synonyms, a number from 0, or a WordNet id of
    ImageNet. If none is, and there are as many as the model has, they are taken in their order.
    That is added to the `notes`.
    """
    whole, first, any_synonym = (collections.defaultdict(list) for _ in range(3))
    for number, label in enumerate(of_model):
        synonyms = [_plain(synonym) for synonym in label.split(",")]
        whole[_plain(label)].append(number)
        first[synonyms[0]].append(number)
        for synonym in set(synonyms):
            any_synonym[synonym].append(number)
    ids = [match[0] for name in names if (match := _WORDNET_ID.match(name))]
    if len(of_model) != IMAGENET_CLASSES:
        ids = []
    elif ids:
        ids = sorted(ids) if len(set(ids)) == IMAGENET_CLASSES else _wordnet_ids()
    by_id = {wordnet_id: number for number, wordnet_id in enumerate(ids)}

    def labelled(text: str) -> list[int]:
        return whole.get(text) or first.get(text) or any_synonym.get(text) or []

    def number_of(name: str) -> int:
        text, numbered = _plain(name), _NUMBERED.fullmatch(_plain(name))
        if name[:9] in by_id:
            return by_id[name[:9]]
        if text.isdecimal() and not labelled(text):
            return int(text) if int(text) < len(of_model) else -1
        rivals = labelled(text) or (labelled(numbered[2]) if numbered else [])
        if numbered and (int(numbered[1]) in rivals or numbered[1].lstrip("0") in whole):
            return int(numbered[1])
        require(
            len(rivals) < 2,
            f"the class {name!r} could be the model's {' or '.join(map(str, rivals))}; "
            "name its folder by that number",
        )
        return rivals[0] if rivals else -1

    numbers = np.array([number_of(name) for name in names])
    if (numbers < 0).all() and len(names) == len(of_model):
        notes.append(f"took the classes in sorted order, so {names[0]!r} is {of_model[0]!r}")
        return np.arange(len(names))
    for name, number in zip(names, numbers.tolist(), strict=True):
        require(
            number >= 0 or not name.isdecimal(),
            f"the class {name} is past the model's last, {len(of_model) - 1}; number them from 0",
        )
    return numbers
