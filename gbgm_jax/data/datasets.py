"""From `data.source` to a data set."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from gbgm_jax.data.layouts.folders import open_folder
from gbgm_jax.data.layouts.listing import Splitting
from gbgm_jax.data.layouts.selection import with_selected_classes
from gbgm_jax.data.layouts.tables import open_table
from gbgm_jax.data.loader import in_parallel
from gbgm_jax.data.sources import SAMPLE_CLASSES, Dataset, Source, Subset, open_sample
from gbgm_jax.data.splits import Splits, is_tfds, list_splits
from gbgm_jax.errors import InputError, require
from gbgm_jax.progress import progress_bar, say
from gbgm_jax.streams import Stream


def open_dataset(config: ConfigDict, task: str = "classification") -> Dataset:
    """Builds the data set from the `data` section of a config."""
    splitting = Splitting(config.eval_split, config.val_fraction, config.split_seed, config.tuning)
    if listed := list_splits(config, task):
        dataset = _assemble(config.source, listed, splitting)
    else:
        dataset = with_selected_classes(_open(config.source, config.tfds_dir, splitting), config)
    train = limited(dataset.train, config.train_limit, config.split_seed)
    evaluation = limited(dataset.eval, config.eval_limit, config.split_seed)
    skipped: list[str] = []
    if config.skip_unreadable:
        train, skipped = readable(train, config.workers)
        evaluation, more = readable(evaluation, config.workers)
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
        from gbgm_jax.data.layouts.tfds import open_tfds  # noqa: PLC0415 - slow to import

        return open_tfds(source.removeprefix("tfds:"), tfds_dir, splitting)
    path = Path(source).expanduser()
    require(path.exists(), f"data.source {source} does not exist")
    return open_folder(path, splitting) if path.is_dir() else open_table(path, splitting)


def limited(source: Source, limit: int, seed: int) -> Source:
    """A seeded choice of `limit` examples; 0 means all."""
    if not 0 < limit < len(source):
        return source
    return Subset(source, np.sort(Stream.SUBSET.generator(seed).permutation(len(source))[:limit]))


def readable(source: Source, workers: int | None) -> tuple[Source, list[str]]:
    """The examples that decode, and the names of the others."""

    def decodes(index: int) -> bool:
        try:
            source.read(index, at_least=1)
        except InputError:
            return False
        return True

    results: Iterator[bool] = in_parallel(decodes, range(len(source)), workers)
    good = np.fromiter(progress_bar("reading", iterable=results, total=len(source)), bool)
    require(good.any(), f"no image of a split can be read, starting with {source.name(0)}")
    skipped = [source.name(int(index)) for index in np.flatnonzero(~good)]
    if not skipped:
        return source, []
    say(f"skipped {len(skipped)} of {len(source):,} images as unreadable, such as {skipped[0]}")
    return Subset(source, np.flatnonzero(good)), skipped
