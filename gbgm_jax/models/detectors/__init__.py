"""YOLO12 and RT-DETR, on any backbone with three or more strides."""

from gbgm_jax.models.detectors.detector import Detector
from gbgm_jax.models.detectors.rtdetr import RTDetr
from gbgm_jax.models.detectors.yolo import Yolo12

DETECTORS = ("yolo12", "rtdetr")

__all__ = ["DETECTORS", "Detector", "RTDetr", "Yolo12"]
