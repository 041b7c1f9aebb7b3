"""YOLO12-n against Ultralytics', on converted random weights. It is an oracle and nothing more."""

import os
import re
import tempfile
import types

import jax
import numpy as np
import pytest
import torch

from gbgm_jax import models
from gbgm_jax.models.weights.loading import load_tensors
from gbgm_jax.tasks.detection.yolo_loss import assign, yolo_loss
from parity.test_backbones import assert_match, calibrate, noise

# On import it would look for the network, and write its settings into the user's home.
_SETTINGS = tempfile.TemporaryDirectory()
os.environ |= {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": _SETTINGS.name}
os.environ.setdefault("OMP_NUM_THREADS", str(torch.get_num_threads()))

from ultralytics.nn.tasks import DetectionModel  # noqa: E402
from ultralytics.utils.loss import v8DetectionLoss  # noqa: E402

CLASSES, SIDE, HEAD_WIDTH = 7, 128, 32
IMAGES = noise(SIDE, SIDE)
LAYERS = {
    **{0: "down1.unit", 1: "down2.unit", 2: "stage2.c3k2", 3: "down3.unit", 4: "stage3.c3k2"},
    **{5: "down4.unit", 6: "stage4.a2c2f", 7: "down5.unit", 8: "stage5.a2c2f"},
    **{11: "yolo12.top_down.0", 14: "yolo12.top_down.1", 15: "yolo12.down.0"},
    **{17: "yolo12.bottom_up.0", 18: "yolo12.down.1", 20: "yolo12.bottom_up.1", 21: "yolo12"},
}
RULES = [
    (r"^yolo12\.cv2\.", "yolo12.sides."),
    (r"^yolo12\.cv3\.", "yolo12.head."),
    (r"((sides|head)\.\d)\.2\.", r"\1.out."),
    (r"(head\.\d\.\d)\.0\.", r"\1.spatial."),
    (r"(head\.\d\.\d)\.1\.", r"\1.channels."),
    (r"(c3k2\.m\.0|m\.0\.m\.\d)\.cv1", r"\1.first"),
    (r"(c3k2\.m\.0|m\.0\.m\.\d)\.cv2", r"\1.second"),
    (r"m\.0\.cv2", "m.0.beside"),
    (r"cv1", "enter"),
    (r"cv[23]", "leave"),
    (r"(c3k2|bottom_up\.1)\.m\.0", r"\1.mix"),
    (r"\.m\.(\d)\.m\.", r".mix.\1."),
    (r"mix\.m\.", "mix."),
    (r"\.m\.", ".mix."),
    (r"attn\.pe", "positions"),
    (r"attn\.", ""),
    (r"mlp\.0", "fc1"),
    (r"mlp\.1", "fc2"),
]


def with_our_names(reference):
    tensors = {}
    for key, tensor in reference.state_dict().items():
        _, layer, rest = key.split(".", 2)
        name = f"{LAYERS[int(layer)]}.{rest}"
        for pattern, replacement in RULES:
            name = re.sub(pattern, replacement, name)
        if tensor.ndim and ".dfl." not in name:
            tensors[name] = tensor.numpy()
    for name in list(tensors):
        if ".beside." in name:  # Ours is one layer for both halves.
            first = name.replace("beside", "enter")
            tensors[first] = np.concatenate([tensors[first], tensors.pop(name)])
        elif ".qkv." in name:  # Theirs has a query, a key and a value for each head in turn.
            order = np.arange(len(tensors[name])).reshape(-1, 3, HEAD_WIDTH).swapaxes(0, 1)
            tensors[name] = tensors[name][order.ravel()]
    return tensors


@pytest.fixture(scope="module")
def both():
    """Their model and its outputs, and ours' outputs."""
    torch.manual_seed(0)
    reference = DetectionModel("yolo12n.yaml", nc=CLASSES, verbose=False).eval()
    norms = [m for m in reference.modules() if isinstance(m, torch.nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(calibrate) for norm in norms]
    planes = torch.from_numpy(IMAGES).permute(0, 3, 1, 2)
    with torch.no_grad():
        for norm in norms:
            norm.weight += 0.2 * torch.randn_like(norm.weight) + 0.5
            norm.bias += 0.2 * torch.randn_like(norm.bias)
        for sides in reference.model[-1].cv2:  # Boxes of a few cells, as after training.
            sides[-1].bias -= 0.7 * torch.arange(16).repeat(4)
        reference(planes)
        for hook in hooks:
            hook.remove()
        theirs = reference(planes)

    model = models.create_detector("yolo12n", CLASSES, image_size=SIDE)
    variables = load_tensors(model, with_our_names(reference), "theirs", jax.random.key(0))
    return reference, theirs, jax.jit(model.apply)(variables, IMAGES)


def test_the_outputs(both):
    _, (decoded, raw), ours = both
    assert_match(np.asarray(ours["logits"]), raw["scores"].mT.numpy())
    centres, sides = np.split(decoded.mT.numpy()[..., :4], 2, -1)
    corners = np.concatenate([centres - sides / 2, centres + sides / 2], -1)
    assert_match(np.asarray(ours["boxes"]), corners, 0.02)


@pytest.mark.parametrize("seed", range(3))
def test_the_assignment_and_the_loss(both, seed):
    reference, (_, raw), ours = both
    rng = np.random.default_rng(seed)
    centres, sides = rng.uniform(35, 93, (2, 6, 2)), rng.uniform(11, 70, (2, 6, 2))
    boxes = np.float32(np.concatenate([centres - sides / 2, centres + sides / 2], -1))
    classes = rng.integers(CLASSES, size=(2, 6))

    reference.args = types.SimpleNamespace(box=7.5, cls=0.5, dfl=1.5)
    batch = {
        "batch_idx": torch.arange(2).repeat_interleave(6).float(),
        "cls": torch.tensor(classes).ravel().float(),
        "bboxes": torch.tensor(np.concatenate([centres, sides], -1) / SIDE).reshape(-1, 4).float(),
    }
    assigned, _, expected = v8DetectionLoss(reference).get_assigned_targets_and_loss(raw, batch)

    points, strides = ours["points"], ours["strides"]
    outputs = {key: ours[key] for key in ("logits", "boxes", "bins")}
    every = jax.jit(jax.vmap(assign, (0, 0, None, 0, 0, None)))
    owners, targets = every(ours["logits"], ours["boxes"], points, boxes, classes, 16)
    positive = assigned[0].numpy()
    assert positive.sum() > 60
    np.testing.assert_array_equal(targets > 0, positive)
    np.testing.assert_array_equal(owners[positive], assigned[1].numpy()[positive])

    every = jax.jit(jax.vmap(yolo_loss, (0, None, None, 0, 0)))
    terms, weights = every(outputs, points, strides, boxes, classes)
    found = [terms[name].sum() / weights.sum() for name in ("box_loss", "class_loss", "dfl_loss")]
    np.testing.assert_allclose(found, list(expected.values()), rtol=2e-3)
