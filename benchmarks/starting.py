"""From the command line to the first training step, with and without the compilation cache."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.measure import Contender, Work
from benchmarks.setting import Setting
from gbgm_jax.train.metrics import METRICS

_MAIN = str(Path(__file__).parents[1] / "main.py")
_RECIPES = {
    "cifar10_resnet": (),
    "cifar10_fast:half": (),
    "finetune": (),
    "finetune:timm/resnet18.a1_in1k": (),
    "imagenet_swin": ("model.pretrained=", "train.batch_size=2"),
}


def _start(scratch: Path, flags: Sequence[str], cache: Path | None) -> None:
    run = Path(tempfile.mkdtemp(dir=scratch))
    command = [sys.executable, _MAIN, *flags, "--config.train.log_every=1", f"--workdir={run}"]
    cached = {"JAX_COMPILATION_CACHE_DIR": str(cache or run / "cache")}
    with subprocess.Popen(command, env=os.environ | cached, stderr=subprocess.DEVNULL) as process:
        while not ((run / METRICS).exists() and (run / METRICS).stat().st_size):
            if process.poll() is not None:
                raise RuntimeError(f"{command} stopped before its first step")
            time.sleep(0.02)
        process.kill()


def _work(setting: Setting, name: str, flags: Sequence[str]) -> Work:
    second = Contender(lambda: _start(setting.scratch, flags, setting.scratch / "cache"))
    first = Contender(lambda: _start(setting.scratch, flags, None))
    ours, peers = {"second start": second}, {"first start": first}
    return Work(f"to the first step: {name}", 0, ours, peers, 2, in_process=False, repeats=1)


def starts(setting: Setting) -> Iterator[Work]:
    yield _work(setting, "quickstart", ["--config=quickstart"])
    if setting.small or setting.accelerated:
        return
    source = f"--config.data.source={setting.class_folders(64)}"
    for recipe, options in _RECIPES.items():
        flags = [f"--config={recipe}", source, *(f"--config.{option}" for option in options)]
        yield _work(setting, ", ".join([recipe, *options]), flags)
