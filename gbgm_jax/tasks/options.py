"""The options that a task is built from."""

import dataclasses
from collections.abc import Mapping

from gbgm_jax.augment.options import AugmentOptions, MaskOptions, MixOptions
from gbgm_jax.data import DataOptions
from gbgm_jax.errors import require_fraction
from gbgm_jax.models.options import ModelOptions
from gbgm_jax.options import Options, Use, Values, below_one, one_of, option


@dataclasses.dataclass(frozen=True)
class TaskOptions(Options):
    """A task's own section of the config, which has the task's name.

    The keys that are `FROM_WEIGHTS` shape its network, and go to `create_network`.
    """

    def of_network(self) -> Values:
        """The options that shape the network, by name."""
        keys = self.declared()
        return {name: getattr(self, name) for name in keys if Use.FROM_WEIGHTS in keys[name].use}

    def fixes(self) -> Mapping[str, str]:
        """The corrections that have changed what such a run scores: what each was to, by its id.

        A result lists the ids, and a study does not mix runs from before and after one.
        """
        return {}

    def fixes_since(self, result: Values) -> list[str]:
        """What has been corrected since a run ended with this `result`."""
        return [what for key, what in self.fixes().items() if key not in result.get("fixes", ())]

    def score_notes(self) -> list[str]:
        """Short remarks to print after the scores."""
        return []

    def study_notes(self) -> list[str]:
        """Sentences for a study's report."""
        return []


@dataclasses.dataclass(frozen=True)
class FittingOptions(Options):
    """The keys of the `train` section that a task reads."""

    dtype: str = option("auto", one_of("auto", "float32", "bfloat16"))
    """`float32` or `bfloat16`; `auto` is bfloat16
    [where that is fast](accelerators.md#what-depends-on-the-device). Weights stay float32."""
    label_smoothing: float = option(0.0, below_one, use=Use.BY_TASK)
    """For classification, segmentation and tampering."""
    balance: str = option("none", one_of("none", "weights", "sampling"), use=Use.BY_TASK)
    """Give [each class the same say](data.md#unbalanced-classes), by `weights` or `sampling`."""
    head_rate: float = 1.0
    """A factor on the rate of everything outside the backbone."""
    layer_decay: float = option(1.0, require_fraction)
    """Each block's rate is this times the next one's."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class TaskSettings(Options):
    """The sections that tasks share, and the task's `own`."""

    data: DataOptions = option(DataOptions())
    augment: AugmentOptions = option(AugmentOptions())
    mix: MixOptions = option(MixOptions())
    mask: MaskOptions = option(MaskOptions())
    model: ModelOptions = option(ModelOptions())
    train: FittingOptions = option(FittingOptions())
    own: TaskOptions
