"""Logistic regression on a frozen network's features, which are computed once."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import scipy

from gbgm_jax.data import Examples
from gbgm_jax.data.loader import in_padded_batches
from gbgm_jax.errors import require
from gbgm_jax.progress import progress_bar
from gbgm_jax.streams import Stream

_BATCH, _MOST_BYTES = 32, 4 << 30
_CHOICES = (0.001, 0.01, 0.1, 1.0)  # Of scikit-learn's C.
_HELD_OUT = 0.2
_ROWS_AT_ONCE, _MOST_ITERATIONS = 8192, 500


class Linear(NamedTuple):
    """A head: its logits are `features @ kernel + bias`. `c` is what it was fitted with."""

    kernel: np.ndarray
    bias: np.ndarray
    c: float

    def logits(self, features: np.ndarray) -> np.ndarray:
        """`[N, classes]`, for `[N, C]` `features`."""
        return features @ self.kernel + self.bias


def features_of(
    examples: Examples, function: Callable[[jax.Array], jax.Array], workers: int | None
) -> np.ndarray:
    """Runs `function` on batches of the images of `examples`, and returns its `[N, C]` rows."""
    size, features = min(_BATCH, examples.count), np.zeros((0, 0), np.float32)
    batches = in_padded_batches(examples, size, workers)
    total = math.ceil(examples.count / size)
    for step, batch in enumerate(progress_bar("features", iterable=batches, total=total)):
        rows = np.asarray(function(batch["image"]), np.float32)
        if not step:
            require(
                examples.count * rows[0].nbytes <= _MOST_BYTES,
                "a probe keeps at most 4 GiB of features; set data.train_limit",
            )
            features = np.empty((total * size, rows.shape[1]), np.float32)
        features[step * size : (step + 1) * size] = rows
    require(np.isfinite(features).all(), "the network's features are not finite")
    return features[: examples.count]


def fit_linear(features: np.ndarray, labels: np.ndarray, classes: int, c: float = 0.0) -> Linear:
    """Fits a head on standardised features, and returns it for the features as they are.

    Args:
        features: `[N, C]`.
        labels: `[N]` class numbers, below `classes`.
        classes: The number of logits.
        c: As scikit-learn's `C`: the weight of the summed loss against half the kernel's squared
            norm. With 0, it is chosen by the loss on a fifth of the rows.
    """
    mean, deviation = features.mean(0, np.float64), features.std(0, np.float64)
    deviation[deviation < 1e-6] = 1
    standard = (features - np.float32(mean)) / np.float32(deviation)
    start = np.zeros((features.shape[1] + 1, classes))  # The last row is the bias.
    if not c:
        c, start = _chosen(standard, labels, start)
    fitted = _minimised(standard, labels, c, start)
    kernel = fitted[:-1] / deviation[:, None]
    return Linear(kernel.astype(np.float32), (fitted[-1] - mean @ kernel).astype(np.float32), c)


def _chosen(rows: np.ndarray, labels: np.ndarray, start: np.ndarray) -> tuple[float, np.ndarray]:
    order = Stream.SPLIT.generator(0).permutation(len(labels))
    held, kept = np.split(order, [math.ceil(_HELD_OUT * len(labels))])
    fits = {}
    for c in _CHOICES:
        fits[c] = start = _minimised(rows[kept], labels[kept], c, start)
    best = min(fits, key=lambda c: _summed_loss(fits[c], rows[held], labels[held])[0])
    return best, fits[best]


def _summed_loss(
    weights: np.ndarray, rows: np.ndarray, labels: np.ndarray
) -> tuple[float, np.ndarray]:
    """The cross-entropy, and its gradient."""
    total, gradient, kernel = 0.0, np.zeros_like(weights), weights[:-1].astype(np.float32)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part, wanted = rows[start : start + _ROWS_AT_ONCE], labels[start : start + _ROWS_AT_ONCE]
        right = np.arange(len(part)), wanted
        log_chances = scipy.special.log_softmax(part @ kernel + weights[-1], axis=1)
        total -= log_chances[right].sum()
        errors = np.exp(log_chances).astype(np.float32)
        errors[right] -= 1
        gradient += np.vstack([part.T @ errors, errors.sum(0)])
    return total, gradient


def _minimised(rows: np.ndarray, labels: np.ndarray, c: float, start: np.ndarray) -> np.ndarray:
    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(start.shape)
        total, gradient = _summed_loss(weights, rows, labels)
        gradient[:-1] += weights[:-1] / c
        return total + np.square(weights[:-1]).sum() / (2 * c), gradient.ravel()

    options = {"maxiter": _MOST_ITERATIONS}
    found = scipy.optimize.minimize(
        objective, start.ravel(), method="L-BFGS-B", jac=True, options=options
    )
    return found.x.reshape(start.shape)
