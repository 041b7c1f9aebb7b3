"""What a run is made from, besides its settings and its data: weights, and the user's own code."""

import functools
import hashlib
import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import flax
import jax
import jax.numpy as jnp

from gbgm_jax import masks, models
from gbgm_jax.augment.pipeline import is_mixing
from gbgm_jax.config import Settings
from gbgm_jax.config.settings import declared_keys
from gbgm_jax.data import DataOptions
from gbgm_jax.models.registry import is_users_model
from gbgm_jax.models.weights.hub import weight_files
from gbgm_jax.options import Use, is_users
from gbgm_jax.target import Target
from gbgm_jax.tasks.builders import backbone_options, users_function

Origin = dict[str, str]  # Hashes of one file or function.
# The keys that may name a function of the user's, each with the key of its arguments.
FUNCTION_KEYS = {
    "mask.name": "mask.options",
    "mix.name": "mix.options",
    "model.maskanynet.strategy": "",
}
_TRACED_BATCH, _TRACED_CLASSES = 8, 10


def origins_of(settings: Settings, classes: int) -> dict[str, Origin]:
    """The `Origin` of each deciding key that names a local file, or a function of the user's.

    `classes` is how many the data have.
    """
    keys, origins = declared_keys(), {}
    for name, value in settings.deciding().items():
        if name in FUNCTION_KEYS and is_users(value):
            arguments = settings.values.get(FUNCTION_KEYS[name])
            function = users_function(value, arguments)
            origins[name] = _of_function(function, _inputs_of(function, settings.data))
        elif name == "model.name" and is_users_model(value):
            origins[name] = of_model(settings, classes)
        elif Use.PATH in keys[name].use and Path(value).is_absolute():
            origins[name] = {"content": _of_files(weight_files(value))}
    return origins


def of_model(settings: Settings, classes: int) -> Origin:
    """The `Origin` of the user's own model that `settings` name: how it starts and computes."""
    options = backbone_options(settings) | {"maskanynet": False}  # Only her part counts.
    model = models.create(settings.model.name, classes, **options)

    def started(key: jax.Array, images: jax.Array) -> object:
        variables = model.init(key, images)
        trained = model.apply(variables, images, train=True, rngs={"dropout": key}, mutable=True)
        return trained, model.apply(variables, images)

    shape = (_TRACED_BATCH, *model.backbone.input_shape)
    hers = getattr(models.BACKBONES[settings.model.name], "args")[0]  # noqa: B009
    return _of_function(started, [jax.ShapeDtypeStruct(shape, jnp.float32)], hers)


def has_changed(before: Origin, now: Origin) -> bool:
    """Whether two origins differ.

    A function is known by the program that it traces to, so comments and its neighbours may
    change, but not what it calls. Other libraries give another program, and its file decides then.
    """
    if "content" in now:
        return before != now
    if not now["program"]:
        return before.get("source") != now["source"]
    if before.get("program") == now["program"]:
        return False
    return before.get("libraries") == now["libraries"] or before.get("source") != now["source"]


def _hash(parts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


@functools.cache
def _of_file(path: Path, size: int, changed: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _of_files(paths: Iterable[Path]) -> str:
    states = {path: path.stat() for path in paths if path.is_file()}
    return _hash(_of_file(path, state.st_size, state.st_ctime_ns) for path, state in states.items())


def _of_function(
    function: Callable[..., object], arrays: Sequence[jax.ShapeDtypeStruct], hers: Any = None
) -> Origin:
    """`function` takes a key and `arrays`. It is the user's own, or else calls `hers`."""
    hers = hers or function
    module = inspect.getmodule(inspect.unwrap(getattr(hers, "func", hers)))
    ours = sorted(Path(masks.__file__).parent.glob("*.py"))
    return {
        "program": _program(function, arrays),
        "source": _of_files([Path(getattr(module, "__file__", None) or "")]),
        "libraries": _hash(
            [jax.__version__, _of_files(ours)] + [flax.__version__] * (hers is not function)
        ),
    }


def _inputs_of(function: Callable[..., object], data: DataOptions) -> list[jax.ShapeDtypeStruct]:
    """What a mask, a reuse function or a mixing function takes after its key."""
    image = (*data.sides, data.channels)
    if not is_mixing(function):
        return [jax.ShapeDtypeStruct(image, jnp.uint8)]
    images = jax.ShapeDtypeStruct((_TRACED_BATCH, *image), jnp.uint8)
    return [images, jax.ShapeDtypeStruct((_TRACED_BATCH, _TRACED_CLASSES), jnp.float32)]


def _program(function: Callable[..., object], arrays: Sequence[jax.ShapeDtypeStruct]) -> str:
    """A hash of what `function` computes; nothing if it calls back into Python."""
    try:
        with Target("cpu").chosen():
            traced = jax.jit(lambda *given: function(*given)).trace(
                jax.eval_shape(jax.random.key, 0), *arrays
            )
            text = traced.lower(lowering_platforms=("cpu",)).as_text()
    except Exception:  # It is the user's own code, and the trainer reports how it fails.
        return ""
    return "" if re.search(r"python_\w*callback", text) else _hash([text])
