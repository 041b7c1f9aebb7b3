"""The benchmark's PyTorch versions do the same work as ours, and its command runs."""

import json
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest
import torch

from benchmarks import torch_fast, torch_versions
from gbgm_jax import masks, models

IMAGES = np.random.default_rng(0).integers(1, 256, (8, 224, 224, 3), np.uint8)
PLANES = torch.from_numpy(IMAGES).permute(0, 3, 1, 2).contiguous()


def test_gbgm_removes_the_same_blocks():
    expected = masks.apply(IMAGES, masks.gbgm(jax.random.key(0), IMAGES))
    np.testing.assert_array_equal(torch_versions.gbgm(PLANES).permute(0, 2, 3, 1), expected)


def test_the_reuse_image_holds_the_hidden_quarter():
    masked, reused = torch_versions.reuse(PLANES, (4, 16))
    np.testing.assert_array_equal(reused[..., 1::2, 1::2].flatten(), PLANES[masked == 0])
    assert (masked == 0).float().mean() == 0.25


def test_resnet_20_has_its_parameters():
    assert sum(p.numel() for p in torch_versions.cifar_resnet(20, 10).parameters()) == 269_722


@pytest.mark.parametrize(
    ("method", "options"), [("gbgm", {"block_size": 8, "stages": 2, "prob": 0.5}), ("cutout", {})]
)
def test_a_studys_methods_hide_as_much_as_ours(method, options):
    torch.manual_seed(0)
    images = np.random.default_rng(0).integers(1, 256, (2000, 32, 32, 3), np.uint8)
    planes = torch.from_numpy(images).permute(0, 3, 1, 2)
    hidden = torch_versions.network_inputs(planes, (0, 0, 0), (1, 1, 1), method) == 0
    keep = masks.MASKS[method](jax.random.key(0), images, **options)
    assert hidden.float().mean().item() == pytest.approx(1 - float(keep.mean()), abs=0.01)


def test_the_fast_network_trains_as_many_parameters():
    theirs = torch_fast.network(torch.randn(4, 3, 32, 32), 10).parameters()
    model = models.create("airbench_half", 10, image_size=32)
    ours = jax.eval_shape(model.init, jax.random.key(0), np.zeros((1, 32, 32, 3), np.float32))
    expected = sum(leaf.size for leaf in jax.tree.leaves(ours["params"]))
    assert sum(p.numel() for p in theirs if p.requires_grad) == expected


def test_the_command_writes_its_tables(photos, tmp_path):
    (tmp_path / "photos").mkdir()
    for path in photos[:3]:
        shutil.copy(path, tmp_path / "photos")
    flags = ["--small", "--suites=baselines,overhead,loaders,interfaces", f"--out={tmp_path}"]
    subprocess.run([sys.executable, "-m", "benchmarks", tmp_path / "photos", *flags], check=True)
    first = json.loads((tmp_path / "baselines.json").read_text())["results"][0]
    assert first["peers"]["albumentations"]["median"] > 0 < first["ours"]["jit"]["median"]
    assert "masked step" in (tmp_path / "overhead.md").read_text()
