"""Tasks. Each folder holds one, with its options, examples, loss, scores and pictures."""

from gbgm_jax.tasks.classification.probe import Probe
from gbgm_jax.tasks.classification.task import Classification
from gbgm_jax.tasks.commands import Prediction
from gbgm_jax.tasks.detection.task import Detection
from gbgm_jax.tasks.image_task import ImageTask, ResizingTask
from gbgm_jax.tasks.labelling import LabellingTask
from gbgm_jax.tasks.multilabel.task import Multilabel
from gbgm_jax.tasks.options import TaskOptions
from gbgm_jax.tasks.reconstruction.task import Reconstruction
from gbgm_jax.tasks.segmentation.task import Segmentation
from gbgm_jax.tasks.tampering.task import Tampering
from gbgm_jax.tasks.task import Loss, Metric, Task

# The first is the default. A task's name is also that of its section in the config.
TASKS: dict[str, type[ImageTask]] = {
    "classification": Classification,
    "multilabel": Multilabel,
    "probe": Probe,
    "reconstruction": Reconstruction,
    "segmentation": Segmentation,
    "detection": Detection,
    "tampering": Tampering,
}

__all__ = [
    "TASKS",
    "ImageTask",
    "LabellingTask",
    "Loss",
    "Metric",
    "Prediction",
    "ResizingTask",
    "Task",
    "TaskOptions",
]
