"""The runs of a study, where they are kept, and what has become of them."""

import dataclasses
import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from gbgm_jax.config import Settings, base_config, from_dict
from gbgm_jax.data.dataset import copies_in_words
from gbgm_jax.errors import require
from gbgm_jax.files import read_record
from gbgm_jax.pictures.curves import Rows
from gbgm_jax.study.assessment import Assessment
from gbgm_jax.train.metrics import read_rows
from gbgm_jax.train.run_folder import RunFolder

FORMAT_VERSION = 2
_FIRST_DEFAULTS = "none,gbgm,random_blocks,cutout,maskanynet"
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
    copies: str = ""  # What there is to say of training images among those that were scored.
    outdated_by: tuple[str, ...] = ()
    scores: Mapping[str, float] = dataclasses.field(default_factory=dict, repr=False)
    log: Rows = dataclasses.field(default=(), repr=False)
    assessment: Assessment | None = dataclasses.field(default=None, repr=False, compare=False)

    @property
    def is_waiting(self) -> bool:
        return self.score is None and not self.failure


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """One `method` under the seed of its `settings`, and the `folder` that it is kept in."""

    method: str
    settings: Settings
    folder: RunFolder

    @property
    def failure_file(self) -> Path:
        return self.folder.path / "failure.txt"

    def outdated_by(self) -> list[str]:
        """What has been corrected since the run finished, if it has."""
        result = self.folder.result()
        return self.settings.own.fixes_since(result) if result else []

    def outcome(self, metric: str) -> Outcome:
        """What the folder says of the run, with the score that is called `metric`."""
        result = self.folder.result()
        if result is None:
            failure = self.failure_file.read_text("utf-8") if self.failure_file.exists() else ""
            return Outcome(self.method, self.settings.seed, failure=failure)
        assessment, log = Assessment.read(self.folder), read_rows(self.folder.path)
        scores = {**(assessment.scores if assessment else {}), **result["metrics"]}
        rows = [row for row in log if "train/loss" in row]
        spans = np.diff([row["step"] for row in rows], prepend=0)
        removed = np.average([row.get("train/masked_fraction", 0) for row in rows], weights=spans)
        return Outcome(
            self.method,
            self.settings.seed,
            score=scores.get(metric),
            count=result["metrics"]["count"],
            parameters=result["parameters"],
            masked_fraction=float(removed),
            step_seconds=float(np.median([row["step_seconds"] for row in rows])),
            copies=copies_in_words(result.get("copies", 0)),
            outdated_by=tuple(self.outdated_by()),
            scores=scores,
            log=log,
            assessment=assessment,
        )


def plan_runs(
    settings: Settings, methods: dict[str, Settings], seeds: int, workdir: Path
) -> list[Run]:
    """Each of `methods` under so many `seeds`, from that of a study with these `settings`.

    They go seed by seed, so that a stop leaves whole pairs.
    """
    runs = []
    for seed in range(settings.seed, settings.seed + seeds):
        for name, method in methods.items():
            runs.append(Run(name, method.with_seed(seed), run_folder(name, seed, workdir)))
    return runs


def run_folder(method: str, seed: int, workdir: Path) -> RunFolder:
    """Where the study in `workdir` keeps the run of a `method` under a `seed`."""
    return RunFolder(method_folder(method, workdir) / f"seed-{seed}")


def runs_of(method: str, workdir: Path) -> list[RunFolder]:
    """The folders that the study in `workdir` has for a `method`."""
    return [RunFolder(path) for path in sorted(method_folder(method, workdir).glob("seed-*"))]


def all_runs(workdir: Path) -> list[RunFolder]:
    """The folders that the study in `workdir` has for any method."""
    return [RunFolder(path) for path in sorted(workdir.glob("runs/*/seed-*"))]


def method_folder(method: str, workdir: Path) -> Path:
    """Where the study in `workdir` keeps the runs of a `method`."""
    return workdir / "runs" / _slug(method)


def _slug(name: str) -> str:
    """A folder name that is safe, and distinct even where the file system ignores case."""
    safe = re.sub(r"[^a-z0-9_-]", "_", name)[:60]
    return name if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def saved_config(workdir: Path) -> ConfigDict:
    """The config of the study in `workdir`."""
    require((workdir / RECORD).is_file(), f"{workdir} is not a study folder; pass --config")
    config = from_dict(read_record(workdir / RECORD, FORMAT_VERSION)["config"])
    # A record now names its methods. One that does not was made with the defaults of its day.
    if not (config.study.methods or config.study.custom) and config.task == base_config().task:
        config.study.methods = _FIRST_DEFAULTS
    return config
