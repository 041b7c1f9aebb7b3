import jax
import numpy as np
import pytest
from PIL import Image

from gbgm_jax import models
from gbgm_jax.analysis.explain import feature_maps, grad_cam
from gbgm_jax.cli import main
from tests.helpers import SMALL_FAMILIES, random_variables

IMAGES = np.random.default_rng(0).normal(size=(2, 16, 16, 3)).astype(np.float32)


def test_grad_cam_under_average_pooling_is_the_class_activation_map():
    model = models.create("two_layers", 3)
    variables = random_variables(model, IMAGES)
    cams, classes, _ = grad_cam(model, variables, IMAGES, target=2)
    body = {name: tree["backbone"] for name, tree in variables.items()}
    grid = model.backbone.apply(body, IMAGES, train=False)[-1].grid
    expected = np.maximum(grid @ variables["params"]["head"]["kernel"][:, 2], 0) / 16
    assert classes.tolist() == [2, 2]
    assert expected.any()
    np.testing.assert_allclose(cams, expected, atol=1e-6)


@pytest.mark.parametrize(("family", "options"), [("vit", {}), ("swin", {"maskanynet": True})])
def test_transformers_have_maps(family, options, monkeypatch):
    monkeypatch.setitem(models.BACKBONES, family, SMALL_FAMILIES[family])
    model = models.create(family, 3, **options)
    variables = random_variables(model, IMAGES)
    cams, classes, _ = grad_cam(model, variables, IMAGES)
    np.testing.assert_array_equal(classes, jax.jit(model.apply)(variables, IMAGES).argmax(-1))
    assert cams.shape == (2, 4, 4)
    assert np.ptp(cams) > 0
    sides = [len(maps[0]) for maps in feature_maps(model, variables, IMAGES)]
    assert sides == [16 // stage.stride for stage in model.backbone.stages()]


def test_two_models_side_by_side(finished_run, folder, tmp_path):
    flags = ["explain", f"--workdir={finished_run}", str(folder / "val"), "--count=2"]
    assert main([*flags, f"--out={tmp_path / 'one'}"]) == 0
    assert main([*flags, f"--out={tmp_path / 'two'}", f"--against={finished_run}"]) == 0
    for name in ("gradcam.png", "features.png"):
        one, two = (Image.open(tmp_path / out / name).height for out in ("one", "two"))
        assert two > 1.3 * one
    assert main([*flags, f"--out={tmp_path}", "--target=zebra"]) == 1
