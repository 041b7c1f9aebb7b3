"""From `data.source` to a data set."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType

import numpy as np
from ml_collections import ConfigDict

from gbgm_jax.data.contents import Contents
from gbgm_jax.data.dataset import Dataset
from gbgm_jax.data.decode.deep_images import EARLY, Scaling
from gbgm_jax.data.layouts.folders import list_class_folders
from gbgm_jax.data.layouts.selection import with_selected_classes
from gbgm_jax.data.layouts.tables import open_table
from gbgm_jax.data.levels import band_scaling, find_scaling, given_scaling, has_deep_images
from gbgm_jax.data.memory import MEMORY
from gbgm_jax.data.options import DataOptions
from gbgm_jax.data.parallel import with_progress
from gbgm_jax.data.sources import (
    SAMPLE_CLASSES,
    ArraySource,
    FileSource,
    Found,
    Source,
    Subset,
    labels_of,
    open_sample,
    scaled,
    unwrapped,
)
from gbgm_jax.data.splitting import Splitting, units_of
from gbgm_jax.errors import require
from gbgm_jax.extras import import_extra, passing_over_bad_files
from gbgm_jax.progress import counted, say
from gbgm_jax.streams import Stream

# The sources by split and their classes, or else a `Found`, which can say more.
Splits = tuple[Mapping[str, Source], Sequence[str]] | Found
# A task's way to list its data. It takes the options and the classes of a trained model, if there
# is one. It returns None if the data are sorted into classes, which this package lists itself.
Lister = Callable[[DataOptions, Sequence[str]], Splits | None]
_MOST_NAMED = 5  # Classes.


def is_tfds(source: str) -> bool:
    """Whether a `data.source` names a TFDS set, or is the folder of a prepared one."""
    return source.startswith("tfds:") or Path(source, "dataset_info.json").is_file()


def tfds_layouts() -> ModuleType:
    """The module that reads TFDS sets, which is slow to import and needs an extra."""
    return import_extra("gbgm_jax.data.layouts.tfds", "records", "reading a TFDS set")


def open_dataset(
    options: DataOptions | ConfigDict,
    lister: Lister | None = None,
    choosing: bool = False,
    given: Found | None = None,
) -> Dataset:
    """Opens a data set, and draws any split and subsets that it needs.

    Args:
        options: A config's `data` section.
        lister: Lists data that are not sorted into classes, such as images with masks or boxes.
            It is called with `options` and no class names.
        choosing: Whether to set examples aside on which the best epoch is chosen. They are the
            `val` split if that is not the one scored, and otherwise held out of the training ones.
        given: Data that are already in memory, in place of `options.source`.

    Returns:
        The training and evaluation examples, the classes, and a `summary` of what was read.
    """
    options = DataOptions.of(options)
    require(options.source, "say where the images are, with --config.data.source=DIR")
    listed = given or (lister(options, ()) if lister else None)
    found = Found(*listed) if listed else list_classes(options)
    if given and labels_of(given.sources["train"]).ndim == 1:  # They are sorted into classes.
        listed = None
    require("train" in found.sources, f"{options.source} has no train split")
    splitting = Splitting(
        options.eval_split, options.val_fraction, options.split_seed, options.tuning
    )
    chosen = splitting.choose(found, options.source)
    dataset = _split(found, chosen, splitting, options, stratified=not listed)
    by_val = choosing and chosen == "test" and "val" in found.sources
    if by_val:
        dataset = dataclasses.replace(dataset, choice=found.sources["val"])
    elif choosing:
        kept, held = _drawn(dataset, splitting, options, stratified=not listed, has_own=True)
        dataset = dataclasses.replace(dataset, train=kept, choice=held, drawn_choice=True)
    if not listed:
        dataset = with_selected_classes(dataset, options)
    train = limited(dataset.train, options.train_limit, options.split_seed)
    evaluation = limited(dataset.eval, options.eval_limit, options.split_seed)
    scaling = scaling_of(train, options)
    if options.levels and not has_deep_images(train, options.workers, options.bands):
        idle = "data.levels applies only to deep images, and none was found"
        found = found._replace(notes=[*found.notes, idle])
    train, evaluation = scaled(train, scaling), scaled(evaluation, scaling)
    choice = dataset.choice and limited(dataset.choice, options.eval_limit, options.split_seed)
    choice = choice and scaled(choice, scaling)

    scored = "held out of them" if dataset.drawn_split else f"from {chosen}"
    sizes = f"{len(train):,} training images{_of(dataset.train, train)}, {len(evaluation):,}"
    used = ["train"] if dataset.drawn_split else ["train", chosen or ""]
    sizes += f"{_of(dataset.eval, evaluation)} {scored} to score"
    if choice:
        sizes += f", {len(choice):,} {'from val' if by_val else 'more'} to choose the epoch"
    found = found._replace(class_names=dataset.class_names)
    summary = summary_of(options.source, found, sizes, used + ["val"] * by_val, scaling)
    skipped: list[str] = []
    if options.skip_unreadable:
        train, skipped = readable(train, options.workers)
        evaluation, more = readable(evaluation, options.workers)
        skipped += more
        if choice:
            choice, more = readable(choice, options.workers)
            skipped += more
    return dataclasses.replace(
        dataset,
        train=train,
        eval=evaluation,
        choice=choice,
        skipped=skipped,
        scaling=scaling,
        early_rules=options.early_rules,
        summary=summary,
    )


def scaling_of(train: Source, options: DataOptions) -> Scaling:
    """How a set with this `train` split is brought to 8 bits, under these `options`."""
    takes_bands = isinstance(unwrapped(train)[0], FileSource | ArraySource)
    require(takes_bands or not options.bands, f"{options.source} has no images with bands")
    if options.levels:
        return given_scaling(options)
    if options.bands:
        return band_scaling(train, options.workers, options.bands)
    return EARLY if options.early_rules else find_scaling(train, options.workers)


def list_classes(options: DataOptions, for_a_model: bool = False) -> Found:
    """Lists images that are sorted into classes. `for_a_model` is as in `from_listings`."""
    if options.source == "sample":
        return Found({split.split: split for split in open_sample()}, SAMPLE_CLASSES)
    require(
        options.source != MEMORY,
        "these data were in memory; pass them again as data=, or name files in data.source",
    )
    if is_tfds(options.source):
        return tfds_layouts().list_tfds(options)
    path = Path(options.source).expanduser()
    require(path.exists(), f"data.source {options.source} does not exist")
    if path.is_dir():
        return list_class_folders(options, for_a_model)
    options.require_a_plain_table()
    return open_table(path, for_a_model, options.early_rules)


def _split(
    found: Found, chosen: str | None, splitting: Splitting, options: DataOptions, stratified: bool
) -> Dataset:
    train, contents = found.sources["train"], Contents(options.workers)
    whole = Dataset(train, train, found.class_names, contents=contents, groups=found.groups)
    if chosen and not options.tuning:
        return dataclasses.replace(whole, eval=found.sources[chosen])
    kept, scored = _drawn(whole, splitting, options, stratified, has_own=chosen is not None)
    return dataclasses.replace(whole, train=kept, eval=scored, drawn_split=True)


def _drawn(
    dataset: Dataset, splitting: Splitting, options: DataOptions, stratified: bool, has_own: bool
) -> tuple[Subset, Subset]:
    """The training examples that are kept, and those that are held out."""
    train = dataset.train
    labels, keys = np.zeros(len(train), int), np.zeros(len(train), np.uint64)
    if stratified and not (options.early_rules and is_tfds(options.source)):
        labels = labels_of(train)
    if not options.early_rules:
        keys, complete = dataset.contents.copies(train)
        if not complete:
            say("the set is large, so only copies that have the same name and size stay together")
    units = units_of(dataset.groups_of(train), keys)
    kept, held = splitting.draw(labels, units, dataset.class_names, has_own)
    return Subset(train, kept), Subset(train, held)


def _of(whole: Source, part: Source) -> str:
    return f" (of {len(whole):,})" if len(part) < len(whole) else ""


def summary_of(source: str, found: Found, sizes: str, used: Sequence[str], scaling: Scaling) -> str:
    """A line on what was `found` in `source`, and another on anything that was left out.

    Args:
        source: As the user gave it.
        found: The data.
        sizes: Says how many images are used.
        used: The splits that those are from.
        scaling: For any deep images.
    """
    names, parts = list(found.class_names), [sizes]
    if names:
        listed = ", ".join(names[:_MOST_NAMED]) + ", ..." * (len(names) > _MOST_NAMED)
        parts.append(f"{len(names):,} class{'es' * (len(names) > 1)} ({listed})")
    if scaling.levels:
        ranges = (f"{low:g} to {high:g}" for low, high in np.reshape(scaling.levels, (-1, 2)))
        parts.append(f"levels from {', '.join(ranges)}")
    first = f"read {source}{f' as {found.layout}' * bool(found.layout)}: {'; '.join(parts)}"
    notes = [
        f"left out the {split} split ({counted(len(images), 'image')})"
        for split, images in found.sources.items()
        if split not in used
    ]
    notes += [f"left out the {split} split, as {why}" for split, why in found.unusable.items()]
    notes += found.notes
    return f"{first}\n  {'; '.join(notes)}" if notes else first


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
        with passing_over_bad_files():
            source.read(index, at_least=1)
            return True
        return False

    good = np.fromiter(with_progress("reading", decodes, range(len(source)), workers), bool)
    require(good.any(), f"no image of a split can be read, starting with {source.name(0)}")
    skipped = [source.name(int(index)) for index in np.flatnonzero(~good)]
    if not skipped:
        return source, []
    say(f"skipped {len(skipped)} of {len(source):,} images as unreadable, such as {skipped[0]}")
    return Subset(source, np.flatnonzero(good)), skipped
