"""A study's runs in PyTorch, as a command that prints their mean top-1.

    python -m benchmarks.torch_study finetune DIR --methods=none,gbgm,cutout --seeds=3 --epochs=3

The cores are shared out among runs that go side by side, each in a process of its own.
"""

import argparse
import itertools
import os
import statistics
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import torch

from benchmarks.torch_fast import train_fast

WEIGHTS, RATE = "timm/resnet18.a1_in1k", 1e-3


def _top1(given: argparse.Namespace, threads: int, run: tuple[int, str]) -> float:
    seed, method = run
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    with torch.autocast("cpu", torch.bfloat16, given.dtype == "bfloat16"):
        if given.recipe == "fast":
            return train_fast(given.folder, given.epochs, seed, method)
        from benchmarks.torch_finetune import finetune  # noqa: PLC0415 - timm is slow to import

        return finetune(given.folder, WEIGHTS, given.size, given.epochs, RATE, seed, method)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.torch_study")
    parser.add_argument("recipe", choices=("finetune", "fast"))
    parser.add_argument("folder", type=Path, help="it holds train/ and val/")
    parser.add_argument("--methods", default="none,gbgm,cutout")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--size", type=int, default=128, help="for finetune")
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), default="float32")
    given = parser.parse_args()
    runs = list(itertools.product(range(given.seeds), given.methods.split(",")))
    cores, scores = len(os.sched_getaffinity(0)), list[float]()
    with ProcessPoolExecutor(cores, get_context("fork")) as pool:
        for wave in itertools.batched(runs, cores):
            scores += pool.map(partial(_top1, given, cores // len(wave)), wave)
    print(statistics.mean(scores))


if __name__ == "__main__":
    main()
