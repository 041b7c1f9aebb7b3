import importlib.util
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from array_record.python.array_record_module import ArrayRecordWriter
from tensorboardX.record_writer import RecordWriter

from gbgm_jax.data import open_dataset
from gbgm_jax.data.layouts.records import ArrayRecordFiles
from gbgm_jax.errors import InputError
from gbgm_jax.train import train
from tests.data.swatches import IMAGES, Swatches
from tests.helpers import ROOT, small_config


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


def test_a_drawn_split_is_stratified(tmp_path):
    prepare(tmp_path)
    for seed in range(8):
        held = opened(tmp_path, eval_split="holdout", split_seed=seed).eval
        assert sorted(held.read(index)[1] for index in range(len(held))) == [0, 1, 2]


def test_training_streams_from_tfds(tmp_path):
    prepare(tmp_path)
    config = small_config("tfds:swatches", {"data.tfds_dir": str(tmp_path), "data.resident_mb": 0})
    assert train(config, tmp_path / "run")["metrics"]["count"] == 3


def test_reading_does_not_import_tensorflow(tmp_path):
    prepare(tmp_path / "array_record")
    as_tfrecords(prepare(tmp_path / "tfrecord"))
    (tmp_path / "tensorflow").mkdir()
    (tmp_path / "tensorflow/__init__.py").write_text("open('imported', 'w').close()")
    code = """
import importlib.util, os
from gbgm_jax.data import open_dataset
from gbgm_jax.data.options import DataOptions

assert importlib.util.find_spec("tensorflow").origin.startswith(os.getcwd())
for folder in ("array_record", "tfrecord"):
    open_dataset(DataOptions(source="tfds:swatches", tfds_dir=folder)).train.read(0)
"""
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT)])}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=env, check=True)
    assert not (tmp_path / "imported").exists()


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


@pytest.fixture
def child_knows_the_sets(tmp_path, monkeypatch):
    """TFDS prepares these sets without TensorFlow, so only the check for it is answered here."""
    (tmp_path / "sitecustomize.py").write_text("import swatches")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(ROOT / "tests/data")]))
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: n == "tensorflow" or find_spec(n))


@pytest.mark.usefixtures("child_knows_the_sets")
def test_a_child_process_prepares_a_set_once(tmp_path, capfd):
    for _ in range(2):
        source = opened(tmp_path / "sets").train
        read = {(image.tobytes(), label) for image, label in map(source.read, range(len(source)))}
        assert read == {(IMAGES[i].tobytes(), i % 3) for i in range(9)}
    assert capfd.readouterr().err.count("preparing swatches") == 1
    assert list((tmp_path / "sets").rglob("*train.array_record-*"))


@pytest.mark.usefixtures("child_knows_the_sets")
def test_a_failed_preparation_gives_its_reason_in_one_line(tmp_path, capfd):
    with pytest.raises(InputError, match="could not prepare faulty"):
        opened(tmp_path / "sets", "tfds:faulty")
    printed = capfd.readouterr().err
    assert "OSError: the archive is gone\n" in printed and "Traceback" not in printed


def test_windows_reads_tfrecords_and_explains_array_records(tmp_path, monkeypatch):
    prepare(tmp_path / "array_record")
    as_tfrecords(prepare(tmp_path / "tfrecord"))
    monkeypatch.setattr("gbgm_jax.data.layouts.records.sys", SimpleNamespace(platform="win32"))
    monkeypatch.delattr(os, "pread")
    assert opened(tmp_path / "tfrecord").train.read(0)[0].size == (16, 16)
    with pytest.raises(InputError, match="no build for Windows"):
        opened(tmp_path / "array_record")
