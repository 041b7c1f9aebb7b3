"""Knowing examples by their content, wherever their files lie and whatever they are called."""

import hashlib
import os
from collections.abc import Callable, Sequence

import numpy as np

from gbgm_jax.data.decode.images import distinct_pixels
from gbgm_jax.data.loader import spread_over
from gbgm_jax.data.parallel import CORES, with_progress
from gbgm_jax.data.sources import FileSource, Source, Stored, labels_of, unwrapped
from gbgm_jax.errors import InputError

# The most images, and the most bytes of them, for which each step is taken.
DECODED = (10_000, 32 << 20)
HASHED = (200_000, 2 << 30)
SAMPLED = 1000  # Past `HASHED`, this many examples of each split are hashed.
_GLIMPSE_BYTES, _CHUNK, _MOST_THREADS = 1 << 14, 128, 4

Measure = Callable[[Stored], int]  # Its result fits 64 bits, and is 0 if there is nothing to read.


def _key(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8]) if content else 0


def _content(part: str | bytes) -> bytes:
    if isinstance(part, bytes):
        return part
    with open(part, "rb", buffering=0) as file:
        return file.readall()


def _size(part: str | bytes) -> int:
    return len(part) if isinstance(part, bytes) else os.stat(part).st_size


def _image_size(stored: Stored) -> int:
    return _size(stored.image)


def _image(stored: Stored) -> int:
    return _key(_content(stored.image))


def _pixels(stored: Stored) -> int:
    try:
        return _key(distinct_pixels(str(stored.image)))
    except InputError:  # A TIFF may have bands, and can still be known by its file.
        return _image(stored) if str(stored.image).lower().endswith((".tif", ".tiff")) else 0


def _middle(stored: Stored) -> int:
    with open(stored.image, "rb", buffering=0) as file:
        file.seek(_size(stored.image) // 2)
        return _key(file.read(_GLIMPSE_BYTES))


def _file_name(stored: Stored) -> int:
    return _key(os.fsencode(os.path.basename(stored.image)))


def _labels(stored: Stored) -> int:
    return _key(b"\0".join(map(_content, stored.labels)))


def _label_sizes(stored: Stored) -> int:
    """Of label files, only the sizes. Labels that are at hand count in full."""
    parts = (part if isinstance(part, bytes) else b"%d" % _size(part) for part in stored.labels)
    return _key(b"\0".join(parts))


class Contents:
    """Measures examples on `workers` threads, each of them once."""

    def __init__(self, workers: int | None) -> None:
        self._workers = workers
        self._known: dict[tuple[Source, Measure], tuple[np.ndarray, np.ndarray]] = {}

    def _measured(self, how: Measure, source: Source, rows: np.ndarray | None = None) -> np.ndarray:
        whole, indices = unwrapped(source)
        indices = indices if rows is None else indices[rows]
        blank = np.zeros(len(whole), np.uint64), np.zeros(len(whole), bool)
        values, known = self._known.setdefault((whole, how), blank)
        wanted = indices[~known[indices]]

        def one(index: int) -> int:
            try:
                return how(whole.stored(index))
            except (OSError, InputError):  # Reading the example will name its file.
                return 0

        def chunk(start: int) -> list[int]:
            return list(map(one, wanted[start : start + _CHUNK].tolist()))

        starts = range(0, len(wanted), _CHUNK)
        # A few threads hide a slow disk's delays. More would only contend for the interpreter.
        workers = min(CORES if self._workers is None else self._workers, _MOST_THREADS)
        bar = with_progress("hashing", chunk, starts, workers, leave=False)
        for start, results in zip(starts, bar, strict=True):
            values[wanted[start : start + _CHUNK]] = np.array(results, np.uint64)
        known[wanted] = True
        return values[indices]

    def within(self, limits: tuple[int, int], sources: Sequence[Source]) -> bool:
        """Whether `sources` together have at most the images and the bytes in `limits`."""
        if sum(map(len, sources)) > limits[0]:
            return False
        total = 0.0
        for source in sources:  # A record's size is not known until it has been read.
            rows = None if on_disk(source) else spread_over(len(source), _CHUNK)
            total += self._measured(_image_size, source, rows).mean() * len(source)
        return total <= limits[1]

    def _decodes(self, sources: Sequence[Source]) -> bool:
        return all(map(on_disk, sources)) and self.within(DECODED, sources)

    def keys(self, source: Source) -> np.ndarray:
        """`[2, N]`: a key of each image's file, and of its pixels if the source is small, or 0."""
        files = self._measured(_image, source)
        pixels = self._measured(_pixels, source) if self._decodes([source]) else 0 * files
        return np.stack([files, pixels])

    def fingerprint(self, source: Source, whole: bool) -> tuple[str, str]:
        """A hash of the images, and one of the labels: of the `whole`, or of sizes and a sample."""
        rows = None if whole else spread_over(len(source), SAMPLED)
        digests = []
        for how, cheaply in ((_image, _image_size), (_labels, _label_sizes)):
            digest = hashlib.sha256(self._measured(how, source, rows).astype("<u8").tobytes())
            if not whole and how is _labels and isinstance(unwrapped(source)[0], FileSource):
                digest.update(labels_of(source).tobytes())
            elif not whole and on_disk(source):
                digest.update(self._measured(cheaply, source).astype("<u8").tobytes())
            elif not whole:
                digest.update(source.identity())
            digests.append(digest.hexdigest())
        return digests[0], digests[1]

    def count_shared(self, first: Source, second: Source) -> int:
        """How many images of `second` are copies of one in `first`. It reads every file."""
        how = _pixels if self._decodes([first, second]) else _image
        keys = self._measured(how, second)
        return int(np.isin(keys[keys != 0], self._measured(how, first)).sum())

    def copies(self, source: Source) -> tuple[np.ndarray, bool]:
        """Looks for identical images in `source`, and reads only the likely ones of a large set.

        Returns:
            Keys that are equal for copies, or 0; and whether every copy of a file is among them.
        """
        if self._decodes([source]):
            return self._measured(_pixels, source), True
        if self.within(HASHED, [source]) or not on_disk(source):
            return self._measured(_image, source), True
        marks = self._measured(_image_size, source)
        likely = _repeated(marks)
        complete = len(likely) <= HASHED[0]
        marks[likely] ^= self._measured(_middle if complete else _file_name, source, likely)
        likely = _repeated(marks)
        chosen = likely[np.argsort(marks[likely], kind="stable")][: HASHED[0]]
        keys = np.zeros(len(source), np.uint64)
        keys[chosen] = self._measured(_image, source, chosen)
        return keys, complete


def _repeated(values: np.ndarray) -> np.ndarray:
    _, numbers, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.flatnonzero(counts[numbers] > 1)


def on_disk(source: Source) -> bool:
    """Whether each image of `source` is a file of its own."""
    try:
        return isinstance(source.stored(0).image, str)
    except InputError:  # A database with a gap.
        return False
