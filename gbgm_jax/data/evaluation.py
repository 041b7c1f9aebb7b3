"""The images on which a trained model is scored."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from gbgm_jax.data.class_matching import match_classes
from gbgm_jax.data.contents import Contents
from gbgm_jax.data.datasets import Lister, limited, list_classes, readable, summary_of
from gbgm_jax.data.decode.deep_images import Scaling
from gbgm_jax.data.levels import find_scaling, given_scaling
from gbgm_jax.data.options import DataOptions
from gbgm_jax.data.seen import Seen
from gbgm_jax.data.sources import Found, Renumbered, Source, Subset, labels_of, scaled
from gbgm_jax.data.splitting import Splitting
from gbgm_jax.errors import InputError, require
from gbgm_jax.progress import counted


@dataclasses.dataclass(frozen=True)
class History:
    """What a model's training says of the images that it may be scored on.

    Attributes:
        seen: The images that it trained on and was scored on, if that is known.
        held_out: The names of the images that its run drew for evaluation.
        own_data: `options.source` is its training data, so only a split of that will do.
        scaling: How its deep images were brought to 8 bits.
    """

    seen: Seen | None = None
    held_out: Sequence[str] = ()
    own_data: bool = False
    scaling: Scaling = dataclasses.field(default_factory=Scaling)


def scaling_for(source: Source, options: DataOptions, of_model: Scaling) -> Scaling:
    """The scaling of deep images for a trained model, whose own was `of_model`."""
    if options.levels:
        return given_scaling(options)
    if of_model != Scaling():
        return of_model
    return find_scaling(source, options.workers, like_photos=True)


def open_evaluation(
    options: DataOptions,
    class_names: Sequence[str],
    *,
    lister: Lister | None = None,
    labelled: bool = True,
    by_name: bool,
    history: History | None = None,
) -> tuple[Source, str]:
    """Opens the evaluation split of `options.source`, or all of its images if it has none.

    Args:
        options: The `data` section.
        class_names: The model's classes.
        lister: As for `open_dataset`.
        labelled: Whether the model reads labels. If not, the data may have any classes.
        by_name: The model has the names of a data set's classes, which must match exactly.
            Otherwise they are matched as `match_classes` says.
        history: The model's. The images that it trained on are left out.

    Returns:
        The examples, with labels that are numbered as the model's classes are; and a line or two
        on what was read and what was left out.
    """
    require(options.source, "say where the images are, with --config.data.source=DIR")
    history = history or History()
    listed = lister(options, class_names) if lister else None
    found = Found(*listed) if listed else list_classes(options, for_a_model=True)
    splitting = Splitting("holdout" if options.tuning else options.eval_split)
    chosen, notes = splitting.choose(found, options.source), list(found.notes)
    require(chosen or "train" in found.sources, f"{options.source} has no train split")
    source, names = found.sources[chosen or "train"], list(found.class_names)
    if not listed:
        source = _with_models_classes(source, names, class_names, options, labelled, by_name, notes)
    elif labelled and names != list(class_names):
        fits = not by_name and len(names) == len(class_names)
        require(fits, f"{options.source} has other classes than the model")
        notes.append(f"took the classes in their order, so {names[0]!r} is {class_names[0]!r}")

    whole = len(source)
    if chosen:
        source = limited(source, options.eval_limit, options.split_seed)
    source = _without_training_images(source, history, options, chosen is not None, notes)
    source = limited(source, options.eval_limit, options.split_seed)
    scaling = scaling_for(source, options, history.scaling)
    part = f" (of {whole:,})" * (len(source) < whole)
    sizes = f"{counted(len(source), 'image')}{part}{f' from {chosen}' * bool(chosen)} to score"
    found = found._replace(notes=notes)
    summary = summary_of(options.source, found, sizes, [chosen or "train"], scaling)
    source = scaled(source, scaling)
    return readable(source, options.workers)[0] if options.skip_unreadable else source, summary


def _with_models_classes(
    source: Source,
    names: Sequence[str],
    of_model: Sequence[str],
    options: DataOptions,
    labelled: bool,
    by_name: bool,
    notes: list[str],
) -> Source:
    selecting = bool(options.class_limit or options.class_list)
    if list(names) == list(of_model) and by_name:
        return source
    if not labelled and not (selecting and set(names) & set(of_model)):
        return source
    places = {name: number for number, name in enumerate(of_model)}
    if by_name or not labelled:
        numbers = np.array([places.get(name, -1) for name in names])
    else:
        numbers = match_classes(names, of_model, notes)
    kept = np.arange(len(source))
    if (numbers < 0).any():
        labels = labels_of(source)
        kept, unknown = np.flatnonzero(numbers[labels] >= 0), np.flatnonzero(numbers[labels] < 0)
        if len(unknown) and not (selecting and len(kept)):
            name, example = names[labels[unknown[0]]], source.name(int(unknown[0]))
            raise InputError(f"the class {name!r} (as in {example}) is not one of the model's")
    return Renumbered(source, kept, numbers)


def _without_training_images(
    source: Source, history: History, options: DataOptions, is_a_split: bool, notes: list[str]
) -> Source:
    """A copy that was among the run's own evaluation images stays, so that its score repeats."""
    held_out = set(() if is_a_split else history.held_out)
    named = np.array([source.name(index) in held_out for index in range(len(source))])
    nothing_left = f"{options.source} has no images that the run did not train on"
    if history.seen is None:
        # Scoring all images of what looks like the training folder would count the training images.
        require(
            named.sum() in (0, len(held_out)),
            f"{options.source} has only {named.sum()} of the {len(held_out)} images that the run "
            "held out; to score it as new data, put it in a folder named test/",
        )
        require(is_a_split or named.any() or not history.own_data, nothing_left)
        return Subset(source, np.flatnonzero(named)) if named.any() else source

    contents = Contents(options.workers)
    if held_out and named.sum() == len(held_out):
        part = Subset(source, np.flatnonzero(named))
        if np.isin(contents.keys(part), history.seen.scored).any(0).all():
            return part
    keys = contents.keys(source)
    trained, scored = (np.isin(keys, known).any(0) for known in history.seen)
    wanted = scored | ~trained
    if not is_a_split and not wanted.all():  # It is the training folder, or holds part of it.
        wanted = scored & ~trained if (scored & ~trained).any() else ~trained
    require(wanted.any(), f"{nothing_left}; --include-training scores them all the same")
    if count := int((trained & ~wanted).sum()):
        notes.append(f"left out {counted(count, 'image')} that the model trained on")
    if count := int((~trained & ~wanted).sum()):
        notes.append(f"left out {counted(count, 'other image')} that the run did not hold out")
    if count := int((trained & wanted).sum()):
        notes.append(f"{count:,} of these images are copies of training images")
    return source if wanted.all() else Subset(source, np.flatnonzero(wanted))
