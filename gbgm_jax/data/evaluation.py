"""The images on which a trained model is scored."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gbgm_jax.data.datasets import Lister, is_tfds, limited, open_dataset, readable
from gbgm_jax.data.layouts.folders import list_classes, list_evaluation, split_folders
from gbgm_jax.data.layouts.listing import Listing, Splitting
from gbgm_jax.data.layouts.tables import list_table
from gbgm_jax.data.options import DataOptions
from gbgm_jax.data.sources import Source, Subset
from gbgm_jax.errors import require


def open_evaluation(
    options: DataOptions,
    class_names: Sequence[str],
    *,
    lister: Lister | None = None,
    labelled: bool = True,
    by_name: bool,
    held_out: Sequence[str] = (),
    trained_on: bool = False,
) -> Source:
    """Opens the evaluation split of `options.source`, or all of its images if it has none.

    Args:
        options: The `data` section.
        class_names: The model's classes.
        lister: As for `open_dataset`.
        labelled: Whether the model reads labels. If not, the data may have any classes.
        by_name: Match the data's classes to the model's by name. Otherwise they are matched in
            sorted order, and there must be as many.
        held_out: The images that the model's run drew for evaluation. Where the data have no
            split of their own and hold these images, only they are scored.
        trained_on: These are the model's training data, so only a split of them will do.

    Returns:
        The examples, with labels that are numbered as the model's classes are.
    """
    require(options.source, "say where the images are, with --config.data.source=DIR")
    other_classes = f"{options.source} has other classes than the model"

    def fit(names: Sequence[str]) -> bool:
        same = list(names) == list(class_names) if by_name else len(names) == len(class_names)
        return same or not labelled

    splitting = Splitting("holdout" if options.tuning else options.eval_split)
    listed = lister(options, class_names) if lister else None
    if listed:
        sources, names = listed
        require(fit(names), other_classes)
        chosen = splitting.choose(list(sources), options.source)
        require(chosen or "train" in sources, f"{options.source} has no train split")
        source, is_split = sources[chosen or "train"], chosen is not None
    elif options.source == "sample" or is_tfds(options.source) or not labelled:
        dataset = open_dataset(options)
        require(fit(dataset.class_names), other_classes)
        return dataset.eval
    else:
        root, listing, is_split = _list(Path(options.source).expanduser(), splitting)
        if options.class_limit or options.class_list:
            listing = listing.only(class_names)
            require(listing.paths, other_classes)
        if not by_name:
            found = sorted(set(listing.classes))
            require(
                len(found) == len(class_names),
                f"{root} has {len(found)} classes, and the model has {len(class_names)} others",
            )
            class_names = found
        source = listing.source(str(root), class_names)
    if not is_split:
        part = _held_out_part(source, set(held_out), options.source)
        require(
            part or not trained_on, f"{options.source} has no images that the run did not train on"
        )
        source = part or source
    source = limited(source, options.eval_limit, options.split_seed)
    return readable(source, options.workers)[0] if options.skip_unreadable else source


def _list(path: Path, splitting: Splitting) -> tuple[Path, Listing, bool]:
    """The root of the paths, the images, and whether they are an evaluation split."""
    require(path.exists(), f"data.source {path} does not exist")
    if not path.is_dir():
        listings = list_table(path)
        require(listings, f"{path} lists no images")
        chosen = splitting.choose(list(listings), str(path))
        return path.parent, listings[chosen or "train"], chosen is not None
    root, splits = split_folders(path)
    if chosen := splitting.choose(list(splits), str(root)):
        return root, list_evaluation(root, splits[chosen]), True
    return root, list_classes(root, splits.get("train", "")), False


def _held_out_part(source: Source, held_out: set[str], root: str) -> Source | None:
    present = np.flatnonzero([source.name(index) in held_out for index in range(len(source))])
    if not len(present):
        return None
    # Scoring all images of what looks like the training folder would count the training images.
    require(
        len(present) == len(held_out),
        f"{root} has only {len(present)} of the {len(held_out)} images that the run held out; "
        "to score it as new data, put it in a folder named test/",
    )
    return Subset(source, present)
