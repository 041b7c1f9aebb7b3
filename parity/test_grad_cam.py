import numpy as np
import timm
import torch

from gbgm_jax import models
from gbgm_jax.analysis.explain import grad_cam
from parity.test_backbones import prepared


def test_grad_cam_matches_pytorch(photos):
    source = "timm/resnet18.a1_in1k"
    images = prepared(source, photos)
    reference = timm.create_model(f"hf-hub:{source}", pretrained=True).eval()
    grid = reference.forward_features(torch.from_numpy(images).permute(0, 3, 1, 2))
    best, classes = reference.forward_head(grid).max(-1)
    (gradient,) = torch.autograd.grad(best.sum(), grid)
    expected = (gradient.mean((2, 3), keepdim=True) * grid).sum(1).relu().detach().numpy()

    cams, our_classes, _ = grad_cam(*models.pretrained(source), images)
    print(f"largest difference {np.abs(cams - expected).max():.1e}")
    np.testing.assert_array_equal(our_classes, classes)
    np.testing.assert_allclose(cams, expected, atol=1e-4)
