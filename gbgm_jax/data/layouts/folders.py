"""Data sets in folders: class folders with or without splits, Tiny-ImageNet and ImageNet."""

import os
from collections.abc import Iterator
from pathlib import Path

from gbgm_jax.data.decode.images import EXTENSIONS
from gbgm_jax.data.layouts.listing import Listing, Splitting, assemble, class_name, split_named
from gbgm_jax.data.layouts.tables import VALIDATION_TABLES, read_validation_labels
from gbgm_jax.data.sources import Dataset
from gbgm_jax.errors import require
from gbgm_jax.progress import say

_CLUTTER = ("__macosx", "__pycache__", "@eadir", "$recycle.bin", "lost+found")
_KAGGLE_IMAGENET = ("ILSVRC", "Data", "CLS-LOC")


def entries(folder: str | Path) -> tuple[list[str], list[str]]:
    """The names of the folders directly in `folder`, and those of its images, each sorted."""
    folders, images = [], []
    with os.scandir(folder) as found:
        for entry in found:
            name = entry.name.lower()
            if name.startswith(".") or name in _CLUTTER:
                continue
            # Asking a link whether it is a folder costs a system call, so the name decides first.
            if name.endswith(EXTENSIONS) and not entry.is_dir(follow_symlinks=False):
                images.append(entry.name)
            elif entry.is_dir():
                folders.append(entry.name)
    return sorted(folders), sorted(images)


def find_images(
    folder: str | Path, prefix: str = "", _above: frozenset[str] = frozenset()
) -> Iterator[str]:
    """The images anywhere below `folder`, in a fixed order, as `prefix` + their relative paths."""
    real = os.path.realpath(folder)
    if real in _above:  # A link back to a folder that contains it.
        return
    folders, images = entries(folder)
    yield from (prefix + name for name in images)
    for name in folders:
        yield from find_images(os.path.join(folder, name), f"{prefix}{name}/", _above | {real})


def image_paths(paths: list[Path]) -> list[str]:
    """Each of `paths` that is a file, and every image below those that are folders."""
    found = []
    for path in paths:
        require(path.exists(), f"{path} does not exist")
        inside = list(find_images(path, os.path.join(path, ""))) if path.is_dir() else [str(path)]
        require(inside, f"{path} holds no images")
        found += inside
    return found


def open_folder(root: Path, splitting: Splitting) -> Dataset:
    """Opens the class folders in `root`, or in its split folders, as `splitting` says."""
    root, splits = split_folders(root)
    if "train" not in splits:
        for name in splits.values():
            require(
                not entries(root / name)[0], f"{root} has the split {name}/ but no train/ folder"
            )
        splitting.choose([], str(root))
        return assemble(str(root), list_classes(root, ""), None, splitting)
    chosen = splitting.choose(list(splits), str(root))
    train = list_classes(root, splits["train"])
    evaluation = list_evaluation(root, splits[chosen]) if chosen else None
    return assemble(str(root), train, evaluation, splitting)


def split_folders(root: Path) -> tuple[Path, dict[str, str]]:
    """Finds the data in `root`, past any folders that only wrap another, as archives leave them.

    Returns:
        The folder that holds the data, and the name of each split's folder in it, if it has any.
    """
    for depth in range(len(_KAGGLE_IMAGENET)):
        if (nested := root.joinpath(*_KAGGLE_IMAGENET[depth:])).is_dir():
            root = nested
    folders = entries(root)[0]
    if len(folders) == 1 and not split_named(folders[0]):
        inner = root / folders[0]
        if entries(inner)[0] and not inner.samefile(root):
            return split_folders(inner)
    splits: dict[str, str] = {}
    for name in folders:
        if split := split_named(name):
            require(split not in splits, f"{root} has both {splits.get(split)}/ and {name}/")
            splits[split] = name
    # A lone `train` with no folders of its own, among others, is a class: CIFAR-100 has one.
    if len(splits) == 1 < len(folders) and not entries(root / next(iter(splits.values())))[0]:
        return root, {}
    return root, splits


def list_classes(root: Path, split: str) -> Listing:
    """The images in `root/split/<class>/`, at any depth. An empty `split` means `root` itself."""
    folder, prefix = root / split, f"{split}/" if split else ""
    names, loose = entries(folder)
    listing, empty = Listing(), []
    for name in names:
        paths = list(find_images(folder / name, f"{prefix}{name}/"))
        listing.paths += paths
        listing.classes += [class_name(name)] * len(paths)
        if not paths:
            empty.append(name)
    require(
        listing.paths,
        f"{folder} has no class folders with images; "
        "use one folder per class, or point data.source at a CSV of path and label",
    )
    if loose:
        say(f"left out {len(loose)} images of {folder} that are in no class folder")
    if empty:
        say(f"left out folders of {folder} that hold no images: {', '.join(empty[:5])}")
    return listing


def list_evaluation(root: Path, split: str) -> Listing:
    """The images in `root/split`: in class folders, or labelled by one of ImageNet's tables."""
    folder = root / split
    names = entries(folder)[0]
    if names and names != ["images"]:
        return list_classes(root, split)
    places = [folder, *folder.absolute().parents[: len(_KAGGLE_IMAGENET) + 1]]
    tables = [place / name for place in places for name in VALIDATION_TABLES]
    tables = [path for path in tables if path.is_file()]
    require(
        tables and split_named(split) == "val",
        f"{folder} has no labels: sort it into class folders, put ImageNet's "
        "LOC_val_solution.csv beside it, or set data.eval_split=holdout",
    )
    table = tables[0]
    labels = read_validation_labels(table)
    paths = list(find_images(folder, f"{split}/"))
    stems = [Path(path).stem for path in paths]
    for path, stem in zip(paths, stems, strict=True):
        require(stem in labels, f"{table} has no label for {path}")
    absent = sorted(labels.keys() - set(stems))
    require(paths, f"{folder} holds no images")
    if absent:
        say(f"{len(absent)} images listed in {table} are not in {folder}, such as {absent[0]}")
    return Listing(paths, [labels[stem] for stem in stems])
