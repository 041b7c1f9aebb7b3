import json
import re
from functools import partial

import jax
import lpips
import numpy as np
import pytest
import safetensors.torch
import skimage.metrics
import sklearn.datasets
import sklearn.linear_model
import sklearn.pipeline
import sklearn.preprocessing
import timm
import torch
import torchmetrics.functional
import torchvision
import transformers

from gbgm_jax import masks, models
from gbgm_jax.data.loader import stack
from gbgm_jax.models.heads.segmenter import upsample
from gbgm_jax.models.weights.loading import load_tensors
from gbgm_jax.tasks.probing import fit_linear
from gbgm_jax.tasks.reconstruction.lpips import Lpips
from gbgm_jax.tasks.reconstruction.scores import psnr, ssim
from gbgm_jax.tasks.segmentation.scores import class_totals, pixel_counts
from parity.test_backbones import assert_match, calibrate, noise, ours, prepared, theirs


def planes(images):
    return torch.from_numpy(np.asarray(images)).permute(0, 3, 1, 2)


def trainable(variables):
    return sum(leaf.size for leaf in jax.tree.leaves(variables["params"]))


@pytest.fixture(scope="module")
def pairs(photos):
    """Photos from 0 to 1, and damaged copies."""
    images = prepared("timm/resnet18.a1_in1k", photos[:3])[:, ::2, 20:200:2]
    images = np.clip(0.5 + images / 4, 0, 1)
    damage = np.random.default_rng(0).normal(0, 0.05, images.shape)
    return images, np.clip(np.roll(images, 1, 2) + damage, 0, 1).astype(np.float32)


def test_the_pretrained_mae_on_photos(photos):
    source = "facebook/vit-mae-base"
    images, key = prepared(source, photos[:8]), jax.random.key(0)
    keep, visible = masks.visible_patches(key, masks.mae_mask(key, images)[..., None])
    reference = transformers.ViTMAEForPreTraining.from_pretrained(source).eval()
    order = torch.from_numpy(1 - np.float32(keep[:, ::16, ::16]).reshape(len(images), -1))
    with torch.no_grad():
        expected = reference.unpatchify(reference(planes(images), noise=order).logits)
    model, variables = models.pretrained(source)
    assert trainable(variables) == 111_655_680
    actual = np.asarray(jax.jit(model.apply)(variables, images, visible))
    assert_match(actual, expected.permute(0, 2, 3, 1).numpy())

    # The positions that a new MAE starts with are the published ones.
    made = jax.jit(lambda: model.init(key, images[:1])["constants"])()
    for ours_, published in zip(*map(jax.tree.leaves, (made, variables["constants"])), strict=True):
        np.testing.assert_allclose(ours_, published, atol=1e-5)

    classifier, weights = models.pretrained(source, num_classes=3)
    features = jax.jit(lambda x: classifier.apply(weights, x, method="features"))(images[:2])
    reference.config.mask_ratio = 0.0
    with torch.no_grad():
        expected = reference.vit(planes(images[:2])).last_hidden_state[:, 0]
    assert_match(np.asarray(features), expected.numpy())


@pytest.mark.parametrize(
    ("options", "parameters"),
    [
        ({}, 3_752_694),
        (
            {
                "hidden_sizes": [64, 128, 320, 512],
                "depths": [3, 8, 27, 3],
                "decoder_hidden_size": 768,
            },
            64_108_374,
        ),
    ],
    ids=["b0", "b4"],
)
def test_a_converted_segformer(options, parameters, tmp_path):
    torch.manual_seed(0)
    config = transformers.SegformerConfig(num_labels=150, **options)
    reference = transformers.SegformerForSemanticSegmentation(config)
    with torch.no_grad():
        for name, tensor in reference.state_dict().items():
            if tensor.ndim == 1:
                tensor += 0.1 * torch.randn_like(tensor)
            elif name.startswith("decode_head") and tensor.ndim:
                tensor *= 2
    reference.save_pretrained(tmp_path)
    inputs = {"size": 512, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(inputs))
    model, variables = models.pretrained(tmp_path)
    assert trainable(variables) == parameters
    images = noise(65, 100)
    assert_match(ours(model, variables, images), theirs(reference, images).transpose(0, 2, 3, 1))


class DeepLab(torch.nn.Module):
    """timm's dilated ResNet, and torchvision's pyramid and heads, joined as in DeepLabV3+."""

    def __init__(self):
        super().__init__()
        parts, layer = torchvision.models.segmentation, torchvision.ops.Conv2dNormActivation
        self.backbone = timm.create_model("resnet18", features_only=True, output_stride=16)
        self.aspp = parts.deeplabv3.ASPP(512, (6, 12, 18))
        self.fine = layer(64, 48, 1)
        self.refine = torch.nn.Sequential(layer(256 + 48, 256), layer(256, 256))
        self.head = torch.nn.Conv2d(256, 5, 1)
        self.auxiliary = torch.nn.Sequential(layer(256, 256), torch.nn.Conv2d(256, 5, 1))

    def forward(self, images):
        _, fine, _, third, deep = self.backbone(images)
        context = torch.nn.functional.interpolate(self.aspp(deep), fine.shape[2:], mode="bilinear")
        return self.head(self.refine(torch.cat([context, self.fine(fine)], 1))), self.auxiliary(
            third
        )

    def with_our_names(self):
        rules = [
            (r"^aspp\.convs\.4\.(\d)", lambda found: f"aspp.pool.{int(found[1]) - 1}"),
            (r"^aspp\.convs", "aspp"),
            (r"^auxiliary\.0", "auxiliary"),
            (r"^(?!backbone)(.*)\.0\.(\w+)$", r"\1.conv.\2"),
            (r"^(?!backbone)(.*)\.1\.(\w+)$", r"\1.bn.\2"),
            (r"^(?!backbone|auxiliary)", "deeplab."),
            (r"^backbone\.", ""),
        ]
        tensors = {}
        for name, tensor in self.state_dict().items():
            name = name.replace("auxiliary.1", "auxiliary.head")
            for pattern, replacement in rules:
                name = re.sub(pattern, replacement, name)
            tensors[name] = tensor.numpy()
        return tensors


def test_deeplab_and_its_auxiliary_head():
    torch.manual_seed(0)
    reference, images = DeepLab().eval(), noise(305, 130)  # The widest rate reaches other cells.
    norms = [m for m in reference.modules() if isinstance(m, torch.nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(calibrate) for norm in norms]
    with torch.no_grad():
        for norm in norms:
            norm.weight.uniform_(0.5, 1.5)
            norm.bias.normal_(0, 0.1)
        reference(torch.from_numpy(images).permute(0, 3, 1, 2))
        for hook in hooks:
            hook.remove()
        expected = reference(torch.from_numpy(images).permute(0, 3, 1, 2))

    model = models.create_segmenter("resnet18", 5, auxiliary=True)
    variables = load_tensors(model, reference.with_our_names(), "theirs", jax.random.key(0))
    found = jax.jit(partial(model.apply, both_heads=True))(variables, images)
    for logits, theirs_too in zip(found, expected, strict=True):
        assert_match(np.asarray(logits), theirs_too.permute(0, 2, 3, 1).numpy())


def test_the_probe_is_scikit_learns():
    features, labels = sklearn.datasets.load_digits(return_X_y=True)
    regression = sklearn.linear_model.LogisticRegression(C=0.1, tol=1e-8, max_iter=1000)
    reference = sklearn.pipeline.make_pipeline(sklearn.preprocessing.StandardScaler(), regression)
    expected = reference.fit(features, labels).predict_proba(features)
    logits = fit_linear(np.float32(features), labels, 10, c=0.1).logits(np.float32(features))
    np.testing.assert_allclose(jax.nn.softmax(logits), expected, atol=2e-3)


def test_upsampling_is_pytorchs():
    x = noise(5, 7)
    expected = torch.nn.functional.interpolate(planes(x), (17, 25), mode="bilinear")
    np.testing.assert_allclose(upsample(x, (17, 25)), expected.permute(0, 2, 3, 1), atol=1e-5)


def test_psnr_and_ssim_are_scikit_images(pairs):
    expected = [
        (
            skimage.metrics.peak_signal_noise_ratio(a, b, data_range=1),
            skimage.metrics.structural_similarity(
                a,
                b,
                data_range=1,
                channel_axis=2,
                gaussian_weights=True,
                use_sample_covariance=False,
            ),
        )
        for a, b in zip(*pairs, strict=True)
    ]
    np.testing.assert_allclose(np.stack([psnr(*pairs), ssim(*pairs)], 1), expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("net", ["alex", "vgg"])
def test_lpips_is_the_packages_on_the_same_weights(net, pairs, tmp_path, monkeypatch):
    """The linear weights are the published ones, and the trunk is random."""
    # The package's own weights are in a format that PyTorch's restricted loader has dropped.
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    torch.manual_seed(0)
    reference = lpips.LPIPS(net=net, pnet_rand=True, verbose=False)
    tensors = {name: tensor.clone() for name, tensor in reference.state_dict().items()}
    safetensors.torch.save_file(tensors, tmp_path / "lpips.safetensors")
    with torch.no_grad():
        expected = reference(*map(planes, pairs), normalize=True).ravel()
    assert expected.min() > 1e-3
    actual = jax.jit(Lpips.load(str(tmp_path / "lpips.safetensors")))(*pairs)
    np.testing.assert_allclose(actual, expected, rtol=1e-4)


def test_miou_is_torchmetrics():
    rng = np.random.default_rng(0)
    labels = [rng.choice(np.uint8([0, 1, 2, 255]), shape) for shape in ((9, 13), (30, 4))]
    guesses = [np.where(rng.random(a.shape) < 0.6, a % 3, 3).astype(np.uint8) for a in labels]
    iou = class_totals(
        stack([pixel_counts(*pair, 6) for pair in zip(labels, guesses, strict=True)])
    )[2]
    flat = (torch.from_numpy(np.concatenate(side, None)).long() for side in (guesses, labels))
    expected = torchmetrics.functional.jaccard_index(
        *flat, "multiclass", num_classes=6, ignore_index=255
    )
    assert np.nanmean(iou) == pytest.approx(float(expected), abs=1e-6)
