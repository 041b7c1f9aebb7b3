"""The config's `data` section."""

import dataclasses
from typing import ClassVar

from ml_collections import ConfigDict

from gbgm_jax.data.decode.bands import PILLOWS_CHANNELS
from gbgm_jax.errors import require
from gbgm_jax.options import Use, is_in, one_of, option
from gbgm_jax.preprocessing import Preprocessing

# A run knows its data by their fingerprint, so they may move.
_LOCATION = Use.PATH | Use.INCIDENTAL | Use.SHARED
_READING = Use.INCIDENTAL | Use.SHARED | Use.EVAL  # The fingerprint shows what these change.
_LABELS = ("folders", "masks", "labelme", "coco", "voc", "yolo", "yolo_keypoints", "yolo_outlines")


def _check_share(name: str, share: float) -> None:
    require(0 < share < 1, f"{name} must be above 0 and below 1, not {share}")


def _names_tfds(source: str) -> bool:
    return source.startswith("tfds:")


def _names_files(source: str) -> bool:
    return source not in ("sample", "memory") and not _names_tfds(source)


_FILES = {"data.source": _names_files}


def _check_byte(name: str, value: int) -> None:
    require(0 <= value <= 255, f"{name} must be from 0 to 255, not {value}")


def _check_levels(name: str, levels: tuple[float, ...]) -> None:
    rising = all(low < high for low, high in zip(levels[::2], levels[1::2], strict=False))
    require(rising and len(levels) % 2 == 0, f"{name} must be (low, high), not {levels}")


@dataclasses.dataclass(frozen=True)
class DataOptions(Preprocessing):
    """Which images are read, and how."""

    early_rules: ClassVar[bool] = False  # See `EarlyDataOptions`.

    source: str = option("sample", use=_LOCATION | Use.EVAL | Use.NAMES_EVAL)
    """A folder, a CSV, `tfds:NAME` or the bundled `sample`; see [Data](data.md)."""
    tfds_dir: str = option("", use=_LOCATION | Use.EVAL, when={"data.source": _names_tfds})
    """Where TFDS keeps its sets, if not in its usual folder."""
    labels: str = option("", one_of("", *_LABELS), use=_READING, when=_FILES)
    """[Which labels to read](data.md#what-is-read), where a folder has two readings."""
    split_folders: bool = option(True, use=_READING, when=_FILES)
    """Whether folders with names like `train` and `val` are splits."""
    exclude: str = option("", use=_READING, when=_FILES)
    """Files and folders to leave out, as names or shell patterns with commas between them."""
    levels: tuple[float, ...] = option((), _check_levels, use=Use.SHARED | Use.EVAL | Use.PREDICT)
    """Black and white in [deep images](data.md#deep-images); by default from the training split."""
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
    ignore_value: int | None = option(None, _check_byte, use=Use.SHARED | Use.BY_TASK | Use.EVAL)
    """A value in masks that is unlabelled, as 255 is. By default that is only CamVid's 11."""
    masks: str = option("", use=_LOCATION | Use.BY_TASK | Use.EVAL, when=_FILES)
    """The folder of the masks, if `data.source` holds only the images."""
    unmasked: str = option(
        "refuse", one_of("refuse", "skip", "empty"), use=_READING | Use.BY_TASK, when=_FILES
    )
    """What to do with an image that has no mask: `refuse` it, `skip` it, or give it an `empty` mask
    of zeros."""
    skip_unreadable: bool = option(False, use=Use.SHARED | Use.EVAL | Use.PREDICT)
    """Leave out the images that cannot be read, and say how many there are."""
    workers: int | None = option(None, use=Use.INCIDENTAL)
    """The threads that decode images; by default one for each core."""
    cache_mb: int = option(2048, use=Use.INCIDENTAL)
    """The memory for [decoded images](data.md#loading) that later epochs and runs read again."""
    resident_mb: int = option(1024, use=Use.INCIDENTAL)
    """A set of up to this size [stays on the device](data.md#loading)."""

    @classmethod
    def of(cls, section: "DataOptions | ConfigDict") -> "DataOptions":
        """`section` itself, or else the options in that `data` section of a config."""
        if isinstance(section, DataOptions):
            return section
        return cls(**{name: value for name, value in section.items() if value is not None})

    @property
    def excluded(self) -> list[str]:
        """The patterns in `exclude`."""
        patterns = (part.strip().removeprefix("./").strip("/") for part in self.exclude.split(","))
        return list(filter(None, patterns))

    @property
    def bands(self) -> int:
        """`channels`, unless they are those of grey or colour images."""
        return 0 if self.channels in PILLOWS_CHANNELS else self.channels

    def require_a_plain_table(self) -> None:
        """Refuses the keys that apply only to folders."""
        require(
            not (self.labels or self.exclude) and self.split_folders,
            "data.labels, data.exclude and data.split_folders do not apply to a table",
        )

    def require_labels(self, *readable: str) -> None:
        """Refuses a value of `labels` other than those that are `readable` for the task."""
        require(
            self.labels in ("", *readable),
            f"data.labels={self.labels} does not apply to this task and source",
        )

    def under_early_rules(self) -> "EarlyDataOptions":
        """The same options, for a run that was started before format version 3."""
        return EarlyDataOptions(**dataclasses.asdict(self))

    def idle_on(self, drawn_split: bool) -> dict[str, str]:
        """The keys that have no effect unless the data need a `drawn_split`, with the reason."""
        names = [] if drawn_split else ["data.val_fraction"]
        if not (drawn_split or self.train_limit or self.eval_limit or self.class_limit):
            names.append("data.split_seed")
        reason = "the data have an evaluation split of their own"
        return {name: f"{name} has no effect, since {reason}" for name in names}


class EarlyDataOptions(DataOptions):
    """Reads data as runs before format version 3 did, so that they keep their split and pixels.

    Those knew fewer names for splits and no split lists, drew a split without looking for copies,
    and scaled each deep image by itself.
    """

    early_rules = True
