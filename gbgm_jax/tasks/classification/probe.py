"""A linear probe: classification in which only the head is fitted, and all at once."""

import dataclasses

import jax
import numpy as np

from gbgm_jax.data import Dataset, Examples
from gbgm_jax.data.sources import class_numbers
from gbgm_jax.errors import require
from gbgm_jax.options import Values
from gbgm_jax.progress import say
from gbgm_jax.tasks.classification.task import Classification
from gbgm_jax.tasks.image_task import ResizingTask
from gbgm_jax.tasks.options import TaskOptions, TaskSettings
from gbgm_jax.tasks.probing import features_of, fit_linear
from gbgm_jax.trees import Variables

_OF_STEPS = (
    *("epochs", "steps", "accumulate", "sync_batch_norm", "optimizer", "learning_rate", "rate_"),
    *("final_rate", "momentum", "nesterov", "betas", "muon.", "weight_decay", "clip_norm"),
    *("sam_rho", "ema_decay", "schedule", "power", "warmup_", "most_warmup", "head_rate"),
    *("layer_decay", "eval_every_epochs", "keep_best", "checkpoint_every", "log_every"),
)


@dataclasses.dataclass(frozen=True)
class ProbeOptions(TaskOptions):
    """How the head is regularised."""

    c: float = 0.0
    """As scikit-learn's `C`, so less is stronger. 0 chooses it on held-out training images."""


class Probe(Classification):
    """Its run is an ordinary classifier's, which took no step."""

    options: ProbeOptions
    options_class = ProbeOptions
    takes_steps = False
    takes = (
        *ResizingTask.takes,
        *("data.image_width", "data.channels", "data.class_limit", "data.class_list"),
    )
    ignores = (
        *("augment.", "mask.", "mix.", "model.maskanynet.", "model.drop_path", "model.remat"),
        *("model.frozen_stages", "model.norm_momentum"),
        *(f"train.{name}" for name in _OF_STEPS),
    )
    reads = ""

    @staticmethod
    def completed(settings: TaskSettings) -> Values:
        """A recipe for training may have switched these on."""
        off = dict.fromkeys(("model.maskanynet.enabled", "train.keep_best"), False)
        return {**off, **dict.fromkeys(("augment.crop", "mask.name"), "none")}

    def examples(self, dataset: Dataset) -> tuple[Examples, Examples]:
        require(not self.model.backbone.plain().is_users, "your own model has a head of its own")
        training, scored = super().examples(dataset)
        training.make(0, None)  # It refuses labels that are not class numbers.
        self._labels = class_numbers(dataset.train)
        return training, scored

    def head_inputs(self, variables: Variables, images: jax.Array) -> jax.Array:
        """The `[N, C]` features that the head reads, for uint8 `images`."""
        _, sown = self.apply_to_images(variables, images, mutable=["intermediates"])
        return sown["intermediates"]["head_inputs"][0]

    def fitted_variables(self, variables: Variables, examples: Examples) -> Variables:
        variables = super().fitted_variables(variables, examples)
        run, workers = jax.jit(self.head_inputs), self.settings.data.workers
        features = features_of(examples, lambda images: run(variables, images), workers)
        head = fit_linear(features, self._labels, self.model.num_classes, self.options.c)
        right = np.mean(head.logits(features).argmax(1) == self._labels)
        say(f"fitted the head with probe.c={head.c:g}; it gets {right:.1%} of those images right")
        params = variables["params"] | {"head": {"kernel": head.kernel, "bias": head.bias}}
        return variables | {"params": params}
