"""Folders of images that need no classes."""

from pathlib import Path

from gbgm_jax.data import DataOptions, FileSource, Splits
from gbgm_jax.data.datasets import is_tfds
from gbgm_jax.data.layouts.folders import entries, find_images, split_folders
from gbgm_jax.data.layouts.selection import selects
from gbgm_jax.errors import require


def list_unlabelled(options: DataOptions) -> Splits | None:
    """Every image of each split. None if the data are no folder, or only some classes count."""
    path = Path(options.source).expanduser()
    if not path.is_dir() or options.source == "sample" or is_tfds(options.source):
        return None
    root, folders = split_folders(path)
    if not folders and entries(path)[1]:  # Images beside a lone folder show that it is no wrapper.
        root = path
    folders = folders or {"train": ""}
    class_folders = entries(root / folders.get("train", ""))[0]
    if selects(options, len(class_folders)):
        return None
    sources = {}
    for split, name in folders.items():
        paths = list(find_images(root / name, f"{name}/" if name else ""))
        require(paths, f"{root / name} holds no images")
        sources[split] = FileSource.unlabelled(paths, str(root))
    return sources, ()
