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
from gbgm_jax.train.metrics import read_rows

_OURS = Path(__file__).parents[1]
_FROM_SCRATCH = ("model.pretrained=", "train.batch_size=2")
_RECIPES = {
    "quickstart": (),
    "quickstart:reconstruction": (),
    "quickstart:segmentation": (),
    "quickstart:detection": (),
    "quickstart:tampering": (),
    "cifar10_resnet": (),
    "cifar10_fast:half": (),
    "finetune": (),
    "finetune_deeplab": (),
    "finetune_detector": (),
    "imagenet_swin": _FROM_SCRATCH,
    "imagenet_efficientnet_b0": _FROM_SCRATCH,
}
_SHARED = ("data.source=sample", "data.eval_limit=100", "train.log_every=1")


def _start(checkout: Path, flags: Sequence[str], cache: Path) -> Contender:
    def call() -> None:
        run = Path(tempfile.mkdtemp(dir=cache.parent))
        command = [sys.executable, str(checkout / "main.py"), *flags, f"--workdir={run}"]
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}
        with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as process:
            while not any("train/loss" in row for row in read_rows(run)):
                if process.poll() is not None:
                    raise RuntimeError(f"{command} stopped before its first step")
                time.sleep(0.02)
            process.kill()

    return Contender(call)


def starts(setting: Setting) -> Iterator[Work]:
    """On the bundled sample. A cold start is held against that of `setting.earlier`."""
    brief = setting.small or setting.accelerated
    for number, recipe in enumerate(["quickstart"] if brief else _RECIPES):
        options = [f"--config.{option}" for option in (*_SHARED, *_RECIPES[recipe])]
        flags, peers = [f"--config={recipe}", *options], {}
        ours = {"ours": _start(_OURS, flags, setting.scratch / f"cache{number}")}
        if setting.earlier:
            peers["earlier"] = _start(setting.earlier, flags, setting.scratch / f"earlier{number}")
        yield Work(f"cold start: {recipe}", 0, ours, peers, 2, in_process=False, repeats=0)
        yield Work(f"warm start: {recipe}", 0, ours, in_process=False, repeats=0)
