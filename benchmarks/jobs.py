"""Whole jobs, from the command to its result, beside the same jobs in PyTorch."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.contenders import DTYPES
from benchmarks.measure import Contender, Work
from benchmarks.setting import Setting
from benchmarks.torch_study import WEIGHTS
from gbgm_jax.errors import require
from gbgm_jax.files import read_json

_ROOT = Path(__file__).parents[1]
_METHODS = ("none", "gbgm", "cutout")


class _Study(NamedTuple):
    config: str
    recipe: str  # Its name in `torch_study`.
    side: int
    epochs: int
    trained: int
    scored: int


def _output(arguments: Sequence[object], cache: Path | None = None) -> str:
    """What Python prints for these `arguments`, with compiled programs kept in `cache`."""
    environment = os.environ | ({"JAX_COMPILATION_CACHE_DIR": str(cache)} if cache else {})
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=_ROOT, env=environment, capture_output=True, check=False)
    require(not done.returncode, f"{command} failed: {done.stderr.decode()[-500:]}")
    return done.stdout.decode()


def _flags(values: Mapping[str, object]) -> list[str]:
    return [f"--config.{key}={value}" for key, value in values.items()]


def _study(setting: Setting, study: _Study, images: Path) -> Work:
    if setting.small:
        study = study._replace(side=32, epochs=1, trained=40, scored=10)
    folder, seeds = setting.subset(images, study.trained, study.scored), setting.seeds
    values = {
        "data.source": folder,
        "data.image_size": study.side,
        "mask.gbgm.block_size": study.side // 4,
        "mask.gbgm.stages": 2,
        "study.methods": ",".join(_METHODS),
        "study.seeds": seeds,
        "study.robustness": False,
        "train.epochs": study.epochs,
        "train.eval_every_epochs": 0,
    }

    def ours() -> float:
        scratch = Path(tempfile.mkdtemp(dir=setting.scratch))
        command = ["main.py", "compare", f"--config={study.config}", f"--workdir={scratch}/study"]
        _output([*command, *_flags(values)], scratch / "cache")
        results = map(read_json, scratch.glob("study/runs/*/*/result.json"))
        return float(statistics.mean(result["metrics"]["top1"] for result in results))

    def peer(dtype: str) -> Contender:
        command = ["-m", "benchmarks.torch_study", study.recipe, folder, f"--dtype={dtype}"]
        options = (f"--seeds={seeds}", f"--epochs={study.epochs}", f"--size={study.side}")
        return Contender(lambda: float(_output([*command, *options])))

    runs = len(_METHODS) * seeds
    name = f"{runs} runs of {study.config}, {study.epochs} epochs of {study.trained:,} images"
    peers = {f"PyTorch, {dtype}": peer(dtype) for dtype in DTYPES}
    count = runs * study.epochs * study.trained
    return Work(name, count, {"compare": Contender(ours)}, peers, 2, in_process=False, repeats=0)


def finetune_study(setting: Setting) -> Iterator[Work]:
    study = _Study(f"finetune:{WEIGHTS}", "finetune", 128, 3, 600, 500)
    yield _study(setting, study, setting.data_set("flowers"))


def fast_study(setting: Setting) -> Iterator[Work]:
    study = _Study("cifar10_fast:half", "fast", 32, 8, 2500, 1000)
    yield _study(setting, study, setting.data_set("cifar"))


def _command(setting: Setting, name: str, count: int, target: float) -> Work:
    folder, cache = setting.class_folders(count) / "train", Path(setting.scratch, f"{name}{count}")

    def ours() -> None:
        out = Path(tempfile.mkdtemp(dir=setting.scratch))
        images = (
            [folder] if name == "predict" else [f"--config.data.source={folder}", f"--out={out}"]
        )
        _output(["main.py", name, f"--weights={WEIGHTS}", *images], cache)

    def peer(dtype: str) -> Contender:
        return Contender(
            lambda: _output(["-m", "benchmarks.torch_predict", name, folder, f"--dtype={dtype}"])
        )

    peers = {f"timm, {dtype}": peer(dtype) for dtype in DTYPES}
    title, repeats = f"{name}, {count:,} photos", 1 if count > 1 or setting.small else 3
    contenders = {"command": Contender(ours)}
    return Work(title, count, contenders, peers, target, in_process=False, repeats=repeats)


def commands(setting: Setting) -> Iterator[Work]:
    """The first call of each has an empty compilation cache."""
    for count, target in ((1, 1), (20 if setting.small else 1000, 2)):
        for name in ("predict", "eval"):
            yield _command(setting, name, count, target)
