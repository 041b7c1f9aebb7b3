"""Loading pretrained weights, with no PyTorch."""

import os
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util

from gbgm_jax.errors import InputError, require
from gbgm_jax.models.heads.classifier import Classifier
from gbgm_jax.models.heads.detectors import DETECTORS
from gbgm_jax.models.heads.mae import MAE
from gbgm_jax.models.heads.segmenter import DECODERS
from gbgm_jax.models.network import FUSION, REUSE, Network, plain_path
from gbgm_jax.models.registry import NETWORKS, create
from gbgm_jax.models.weights.cards import Card, read_card
from gbgm_jax.models.weights.hub import weight_files
from gbgm_jax.models.weights.renaming import Tensors, from_transformers
from gbgm_jax.models.weights.tensors import from_tensors, tensor_name
from gbgm_jax.trees import Variables

_DECODER_SCOPES = {"decoder", "adcd", "dct", *DECODERS, *DETECTORS}


def pretrained(
    source: str | os.PathLike[str],
    *,
    name: str = "",
    num_classes: int | None = None,
    key: jax.Array | None = None,
    **options: Any,
) -> tuple[Network, Variables]:
    """A model and its variables, from a Hugging Face id, an export, or a safetensors file.

    Args:
        source: `read_card(source).preprocessing` says how to prepare its inputs.
        name: The architecture, for a file with no `config.json` beside it.
        num_classes: A count other than the weights' gets a new head. With one, an MAE's encoder
            becomes a classifier.
        key: Initialises what the weights do not hold; by default, the key of seed 0.
        **options: As for `create`.
    """
    source = os.fspath(source)
    card, tensors = read_card(source), read_tensors(source)
    name = architecture(source, card, name)
    require(card.task in NETWORKS, f"cannot load {source}: no network for the task {card.task!r}")
    build, decoder = NETWORKS[card.task], card.decoder
    held = build(name, card.num_classes or 1, **decoder | card.options)
    if isinstance(held, MAE) and num_classes:
        build, decoder = create, {}
    elif isinstance(held, Classifier) and not num_classes:
        head = f"{held.backbone.plain().head_name}.weight"
        require(head in tensors, f"{source} has no head ({head}); give num_classes")
        num_classes = len(tensors[head])
    model = build(name, num_classes or card.num_classes, **decoder | card.options | options)
    return model, load_tensors(model, tensors, source, jax.random.key(0) if key is None else key)


def architecture(source: str, card: Card, name: str) -> str:
    require(name or card.name, f"{source} has no config.json, so the model's name must be given")
    require(
        not (name and card.name) or name == card.name,
        f"{source} holds a {card.name}, not a {name}; set model.name and model.pretrained together",
    )
    return name or card.name


def read_tensors(source: str) -> Tensors:
    tensors: Tensors = {}
    for path in weight_files(source):
        require(path.is_file(), f"{path} does not exist")
        try:
            tensors |= safetensors.numpy.load_file(path)
        except safetensors.SafetensorError as error:
            raise InputError(f"{path} is cut short or not a safetensors file ({error})") from error
    return from_transformers(tensors)


def load_tensors(
    model: Network, tensors: Tensors, source: str, key: jax.Array, new_head: bool = False
) -> Variables:
    """Fills the variables from `tensors`, and passes over the layers of other tasks.

    `key` makes a decoder that the tensors lack, and a head for another number of classes.
    """
    side = model.backbone.image_size

    def initial(key: jax.Array) -> dict[tuple[str, ...], Any]:
        return traverse_util.flatten_dict(model.init(key, np.zeros((1, side, side, 3), np.float32)))

    shapes = jax.eval_shape(initial, key)
    # A plain model's weights fill both of MaskAnyNet's branches, and leave its fusion to `key`.
    grafting = not any({REUSE, FUSION} & set(name.split(".")) for name in tensors)
    names = {p: tensor_name(model, plain_path(p) if grafting else p) for p in shapes}
    heads = {path for path in shapes if "head" in ".".join(path).split(".")}
    fitting = [tensors[names[p]].size == shapes[p].size for p in heads if names[p] in tensors]
    absent = _DECODER_SCOPES - {name.partition(".")[0] for name in tensors}
    fresh = {path for path in shapes if path[1] in absent or (grafting and FUSION in path)}
    if new_head or not (fitting and all(fitting)):
        fresh |= heads
    unused = {names[path] for path in fresh}
    others = _DECODER_SCOPES - {path[1] for path in shapes}
    if not isinstance(model, Classifier):
        others.add(model.backbone.plain().head_name)
    prefixes = tuple(f"{scope}." for scope in others)
    tensors = {n: a for n, a in tensors.items() if n not in unused and not n.startswith(prefixes)}
    wanted = {p: (names[p], a.shape) for p, a in shapes.items() if p not in fresh}
    arrays: dict[tuple[str, ...], Any] = jax.device_put(
        from_tensors(model, tensors, wanted, source)
    )
    if fresh:  # Under jit, the variables that are not asked for are never computed.
        arrays |= jax.jit(lambda key: {p: a for p, a in initial(key).items() if p in fresh})(key)
    return dict(traverse_util.unflatten_dict(arrays))
