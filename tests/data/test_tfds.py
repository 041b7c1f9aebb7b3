import importlib.util
import io
import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordWriter
from PIL import Image
from tensorboardX.record_writer import RecordWriter

from gbgm_jax.data import open_dataset
from gbgm_jax.data.layouts.records import ArrayRecordFiles
from gbgm_jax.errors import InputError
from gbgm_jax.train import train
from tests.helpers import noise, small_config

IMAGES = noise(12, 16, 16, 3)


class Swatches(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {
            "id": tfds.features.Scalar(np.int64),
            "image": tfds.features.Image(shape=(16, 16, 3)),
            "label": tfds.features.ClassLabel(names=["x", "y", "z"]),
        }
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, _):
        return {
            "train": self._generate_examples(range(9)),
            "validation": self._generate_examples(range(9, 12)),
            "test": iter([(0, {"id": 0, "image": self.png(0), "label": -1})]),
        }

    def _generate_examples(self, indices):
        for index in indices:
            yield index, {"id": index, "image": self.png(index), "label": index % 3}

    @staticmethod
    def png(index):
        buffer = io.BytesIO()
        Image.fromarray(IMAGES[index]).save(buffer, "png")
        return io.BytesIO(buffer.getvalue())


def prepare(data_dir):
    builder = Swatches(data_dir=data_dir, file_format="array_record")
    builder.download_and_prepare()
    return builder


def as_tfrecords(builder):
    """Rewrites the shards with TensorBoard's writer: TFDS's own needs TensorFlow."""
    from array_record.python.array_record_data_source import ArrayRecordDataSource  # noqa: PLC0415

    for shard in list(builder.data_path.glob("*.array_record-*")):
        records = ArrayRecordDataSource([str(shard)])
        writer = RecordWriter(str(shard).replace(".array_record-", ".tfrecord-"))
        for index in range(len(records)):
            writer.write(records[index])
        writer.close()
        shard.unlink()
    info = builder.data_path / "dataset_info.json"
    info.write_text(info.read_text().replace("array_record", "tfrecord"))


def opened(data_dir, source="tfds:swatches", **values):
    overrides = {"data.tfds_dir": str(data_dir)} | {f"data.{k}": v for k, v in values.items()}
    return open_dataset(small_config(source, overrides).data)


@pytest.mark.parametrize("form", ["array_record", "tfrecord"])
def test_a_prepared_set_reads_by_name_and_by_path(tmp_path, form):
    builder = prepare(tmp_path)
    if form == "tfrecord":
        as_tfrecords(builder)
    for source in ("tfds:swatches", builder.data_dir):
        dataset = opened(tmp_path, source)
        assert list(dataset.class_names) == ["x", "y", "z"]
        for split, indices in ((dataset.train, range(9)), (dataset.eval, range(9, 12))):
            read = {(im.tobytes(), label) for im, label in map(split.read, range(len(split)))}
            assert read == {(IMAGES[i].tobytes(), i % 3) for i in indices}


def test_training_streams_from_tfds(tmp_path):
    prepare(tmp_path)
    config = small_config("tfds:swatches", {"data.tfds_dir": str(tmp_path), "data.resident_mb": 0})
    assert train(config, tmp_path / "run")["metrics"]["count"] == 3
    assert "tensorflow" not in sys.modules


def test_an_unlabelled_split_is_an_error(tmp_path):
    prepare(tmp_path)
    with pytest.raises(InputError, match="label -1"):
        opened(tmp_path, eval_split="test").eval.read(0)


def test_a_cut_shard_is_named(tmp_path):
    builder = prepare(tmp_path)
    as_tfrecords(builder)
    shard = next(builder.data_path.glob("*train.tfrecord-*"))
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(InputError, match=f"{shard.name} is cut short"):
        opened(tmp_path)


def test_shards_are_not_kept_open(tmp_path):
    paths = [str(tmp_path / f"shard-{number}") for number in range(50)]
    for path in paths:
        writer = ArrayRecordWriter(path, "group_size:1")
        for record in range(2):
            writer.write(f"{path}/{record}".encode())
        writer.close()
    before, records = len(os.listdir("/dev/fd")), ArrayRecordFiles(paths)
    read = [records[index].decode() for index in range(len(records))]
    assert read == [f"{path}/{record}" for path in paths for record in range(2)]
    assert len(os.listdir("/dev/fd")) <= before
    os.truncate(paths[7], 100)
    with pytest.raises(InputError, match="shard-7 is damaged"):
        ArrayRecordFiles(paths)


def test_without_tensorflow_the_message_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install '\.\[tfds\]'"):
        opened(tmp_path, "tfds:cifar10")


def test_preparing_is_left_to_a_child_process(tmp_path, monkeypatch):
    commands = []

    def child(command, **_):
        commands.append(command)
        prepare(command[-1])
        return subprocess.CompletedProcess(command, 0)

    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: n == "tensorflow" or find_spec(n))
    monkeypatch.setattr(subprocess, "run", child)
    assert len(opened(tmp_path).train) == len(opened(tmp_path).train) == 9
    assert [command[-2:] for command in commands] == [["swatches", str(tmp_path)]]
