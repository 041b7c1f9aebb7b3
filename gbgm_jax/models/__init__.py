"""Backbones, each task's network, MaskAnyNet and pretrained weights."""

from gbgm_jax.models.backbone import Backbone, Features, Stage, on_grid
from gbgm_jax.models.backbones import BACKBONES
from gbgm_jax.models.heads.classifier import Classifier
from gbgm_jax.models.heads.detectors import Detector
from gbgm_jax.models.heads.mae import MAE
from gbgm_jax.models.heads.segmenter import Segmenter
from gbgm_jax.models.maskanynet import MaskAnyNet
from gbgm_jax.models.network import Network
from gbgm_jax.models.registry import (
    create,
    create_adcd,
    create_backbone,
    create_detector,
    create_mae,
    create_segmenter,
    register,
)
from gbgm_jax.models.weights.cards import read_card
from gbgm_jax.models.weights.loading import pretrained

__all__ = [
    "BACKBONES",
    "MAE",
    "Backbone",
    "Classifier",
    "Detector",
    "Features",
    "MaskAnyNet",
    "Network",
    "Segmenter",
    "Stage",
    "create",
    "create_adcd",
    "create_backbone",
    "create_detector",
    "create_mae",
    "create_segmenter",
    "on_grid",
    "pretrained",
    "read_card",
    "register",
]
