"""python -m benchmarks PHOTOS [--suites=NAME,NAME] [--out=DIR]"""

import argparse
import dataclasses
import importlib
import os
import platform
import re
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from benchmarks.suites import STUDIES, SUITES, default_suites
from gbgm_jax.cli.memory import tune_memory
from gbgm_jax.errors import InputError, require_choice
from gbgm_jax.outputs import Outputs

_LIBRARIES = ("jax", "torch", "timm", "torchvision", "kornia", "albumentations", "transformers")


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    return names[0] if names else platform.machine()


def _run(arguments: argparse.Namespace, scratch: Path) -> None:
    import jax  # noqa: PLC0415 - these must load after the allocator and the environment are set

    from benchmarks import measure, report, setting  # noqa: PLC0415
    from gbgm_jax import files  # noqa: PLC0415
    from gbgm_jax.data.layouts.tree import image_paths  # noqa: PLC0415
    from gbgm_jax.data.parallel import CORES  # noqa: PLC0415

    photos, data_sets = image_paths([arguments.photos]), {k: vars(arguments)[k] for k in STUDIES}
    given = setting.Setting(
        photos, scratch, arguments.small, data_sets, arguments.seeds, arguments.earlier
    )
    names = [STUDIES[name] for name, folder in data_sets.items() if folder]
    names += default_suites(given.accelerated)
    if arguments.suites:
        names = arguments.suites.split(",")
    for name in names:
        require_choice("suite", name, SUITES)
    outputs = Outputs(arguments.out, "benchmarks")
    outputs.check(f"{name}.{ending}" for name in names for ending in ("json", "md"))
    machine = {
        "device": jax.devices()[0].device_kind,
        "processor": f"{CORES} cores of {_processor()}",
        "small": arguments.small,
        **{name: metadata.version(name) for name in _LIBRARIES},
    }
    seconds = 0.01 if arguments.small else 0.1 if given.accelerated else 0.4
    for name in names:
        suite = getattr(importlib.import_module(f"benchmarks.{SUITES[name][0]}"), name)
        results = [measure.measure(work, seconds) for work in suite(given)]
        table = (report.scaling_table if name == "scaling" else report.speed_table)(results)
        print(table, flush=True)
        text = f"{table}\n{report.detail_table(results)}"
        rows = [dataclasses.asdict(result) for result in results]
        with outputs.writing(f"{name}.md", f"{name}.json"):
            files.write_atomically(arguments.out / f"{name}.md", text.encode())
            files.write_json(arguments.out / f"{name}.json", {"machine": machine, "results": rows})


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Ours beside its peers.")
    parser.add_argument("photos", type=Path, help="a folder of JPEG photos")
    parser.add_argument("--suites", help=f"any of {','.join(SUITES)}; default by device")
    for flag, suite in STUDIES.items():
        parser.add_argument(f"--{flag}", type=Path, help=f"classes in splits, for {suite}")
    parser.add_argument("--seeds", type=int, default=3, help="for each method of those studies")
    parser.add_argument("--earlier", type=Path, help="another checkout, whose starts to compare")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    parser.add_argument("--small", action="store_true", help="tiny sizes, to check that it runs")
    arguments = parser.parse_args()
    tune_memory()  # As the command line does. The peers gain from it too.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the GPU.
    os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
    try:
        with tempfile.TemporaryDirectory() as scratch:
            _run(arguments, Path(scratch))
    except InputError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
