"""Checkpoints whose size is read from their own config."""

import jax
import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image
from torch import nn

from gbgm_jax import models
from gbgm_jax.models.weights.cards import Card, Preprocessing
from gbgm_jax.models.weights.export import export
from parity.test_backbones import assert_match, converted, noise, ours, prepared, randomised, theirs

CLOSE = 1e-4


def assert_prepared_alike(source, photos):
    processor = transformers.AutoImageProcessor.from_pretrained(source)
    expected = processor([Image.open(p).convert("RGB") for p in photos], return_tensors="pt")
    images = prepared(source, photos)
    # Where a margin is odd, their crop may start a pixel before ours, which is timm's.
    gaps = np.abs(images - expected.pixel_values.numpy().transpose(0, 2, 3, 1)).mean((1, 2, 3))
    assert np.median(gaps) < 1e-2
    return images


def test_dinov2_on_photos(photos):
    source = "facebook/dinov2-small"
    images = assert_prepared_alike(source, photos)
    with torch.no_grad():
        reference = transformers.AutoModel.from_pretrained(source).eval()
        expected = reference(torch.from_numpy(images).permute(0, 3, 1, 2)).pooler_output.numpy()
    model, variables = models.pretrained(source, num_classes=2)
    features = jax.jit(lambda *inputs: model.apply(*inputs, method="features"))(variables, images)
    assert models.read_card(source).name == "vit_small_patch14_dinov2"
    assert_match(np.asarray(features), expected, CLOSE)


def test_the_transformers_resnet_on_photos(photos):
    source = "microsoft/resnet-50"
    images = assert_prepared_alike(source, photos)
    reference = transformers.AutoModelForImageClassification.from_pretrained(source)
    assert_match(ours(*models.pretrained(source), images), theirs(reference, images), CLOSE)


@pytest.mark.parametrize("name", ["convnext_atto.d2_in1k", "deit_tiny_patch16_224.fb_in1k"])
def test_timm_checkpoints_load_and_go_back(name, photos, tmp_path):
    source = f"timm/{name}"
    images, (model, variables) = prepared(source, photos), models.pretrained(source)
    logits = ours(model, variables, images)
    assert_match(logits, theirs(timm.create_model(f"hf-hub:{source}", True), images), CLOSE)
    export(tmp_path, model, variables, Card(models.read_card(source).name, Preprocessing(224)))
    assert_match(logits, theirs(timm.create_model(f"local-dir:{tmp_path}", True), images), CLOSE)


VIT = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 8}
VIT |= {"image_size": 32}
TRANSFORMERS = {
    "ViTForImageClassification": VIT | {"intermediate_size": 96},
    "DeiTForImageClassification": VIT | {"intermediate_size": 96},
    "DeiTForImageClassificationWithTeacher": VIT | {"intermediate_size": 96},
    "Dinov2ForImageClassification": VIT | {"image_size": 56},
    "ConvNextForImageClassification": {"hidden_sizes": [8, 16, 24, 32], "depths": [1, 1, 2, 1]},
    "ResNetForImageClassification": {
        "embedding_size": 8,
        "hidden_sizes": [8, 16],
        "depths": [1, 2],
        "layer_type": "basic",
    },
    "SwinForImageClassification": {
        "embed_dim": 12,
        "depths": [2, 2],
        "num_heads": [2, 4],
        "window_size": 2,
        "image_size": 32,
    },
    "SegformerForImageClassification": {"hidden_sizes": [8, 16, 20, 32], "depths": [1, 2, 1, 1]},
}


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_any_size_of_a_transformers_family(name, tmp_path):
    torch.manual_seed(0)
    kind = getattr(transformers, name)
    reference = kind(kind.config_class(num_labels=5, **TRANSFORMERS[name]))
    with torch.no_grad():
        for parameter in reference.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    reference.save_pretrained(tmp_path / "theirs")
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(
        tmp_path / "theirs"
    )
    images, source = noise(32, 32), tmp_path / "theirs"
    expected = theirs(reference, images)
    assert_match(ours(*models.pretrained(source), images), expected, CLOSE)
    wrapped = models.pretrained(source, maskanynet=True)
    assert_match(ours(*wrapped, images), expected, CLOSE)

    card = models.read_card(source)
    card.options["maskanynet"] = True
    export(tmp_path / "ours", *wrapped, card)
    assert_match(ours(*models.pretrained(tmp_path / "ours"), images), expected, CLOSE)


@pytest.mark.parametrize(
    "name",
    [
        *("resnet26d", "resnet152", "efficientnet_b2", "tf_efficientnet_b3", "convnext_nano"),
        *("convnext_large", "swin_small_patch4_window7_224", "swin_base_patch4_window12_384"),
        *("vit_large_patch32_384", "vit_base_patch14_dinov2", "deit_small_distilled_patch16_224"),
    ],
)
def test_timms_sizes_have_its_tensors(name):
    with torch.device("meta"):
        reference = timm.create_model(name, num_classes=1)
    shape = models.weights.shapes.of_timm(name, {})
    side = reference.pretrained_cfg["input_size"][-1]
    model = models.create(shape.name, 1, image_size=side, **shape.options)
    variables = jax.eval_shape(model.init, jax.random.key(0), np.zeros((1, 64, 64, 3), "f"))
    count = sum(leaf.size for leaf in jax.tree.leaves(variables["params"]))
    merged_biases = "distilled" in name
    assert count == sum(one.numel() for one in reference.parameters()) - merged_biases


@pytest.mark.parametrize("channels", [1, 5])
def test_a_stem_adapts_to_other_channels_as_in_timm(channels):
    source, images = "timm/resnet18.a1_in1k", np.tile(noise(64, 48), 2)[..., :channels].copy()
    reference = timm.create_model(f"hf-hub:{source}", pretrained=True, in_chans=channels)
    adapted = models.pretrained(source, in_channels=channels)
    assert_match(ours(*adapted, images), theirs(reference, images), CLOSE)


class WideBlock(nn.Module):
    """As the paper describes it, since timm has no such network."""

    def __init__(self, inputs, width, stride):
        super().__init__()
        self.bn1, self.conv1 = (
            nn.BatchNorm2d(inputs),
            nn.Conv2d(inputs, width, 3, stride, 1, bias=False),
        )
        self.bn2, self.conv2 = nn.BatchNorm2d(width), nn.Conv2d(width, width, 3, 1, 1, bias=False)
        self.shortcut = nn.Conv2d(inputs, width, 1, stride, bias=False) if inputs != width else None

    def forward(self, x):
        active = self.bn1(x).relu()
        y = self.conv2(self.bn2(self.conv1(active)).relu())
        return y + (self.shortcut(active) if self.shortcut else x)


class Wide(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, inputs = nn.Conv2d(3, 16, 3, 1, 1, bias=False), 16
        for stage, width in enumerate((160, 320, 640), start=1):
            rest = (WideBlock(width, width, 1) for _ in range(3))
            self.add_module(
                f"layer{stage}", nn.Sequential(WideBlock(inputs, width, min(stage, 2)), *rest)
            )
            inputs = width
        self.bn, self.fc = nn.BatchNorm2d(640), nn.Linear(640, 10)

    def forward(self, x):
        x = self.layer3(self.layer2(self.layer1(self.conv1(x))))
        return self.fc(self.bn(x).relu().mean((2, 3)))


def test_wrn_28_10(tmp_path, monkeypatch):
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: Wide())
    images = noise(16, 16)
    reference = randomised("", images)
    assert_match(
        ours(*converted(reference, "wrn_28_10", tmp_path), images), theirs(reference, images), CLOSE
    )
