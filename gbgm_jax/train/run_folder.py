"""A run's folder: who may write to it, what it records, and whether a config may resume it."""

import functools
import platform
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
from ml_collections import ConfigDict

import gbgm_jax
from gbgm_jax.config import Settings, flatten, from_dict, read
from gbgm_jax.config.settings import nested
from gbgm_jax.data import Dataset, Source
from gbgm_jax.data.decode.deep_images import EARLY, Scaling
from gbgm_jax.data.seen import SEEN, Seen
from gbgm_jax.data.sources import names_of
from gbgm_jax.errors import require
from gbgm_jax.files import (
    local_path,
    read_arrays,
    read_csv,
    read_json,
    read_record,
    refuse_existing,
    write_arrays,
    write_csv,
    write_json,
)
from gbgm_jax.locks import locked
from gbgm_jax.train.metrics import METRICS
from gbgm_jax.train.origins import Origin, has_changed
from gbgm_jax.trees import HostArrays

if TYPE_CHECKING:
    from gbgm_jax.train.checkpoints import Checkpoints

FORMAT_VERSION = 4
_RECORD, _CONFIG, _RESULT, _SPLIT = "run.json", "config.json", "result.json", "split.csv"
_CHECKPOINTS, _BEST, _PER_IMAGE = "checkpoints", "best", "per_image.npz"
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "pillow")

MOST_WARMUP = "train.most_warmup"

Result = dict[str, Any]  # As JSON has it.


def _checkpoints(folder: Path) -> "Checkpoints":
    from gbgm_jax.train.checkpoints import Checkpoints  # noqa: PLC0415 - Orbax is slow to import

    return Checkpoints(folder)


class RunFolder:
    """The folder at `path`, which need not exist yet."""

    def __init__(self, path: str | Path) -> None:
        self.path = local_path(path)

    @functools.cached_property
    def checkpoints(self) -> "Checkpoints":
        """The newest states."""
        return _checkpoints(self.path / _CHECKPOINTS)

    @functools.cached_property
    def best(self) -> "Checkpoints":
        """The best epoch's weights, under `train.keep_best`."""
        return _checkpoints(self.path / _BEST)

    @staticmethod
    def is_one(path: str | Path) -> bool:
        """Whether `path` holds a run."""
        return Path(path, _RECORD).is_file()

    def record(self) -> dict[str, Any]:
        """The format version, class names, data fingerprint and library versions."""
        require(self.is_one(self.path), f"{self.path} is not a run folder")
        return read_record(self.path / _RECORD, FORMAT_VERSION)

    def config(self) -> ConfigDict:
        """The complete config with which the run was last started."""
        self.record()
        # Earlier releases set no limit to a warm-up.
        return from_dict({MOST_WARMUP: 0.0} | flatten(read_json(self.path / _CONFIG)))

    def result(self) -> Result | None:
        """What `train` returned; None unless the run is finished."""
        return read_json(self.path / _RESULT) if (self.path / _RESULT).exists() else None

    def write_result(self, result: Result) -> None:
        """Stores `result`, which marks the run as finished."""
        write_json(self.path / _RESULT, result)

    def per_image(self) -> HostArrays:
        """The results on each evaluation image, from `Task.per_image`; nothing if none are kept."""
        path = self.path / _PER_IMAGE
        arrays = read_arrays(path) if path.exists() else {}
        return {name: array for name, array in arrays.items() if name != "path"}

    def write_per_image(self, per_image: HostArrays, source: Source) -> None:
        """Stores the results `per_image`, with the names of the images of `source`."""
        paths = names_of(source)
        write_arrays(self.path / _PER_IMAGE, {"path": paths, **per_image})

    def held_out(self) -> list[str]:
        """The names of the evaluation images, if the run drew its own split."""
        if not (self.path / _SPLIT).exists():
            return []
        return [path for path, split in read_csv(self.path / _SPLIT) if split == "val"]

    @property
    def has_begun(self) -> bool:
        """Whether it holds progress, which another run must not take for its own."""
        return self.is_one(self.path) and bool(self.checkpoints.steps() or self.result())

    @property
    def has_early_rules(self) -> bool:
        """Whether it has begun on data that were read as `EarlyDataOptions` say."""
        return self.has_begun and self.record().get("early_rules", True)

    def scaling(self) -> Scaling:
        """How its deep images are brought to 8 bits."""
        record = self.record()
        return Scaling.from_dict(record["scaling"]) if "scaling" in record else EARLY

    def changed_data(self, dataset: Dataset) -> list[str]:
        """The parts of `dataset` that differ from those that the run was started on."""
        before = self.record()["data_fingerprint"]
        if isinstance(before, str):
            return [] if before == dataset.early_fingerprint else ["files or labels"]
        changed = [part for part, digest in dataset.fingerprint.items() if before[part] != digest]
        return changed or ["levels"] * (self.scaling() != dataset.scaling)

    def check(self, settings: Settings, dataset: Dataset, origins: Mapping[str, Origin]) -> None:
        """Refuses a folder that holds another program's files, or another run's progress."""
        if not self.is_one(self.path):
            files = (_CONFIG, _RESULT, _SPLIT, _PER_IMAGE, SEEN, METRICS, _CHECKPOINTS)
            refuse_existing(self.path, files + (_BEST,) * settings.train.keep_best)
            return
        earlier = self.record().get("origins", {})
        if not self.has_begun:
            return
        before, now = read(self.config()).deciding(), settings.deciding()
        if "auto" in (before["train.dtype"], now["train.dtype"]):  # Each machine chooses.
            del now["train.dtype"]
        changes = []
        for key, value in now.items():
            if key in earlier and key in origins:  # What it names may have moved.
                changes += [f"{key} ({value}) has changed"] * has_changed(
                    earlier[key], origins[key]
                )
            elif key in before and before[key] != value:
                changes.append(f"{key} was {before[key]!r}, now {value!r}")
        if not changes and (parts := self.changed_data(dataset)):
            changes = [f"the {', '.join(parts)} of {settings.data.source} have changed"]
        require(
            not changes,
            f"{self.path} holds a different run ({'; '.join(changes)}); use another --workdir",
        )

    def locked(self) -> AbstractContextManager[Callable[[], None]]:
        """A context that holds the folder's lock. It gives a check that the lock is still held."""
        self.path.mkdir(parents=True, exist_ok=True)
        return locked(self.path / ".lock", busy=f"another process is training in {self.path}")

    def describe(
        self, settings: Settings, dataset: Dataset, origins: Mapping[str, Origin], dtype: str
    ) -> None:
        """Writes the record, the config and any drawn split. `dtype` is the precision in use."""
        if not self.has_begun:  # An earlier start may have had other data.
            for name in (_SPLIT, SEEN):
                (self.path / name).unlink(missing_ok=True)
            if settings.train.keep_best:
                self.best.keep_newest(0)
        versions = {name: metadata.version(name) for name in _LIBRARIES}
        record = {
            "format_version": FORMAT_VERSION,
            "versions": {"gbgm_jax": gbgm_jax.__version__, "python": platform.python_version()}
            | versions,
            "device": jax.local_devices()[0].device_kind,
            "dtype": dtype,
            "data_fingerprint": dataset.fingerprint,
            "origins": origins,
            "early_rules": dataset.early_rules,
            "scaling": dataset.scaling._asdict(),
            "examples": {"train": len(dataset.train), "eval": len(dataset.eval)},
            "skipped": list(dataset.skipped),
            "class_names": list(dataset.class_names),
        }
        write_json(self.path / _RECORD, record)
        write_json(self.path / _CONFIG, nested(settings.values))
        if not dataset.holds_out:
            return
        splits = [("train", dataset.train)]
        splits += [("val", dataset.eval)] if dataset.drawn_split else []
        splits += [("choice", dataset.choice)] if dataset.choice and dataset.drawn_choice else []
        rows = ((source.name(i), split) for split, source in splits for i in range(len(source)))
        write_csv(self.path / _SPLIT, ("path", "split"), rows)

    def write_seen(self, settings: Settings, dataset: Dataset) -> None:
        """Records which images the run and its starting weights have seen, unless it has before."""
        if not (self.path / SEEN).exists():
            seen_by(settings, dataset).write(self.path)


def seen_by(settings: Settings, dataset: Dataset) -> Seen:
    """The images that a run with these `settings` sees, with any that its local weights saw."""
    return dataset.seen().after(seen_by_weights(settings.model.pretrained))


def seen_by_weights(source: str) -> Seen | None:
    """What an export records, if `source` is its folder or a file in that."""
    path = Path(source).expanduser()
    return Seen.read(path if path.is_dir() else path.parent) if source and path.exists() else None
