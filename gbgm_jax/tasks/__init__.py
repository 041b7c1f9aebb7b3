"""Tasks: a model with its inputs, loss and scores."""

from collections.abc import Callable, Sequence

from ml_collections import ConfigDict

from gbgm_jax.errors import require_choice
from gbgm_jax.tasks.classification.task import Classification
from gbgm_jax.tasks.detection import Detection
from gbgm_jax.tasks.image_task import ImageTask
from gbgm_jax.tasks.reconstruction.task import Reconstruction
from gbgm_jax.tasks.segmentation.task import Segmentation
from gbgm_jax.tasks.tampering import Tampering
from gbgm_jax.tasks.task import Loss, Task

TASKS: dict[str, Callable[[ConfigDict, Sequence[str]], Task]] = {
    "classification": Classification.build,
    "reconstruction": Reconstruction.build,
    "segmentation": Segmentation.build,
    "detection": Detection.build,
    "tampering": Tampering.build,
}


def build_task(config: ConfigDict, class_names: Sequence[str]) -> Task:
    require_choice("task", config.task, TASKS)
    return TASKS[config.task](config, class_names)


__all__ = [
    "TASKS",
    "Classification",
    "Detection",
    "ImageTask",
    "Loss",
    "Reconstruction",
    "Segmentation",
    "Tampering",
    "Task",
    "build_task",
]
