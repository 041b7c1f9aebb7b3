"""Why does MaskAnyNet lose on a small set, when its control does not? See docs/results.md.

    python main.py compare --config=experiments/maskanynet_gap.py --config.data.source=CIFAR10 \\
        --workdir=STUDY
    python -m experiments.maskanynet_gap STUDY

The study takes the method apart. The second command scores each of its runs again, with BatchNorm's
statistics measured on clean training images, as the network sees them at inference.
"""

import dataclasses
import sys
from pathlib import Path

import jax
import numpy as np
from ml_collections import ConfigDict

from gbgm_jax.cli.options import evaluator
from gbgm_jax.config import load_config
from gbgm_jax.data import Examples
from gbgm_jax.train.trained import Trained, load_run
from gbgm_jax.trees import Variables

_PASSES = 60  # Each keeps 0.9 of the old statistics, so 0.2% of them are left.
_BATCH = 128


def get_config() -> ConfigDict:
    config = load_config("cifar10_resnet:8")
    config.data.train_limit = 2000
    config.data.tuning = True
    config.train.epochs = 60
    config.train.batch_size = config.train.rate_batch_size = 32
    config.train.eval_every_epochs = 0
    config.train.checkpoint_every = 10_000
    config.study.seeds = 2
    wrapped = {"model.maskanynet.enabled": True}
    config.study.custom = {
        "whole": wrapped,
        "mask_only": wrapped | {"model.maskanynet.fusion": "none"},
        "patch_only": wrapped | {"model.maskanynet.strategy": "patch"},
    }
    return config


def with_clean_statistics(trained: Trained, training: Examples) -> Trained:
    """The same weights, with BatchNorm's statistics of the unaugmented `training` images."""
    task, rng = trained.task, np.random.default_rng(0)
    images = np.stack([training.make_at(0, i, i)["image"] for i in range(training.count)])

    @jax.jit
    def updated(variables: Variables, batch: jax.Array) -> Variables:
        inputs = task.network_inputs(task.normalisation(batch))
        _, changed = task.model.apply(variables, inputs, train=True, mutable=["batch_stats"])
        return {**variables, **changed}

    variables = trained.variables
    for _ in range(_PASSES):
        variables = updated(variables, rng.choice(images, _BATCH, replace=False))
    return dataclasses.replace(trained, variables=variables)


def _top1(trained: Trained, examples: Examples) -> float:
    score, variables = evaluator(trained, examples)
    return 100 * trained.task.summarise(score(variables))["top1"]


def main(study: Path) -> None:
    print("method,seed,top1,top1_with_clean_statistics")
    for result in sorted(study.glob("runs/*/seed-*/result.json")):
        run = result.parent
        trained = load_run(run)
        training, scored = trained.task.examples(trained.settings.open_dataset())
        scores = [_top1(one, scored) for one in (trained, with_clean_statistics(trained, training))]
        print(f"{run.parent.name},{run.name.removeprefix('seed-')},{scores[0]:.2f},{scores[1]:.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
