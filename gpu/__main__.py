"""python -m gpu prepare | run: makes the most of a GPU that is at hand for minutes.

This process imports no JAX, since it must start before the kit's wheels are installed.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from gbgm_jax.errors import InputError, require
from gbgm_jax.outputs import Outputs
from gpu import kit
from gpu.plan import planned_stages
from gpu.results import ARCHIVE, SUMMARY, publish
from gpu.stages import FAILED, LOG, PROGRESS, TOO_LONG, UNFINISHED, Runner, Stage

_SECONDS_TO_FINISH = 45  # For the study to save and to report.
_NAME_DEVICE = "import jax; print(jax.devices()[0].device_kind)"


def _prepare(arguments: argparse.Namespace) -> None:
    parts = kit.prepare(
        arguments.kit, arguments.cifar, arguments.photos, arguments.python, arguments.part_mb << 20
    )
    for part in parts:
        print(f"{part}: {part.stat().st_size / 2**20:.1f} MiB")


def _run(arguments: argparse.Namespace) -> None:
    end = time.monotonic() + 60 * arguments.minutes
    require(arguments.minutes >= 1, "--minutes must be at least 1")
    scratch, out = arguments.scratch.absolute(), arguments.out
    if missing := kit.unpack(arguments.kit, scratch):
        sys.exit(f"unpacked what is here; run this again with {', '.join(missing)}")
    environment = _environment(kit.installed_wheels(scratch), scratch)
    device = _device(environment, arguments.rehearse)

    results = scratch / ("rehearsal" if arguments.rehearse else "results")
    results.mkdir(exist_ok=True)
    if arguments.resume:
        require(not (results / PROGRESS).exists(), f"{results} has results; leave --resume out")
        kit.extract(arguments.resume, results)
    outputs = Outputs(out, "gpu")
    outputs.check((SUMMARY, ARCHIVE, LOG))
    require(
        (results / PROGRESS).exists() or not (out / ARCHIVE).exists(),
        f"{out / ARCHIVE} holds earlier results; pass it as --resume, or choose another --out",
    )
    stages = planned_stages(scratch, results, arguments.rehearse, arguments.study_flags)
    runner = Runner(results, kit.ROOT, environment)

    def save() -> None:
        with outputs.writing(SUMMARY, ARCHIVE, LOG):
            publish(results, out, device, runner, stages)

    runner.run(stages, end - _SECONDS_TO_FINISH, arguments.again, save)
    if runner.state(stages[-1]) == UNFINISHED:
        runner.execute(Stage("report", [*stages[-1].command, "--report-only"]), end)
    save()
    print(out / SUMMARY)
    failed = [stage.name for stage in stages if runner.state(stage) in (FAILED, TOO_LONG)]
    require(not failed, f"these did not pass: {', '.join(failed)}; see {out / LOG}")


def _environment(site: Path, scratch: Path) -> dict[str, str]:
    return os.environ | {
        "PYTHONPATH": os.pathsep.join([str(kit.ROOT), str(site)]),
        "PYTHONUNBUFFERED": "1",
        "HF_HUB_OFFLINE": "1",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # Several tests share the card.
        "JAX_COMPILATION_CACHE_DIR": str(scratch / "compiled"),
    }


def _device(environment: dict[str, str], rehearsal: bool) -> str:
    command = [sys.executable, "-c", _NAME_DEVICE]
    answer = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    reason = answer.stderr.strip().rpartition("\n")[2]
    require(answer.returncode == 0, f"JAX does not start: {reason}")
    device = answer.stdout.strip()
    require(rehearsal or device != "cpu", "JAX finds no GPU; --rehearse tries the stages on a CPU")
    return f"{device}, as a rehearsal whose figures mean nothing" if rehearsal else device


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m gpu", description="See docs/accelerators.md.")
    commands = parser.add_subparsers(required=True)

    prepare = commands.add_parser("prepare", help="pack wheels and data, where there is a network")
    prepare.set_defaults(action=_prepare)
    prepare.add_argument("kit", type=Path, help="a new folder for the parts")
    prepare.add_argument("--cifar", type=Path, required=True, help="CIFAR-10's train/ and test/")
    prepare.add_argument("--photos", type=Path, required=True, help="JPEG photos, for benchmarks")
    prepare.add_argument("--python", default="3.12", help="the GPU machine's version; default 3.12")
    prepare.add_argument("--part-mb", type=int, default=56, help="a part's most MiB; default 56")

    run = commands.add_parser(
        "run",
        help="run the tests, the benchmarks and GBGM's Table III",
        epilog="Any --config.KEY=VALUE goes to the study.",
    )
    run.set_defaults(action=_run)
    run.add_argument("kit", type=Path, help="a folder with the parts, or with the next of them")
    run.add_argument("--minutes", type=float, required=True, help="how long this call may take")
    run.add_argument("--out", type=Path, default=Path("runs/gpu"), help="default runs/gpu")
    run.add_argument(
        "--scratch",
        type=Path,
        default=Path("runs/gpu-scratch"),
        help="for the unpacked kit and the work in progress; default runs/gpu-scratch",
    )
    run.add_argument("--resume", type=Path, help="the results.zip from another machine")
    run.add_argument("--again", action="store_true", help="try the stages that failed once more")
    run.add_argument("--rehearse", action="store_true", help="small sizes, which suit a CPU")
    return parser


def main() -> None:
    study_flags = [word for word in sys.argv[1:] if word.startswith("--config.")]
    arguments = _parser().parse_args([word for word in sys.argv[1:] if word not in study_flags])
    arguments.study_flags = study_flags
    try:
        require(arguments.action is _run or not study_flags, "--config flags are for `run`")
        arguments.action(arguments)
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
