"""The runs of a study, where they are kept, and what has become of them."""

import copy
import dataclasses
import hashlib
import re
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from gbgm_jax.config import from_dict
from gbgm_jax.errors import require
from gbgm_jax.files import read_record
from gbgm_jax.train.logs import read_rows
from gbgm_jax.train.run_folder import RunFolder

FORMAT_VERSION = 1
RECORD = "study.json"


@dataclasses.dataclass(frozen=True)
class Outcome:
    """A run is finished if it has a score, failed if it has a failure, and otherwise waiting."""

    method: str
    seed: int
    score: float | None = None
    failure: str = ""
    count: int = 0
    parameters: int = 0
    masked_fraction: float = 0.0
    step_seconds: float = 0.0


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    method: str
    config: ConfigDict
    folder: RunFolder

    @property
    def failure_file(self) -> Path:
        return self.folder.path / "failure.txt"

    def outcome(self, metric: str) -> Outcome:
        result = self.folder.result()
        if result is None:
            failure = self.failure_file.read_text("utf-8") if self.failure_file.exists() else ""
            return Outcome(self.method, self.config.seed, failure=failure)
        rows = [row for row in read_rows(self.folder.path) if "train/loss" in row]
        spans = np.diff([row["step"] for row in rows], prepend=0)
        removed = np.average([row["train/masked_fraction"] for row in rows], weights=spans)
        return Outcome(
            self.method,
            self.config.seed,
            score=result["metrics"][metric],
            count=result["metrics"]["count"],
            parameters=result["parameters"],
            masked_fraction=float(removed),
            step_seconds=float(np.median([row["step_seconds"] for row in rows])),
        )


def plan_runs(methods: dict[str, ConfigDict], seeds: range, workdir: Path) -> list[Run]:
    """Seed by seed, so that a study that stops early has whole pairs."""
    runs = []
    for seed in seeds:
        for name, method in methods.items():
            config = copy.deepcopy(method)
            config.seed = seed
            runs.append(
                Run(name, config, RunFolder(workdir / "runs" / _slug(name) / f"seed-{seed}"))
            )
    return runs


def _slug(name: str) -> str:
    """A folder name that is safe, and distinct even where the file system ignores case."""
    safe = re.sub(r"[^a-z0-9_-]", "_", name)[:60]
    return name if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def saved_config(workdir: Path) -> ConfigDict:
    require((workdir / RECORD).is_file(), f"{workdir} is not a study folder; pass --config")
    return from_dict(read_record(workdir / RECORD, FORMAT_VERSION)["config"])
