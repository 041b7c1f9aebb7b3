import jax
import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import transformers
from PIL import Image

from gbgm_jax import data, models
from gbgm_jax.models.backbones.vit import resize_positions
from gbgm_jax.models.weights.cards import Card, Preprocessing
from gbgm_jax.models.weights.export import export

TOLERANCE = 1e-3


def ours(model, variables, images):
    return np.asarray(jax.jit(model.apply)(variables, images))


def theirs(reference, images):
    with torch.no_grad():
        output = reference.eval()(torch.from_numpy(images).permute(0, 3, 1, 2))
    return getattr(output, "logits", output).numpy()


def assert_match(actual, expected, tolerance=TOLERANCE):
    print(f"largest difference {np.abs(actual - expected).max():.1e}")
    assert np.abs(expected[0] - expected[1]).max() > 10 * TOLERANCE, "the images make no difference"
    np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=0)


def prepared(source, photos):
    inputs = models.read_card(source).preprocessing
    resize = data.Resizer(
        inputs.image_size, inputs.resize, inputs.crop_fraction, inputs.interpolation
    )
    pixels = np.stack([resize(Image.open(path).convert("RGB")) for path in photos])
    return ((pixels / 255 - inputs.mean) / inputs.std).astype(np.float32)


def noise(height, width):
    images = np.random.default_rng(0).normal(size=(2, height, width, 3))
    return (images + np.array([-0.5, 0.5])[:, None, None, None]).astype(np.float32)


def calibrate(norm, inputs):
    """Keeps activations near 1 at any depth. Variances near zero would magnify rounding."""
    norm.running_mean = inputs[0].mean((0, 2, 3))
    norm.running_var = inputs[0].var((0, 2, 3)) + 0.1


def randomised(name, images, **options):
    """A timm model with no zero or trivial tensor, and statistics that suit `images`."""
    torch.manual_seed(0)
    reference = timm.create_model(name, num_classes=10, **options)
    with torch.no_grad():
        for key, parameter in reference.named_parameters():
            if parameter.ndim == 1 or "bias_table" in key:
                parameter += 0.1 * torch.randn_like(parameter)
        # As in trained networks, residual branches are small. Otherwise depth makes them chaotic.
        for block in (m for m in reference.modules() if getattr(m, "has_skip", False)):
            *_, last = (m for m in block.children() if isinstance(m, torch.nn.BatchNorm2d))
            last.weight *= 0.1
        norms = [m for m in reference.modules() if isinstance(m, torch.nn.BatchNorm2d)]
        hooks = [norm.register_forward_pre_hook(calibrate) for norm in norms]
    theirs(reference, images)
    for hook in hooks:
        hook.remove()
    return reference


def converted(reference, name, folder, **options):
    safetensors.torch.save_file(reference.state_dict(), folder / "weights.safetensors")
    return models.pretrained(folder / "weights.safetensors", name=name, **options)


@pytest.mark.parametrize(
    "source",
    [
        "timm/resnet18.a1_in1k",
        "timm/resnet34.a1_in1k",
        "timm/resnet50.a1_in1k",
        "timm/efficientnet_b0.ra_in1k",
        "timm/swin_tiny_patch4_window7_224.ms_in1k",
    ],
)
def test_timm_checkpoints_on_photos(source, photos):
    reference = timm.create_model(f"hf-hub:{source}", pretrained=True)
    images = prepared(source, photos)
    assert_match(ours(*models.pretrained(source), images), theirs(reference, images))
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(reference))
    expected = np.stack([transform(Image.open(path).convert("RGB")) for path in photos])
    assert np.abs(images - expected.transpose(0, 2, 3, 1)).mean() < 1e-3


def test_the_transformers_vit_on_photos(photos):
    source = "google/vit-base-patch16-224"
    images = prepared(source, photos)
    reference = transformers.ViTForImageClassification.from_pretrained(source)
    assert_match(ours(*models.pretrained(source), images), theirs(reference, images))
    processor = transformers.AutoImageProcessor.from_pretrained(source)
    expected = processor([Image.open(p).convert("RGB") for p in photos], return_tensors="pt")
    assert np.abs(images - expected.pixel_values.numpy().transpose(0, 2, 3, 1)).mean() < 1e-3


@pytest.mark.parametrize(
    ("name", "options", "sides"),
    [
        ("resnet101", {}, (64, 65)),
        ("resnet18d", {}, (65,)),
        ("resnet50d", {}, (64,)),
        ("resnet18", {"output_stride": 8}, (65,)),
        ("efficientnet_b0", {"output_stride": 16}, (65,)),
        ("tf_efficientnet_b0", {}, (64, 65)),
        ("efficientnetv2_s", {}, (65,)),
        ("tf_efficientnetv2_s", {}, (64,)),
        ("tf_efficientnet_l2", {}, (65,)),
    ],
)
def test_converted_cnns(name, options, sides, tmp_path):
    for images in (noise(side, side) for side in sides):
        reference = randomised(name, images, **options)
        model, variables = converted(reference, name, tmp_path, **options)
        (tmp_path / "weights.safetensors").unlink()
        assert_match(ours(model, variables, images), theirs(reference, images))


@pytest.mark.parametrize("size", [(64, 64), (65, 65), (128, 192)])
def test_a_converted_vit_at_other_sizes(size, tmp_path):
    name, images = "vit_tiny_patch16_224", noise(*size)
    reference = randomised(name, images, dynamic_img_size=True, dynamic_img_pad=True)
    assert_match(ours(*converted(reference, name, tmp_path), images), theirs(reference, images))


@pytest.mark.parametrize("size", [(64, 64), (65, 65), (232, 260)])
def test_a_converted_swin_at_other_sizes(size, tmp_path):
    name, images = "swin_tiny_patch4_window7_224", noise(*size)
    # timm drops the strip that whole patches do not cover, so it is given the padded image.
    padded = np.pad(images, ((0, 0), (0, -size[0] % 4), (0, -size[1] % 4), (0, 0)))
    reference = randomised(name, padded, img_size=padded.shape[1:3])
    model, variables = converted(reference, name, tmp_path, image_size=size[0])
    assert_match(ours(model, variables, images), theirs(reference, padded))


def test_position_embeddings_resize_as_in_timm():
    positions = np.random.default_rng(0).normal(size=(1, 197, 8)).astype(np.float32)
    expected = timm.layers.resample_abs_pos_embed(torch.from_numpy(positions), [8, 12], [14, 14])
    np.testing.assert_allclose(resize_positions(positions, 8, 12), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("resnet18", "timm/resnet18.a1_in1k"),
        ("efficientnet_b0", "timm/efficientnet_b0.ra_in1k"),
        ("swin_tiny_patch4_window7_224", "timm/swin_tiny_patch4_window7_224.ms_in1k"),
        ("vit_tiny_patch4_32", None),
        ("swin_tiny_patch2_window4_32", None),
    ],
)
def test_an_export_loads_in_timm(name, source, tmp_path):
    images = noise(64, 64)
    if source:
        model, variables = models.pretrained(source, num_classes=3, image_size=64)
    else:
        model = models.create(name, 3, image_size=64)
        variables = model.lazy_init(
            jax.random.key(0), jax.ShapeDtypeStruct(images.shape, "float32")
        )
    export(tmp_path, model, variables, Card(name, Preprocessing(64), ("a", "b", "c")))
    reference = timm.create_model(f"local-dir:{tmp_path}", pretrained=True)
    assert reference.pretrained_cfg["label_names"] == ["a", "b", "c"]
    assert_match(ours(model, variables, images), theirs(reference, images))
