"""What runs on a GPU: the tests, then the benchmarks, then GBGM's Table III."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.suites import default_suites
from gpu.stages import Stage

_MOST_TEST_PROCESSES = 8  # Each takes a part of the card's memory.
_MORE_SEEDS_THAN_FIT = 20
_REHEARSED_STUDY = {
    "study.seeds": 2,
    "model.name": "cifar_resnet8",
    "train.steps": 4,
    "data.train_limit": 256,
    "data.eval_limit": 128,
}


def planned_stages(
    data: Path, results: Path, rehearsal: bool, study_flags: Sequence[str]
) -> list[Stage]:
    """The stages, with the study last.

    Args:
        data: The unpacked kit.
        results: Where the stages write.
        rehearsal: Whether to use sizes that a CPU can afford.
        study_flags: Further `--config.KEY=VALUE` flags for the study.
    """
    processes = min(len(os.sched_getaffinity(0)), _MOST_TEST_PROCESSES)
    pytest = [sys.executable, "-m", "pytest", "gpu/tests", "-v", f"-n{processes}"]
    pytest += [f"--passed={results / 'passed.txt'}"]
    pytest += ["--override-ini=faulthandler_timeout=0"]  # The call's own deadline ends a hang.

    benchmark = [sys.executable, "-m", "benchmarks", str(data / "photos")]
    benchmark += [f"--out={results / 'benchmarks'}", *(["--small"] if rehearsal else [])]
    benchmarks = [
        Stage(f"benchmark {suite}", [*benchmark, f"--suites={suite}"])
        for suite in default_suites(accelerated=True)
    ]

    settings = {"data.source": data / "cifar10", "study.seeds": _MORE_SEEDS_THAN_FIT}
    settings |= _REHEARSED_STUDY if rehearsal else {}
    study = [sys.executable, "main.py", "compare", "--config=study_gbgm:3"]
    study += [f"--workdir={results / 'study'}"]
    study += [f"--config.{key}={value}" for key, value in settings.items()]
    table = Stage("Table III", [*study, *study_flags], resumes=True)
    return [Stage("tests", pytest), *benchmarks, table]
