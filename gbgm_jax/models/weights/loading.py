"""Loading pretrained weights, with no PyTorch."""

import os
from typing import Any

import jax
import safetensors.numpy
from flax import traverse_util

from gbgm_jax.errors import InputError, require
from gbgm_jax.models.backbones import BACKBONES
from gbgm_jax.models.heads.classifier import Classifier
from gbgm_jax.models.heads.detectors import DETECTORS
from gbgm_jax.models.heads.mae import MAE
from gbgm_jax.models.heads.segmenter import AUXILIARY, DECODERS
from gbgm_jax.models.initial import InitialVariables, Shapes
from gbgm_jax.models.network import FUSION, REUSE, Network, plain_path
from gbgm_jax.models.registry import NETWORKS, create
from gbgm_jax.models.weights.cards import Card, read_card
from gbgm_jax.models.weights.hub import weight_files
from gbgm_jax.models.weights.renaming import Tensors, with_our_names
from gbgm_jax.models.weights.tensors import Path, from_tensors, tensor_name
from gbgm_jax.options import is_users
from gbgm_jax.trees import Variables

_DECODER_SCOPES = {"decoder", "adcd", "dct", AUXILIARY, *DECODERS, *DETECTORS}


def pretrained(
    source: str | os.PathLike[str],
    *,
    name: str = "",
    num_classes: int | None = None,
    key: jax.Array | None = None,
    **options: Any,
) -> tuple[Network, Variables]:
    """Loads a model with its weights.

    Args:
        source: A Hugging Face id, an export's folder, or a safetensors file.
            `read_card(source).preprocessing` says how to prepare its inputs.
        name: The backbone, as a key of `BACKBONES`, for a file with no `config.json` beside it.
        num_classes: By default, that of the weights. Another count gets a new head. With any count,
            an MAE's encoder becomes a classifier.
        key: Initialises what the weights do not hold. Default: the key of seed 0.
        **options: For the function that makes this kind of network, such as `create`. They take the
            place of those that the weights record.

    Returns:
        The network, and its variables.
    """
    source = os.fspath(source)
    card = read_card(source)
    name, tensors = architecture(source, card, name), read_tensors(source)
    require(card.task in NETWORKS, f"cannot load {source}: no network for the task {card.task!r}")
    build, decoder = NETWORKS[card.task], card.decoder
    held = build(name, card.num_classes or 1, **decoder | card.options)
    if isinstance(held, MAE) and num_classes:
        build, decoder = create, {}
    elif isinstance(held, Classifier) and not (num_classes or held.backbone.plain().is_users):
        head = f"{held.backbone.plain().head_name}.weight"
        require(head in tensors, f"{source} has no head ({head}); give num_classes")
        num_classes = len(tensors[head])
    model = build(name, num_classes or card.num_classes, **decoder | card.options | options)
    return model, load_tensors(model, tensors, source, jax.random.key(0) if key is None else key)


def architecture(source: str, card: Card, name: str) -> str:
    """The backbone's name: `name`, or else the card's. It refuses none, or two that differ."""
    # Beside a single file, the config may be another model's.
    require(
        not card.unsupported or (name and os.path.isfile(source)),
        f"{source} holds {card.unsupported}, which is not supported; see docs/models.md",
    )
    require(name or card.name, f"{source} has no config.json, so the model's name must be given")
    require(
        name or card.name in BACKBONES or not is_users(card.name),
        f"{source} holds weights for your own model, {card.name}; name it in model.name",
    )
    clash = f"{source} holds a {card.name}, not a {name}"
    agree = not name or not card.name or name == card.name
    require(agree, f"{clash}; set model.name and model.pretrained together")
    return name or card.name


def read_tensors(source: str) -> Tensors:
    """All the tensors of a Hugging Face id, a folder or a file, under our names for them."""
    tensors: Tensors = {}
    for path in weight_files(source):
        require(path.is_file(), f"{path} does not exist")
        try:
            tensors |= safetensors.numpy.load_file(path)
        except safetensors.SafetensorError as error:
            raise InputError(f"{path} is cut short or not a safetensors file ({error})") from error
    return with_our_names(tensors)


def _is_of_the_head(path: Path) -> bool:
    """Whether a variable's size follows the number of classes."""
    return "head" in ".".join(path).split(".") and not {"backbone", "head.norm"} & set(path)


def _is_plain(tensors: Tensors) -> bool:
    """A plain model's weights fill both of MaskAnyNet's branches, and leave its fusion new."""
    return not any({REUSE, FUSION} & set(name.split(".")) for name in tensors)


def _names(model: Network, tensors: Tensors, shapes: Shapes) -> dict[Path, str]:
    plain = _is_plain(tensors)
    return {path: tensor_name(model, plain_path(path) if plain else path) for path in shapes}


def _not_held(model: Network, tensors: Tensors, shapes: Shapes, new_head: bool) -> set[Path]:
    names, plain = _names(model, tensors, shapes), _is_plain(tensors)
    absent = _DECODER_SCOPES - {name.partition(".")[0] for name in tensors}
    fresh = {path for path in shapes if path[1] in absent or (plain and FUSION in path)}
    heads = {path for path in shapes if _is_of_the_head(path)}
    fitting = [tensors[names[p]].size == shapes[p].size for p in heads if names[p] in tensors]
    return fresh if fitting and all(fitting) and not new_head else fresh | heads


def hold_whole_model(model: Network, tensors: Tensors, shapes: Shapes, new_head: bool) -> bool:
    """Whether `load_tensors` would leave no random layer in the way of the model's outputs.

    `shapes` are those of its `InitialVariables`. The other arguments are those of `load_tensors`.
    """
    fresh = _not_held(model, tensors, shapes, new_head)
    return all(FUSION in path or AUXILIARY in path for path in fresh)


def load_tensors(
    model: Network,
    tensors: Tensors,
    source: str,
    key: jax.Array,
    new_head: bool = False,
    initial: InitialVariables | None = None,
) -> Variables:
    """Makes a model's variables from pretrained tensors, and passes over other tasks' layers.

    Args:
        model: The network to fill.
        tensors: As `read_tensors` returns them.
        source: Where they came from, for error messages.
        key: Initialises a decoder or a fusion that the tensors lack, and any new head.
        new_head: Replace the head even if its number of classes fits.
        initial: The model's own, if it has been traced before.

    Returns:
        The variables, on the default device.
    """
    of_user = model.backbone.plain().is_users
    require(
        not (of_user and new_head), f"{source} has other classes, and your model's head is unknown"
    )
    initial = initial or InitialVariables(model)
    shapes = initial.shapes
    names, fresh = _names(model, tensors, shapes), _not_held(model, tensors, shapes, new_head)
    replaced = {names[path] for path in fresh}
    other_tasks = _DECODER_SCOPES - {path[1] for path in shapes}
    if not isinstance(model, Classifier):
        other_tasks |= {model.backbone.plain().head_name, "head.norm"}
    prefixes = tuple(f"{scope}." for scope in other_tasks)
    used = {n: a for n, a in tensors.items() if n not in replaced and not n.startswith(prefixes)}

    wanted = {path: (names[path], shapes[path].shape) for path in shapes if path not in fresh}
    arrays = jax.device_put(from_tensors(model, used, wanted, source))
    return traverse_util.unflatten_dict(arrays | initial(key, fresh))
