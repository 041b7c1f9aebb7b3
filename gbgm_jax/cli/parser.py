"""The commands and their flags."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn

import gbgm_jax
from gbgm_jax.errors import InputError, require
from gbgm_jax.files import not_a_url

_OVERRIDE = "--config."
_EXAMPLE = """\
Set any config key with --config.KEY=VALUE. Without a command, it trains:
  gbgm --config=quickstart --config.mask.name=cutout"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def _count(most: int, text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= most:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {most}")
    return int(text)


def _build() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="gbgm",
        description="Structure-aware image masking in JAX.",
        epilog=_EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=gbgm_jax.__version__)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, purpose: str, workdir: str = "") -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        sub.add_argument("--config", help="a bundled config's name, or a Python file")
        sub.add_argument(
            "--workdir", type=Path, help=workdir or "a run folder; default runs/CONFIG"
        )
        return sub

    def model_command(name: str, purpose: str) -> argparse.ArgumentParser:
        sub = command(name, purpose)
        sub.add_argument("--weights", help="an export or a Hugging Face id, in place of a run")
        return sub

    demo = commands.add_parser("demo", help="draw what GBGM and MaskAnyNet do to a photo")
    demo.add_argument("photo", nargs="?", help="default: a portrait of Grace Hopper")
    demo.add_argument("--out", type=Path, default=Path("demo.png"), help="default demo.png")

    train = command("train", "train, or resume, a run")
    train.add_argument("--coordinator", help="for several hosts: HOST:PORT of host 0, or auto")
    train.add_argument("--hosts", type=int, help="how many hosts there are")
    train.add_argument("--host-id", type=int, help="this host's number, from 0")

    compare = command(
        "compare", "run methods x seeds and write a report", "default runs/CONFIG-study"
    )
    compare.add_argument("--report-only", action="store_true", help="report on what has finished")
    compare.add_argument("--shard", help="I/N: do every Nth run, from I; default a Slurm array's")

    check = command("check", "report on a data set before training", "check the data of this run")
    check.add_argument("source", nargs="?", help="a folder or a CSV; default the config's data")
    check.add_argument("--all", action="store_true", help="list every class and every problem")

    evaluate = model_command("eval", "score a model, by class and by image")
    evaluate.add_argument("--out", type=Path, help="default WORKDIR/eval")
    evaluate.add_argument(
        "--include-training", action="store_true", help="also score images that it trained on"
    )
    evaluate.add_argument(
        "--robustness", action="store_true", help="also score occluded and corrupted images"
    )
    predict = model_command("predict", "run a model on images")
    predict.add_argument("paths", nargs="+", type=Path, help="images, or folders of them")
    predict.add_argument("--out", type=Path, help="a folder for pictures, or a PNG for an MAE")
    predict.add_argument("--against", help="a second MAE to draw")
    predict.add_argument(
        "--top", type=partial(_count, 10**6), help="how many classes to give an image; default 1"
    )
    export = model_command("export", "write a model as safetensors")
    export.add_argument("--out", type=Path, help="default WORKDIR/export")
    export.add_argument(
        "--standalone", action="store_true", help="also write a program that JAX alone can run"
    )

    preview = command("preview", "draw the masks", "draw in this folder, unless --out is given")
    preview.add_argument("paths", nargs="*", type=Path, help="default: the config's first batch")
    preview.add_argument("--out", type=Path, help="default preview.png")
    preview.add_argument("--methods", help="methods or reuse strategies, with commas; default all")

    explain = model_command("explain", "draw Grad-CAM and feature maps")
    explain.add_argument("paths", nargs="+", type=Path, help="images, or folders of them")
    explain.add_argument("--against", help="a second run, export or Hugging Face id")
    explain.add_argument("--target", help="the class to explain; default the predicted one")
    explain.add_argument("--out", type=Path, help="a folder; default the run's, or this one")
    for drawing in (preview, explain, predict):
        drawing.add_argument(
            "--count", type=partial(_count, 64), help="most images to draw; default 8"
        )

    analyze = model_command("analyze", "measure the entropy and similarity of reuse images")
    analyze.add_argument("paths", nargs="+", type=Path, help="images, or folders of them")
    analyze.add_argument(
        "--count", type=partial(_count, 10**6), default=1000, help="most images; default 1000"
    )
    analyze.add_argument("--out", type=Path, help="a folder for the table and each image's values")
    return parser


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """The flags, with the `--config.KEY=VALUE` pairs gathered in `overrides`."""
    words, overrides = [], {}
    remaining = list(argv)
    while remaining:
        word = remaining.pop(0)
        not_a_url(word.partition("=")[2] if word.startswith("--") else word)
        if not word.startswith(_OVERRIDE):
            words.append(word)
            continue
        key, equals, value = word.removeprefix(_OVERRIDE).partition("=")
        if not equals:
            require(remaining and not remaining[0].startswith("--"), f"{word} needs a value")
            value = not_a_url(remaining.pop(0))
        overrides[key] = value
    if not argv:
        words = ["--help"]
    elif not words or (words[0].startswith("-") and words[0] not in ("-h", "--help", "--version")):
        words.insert(0, "train")
    arguments = _build().parse_args(words)
    arguments.overrides = overrides
    return arguments
