import json

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import save_file

from gbgm_jax.errors import InputError
from gbgm_jax.models.weights.loading import read_tensors

SHARDS = {
    "a.weight": "model-00001-of-00002.safetensors",
    "b.bias": "model-00002-of-00002.safetensors",
}
INDEX = "model.safetensors.index.json"


@pytest.fixture
def sharded(tmp_path):
    for name, shard in SHARDS.items():
        save_file({name: np.ones(2, np.float32)}, tmp_path / shard)
    (tmp_path / INDEX).write_text(json.dumps({"weight_map": SHARDS}))
    return tmp_path


@pytest.mark.parametrize("given", ["", INDEX, SHARDS["b.bias"]])
def test_shards_are_read_as_one_set(sharded, given):
    assert read_tensors(str(sharded / given)).keys() == SHARDS.keys()


def test_shards_come_from_the_hub(sharded, monkeypatch):
    def download(source, filename, local_files_only):
        if not (sharded / filename).exists():
            raise huggingface_hub.errors.EntryNotFoundError(filename)
        return sharded / filename

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert read_tensors("someone/sharded").keys() == SHARDS.keys()


@pytest.mark.parametrize("missing", [INDEX, SHARDS["a.weight"]])
def test_a_missing_part_is_named(sharded, missing):
    (sharded / missing).unlink()
    with pytest.raises(InputError, match=f"{missing} (is missing|does not exist)"):
        read_tensors(str(sharded))


def test_an_index_cannot_lead_out_of_its_folder(sharded):
    (sharded / INDEX).write_text(json.dumps({"weight_map": {"a": "../other.safetensors"}}))
    with pytest.raises(InputError, match="outside its folder"):
        read_tensors(str(sharded))


@pytest.mark.parametrize("error", [RuntimeError("CAS service error"), Exception("peer closed")])
def test_a_broken_download_is_one_line(monkeypatch, error):
    def download(source, filename, local_files_only):
        raise error

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(InputError, match=r"cannot download model\.safetensors of someone/net"):
        read_tensors("someone/net")


def test_a_file_that_is_cut_short_is_named(sharded):
    shard = sharded / SHARDS["b.bias"]
    shard.write_bytes(shard.read_bytes()[:-3])
    with pytest.raises(InputError, match=f"{shard.name} is cut short"):
        read_tensors(str(sharded))
