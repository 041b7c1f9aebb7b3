"""What the reuse image adds to the masked one (MaskAnyNet's Tables 9 and 10)."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from gbgm_jax import masks
from gbgm_jax.augment.colour import grey, histograms
from gbgm_jax.data import Examples, FileSource
from gbgm_jax.masks.stitching import STRATEGIES
from gbgm_jax.streams import Stream
from gbgm_jax.tasks.builders import ReuseFunction
from gbgm_jax.train.devices import Devices
from gbgm_jax.train.evaluation import Evaluator
from gbgm_jax.train.trained import Trained
from gbgm_jax.trees import Batch, HostArrays, Variables

COLUMNS = {
    "original": "Entropy: original",
    "masked": "Entropy: masked",
    "reuse": "Entropy: reuse",
    "difference": "Entropy: reuse - masked",
    "cosine": "Cosine: reuse, original",
    "s": "S",
    "f": "F",
}
_BATCH_SIZE = 8


def entropy(image: jax.Array) -> jax.Array:
    """Shannon entropy, in bits, of one uint8 image's grey histogram."""
    counts = histograms(grey(image).astype(jnp.uint8))
    return jax.scipy.special.entr(counts / counts.sum()).sum() / np.log(2)


def similarity_score(cosine: jax.Array) -> jax.Array:
    """Our reconstruction of the paper's S, which is highest halfway between alike and unrelated."""
    return jnp.clip(1 - jnp.abs(cosine - 0.5) / 0.5, 0, 1)


def _measure(
    network: Trained,
    reuse: ReuseFunction,
    variables: Variables,
    batch: Batch,
) -> Batch:
    """Each of `COLUMNS` as `[image, strategy]`."""
    task, images = network.task, batch["image"]
    keys = jax.vmap(functools.partial(Stream.MASKS.key, network.settings.seed))(batch["place"])
    drawn = [jax.vmap(functools.partial(reuse, strategy=s))(keys, images) for s in STRATEGIES]
    keep, reused = (jnp.stack(arrays, axis=1) for arrays in zip(*drawn, strict=True))
    originals = images[:, None]

    together = jnp.concatenate([originals, reused], axis=1)
    flat = together.reshape(-1, *images.shape[1:])
    features = task.apply_to_images(variables, flat, method="features")
    features = features.reshape(*together.shape[:2], -1)
    features /= jnp.maximum(jnp.linalg.norm(features, axis=-1, keepdims=True), 1e-12)
    cosine = (features[:, :1] * features[:, 1:]).sum(-1)

    entropies = jax.vmap(jax.vmap(entropy))
    masked, reuse_entropy = entropies(masks.apply(originals, keep)), entropies(reused)
    difference, s = reuse_entropy - masked, similarity_score(cosine)
    original = jnp.broadcast_to(entropies(originals), cosine.shape)
    values = (original, masked, reuse_entropy, difference, cosine, s, (difference + s) / 2)
    return dict(zip(COLUMNS, values, strict=True))


def analyze(network: Trained, paths: Sequence[str], reuse: ReuseFunction) -> HostArrays:
    """Each of `COLUMNS` as `[image, strategy]`, for the files at `paths` under the mask `reuse`.

    Similarity is measured on the features of `network`. The masked image's holes are black.
    """

    source, resizer = network.scaled(FileSource.unlabelled(paths)), network.task.resizer

    def example(index: int, _: object) -> HostArrays:
        return {
            "image": resizer.read(source, index),
            "place": np.array(index, np.int32),
        }

    devices = Devices.first()
    measure = functools.partial(_measure, network, reuse)
    evaluator = Evaluator(measure, Examples(len(paths), example), devices, _BATCH_SIZE)
    return evaluator(devices.replicate(network.variables))


def markdown_table(values: HostArrays) -> str:
    """Means over the images, with their standard errors."""
    lines = [["Strategy", *COLUMNS.values()], ["---", *["---:"] * len(COLUMNS)]]
    for place, strategy in enumerate(STRATEGIES):
        columns = (values[name][:, place] for name in COLUMNS)
        lines.append([strategy, *map(_mean_and_error, columns)])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _mean_and_error(values: np.ndarray) -> str:
    if len(values) == 1:
        return f"{values[0]:.3f}"
    return f"{values.mean():.3f} ± {values.std(ddof=1) / np.sqrt(len(values)):.3f}"
