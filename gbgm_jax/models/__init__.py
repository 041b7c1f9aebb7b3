"""Backbones, the classifier, MaskAnyNet and pretrained weights."""

from gbgm_jax.models.backbone import Backbone, Features, Stage, on_grid
from gbgm_jax.models.cards import read_card
from gbgm_jax.models.classifier import Classifier
from gbgm_jax.models.maskanynet import MaskAnyNet
from gbgm_jax.models.registry import BACKBONES, create
from gbgm_jax.models.weights import pretrained

__all__ = [
    "BACKBONES",
    "Backbone",
    "Classifier",
    "Features",
    "MaskAnyNet",
    "Stage",
    "create",
    "on_grid",
    "pretrained",
    "read_card",
]
