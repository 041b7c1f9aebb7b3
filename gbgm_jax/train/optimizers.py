"""Learning-rate schedules and optimisers."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from gbgm_jax.train.muon import limit_kernel_norms, muon


def build_schedule(config: ConfigDict, steps: int, steps_per_epoch: float) -> optax.Schedule:
    """A linear warm-up that starts above zero, then a decay to zero. From the `train` section."""
    peak = config.learning_rate
    warmup = config.warmup_steps or round(config.warmup_epochs * steps_per_epoch)
    remaining = max(steps - warmup, 1)
    if config.schedule == "cosine":
        decay = optax.cosine_decay_schedule(peak, remaining)
    else:
        decay = optax.polynomial_schedule(peak, 0.0, config.power, remaining)
    if not warmup:
        return decay
    return optax.join_schedules(
        [lambda step: peak * (jnp.asarray(step) + 1) / warmup, decay], [warmup]
    )


def decayed(params: Any) -> Any:
    """Only kernels decay: not biases, norms, position tables or class tokens."""
    return jax.tree.map_with_path(lambda path, _: path[-1].key == "kernel", params)


def build_optimizer(config: ConfigDict, schedule: optax.Schedule) -> optax.GradientTransformation:
    """SGD adds its weight decay to the gradient, and AdamW to the update, as in PyTorch."""
    clip = optax.clip_by_global_norm(config.clip_norm) if config.clip_norm else optax.identity()
    decay = ("decay", optax.add_decayed_weights(config.weight_decay, decayed))
    sgd = [decay, ("momentum", optax.trace(config.momentum, config.nesterov))]
    rate = ("rate", optax.scale_by_learning_rate(schedule))
    # The names are the keys of the optimiser's state in checkpoints.
    steps: list[tuple[str, optax.GradientTransformation]]
    if config.optimizer == "sgd":
        steps = [*sgd, rate]
    elif config.optimizer == "adamw":
        steps = [("adam", optax.scale_by_adam(*config.betas)), decay, rate]
    else:
        steps = [("muon", muon(config.muon, optax.named_chain(*sgd), config.weight_decay)), rate]
        if config.muon.max_norm:
            steps.append(("limit", limit_kernel_norms(config.muon.max_norm)))
    return optax.named_chain(("clip", clip), *steps)
