"""Starts or resumes a run in its folder, and stores its result."""

import contextlib
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from gbgm_jax.config import Settings, resolve
from gbgm_jax.config.settings import refuse_idle
from gbgm_jax.data import Dataset
from gbgm_jax.data.memory import Data
from gbgm_jax.errors import InputError
from gbgm_jax.models.backbones.own import ModelFunction
from gbgm_jax.progress import say
from gbgm_jax.train.as_begun import as_begun, with_warmup_as_begun
from gbgm_jax.train.best import Best
from gbgm_jax.train.devices import from_all_hosts, is_lead_host
from gbgm_jax.train.loop import Loop
from gbgm_jax.train.origins import origins_of
from gbgm_jax.train.result import Finished
from gbgm_jax.train.run_folder import Result, RunFolder
from gbgm_jax.train.trainer import Trainer
from gbgm_jax.train.writer import Writer


def train(
    config: ConfigDict,
    workdir: str | Path,
    *,
    data: Data = None,
    model: ModelFunction | None = None,
) -> Finished:
    """Trains a model, or resumes its run.

    Args:
        config: From `load_config` or `base_config`. A key that you set to no effect is refused.
        workdir: The run's folder, which is made if need be.
        data: In place of `data.source`: the result of `data.from_arrays`; anything with a length
            whose items are an image and a label, as a pair or a dict; or a dict of those by split.
        model: In place of `model.name`: a function from the number of classes to a Linen module
            with `__call__(images, train)`, or to two of them, a stem and the rest.

    Returns:
        What `result.json` holds: the last `step`, its `metrics`, the count of `parameters`, and
        the count of `copies` of training images among those that were scored. Under
        `train.keep_best` the metrics are those of `best_step`, and `last_metrics` are added.
        Its `model` is the trained one, and a notebook shows its curves.

    Example:
        >>> from gbgm_jax.config import load_config
        >>> from gbgm_jax.train import train
        >>> config = load_config("quickstart", {"train.steps": 2, "data.eval_limit": 32})
        >>> result = train(config, "runs/example")
        >>> result["step"], result["metrics"]["count"]
        (2, 32)
    """
    settings = resolve(config, data=data, model=model)
    settings.refuse_idle()
    run = RunFolder(workdir)
    if config.mask.prob is None:
        settings = as_begun(settings, [run])
    settings = with_warmup_as_begun(settings, [run], settings.chosen)
    dataset = settings.open_dataset(run.has_early_rules)
    refuse_idle(settings.chosen, settings.data.idle_on(dataset.holds_out))
    return Finished(finish_run(settings, run, dataset), run, settings.task_class.metric)


def finish_run(
    settings: Settings, run: RunFolder, dataset: Dataset, trainer: Trainer | None = None
) -> Result:
    """As `train`. A `trainer` must have been built from the same `settings`, but for the seed."""
    origins = origins_of(settings, len(dataset.class_names))
    run.check(settings, dataset, origins)
    if result := run.result():
        say(f"{run.path} is already finished")
        for fix in settings.own.fixes_since(result):
            say(f"its scores are from before a fix to {fix}")
        return result
    of_a_study, trainer = trainer is not None, trainer or Trainer(settings, dataset)
    with contextlib.ExitStack() as stack:
        writer = stack.enter_context(Writer(run)) if is_lead_host() else None
        if writer:
            # Another process may have written since the first look.
            run.check(settings, dataset, origins)
        saved = run.checkpoints.restore()
        state = trainer.restored_state(saved) if saved else trainer.initial_state(settings.seed)
        start = int(state.step)
        if len(set(from_all_hosts(np.int32(start)).tolist())) > 1:
            raise InputError(f"the hosts see different checkpoints; they must share {run.path}")
        if writer:
            run.describe(settings, dataset, origins, trainer.dtype)
            if dataset.is_hashed_whole:  # Otherwise it would hold up the first step.
                run.write_seen(settings, dataset)
            writer.open_logs(start + 1 if saved else 0)
        loop = Loop(settings, trainer, writer, state)
        if saved and trainer.chooser:
            loop.best = Best.of(run)
        del saved, state  # The devices have their own copy.
        if is_lead_host() and not of_a_study:  # A study says it once, for all of its runs.
            say(dataset.summary)
        loop.announce(dataset)
        result, statistics = loop.finish()
        result["copies"] = dataset.copies
        if fixes := settings.own.fixes():
            result["fixes"] = list(fixes)
        if writer:
            run.write_seen(settings, dataset)
            run.write_per_image(trainer.task.per_image(statistics), dataset.eval)
            run.write_result(result)
            run.checkpoints.keep_newest(1)
    return result
