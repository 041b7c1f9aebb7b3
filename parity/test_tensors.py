"""The masks on PyTorch's tensors."""

import datasets
import jax
import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset

from gbgm_jax import data, masks
from gbgm_jax.data.memory import in_memory
from gbgm_jax.errors import InputError
from gbgm_jax.masks import pytorch

PIXELS = np.random.default_rng(0).integers(1, 256, (4, 32, 48, 3), np.uint8)
IMAGES = torch.from_numpy(PIXELS).permute(0, 3, 1, 2)


@pytest.mark.parametrize("name", masks.MASKS)
def test_a_mask_on_tensors_is_the_mask_on_arrays(name):
    keep = masks.MASKS[name](jax.random.key(7), PIXELS, prob=0.9)
    found = pytorch.masked(IMAGES, masks.MASKS[name], seed=7, prob=0.9)
    np.testing.assert_array_equal(found.permute(0, 2, 3, 1), masks.apply(PIXELS, keep))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_floats_keep_their_type_and_their_gradient(dtype):
    images = (IMAGES / 255).to(dtype).requires_grad_()
    hidden = pytorch.masked(images, seed=0, ratio=0.25)
    hidden.sum().backward()
    assert hidden.dtype == dtype
    assert images.grad.float().mean() == pytest.approx(0.75, abs=0.03)


def in_the_worker(items):
    return pytorch.masked(torch.stack([image for (image,) in items]), seed=0)


def test_it_follows_a_forked_loader_and_refuses_to_run_inside_one():
    options = {"batch_size": 2, "num_workers": 1, "multiprocessing_context": "fork", "timeout": 60}
    for step, (batch,) in enumerate(DataLoader(TensorDataset(IMAGES), **options)):
        assert (pytorch.masked(batch, seed=step) == 0).any()
    with pytest.raises(InputError, match="can hang in a forked worker"):
        list(DataLoader(TensorDataset(IMAGES), collate_fn=in_the_worker, **options))


def test_a_pytorch_data_set_is_the_same_as_its_arrays():
    labels = torch.tensor([0, 1, 1, 0])
    options = data.DataOptions(source="memory", val_fraction=0.5)
    sets = (in_memory(TensorDataset(IMAGES / 255, labels)), data.from_arrays(PIXELS, labels))
    first, second = (data.open_dataset(options, given=one.found).train.read(1) for one in sets)
    assert (first[0].tobytes(), first[1]) == (second[0].tobytes(), second[1])


def test_a_hugging_face_data_set_is_the_same_as_its_arrays_and_names_its_classes():
    labels, names = [0, 1, 1, 0], ["dog", "cat"]
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=names))
    columns = {"image": [Image.fromarray(np.asarray(image)) for image in PIXELS], "label": labels}
    theirs = in_memory(datasets.Dataset.from_dict(columns, features))
    options = data.DataOptions(source="memory", val_fraction=0.5)
    first, second = (
        data.open_dataset(options, given=one.found)
        for one in (theirs, data.from_arrays(PIXELS, labels))
    )
    assert list(first.class_names) == names
    for index in range(len(second.train)):
        (image, label), expected = first.train.read(index), second.train.read(index)
        assert (image.tobytes(), label) == (expected[0].tobytes(), expected[1])
