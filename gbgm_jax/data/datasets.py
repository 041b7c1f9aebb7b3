"""From `data.source` to a data set."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType

import numpy as np

from gbgm_jax.data.layouts.folders import open_folder
from gbgm_jax.data.layouts.listing import Splitting
from gbgm_jax.data.layouts.selection import with_selected_classes
from gbgm_jax.data.layouts.tables import open_table
from gbgm_jax.data.loader import in_parallel
from gbgm_jax.data.options import DataOptions
from gbgm_jax.data.sources import SAMPLE_CLASSES, Dataset, Source, Subset, open_sample
from gbgm_jax.errors import InputError, require
from gbgm_jax.extras import MissingExtraError, import_extra
from gbgm_jax.progress import progress_bar, say
from gbgm_jax.streams import Stream

Splits = tuple[Mapping[str, Source], Sequence[str]]  # The sources by split, and their classes.
# A task's way to list its data. It takes the options and the classes of a trained model, if there
# is one. It returns None if the data are sorted into classes, which this package lists itself.
Lister = Callable[[DataOptions, Sequence[str]], Splits | None]


def is_tfds(source: str) -> bool:
    """Whether a `data.source` names a TFDS set, or is the folder of a prepared one."""
    return source.startswith("tfds:") or Path(source, "dataset_info.json").is_file()


def tfds_layouts() -> ModuleType:
    """The module that reads TFDS sets, which is slow to import and needs an extra."""
    return import_extra("gbgm_jax.data.layouts.tfds", "records", "reading a TFDS set")


def open_dataset(options: DataOptions, lister: Lister | None = None) -> Dataset:
    """Opens a data set, and draws any split and subsets that it needs.

    Args:
        options: A config's `data` section.
        lister: Lists data that are not sorted into classes, such as images with masks or boxes.
            It is called with `options` and no class names.

    Returns:
        The training and evaluation examples, and the classes. Images are decoded only when they
        are read, unless `options.skip_unreadable` is set.
    """
    require(options.source, "say where the images are, with --config.data.source=DIR")
    splitting = Splitting(
        options.eval_split, options.val_fraction, options.split_seed, options.tuning
    )
    listed = lister(options, ()) if lister else None
    if listed:
        dataset = _assemble(options.source, listed, splitting)
    else:
        dataset = with_selected_classes(_open(options.source, options.tfds_dir, splitting), options)
    train = limited(dataset.train, options.train_limit, options.split_seed)
    evaluation = limited(dataset.eval, options.eval_limit, options.split_seed)
    skipped: list[str] = []
    if options.skip_unreadable:
        train, skipped = readable(train, options.workers)
        evaluation, more = readable(evaluation, options.workers)
        skipped += more
    return dataclasses.replace(dataset, train=train, eval=evaluation, skipped=skipped)


def _assemble(where: str, listed: Splits, splitting: Splitting) -> Dataset:
    sources, class_names = listed
    require("train" in sources, f"{where} has no train split")
    train, chosen = sources["train"], splitting.choose(list(sources), where)
    given = sources[chosen] if chosen else None
    return splitting.dataset(train, given, class_names, np.zeros(len(train), int))


def _open(source: str, tfds_dir: str, splitting: Splitting) -> Dataset:
    if source == "sample":
        train, test = open_sample()
        given = test if splitting.choose(["test"], "the sample") else None
        return splitting.dataset(train, given, SAMPLE_CLASSES, train.labels)
    if is_tfds(source):
        return tfds_layouts().open_tfds(source.removeprefix("tfds:"), tfds_dir, splitting)
    path = Path(source).expanduser()
    require(path.exists(), f"data.source {source} does not exist")
    return open_folder(path, splitting) if path.is_dir() else open_table(path, splitting)


def limited(source: Source, limit: int, seed: int) -> Source:
    """`limit` examples of `source`, drawn with `seed`, in their own order. A limit of 0 is all."""
    if not 0 < limit < len(source):
        return source
    shuffled = Stream.SUBSET.generator(seed).permutation(len(source))
    return Subset(source, np.sort(shuffled[:limit]))


def readable(source: Source, workers: int | None) -> tuple[Source, list[str]]:
    """Decodes all of `source` on `workers` threads, to find the examples that cannot be read.

    Returns:
        The readable examples, and the names of the others.
    """

    def decodes(index: int) -> bool:
        try:
            source.read(index, at_least=1)
        except MissingExtraError:
            raise
        except InputError:
            return False
        return True

    results = in_parallel(decodes, range(len(source)), workers)
    good = np.fromiter(progress_bar("reading", iterable=results, total=len(source)), bool)
    require(good.any(), f"no image of a split can be read, starting with {source.name(0)}")
    skipped = [source.name(int(index)) for index in np.flatnonzero(~good)]
    if not skipped:
        return source, []
    say(f"skipped {len(skipped)} of {len(source):,} images as unreadable, such as {skipped[0]}")
    return Subset(source, np.flatnonzero(good)), skipped
