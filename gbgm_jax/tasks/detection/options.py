"""The config's `detection` section."""

import dataclasses
from collections.abc import Mapping

from gbgm_jax import models
from gbgm_jax.errors import require_fraction, require_positive
from gbgm_jax.options import Use, is_in, is_not, option
from gbgm_jax.tasks.options import TaskOptions

_USUAL = models.create_detector.__kwdefaults__ or {}
_RTDETR, _YOLO = {"detection.detector": is_in("rtdetr")}, {"detection.detector": is_in("yolo12")}


@dataclasses.dataclass(frozen=True)
class DetectionOptions(TaskOptions):
    """The detector, its training images, and which of its boxes count."""

    detector: str = option(_USUAL["detector"], use=Use.FROM_WEIGHTS)
    """`yolo12` or `rtdetr`."""
    frozen_norm: bool = option(_USUAL["frozen_norm"], use=Use.FROM_WEIGHTS)
    """The backbone keeps its BatchNorm statistics in training."""
    queries: int = option(_USUAL["queries"], use=Use.FROM_WEIGHTS, when=_RTDETR)
    """RT-DETR's queries."""
    decoder_depth: int = option(_USUAL["decoder_depth"], use=Use.FROM_WEIGHTS, when=_RTDETR)
    """Its decoder's layers."""
    fusion_width: int = option(_USUAL["fusion_width"], use=Use.FROM_WEIGHTS, when=_RTDETR)
    """The channels inside its fusion blocks."""
    denoising: int = option(100, when=_RTDETR)
    """Its denoising queries, each with a negative twin."""
    mosaic: float = option(0.0, require_fraction)
    """The chance that a training image is a mosaic of four."""
    plain_end: float = option(0.0, require_fraction, when={"detection.mosaic": is_not(0)})
    """The share of the run, at its end, that has no mosaics."""
    max_boxes: int = option(100, require_positive)
    """The most boxes in a training image."""
    nms_iou: float = option(0.7, require_fraction, use=Use.EVAL | Use.PREDICT, when=_YOLO)
    """YOLO drops a box that overlaps a better one of its class by more than this."""
    max_detections: int = option(300, require_positive, use=Use.EVAL | Use.PREDICT)
    """The most boxes that are reported for an image."""
    min_score: float = option(0.25, require_fraction, use=Use.INCIDENTAL | Use.EVAL | Use.PREDICT)
    """`predict`, and `eval`'s confusion matrix and pictures, show the boxes above this score."""

    def fixes(self) -> Mapping[str, str]:
        return {"small_boxes": "how YOLO learns small boxes"} if self.detector == "yolo12" else {}
