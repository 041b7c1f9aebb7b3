"""A run's folder: who may write to it, what it records, and whether a config may resume it."""

import platform
from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

import gbgm_jax
from gbgm_jax.config import Settings, from_dict, read
from gbgm_jax.config.settings import nested
from gbgm_jax.data import Dataset
from gbgm_jax.errors import require
from gbgm_jax.files import (
    local_path,
    read_csv,
    read_json,
    read_record,
    refuse_existing,
    write_csv,
    write_json,
)
from gbgm_jax.locks import locked
from gbgm_jax.train.checkpoints import Checkpoints
from gbgm_jax.train.logs import METRICS

FORMAT_VERSION = 2
_RECORD, _CONFIG, _RESULT, _SPLIT = "run.json", "config.json", "result.json", "split.csv"
_CHECKPOINTS = "checkpoints"
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "pillow")

Result = dict[str, Any]  # As JSON has it.


class RunFolder:
    """The folder at `path`, which need not exist yet."""

    def __init__(self, path: str | Path) -> None:
        self.path = local_path(path)
        self.checkpoints = Checkpoints(self.path / _CHECKPOINTS)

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
        return from_dict(read_json(self.path / _CONFIG))

    def result(self) -> Result | None:
        """What `train` returned; None unless the run is finished."""
        return read_json(self.path / _RESULT) if (self.path / _RESULT).exists() else None

    def write_result(self, result: Result) -> None:
        """Stores `result`, which marks the run as finished."""
        write_json(self.path / _RESULT, result)

    def held_out(self) -> list[str]:
        """The names of the evaluation images, if the run drew its own split."""
        if not (self.path / _SPLIT).exists():
            return []
        return [path for path, split in read_csv(self.path / _SPLIT) if split == "val"]

    def check(self, settings: Settings, dataset: Dataset) -> None:
        """Refuses a folder that holds another program's files, or another run's progress."""
        if not self.is_one(self.path):
            refuse_existing(self.path, (_CONFIG, _RESULT, _SPLIT, METRICS, _CHECKPOINTS))
            return
        record = self.record()
        if not self.checkpoints.steps() and not self.result():
            return
        before, now = read(self.config()).deciding(), settings.deciding()
        if "auto" in (before["train.dtype"], now["train.dtype"]):  # Each machine chooses.
            del now["train.dtype"]
        changes = [
            f"{key} was {before[key]!r}, now {now[key]!r}"
            for key in now
            if key in before and before[key] != now[key]
        ]
        if not changes and record["data_fingerprint"] != dataset.fingerprint:
            changes = [f"the files or labels of data.source ({settings.data.source}) have changed"]
        require(
            not changes,
            f"{self.path} holds a different run ({'; '.join(changes)}); use another --workdir",
        )

    def locked(self) -> AbstractContextManager[Callable[[], None]]:
        """A context that holds the folder's lock. It gives a check that the lock is still held."""
        self.path.mkdir(parents=True, exist_ok=True)
        return locked(self.path / ".lock", busy=f"another process is training in {self.path}")

    def describe(self, settings: Settings, dataset: Dataset, dtype: str) -> None:
        """Writes the record, the config and any drawn split. `dtype` is the precision in use."""
        versions = {name: metadata.version(name) for name in _LIBRARIES}
        record = {
            "format_version": FORMAT_VERSION,
            "versions": {"gbgm_jax": gbgm_jax.__version__, "python": platform.python_version()}
            | versions,
            "device": jax.local_devices()[0].device_kind,
            "dtype": dtype,
            "data_fingerprint": dataset.fingerprint,
            "examples": {"train": len(dataset.train), "eval": len(dataset.eval)},
            "skipped": list(dataset.skipped),
            "class_names": list(dataset.class_names),
        }
        write_json(self.path / _RECORD, record)
        write_json(self.path / _CONFIG, nested(settings.values))
        if not dataset.drawn_split:
            (self.path / _SPLIT).unlink(missing_ok=True)
            return
        splits = (("train", dataset.train), ("val", dataset.eval))
        rows = ((source.name(i), split) for split, source in splits for i in range(len(source)))
        write_csv(self.path / _SPLIT, ("path", "split"), rows)
