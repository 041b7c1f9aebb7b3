"""The config's `train` section."""

import dataclasses
import math

from gbgm_jax.errors import require, require_fraction, require_positive
from gbgm_jax.options import Options, Use, below_one, is_in, one_of, option
from gbgm_jax.tasks.options import FittingOptions

# A count in epochs, and the count in steps that wins while it is not zero.
IN_STEPS = {"train.epochs": "train.steps", "train.warmup_epochs": "train.warmup_steps"}

_MUON = {"train.optimizer": is_in("muon")}
_WITH_SGD = {"train.optimizer": is_in("sgd", "muon")}


def _check_betas(name: str, betas: tuple[float, ...]) -> None:
    fits = len(betas) == 2 and all(0 <= beta < 1 for beta in betas)
    require(fits, f"{name} must be two numbers from 0 to below 1, not {betas}")


@dataclasses.dataclass(frozen=True)
class MuonOptions(Options):
    """For the backbone's kernels under `train.optimizer=muon`."""

    momentum: float = option(0.95, below_one, when=_MUON)
    """Muon's Nesterov momentum."""
    iterations: int = option(5, require_positive, when=_MUON)
    """Its Newton-Schulz steps."""
    bias_rate: float = option(1.0, when=_MUON)
    """A factor on the rate of the backbone's biases, norms and tables."""
    max_norm: float = option(0.0, when=_MUON)
    """If set, it replaces the kernels' weight decay: each is shrunk to a norm of at most this
    times the root of its outputs."""


@dataclasses.dataclass(frozen=True)
class TrainOptions(FittingOptions):
    """How long a run is, how it updates the weights, and what it writes."""

    epochs: float = option(10.0, require_positive, when={"train.steps": is_in(0)})
    """The run's length. Setting it replaces a recipe's `train.steps`."""
    steps: int = 0
    """The length in steps, in place of epochs."""
    batch_size: int = option(128, require_positive)
    """The batch of all devices together."""
    accumulate: int = option(1, require_positive)
    """How many micro-batches it is split into."""
    devices: int = option(0, use=Use.INCIDENTAL)
    """How many devices to use; 0 is all, but no more than a batch has examples."""
    sync_batch_norm: bool = True
    """Share BatchNorm's statistics [between devices](accelerators.md#keeping-a-device-busy)."""
    steps_per_call: int = option(0, use=Use.INCIDENTAL)
    """How many steps a device takes before it returns to Python; 0 chooses for the device."""
    optimizer: str = option("sgd", one_of("sgd", "adamw", "muon"))
    """`sgd`, `adamw`, or `muon` for the backbone's kernels with SGD for the rest."""
    learning_rate: float = 0.1
    """The highest rate, which the warm-up reaches. One that you set is used as it is."""
    rate_batch_size: int = option(0, use=Use.INCIDENTAL)
    """The batch that a recipe's rate is for. [Another batch scales it](configs.md#smaller-runs);
    0 never does."""
    rate_power: float = option(1.0, use=Use.INCIDENTAL)
    """The rate follows the batch size to this power."""
    final_rate: float = option(0.0, require_fraction)
    """The share of the highest rate at which the schedule ends."""
    momentum: float = option(0.9, below_one, when=_WITH_SGD)
    """SGD's momentum."""
    nesterov: bool = option(False, when=_WITH_SGD)
    """Whether that is Nesterov's."""
    betas: tuple[float, float] = option(
        (0.9, 0.999), _check_betas, when={"train.optimizer": is_in("adamw")}
    )
    """AdamW's two decays."""
    muon: MuonOptions = option(MuonOptions())
    weight_decay: float = 5e-4
    """On kernels only."""
    clip_norm: float = 0.0
    """The largest norm of the gradient; 0 does not clip."""
    sam_rho: float = 0.0
    """SAM's radius. Both passes see the same batch, and BatchNorm's statistics come from the
    first."""
    ema_decay: float = option(0.0, below_one)
    """Score and export a moving average, whose decay is at most `(1 + step) / (10 + step)`."""
    schedule: str = option("cosine", one_of("cosine", "polynomial"))
    """`cosine` or `polynomial`."""
    power: float = option(0.9, when={"train.schedule": is_in("polynomial")})
    """The polynomial's power."""
    warmup_epochs: float = option(0.0, when={"train.warmup_steps": is_in(0)})
    """The warm-up's length. Setting it replaces a recipe's `train.warmup_steps`."""
    warmup_steps: int = 0
    """The same in steps."""
    most_warmup: float = option(0.2, require_fraction)
    """The largest share of the run that a recipe's warm-up takes; 0 sets no limit. One that you set
    may take the whole run."""
    warmup_momentum: float | None = option(None, below_one, when={"train.optimizer": is_in("sgd")})
    """If set, SGD's momentum starts here, and reaches its own value at the end of the warm-up."""
    warmup_bias_rate: float = 0.0
    """In the warm-up, the biases' rate starts at this times the highest rate, and not at zero."""
    eval_every_epochs: float = option(1.0, use=Use.INCIDENTAL)
    """0 scores only at the end. Weights that bring their head are also scored at step 0."""
    keep_best: bool = option(False, use=Use.SHARED)
    """Score and export [the best epoch](runs.md#keeping-the-best-epoch), in place of the last."""
    checkpoint_every: int = option(500, require_positive, use=Use.INCIDENTAL)
    """The steps between checkpoints."""
    log_every: int = option(50, require_positive, use=Use.INCIDENTAL)
    """The steps between rows of the log."""

    def warmup_of(self, steps: int, steps_per_epoch: float) -> int:
        """How many of a run's `steps` are its warm-up, at so many `steps_per_epoch`."""
        wanted = self.warmup_steps or round(self.warmup_epochs * steps_per_epoch)
        return min(wanted, math.ceil(self.most_warmup * steps)) if self.most_warmup else wanted
