"""The config's `data` section."""

import dataclasses

from gbgm_jax.errors import require
from gbgm_jax.options import Use, is_in, one_of, option
from gbgm_jax.preprocessing import Preprocessing

# A run knows its data by their fingerprint, so they may move.
_LOCATION = Use.PATH | Use.INCIDENTAL | Use.SHARED


def _check_share(name: str, share: float) -> None:
    require(0 < share < 1, f"{name} must be above 0 and below 1, not {share}")


def _names_tfds(source: str) -> bool:
    return source.startswith("tfds:")


@dataclasses.dataclass(frozen=True)
class DataOptions(Preprocessing):
    """Which images are read, and how."""

    source: str = option("sample", use=_LOCATION | Use.EVAL | Use.NAMES_EVAL)
    """A folder, a CSV, `tfds:NAME` or the bundled `sample`; see [Data](data.md)."""
    tfds_dir: str = option("", use=_LOCATION | Use.EVAL, when={"data.source": _names_tfds})
    """Where TFDS keeps its sets, if not in its usual folder."""
    eval_split: str = option(
        "", one_of("", "val", "test", "holdout"), use=Use.SHARED | Use.EVAL | Use.NAMES_EVAL
    )
    """`val`, `test` or `holdout`; by default the first that exists."""
    tuning: bool = option(False, use=Use.SHARED)
    """Score on images held out of the training split."""
    val_fraction: float = option(0.2, _check_share, use=Use.SHARED)
    """The part that is held out, where a split is drawn."""
    split_seed: int = option(0, use=Use.SHARED)
    """Draws that split, and the subsets below."""
    train_limit: int = 0
    """Train on a random subset of this size; 0 is all."""
    eval_limit: int = option(0, use=Use.SHARED | Use.EVAL)
    """Score on a random subset of this size; 0 is all."""
    class_limit: int = option(0, use=Use.SHARED | Use.BY_TASK, when={"data.class_list": is_in("")})
    """[Keep this many classes](data.md#some-of-the-classes); 0 is all."""
    class_list: str = option("", use=_LOCATION | Use.BY_TASK)
    """A file that names the classes to keep."""
    ignore_zero: bool | None = option(None, use=Use.SHARED | Use.BY_TASK | Use.EVAL)
    """In masks, 0 is unlabelled. By default that holds only for ADE20K."""
    skip_unreadable: bool = option(False, use=Use.SHARED | Use.EVAL | Use.PREDICT)
    """Leave out the images that cannot be read, and say how many there are."""
    workers: int | None = option(None, use=Use.INCIDENTAL)
    """The threads that decode images; by default one for each core."""
    resident_mb: int = option(1024, use=Use.INCIDENTAL)
    """A set of up to this size [stays on the device](data.md#loading)."""

    def idle_on(self, drawn_split: bool) -> dict[str, str]:
        """The keys that have no effect unless the data need a `drawn_split`, with the reason."""
        names = [] if drawn_split else ["data.val_fraction"]
        if not (drawn_split or self.train_limit or self.eval_limit or self.class_limit):
            names.append("data.split_seed")
        reason = "the data have an evaluation split of their own"
        return {name: f"{name} has no effect, since {reason}" for name in names}
