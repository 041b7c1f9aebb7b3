"""The splits of data that are not sorted into classes: those of every task but classification."""

from collections.abc import Sequence
from pathlib import Path

from gbgm_jax.data import Dataset
from gbgm_jax.data.datasets import Splits, is_tfds, open_dataset
from gbgm_jax.data.layouts.box_folders import list_box_folders
from gbgm_jax.data.layouts.folders import entries, find_images, split_folders
from gbgm_jax.data.layouts.mask_folders import list_mask_folders
from gbgm_jax.data.layouts.selection import selects
from gbgm_jax.data.options import DataOptions
from gbgm_jax.data.scenes import SCENE_CLASSES, open_scenes
from gbgm_jax.data.sources import SAMPLE_CLASSES, FileSource
from gbgm_jax.errors import require


def open_for(options: DataOptions, task: str) -> Dataset:
    return open_dataset(options, lambda options, names: list_splits(options, task, names))


def list_splits(config: DataOptions, task: str, class_names: Sequence[str] = ()) -> Splits | None:
    """The sources by split, and their classes. None means that these are classification data."""
    require(config.source, "say where the images are, with --config.data.source=DIR")
    if task in _LISTERS:
        require(
            not (config.class_limit or config.class_list),
            f"data.class_limit and data.class_list do not apply to {task}",
        )
        return _LISTERS[task](config, class_names)
    path = Path(config.source).expanduser()
    is_folder = path.is_dir() and config.source != "sample" and not is_tfds(config.source)
    return _list_plain(path, config) if task == "reconstruction" and is_folder else None


def _list_masks(config: DataOptions, class_names: Sequence[str]) -> Splits:
    if config.source == "sample":
        return open_scenes(), SCENE_CLASSES
    if is_tfds(config.source):
        from gbgm_jax.data.layouts.tfds import list_tfds_masks  # noqa: PLC0415 - slow to import

        return list_tfds_masks(config, class_names)
    return list_mask_folders(config, class_names)


def _list_boxes(config: DataOptions, class_names: Sequence[str]) -> Splits:
    if config.source == "sample":
        return open_scenes(boxes=True), SAMPLE_CLASSES
    if is_tfds(config.source):
        from gbgm_jax.data.layouts.tfds import list_tfds_boxes  # noqa: PLC0415 - slow to import

        return list_tfds_boxes(config, class_names)
    return list_box_folders(config.source, class_names)


def _list_pages(config: DataOptions, class_names: Sequence[str]) -> Splits:
    from gbgm_jax.data.layouts import pages  # noqa: PLC0415 - slow to import
    from gbgm_jax.tasks.tampering import forged_pages  # noqa: PLC0415 - slow to import

    require(not is_tfds(config.source), "tampering reads folders and LMDB, not TFDS")
    if config.source == "sample":
        return forged_pages.open_forged_pages(), pages.PAGE_CLASSES
    return pages.list_pages(config.source), pages.PAGE_CLASSES


_LISTERS = {"segmentation": _list_masks, "detection": _list_boxes, "tampering": _list_pages}


def _list_plain(path: Path, config: DataOptions) -> Splits | None:
    # Images beside a lone folder show that it is no mere wrapper.
    root, folders = split_folders(path)
    if not folders and entries(path)[1]:
        root = path
    folders = folders or {"train": ""}
    if selects(config, len(entries(root / folders.get("train", ""))[0])):
        return None
    sources = {}
    for split, name in folders.items():
        paths = list(find_images(root / name, f"{name}/" if name else ""))
        require(paths, f"{root / name} holds no images")
        sources[split] = FileSource.unlabelled(paths, str(root))
    return sources, ()
