"""YOLO12 and RT-DETR, on any backbone with three or more strides."""

from gbgm_jax.models.heads.detectors.detector import Detector
from gbgm_jax.models.heads.detectors.rtdetr import RTDetr
from gbgm_jax.models.heads.detectors.yolo import Yolo12

DETECTORS = ("yolo12", "rtdetr")

__all__ = ["DETECTORS", "Detector", "RTDetr", "Yolo12"]
