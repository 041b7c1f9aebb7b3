"""One seed gives one run, whatever the method, the workers or the devices."""

import functools

import chex
import jax
import numpy as np
import pytest
from PIL import Image

from gbgm_jax.data.loader import shuffled_indices
from gbgm_jax.train.step import training_inputs
from tests.helpers import noise, small_trainer


def inputs_of(source, steps, overrides):
    """What the network is given, as `[step, row, ...]`."""
    trainer = small_trainer(source, overrides)
    devices = trainer.devices
    prepare = devices.map(functools.partial(training_inputs, trainer.task, 0, progress=1.0))
    batches = [
        devices.unshard(prepare(devices.replicate(np.int32(step)), batch, rows))
        for step, (batch, rows) in zip(steps, trainer.feed.shuffled(0, steps), strict=True)
    ]
    return jax.tree.map(lambda *arrays: np.stack(arrays), *batches)


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    root = tmp_path_factory.mktemp("copies")
    for name in ("train/a", "train/b", "val/a"):
        (root / name).mkdir(parents=True)
        for index in range(8):
            Image.fromarray(noise(24, 24, 3)).save(root / name / f"{index}.png")
    return root


def test_alternate_flips_show_each_image_from_both_sides(folder):
    plain = {"augment.crop": "none", "mask.name": "none", "train.batch_size": 8}
    plain |= {"augment.alternate_flips": True}
    images, seen = (
        np.concatenate(inputs_of(folder, range(9), plain | {"augment.flip": flip})["image"])
        for flip in (False, True)
    )
    mirrored = (seen == images[:, :, ::-1]).all((1, 2, 3))
    np.testing.assert_array_equal((seen == images).all((1, 2, 3)), ~mirrored)
    by_image = np.argsort(shuffled_indices(0, 24, np.arange(72)).reshape(3, 24))
    first, second, third = np.take_along_axis(mirrored.reshape(3, 24), by_image, 1)
    assert 0 < first.sum() < 24
    np.testing.assert_array_equal([second, third], [~first, first])


@pytest.mark.parametrize("crop", ["pad", "resized"])
def test_workers_devices_and_streaming_change_nothing(copies, crop):
    common = {"augment.crop": crop, "mask.name": "cutout", "train.batch_size": 16}
    common |= {"augment.alternate_flips": crop == "pad"}
    first = inputs_of(copies, range(3), common | {"data.workers": 0})
    other = {"data.workers": 4, "train.devices": 4, "data.resident_mb": 0}
    chex.assert_trees_all_equal(first, inputs_of(copies, range(3), common | other))
    resumed = inputs_of(copies, range(2, 3), common | {"train.devices": 2})
    np.testing.assert_array_equal(resumed["image"][0], first["image"][2])
    holes = (first["image"] == 0).all(-1).reshape(48, -1)
    assert len(np.unique(holes, axis=0)) > 36
    assert len(np.unique(first["unmasked"].reshape(48, -1), axis=0)) > 20


def test_each_epoch_is_a_new_order_of_all_examples():
    order = shuffled_indices(0, 8, np.arange(24)).reshape(3, 8)
    np.testing.assert_array_equal(np.sort(order), np.tile(np.arange(8), (3, 1)))
    assert len(np.unique(order, axis=0)) == 3
    np.testing.assert_array_equal(order.ravel()[5:], shuffled_indices(0, 8, np.arange(5, 24)))
    assert (order.ravel() != shuffled_indices(1, 8, np.arange(24))).any()


@pytest.mark.parametrize("method", [{"mask.name": "gridmask"}, {"model.maskanynet.enabled": True}])
def test_methods_share_weights_order_crops_and_flips(folder, method):
    plain, masked = (inputs_of(folder, range(4), m) for m in ({"mask.name": "none"}, method))
    for key in ("unmasked", "label"):
        np.testing.assert_array_equal(plain[key], masked[key])
    assert (plain["image"] != masked["image"]).any()
    first, second = (
        dict(jax.tree.leaves_with_path(small_trainer(folder, m).initial_state(0).variables))
        for m in ({}, method)
    )
    for path, weights in first.items():
        np.testing.assert_array_equal(weights, second[path])
