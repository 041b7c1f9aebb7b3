"""Random access to a prepared TFDS directory, as ArrayRecord or TFRecord, with no TensorFlow."""

import contextlib
import dataclasses
import functools
import io
import os
import sys
from array import array
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image
from tensorflow_datasets.core import DatasetInfo
from tensorflow_datasets.proto import tf_example_pb2, tf_feature_pb2

from gbgm_jax.data.decode.images import decode
from gbgm_jax.data.sources import Encoded, Stored
from gbgm_jax.errors import InputError, require
from gbgm_jax.extras import import_extra
from gbgm_jax.progress import progress_bar

# A TFRecord is its length (8 bytes), a checksum (4), the payload and another checksum (4).
_HEADER_BYTES, _FOOTER_BYTES = 12, 4


class Shards:
    """The records in the files at `paths`, which hold `counts` each, as one sequence of bytes.

    Each read opens its file and closes it, as ImageNet has as many as a process may keep open.
    """

    def __init__(self, paths: Sequence[str], counts: Sequence[int]) -> None:
        self._paths = paths
        self._starts = np.cumsum([0, *counts])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, index: int) -> bytes:
        shard = int(np.searchsorted(self._starts, index, side="right")) - 1
        return self._read(shard, int(index - self._starts[shard]))

    def _read(self, shard: int, place: int) -> bytes:
        raise NotImplementedError


class ArrayRecordFiles(Shards):
    """Shards in the ArrayRecord format, which has an index of its own."""

    def __init__(self, paths: Sequence[str]) -> None:
        counts = []
        for path in progress_bar("indexing", iterable=paths):
            with _array_record(path) as reader:
                counts.append(reader.num_records())
        super().__init__(paths, counts)

    def _read(self, shard: int, place: int) -> bytes:
        with _array_record(self._paths[shard]) as reader:
            return reader.read([place])[0]


@contextlib.contextmanager
def _array_record(path: str) -> Iterator[Any]:
    require(
        sys.platform != "win32",
        f"{path} is an ArrayRecord file, and array-record has no build for Windows; "
        "use the set in TFRecord form, or use WSL",
    )
    module = import_extra("array_record.python.array_record_module", "records", f"reading {path}")
    no_readahead = "readahead_buffer_size:0"  # Each reader fetches just one record.
    reader = module.ArrayRecordReader(path, no_readahead, file_reader_buffer_size=1 << 15)
    try:
        with contextlib.closing(reader):  # It reports a file that it could not open on closing.
            yield reader
    except RuntimeError as error:
        raise InputError(f"{path} is damaged, or is not an ArrayRecord file") from error


class TFRecordFiles(Shards):
    """Shards in the TFRecord format. It has no index, so one is built from the headers."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._offsets = [_offsets(path) for path in progress_bar("indexing", iterable=paths)]
        super().__init__(paths, [len(offsets) - 1 for offsets in self._offsets])

    def _read(self, shard: int, place: int) -> bytes:
        start, stop = self._offsets[shard][place : place + 2]
        with open(self._paths[shard], "rb", buffering=0) as file:
            file.seek(start)
            return file.read(stop - start)[_HEADER_BYTES:-_FOOTER_BYTES]


def _offsets(path: str) -> np.ndarray:
    """Where each record starts, and then the file's end."""
    offsets, size = array("q", [0]), os.path.getsize(path)
    with open(path, "rb", buffering=0) as file:
        while offsets[-1] + _HEADER_BYTES <= size:
            file.seek(offsets[-1])
            length = int.from_bytes(file.read(8), "little")
            offsets.append(offsets[-1] + _HEADER_BYTES + min(length, size) + _FOOTER_BYTES)
    require(offsets[-1] == size, f"{path} is cut short, or is not a TFRecord file")
    return np.array(offsets)


def open_records(info: DatasetInfo, split: str) -> Shards:
    """The records of `split`, by TFDS's name for it, in the set that `info` describes."""
    paths = [os.fspath(path) for path in info.splits[split].filepaths]
    for path in paths:
        require(os.path.isfile(path), f"the TFDS shard {path} is missing")
    form = info.file_format.value if info.file_format else "tfrecord"
    readers = {"array_record": ArrayRecordFiles, "tfrecord": TFRecordFiles}
    require(form in readers, f"{info.data_dir} is in {form} form; use ArrayRecord or TFRecord")
    records, expected = readers[form](paths), info.splits[split].num_examples
    require(
        len(records) == expected,
        f"{info.data_dir} has {len(records)} {split} records but should have {expected}",
    )
    return records


def features_of(record: bytes) -> Mapping[str, tf_feature_pb2.Feature]:
    """The features in a serialised `tf.train.Example`, by name."""
    return tf_example_pb2.Example.FromString(record).features.feature


def file_of(feature: tf_feature_pb2.Feature) -> io.BytesIO:
    """The encoded file that an image's feature holds."""
    return io.BytesIO(feature.bytes_list.value[0])


@dataclasses.dataclass(frozen=True, eq=False)
class RecordSource(Encoded):
    """Classified images in `records`, under `image_key` and `label_key`, named after `split`."""

    split: str
    records: Shards
    image_key: str
    label_key: str
    num_classes: int

    def __len__(self) -> int:
        return len(self.records)

    def name(self, index: int) -> str:
        return f"{self.split}/{index}"

    @functools.cached_property
    def labels(self) -> np.ndarray:
        """Every example's class number. Finding them reads every record."""
        indices = progress_bar("reading labels", iterable=range(len(self)), leave=False)
        found = (features_of(self.records[index])[self.label_key] for index in indices)
        return np.array([feature.int64_list.value[0] for feature in found])

    def read(self, index: int, at_least: int | None = None) -> tuple[Image.Image, int]:
        features = features_of(self.records[index])
        label = features[self.label_key].int64_list.value[0]
        name, last = self.name(index), self.num_classes - 1
        require(0 <= label <= last, f"{name} has the label {label}, outside 0 to {last}")
        return decode(file_of(features[self.image_key]), name, at_least, self.scaling), label

    def stored(self, index: int) -> Stored:
        features = features_of(self.records[index])
        label = features[self.label_key].int64_list.value[0]
        return Stored(features[self.image_key].bytes_list.value[0], (str(label).encode(),))

    def identity(self) -> bytes:
        return self.name(len(self)).encode()
